// Package everbloom is a scalable Bloom filter that lives on disk.
//
// A store is a directory that remembers a set of keys. Asked about a key that was added, it always
// says "present". Asked about any other key, it wrongly says so no more often than the error rate
// that you chose, however far it has grown. Keys are any bytes; they cannot be listed or removed.
// A store has one [Writer] or several shared ones, and any number of [Reader]s, in any processes of
// one machine.
//
// The package uses cgo, and finds the installed C library through pkg-config.
//
// # What survives
//
// Once an insert has returned, every goroutine and process finds the key, even if the writer is then
// killed. Once [Writer.Sync] or [Writer.Close] has succeeded, the key survives a power loss too. So
// a program that inserts a key and then does its work loses that work if it is killed in between:
// call [Writer.Preview], do the work, and insert afterwards.
//
// # In a service
//
// When keys come slowly or syncs come often, a writer starts a log by itself, so that a sync writes
// only the new keys. Call [Writer.Preload] at the start, sync as often as you like, and export
// [Writer.Counters] to your monitoring.
//
// # Shared writers
//
// Processes that each set Shared in their [Options] may write to a store at the same time. Any of
// them may be killed, and the others go on. One that is stopped can hold up the other writers' calls,
// which then give [ErrLocked] after TurnWait; no context ends that wait. There is still one bookmark,
// and the latest sync's wins. Goroutines of one process need none of this: they share one [Writer].
//
// # Batches
//
// A batch gives the answers that single calls in order would, several times faster; use about 4,096
// keys or more. Its keys come from [Strings], [Bytes] or [Packed]. Its answers go to the start of a
// slice that must have room for them all. It returns how many of its first keys it applied and
// answered, which is all of them unless there is an error.
//
// # Cancelling
//
// A context stops [Snapshot], [Export], [Import], [Merge], [Repair], [VerifyContext],
// [Builder.FinishContext] and Preload, which then change nothing and leave nothing behind. The
// error matches the context's, and [ErrCancelled] too if the work had begun.
// Elsewhere, a context ends only the wait for another writer to leave.
//
// # Errors
//
// Errors match the Err variables through [errors.Is]. A failure never reads as "absent": a key that
// got no answer is reported as present and as not new.
package everbloom
