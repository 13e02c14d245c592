/*
 * everbloom: a scalable Bloom filter that lives on disk.
 *
 * A store is a directory that remembers a set of keys. Asked about a key that was added, it always
 * says "present". Asked about any other key, it wrongly says so no more often than the error rate
 * that you chose, however far it has grown. Keys are any bytes; they cannot be listed or removed.
 * A store has one writer or several shared ones, and any number of readers, in any processes of one
 * machine.
 *
 *     everbloom_options options = EVERBLOOM_OPTIONS_INIT;
 *     everbloom_writer *seen = NULL;
 *     everbloom_error *error = NULL;
 *     bool is_new = false;
 *
 *     options.error_rate = 0.001;
 *     if (everbloom_writer_open("seen.bloom", EVERBLOOM_OPEN_OR_CREATE, &options, &seen, &error) ||
 *         everbloom_writer_insert(seen, "apple", 5, &is_new, &error) ||
 *         everbloom_writer_sync(seen, &error)) {
 *         fprintf(stderr, "%s\n", everbloom_error_message(error));
 *         everbloom_error_free(error);
 *     } else {
 *         puts(is_new ? "new" : "seen before");
 *     }
 *     everbloom_writer_close(seen, NULL);
 *
 * WHAT SURVIVES
 *
 * Once an insert has returned, every thread and process finds the key, even if the writer is then
 * killed. Once a sync or close has succeeded, the key survives a power loss too. Recovery is
 * automatic. So a program that inserts a key and then does its work loses that work if it is killed
 * in between: use everbloom_writer_preview_batch(), do the work, and insert afterwards.
 *
 * The files are mapped into memory. As with any mapped file, a disk read error, or another program
 * cutting one short while it is open, raises SIGBUS.
 *
 * THE LOG
 *
 * When keys come slowly or syncs come often, a writer starts a log by itself, so that a sync writes
 * only the new keys. It then also starts one thread, which moves the log's keys to the sub-filters
 * and ends when the writer is closed. That thread blocks every signal but those that a fault raises,
 * and calls no code of yours. Readers never have a thread. A program that must not have one either
 * turns the log off: see `max_log_size`.
 *
 * The log's index is in /dev/shm if there is room. A reader that cannot reach it there, such as one
 * in another container, reads the whole log when it is first used and after each checkpoint, and
 * keeps an index in its own memory. Release 0.1 gives an error for a store while it has a log.
 *
 * No call is safe in a signal handler. The library installs no handler, and its descriptors are
 * closed on exec.
 *
 * SHARED WRITERS
 *
 * Processes that each set `shared` may write to a store at the same time. Each opens its own writer,
 * after any fork(). Of racing inserts of one key, at most one says new. Any of them may be killed,
 * and the others go on. One that is stopped can hold up the other writers' calls, which then give
 * EVERBLOOM_LOCKED after `turn_wait_ms` and may be repeated. They always have a log and a thread.
 * There is still one bookmark, and the latest sync's wins.
 *
 * ERRORS
 *
 * A call that can fail returns an everbloom_status. Treat anything but EVERBLOOM_OK (0) as a
 * failure, even a value that this header does not list. The last parameter, `error`, may be NULL.
 * Otherwise a failed call stores a new everbloom_error there, for you to free, and a successful
 * call leaves it alone.
 *
 * A failure never reads as "absent": a key that got no answer is reported as present and as not
 * new. A handle or result that could not be made is set to NULL.
 *
 * POINTERS
 *
 * A pointer may be NULL if its length is 0 (that is the empty key) or its description says so. Any
 * other NULL gives EVERBLOOM_INVALID_ARGUMENT. Outputs need not be initialised, and must not
 * overlap each other or the inputs. The library keeps none of your pointers after a call. Paths end
 * with a NUL and need not be UTF-8. Every close and free function accepts NULL and does nothing.
 * Calls that take a const handle may run at the same time, even those that change the store.
 *
 * BATCHES
 *
 * A batch gives the answers that single calls in order would, several times faster; use about
 * 4,096 keys or more. Each batch call comes in two forms:
 *
 *   ..._batch    takes an array of `count` everbloom_key, each a pointer and a length.
 *   ..._packed   takes one buffer and `count + 1` offsets into it, like an Arrow large binary
 *                array. Key i is bytes[offsets[i]] up to, but not including, bytes[offsets[i + 1]].
 *                The offsets must not decrease or pass `bytes_length`, and may be NULL if `count`
 *                is 0.
 *
 * `answers` receives `count` bytes, each 0 or 1. `applied` may be NULL, or receives the number of
 * keys dealt with: `count` on success. A batch that fails has applied and answered exactly that
 * many of its first keys. One with a bad key or offset applies none.
 *
 * UNLOADING
 *
 * dlclose() is safe, but leaves the library in memory, because threads that have used it run some
 * of its code when they exit. The same goes for a plugin that links the static library. It closes
 * no handle: a writer that is left open keeps its lock and its thread until the process ends.
 *
 * OTHER VERSIONS
 *
 * Options and results begin with their size, and later versions add fields at the end, so a program
 * keeps working with a later library without being rebuilt. Start options from their _INIT macro.
 * Results are allocated by the library. An earlier library refuses options that use a field which
 * it does not know, and EVERBLOOM_HAS tells whether its results have a field.
 */

/* Generated from src/ffi, src/error_kind.rs and cbindgen.toml by scripts/generate. */

#ifndef EVERBLOOM_H
#define EVERBLOOM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/**
 * The version of this header. everbloom_version() gives that of the library.
 */
#define EVERBLOOM_VERSION "0.1.0"

/**
 * Initialisers that leave every option at its default.
 */
#define EVERBLOOM_OPTIONS_INIT {sizeof(everbloom_options), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}
#define EVERBLOOM_REPAIR_OPTIONS_INIT {sizeof(everbloom_repair_options), 0, 0, 0, 0}
#define EVERBLOOM_SHIP_OPTIONS_INIT {sizeof(everbloom_ship_options), 0, 0, 0}

/**
 * Whether the library that made `result`, a pointer to `type`, knows `field`. Only fields marked as
 * added in a later version need this check.
 */
#define EVERBLOOM_HAS(type, result, field) (offsetof(type, field) < (result)->size)

/**
 * As a `max_size`: no size cap.
 */
#define EVERBLOOM_NO_MAX_SIZE UINT64_MAX

/**
 * For everbloom_options.given: `error_rate` is given, even if it is 0.
 */
#define EVERBLOOM_GIVEN_ERROR_RATE (1 << 0)

/**
 * Likewise for `capacity`.
 */
#define EVERBLOOM_GIVEN_CAPACITY (1 << 1)

/**
 * Likewise for `growth`.
 */
#define EVERBLOOM_GIVEN_GROWTH (1 << 2)

/**
 * Likewise for `tightening`.
 */
#define EVERBLOOM_GIVEN_TIGHTENING (1 << 3)

/**
 * Likewise for `no_growth`.
 */
#define EVERBLOOM_GIVEN_NO_GROWTH (1 << 4)

/**
 * Likewise for `max_size`.
 */
#define EVERBLOOM_GIVEN_MAX_SIZE (1 << 5)

/**
 * Likewise for `seed`.
 */
#define EVERBLOOM_GIVEN_SEED (1 << 6)

/**
 * Likewise for `max_log_size`. Added after 0.1.
 */
#define EVERBLOOM_GIVEN_MAX_LOG_SIZE (1 << 7)

/**
 * Likewise for `window_ms`. Added after 0.1.
 */
#define EVERBLOOM_GIVEN_WINDOW_MS (1 << 8)

/**
 * Likewise for `window_keys`. Added after 0.1.
 */
#define EVERBLOOM_GIVEN_WINDOW_KEYS (1 << 9)

/**
 * Likewise for `generations`. Added after 0.1.
 */
#define EVERBLOOM_GIVEN_GENERATIONS (1 << 10)

/**
 * Likewise for `refresh`. Added after 0.1.
 */
#define EVERBLOOM_GIVEN_REFRESH (1 << 11)

/**
 * Likewise for `event_time`. Added after 0.1.
 */
#define EVERBLOOM_GIVEN_EVENT_TIME (1 << 12)

/**
 * Likewise for `ignore_case`. Added after 0.1.
 */
#define EVERBLOOM_GIVEN_IGNORE_CASE (1 << 13)

/**
 * The most bytes that a bookmark can have.
 */
#define EVERBLOOM_MAX_BOOKMARK_BYTES 4096

/**
 * Collects keys, and then makes a store that is sized for exactly those. You own it, and end it with
 * everbloom_builder_finish() or everbloom_builder_free(). Only one thread may use it at a time.
 */
typedef struct everbloom_builder everbloom_builder;

/**
 * The details of one failed call. You own it, and free it with everbloom_error_free(). Threads may
 * share it.
 */
typedef struct everbloom_error everbloom_error;

/**
 * A read-only handle. You own it, and end it with everbloom_reader_close().
 *
 * It never writes and never waits, and it sees a live writer's keys and growth at once. Threads may
 * share it for every call but the close, and it keeps working in a child of fork(). All readers of
 * a store share one copy of it in memory.
 */
typedef struct everbloom_reader everbloom_reader;

/**
 * A handle that may change a store: the only one, unless each asks for `shared`. You own it, and
 * end it with everbloom_writer_close().
 *
 * Threads may share it for every call but that one. Lookups never wait, and inserts go on during a
 * sync. It may run a thread of its own; see THE LOG above. A child of fork() cannot use it
 * (EVERBLOOM_FORKED), does not hold its lock, and may close it without touching the store.
 */
typedef struct everbloom_writer everbloom_writer;

/**
 * The outcome of a call: EVERBLOOM_OK, or the kind of failure.
 */
typedef int32_t everbloom_status;

/**
 * EVERBLOOM_OPEN, EVERBLOOM_CREATE or EVERBLOOM_OPEN_OR_CREATE.
 */
typedef uint32_t everbloom_open_mode;

/**
 * How to make or open a store. Start from EVERBLOOM_OPTIONS_INIT; NULL means the same.
 *
 * A parameter is given if it is not 0, or if its bit is in `given`. One that is not given takes
 * the stored value, or the default in a new store. One that contradicts the stored value gives
 * EVERBLOOM_MISMATCH, except `max_size`, which replaces it.
 */
typedef struct {
  /**
   * The size of this struct.
   */
  uint32_t size;
  /**
   * How many milliseconds to wait for another writer to leave, before EVERBLOOM_LOCKED.
   */
  uint32_t wait_ms;
  /**
   * Not 0: only this machine uses the store, so it may be on NFS, SMB or FUSE.
   */
  uint32_t single_host;
  /**
   * Not 0: keep to one sub-filter, which is smaller and faster. A new key past `capacity` then
   * gives EVERBLOOM_FULL. It does not go with `growth` or `tightening`.
   */
  uint32_t no_growth;
  /**
   * How often, at most, an absent key may be reported as present: 1e-15 to 0.5. A new store needs
   * it, as there is no default.
   */
  double error_rate;
  /**
   * How many keys the first sub-filter holds. The default is 1,000,000.
   */
  uint64_t capacity;
  /**
   * Each sub-filter's capacity over that of the one before: 1.5 to 16. The default is 2.
   */
  double growth;
  /**
   * Each sub-filter's error rate over that of the one before: 0.5 to 0.95. The default is 0.85.
   */
  double tightening;
  /**
   * The most bytes that the store may take. The default is EVERBLOOM_NO_MAX_SIZE.
   */
  uint64_t max_size;
  /**
   * The hash seed. The default is random.
   * As 0 is a valid seed, set EVERBLOOM_GIVEN_SEED too.
   */
  uint64_t seed;
  /**
   * EVERBLOOM_GIVEN_ bits, for parameters whose 0 is meant as a value.
   */
  uint64_t given;
  /**
   * The most bytes that this writer's log may take: 32 KiB and up, or 0 for no log. The default
   * is just under half of the newest sub-filter, and at least 8 MiB. It is not stored.
   * A plain 0 means the default: to turn the log off, set EVERBLOOM_GIVEN_MAX_LOG_SIZE too.
   * Added after 0.1.
   */
  uint64_t max_log_size;
  /**
   * Not 0: other processes may write to the store at the same time, if they ask for this too. Each
   * opens a writer of its own. Shared writers and any other kind keep each other out.
   * Added after 0.1.
   */
  uint32_t shared;
  /**
   * How many milliseconds another shared writer, such as a stopped one, may hold up a call before
   * EVERBLOOM_LOCKED. The default is `wait_ms` if that is not 0, and otherwise a minute.
   * Added after 0.1.
   */
  uint32_t turn_wait_ms;
  /**
   * Makes the store a window: a key stays for at least this long, and is then forgotten. There,
   * `capacity` is a first guess at the keys in one window, and `tightening` defaults to 0.5.
   * Added after 0.1.
   */
  uint64_t window_ms;
  /**
   * Makes the store a window that keeps at least this many of the latest new keys.
   * Added after 0.1.
   */
  uint64_t window_keys;
  /**
   * A key leaves a window at most this fraction of its length late: 1 to 32. The default is 4, for
   * a quarter.
   * Added after 0.1.
   */
  uint64_t generations;
  /**
   * Not 0: inserting a key that a window has already restarts its time.
   * Added after 0.1.
   */
  uint32_t refresh;
  /**
   * Not 0: a window's time moves only by everbloom_writer_advance_time(), and not with the clock.
   * Added after 0.1.
   */
  uint32_t event_time;
  /**
   * Not 0: the store takes A to Z for a to z in every key, whoever gives it. All other bytes count
   * as they are.
   * Added after 0.1.
   */
  uint64_t ignore_case;
} everbloom_options;

/**
 * One key of a batch. It only points to your bytes.
 */
typedef struct {
  /**
   * The key's bytes.
   */
  const void *data;
  /**
   * How many there are.
   */
  size_t length;
} everbloom_key;

/**
 * One sub-filter of a store. It belongs to the everbloom_stats that points to it.
 */
typedef struct {
  /**
   * The size of this struct in the library.
   */
  size_t size;
  /**
   * How many keys it holds when full.
   */
  uint64_t capacity;
  /**
   * Its error rate when full.
   */
  double target;
  /**
   * How many keys it holds now.
   */
  uint64_t keys;
  /**
   * How many bits it has.
   */
  uint64_t bits;
  /**
   * How many of them a key sets.
   */
  uint64_t bits_set_per_key;
  /**
   * The length of its file.
   */
  uint64_t bytes;
  /**
   * How many of its pages a repair has filled with ones.
   */
  uint64_t filled_pages;
} everbloom_sub_filter_stats;

/**
 * One generation of a window. It belongs to the everbloom_stats that points to it. Its times are of
 * the same kind as `time` there.
 */
typedef struct {
  /**
   * The size of this struct in the library.
   */
  size_t size;
  /**
   * The number in its directory's name.
   */
  uint64_t number;
  /**
   * When it began to take keys.
   */
  uint64_t start;
  /**
   * When it stops taking keys.
   */
  uint64_t end;
  /**
   * When its keys are forgotten.
   */
  uint64_t expiry;
  /**
   * How many keys it holds.
   */
  uint64_t keys;
  /**
   * The total length of its files.
   */
  uint64_t bytes;
  /**
   * How many of the window's sub-filters are its own.
   */
  uint64_t chain_length;
} everbloom_generation_stats;

/**
 * A description of a store at one moment. You own it, and free it with everbloom_stats_free(). It
 * may outlive the handle that it came from, and threads may share it.
 */
typedef struct {
  /**
   * The size of this struct in the library.
   */
  size_t size;
  /**
   * Tells this store from any other, its snapshots included.
   */
  uint8_t id[16];
  /**
   * The promised error rate.
   */
  double error_rate;
  /**
   * The capacity that the store was made with. See everbloom_options for the parameters.
   */
  uint64_t capacity;
  /**
   * The growth of capacity from one sub-filter to the next.
   */
  double growth;
  /**
   * The tightening of the error rate from one sub-filter to the next.
   */
  double tightening;
  /**
   * The hash seed.
   */
  uint64_t seed;
  /**
   * The size cap, or EVERBLOOM_NO_MAX_SIZE.
   */
  uint64_t max_size;
  /**
   * 1 if the store keeps to one sub-filter, otherwise 0.
   */
  uint32_t no_growth;
  /**
   * 1 if the store was closed; 0 if a writer has it, or died with it.
   */
  uint32_t closed;
  /**
   * How many keys it holds: inserts that said new, and appends. After a crash it is an estimate.
   */
  uint64_t keys;
  /**
   * The total length of its files.
   */
  uint64_t bytes;
  /**
   * The error rate once the present sub-filters are full, repairs included.
   */
  double compound_error_rate;
  /**
   * An estimate of the error rate now.
   */
  double current_error_rate;
  /**
   * How many sub-filters there are.
   */
  size_t sub_filter_count;
  /**
   * The sub-filters, oldest first. For a window, those of each generation in turn.
   */
  const everbloom_sub_filter_stats *const *sub_filters;
  /**
   * The sub-filter that the next growth adds, or NULL if the store cannot grow.
   */
  const everbloom_sub_filter_stats *next;
  /**
   * How many of `keys` are in the log, and not yet in a sub-filter.
   * Added after 0.1.
   */
  uint64_t pending_keys;
  /**
   * The length of the log, which counts in `bytes`. It is 0 when there is no log.
   * Added after 0.1.
   */
  uint64_t log_bytes;
  /**
   * How long a window keeps a key. It is 0 unless the store is a window of time.
   * Added after 0.1.
   */
  uint64_t window_ms;
  /**
   * How many of the latest new keys a window keeps. It is 0 unless the store is a window of keys.
   * Added after 0.1.
   */
  uint64_t window_keys;
  /**
   * The parameter of a window. It is 0 for any other store.
   * Added after 0.1.
   */
  uint64_t generations;
  /**
   * 1 if the store is a window that refreshes its keys, otherwise 0.
   * Added after 0.1.
   */
  uint32_t refresh;
  /**
   * 1 if the store is a window with event time, otherwise 0.
   * Added after 0.1.
   */
  uint32_t event_time;
  /**
   * A window's time now: milliseconds since 1970 or, for a window of keys, how many new keys it has
   * had. It is 0 for any other store, and until the first event time is given.
   * Added after 0.1.
   */
  uint64_t time;
  /**
   * How many of a window's generations have not expired.
   * Added after 0.1.
   */
  size_t live_generation_count;
  /**
   * Those generations, oldest first.
   * Added after 0.1.
   */
  const everbloom_generation_stats *const *live_generations;
  /**
   * 1 if the store ignores the case of ASCII letters, otherwise 0.
   * Added after 0.1.
   */
  uint64_t ignore_case;
} everbloom_stats;

/**
 * What a writer has done since it was opened. You own it, and free it with
 * everbloom_counters_free(). It may outlive the writer. Added after 0.1.
 */
typedef struct {
  /**
   * The size of this struct in the library.
   */
  size_t size;
  /**
   * The keys given to inserts and appends that succeeded.
   */
  uint64_t keys_offered;
  /**
   * How many of those were reported as new, or appended.
   */
  uint64_t keys_new;
  /**
   * The new keys that a power loss could take now.
   */
  uint64_t keys_unsynced;
  /**
   * The new keys that are in the log, and not yet in a sub-filter.
   */
  uint64_t keys_pending;
  /**
   * The calls to sync that succeeded.
   */
  uint64_t syncs;
  /**
   * The time spent in those calls, summed over all threads.
   */
  uint64_t sync_nanoseconds;
  /**
   * How often the log's keys were moved to the sub-filters.
   */
  uint64_t checkpoints;
  /**
   * How many sub-filters were added.
   */
  uint64_t growths;
  /**
   * The pages of the log and of the sub-filters that flushes covered, in bytes.
   */
  uint64_t bytes_flushed;
} everbloom_counters;

/**
 * Hears how far a long call has come, along with the `context` that you passed beside it. Either
 * may be NULL. It runs on the calling thread, and must return: no longjmp(), no exception. To stop
 * the call, it calls everbloom_cancel() before it returns.
 */
typedef void (*everbloom_progress)(void *context, uint64_t done, uint64_t total);

/**
 * One damaged part of a store. It belongs to the result that points to it.
 */
typedef struct {
  /**
   * The size of this struct in the library.
   */
  size_t size;
  /**
   * The file's name within the store.
   */
  const char *file;
  /**
   * The offset of the first damaged byte.
   */
  uint64_t start;
  /**
   * The offset just past the last.
   */
  uint64_t end;
  /**
   * What is wrong, in words.
   */
  const char *problem;
} everbloom_damage;

/**
 * What everbloom_verify() found. You own it, and free it with everbloom_verification_free().
 * Threads may share it.
 */
typedef struct {
  /**
   * The size of this struct in the library.
   */
  size_t size;
  /**
   * How many bytes were checked.
   */
  uint64_t bytes;
  /**
   * How many parts are damaged: 0 if the store is sound.
   */
  size_t damage_count;
  /**
   * The damaged parts.
   */
  const everbloom_damage *const *damage;
} everbloom_verification;

/**
 * How to repair a store. Start from EVERBLOOM_REPAIR_OPTIONS_INIT; NULL means the same.
 */
typedef struct {
  /**
   * The size of this struct.
   */
  uint32_t size;
  /**
   * How many milliseconds to wait for a writer to leave.
   */
  uint32_t wait_ms;
  /**
   * Not 0: only this machine uses the store, so it may be on NFS, SMB or FUSE.
   */
  uint32_t single_host;
  /**
   * Not 0: report what would be done, and change nothing.
   */
  uint32_t dry_run;
  /**
   * Not 0: go ahead even if the error rate will exceed the promised one.
   */
  uint32_t accept_rate;
} everbloom_repair_options;

/**
 * What everbloom_repair() did, or would do in a dry run. You own it, and free it with
 * everbloom_repair_report_free(). Threads may share it.
 */
typedef struct {
  /**
   * The size of this struct in the library.
   */
  size_t size;
  /**
   * How many parts were damaged: 0 if the store was sound.
   */
  size_t damage_count;
  /**
   * The damaged parts.
   */
  const everbloom_damage *const *damage;
  /**
   * How many pages were filled with ones.
   */
  uint64_t filled_pages;
  /**
   * The error rate that the store was made with.
   */
  double promised_error_rate;
  /**
   * The error rate after the repair, once the present sub-filters are full.
   */
  double compound_error_rate;
  /**
   * 1 if that is worse than the promised rate, otherwise 0.
   */
  uint64_t exceeds_promised_rate;
} everbloom_repair_report;

/**
 * How a snapshot or builder puts its store in place. Start from EVERBLOOM_SHIP_OPTIONS_INIT; NULL
 * means the same.
 */
typedef struct {
  /**
   * The size of this struct.
   */
  uint32_t size;
  /**
   * How many milliseconds to wait for a writer of the destination to leave.
   */
  uint32_t wait_ms;
  /**
   * Not 0: only this machine uses the destination, so it may be on NFS, SMB or FUSE.
   */
  uint32_t single_host;
  /**
   * Not 0: atomically swap out a store that is at the destination. Its readers carry on, and can
   * ask everbloom_reader_is_replaced(). Anything but a store is never replaced.
   */
  uint32_t replace;
} everbloom_ship_options;

/**
 * Takes all `length` bytes, along with the `stream` that you passed beside it. It returns 0, or an
 * errno that makes the call fail. It runs on the calling thread, and must return. Added after 0.1.
 */
typedef int (*everbloom_sink)(void *stream, const void *bytes, size_t length);

/**
 * Puts up to `capacity` bytes in `buffer`, and their number in `length`, where 0 means the end.
 * Otherwise it is like everbloom_sink. Added after 0.1.
 */
typedef int (*everbloom_source)(void *stream, void *buffer, size_t capacity, size_t *length);

/**
 * A bug in the library stopped the call. It may have done part of its work, even in a batch that
 * reports no keys as applied. Close the handle.
 */
#define EVERBLOOM_PANIC 20

/**
 * Success.
 */
#define EVERBLOOM_OK 0

/**
 * An argument is missing, malformed or outside its accepted range.
 */
#define EVERBLOOM_INVALID_ARGUMENT 1

/**
 * There is no store at the path.
 */
#define EVERBLOOM_NOT_FOUND 2

/**
 * Something is already where a new store was to go.
 */
#define EVERBLOOM_ALREADY_EXISTS 3

/**
 * The path holds something other than a store.
 */
#define EVERBLOOM_NOT_A_STORE 4

/**
 * A file of the store is corrupt, missing, stale or from another store. Repair the store, or
 * restore it from a copy.
 */
#define EVERBLOOM_DAMAGED 5

/**
 * The store needs a later release of everbloom.
 */
#define EVERBLOOM_TOO_NEW 6

/**
 * A given parameter contradicts the stored one.
 */
#define EVERBLOOM_MISMATCH 7

/**
 * The store has another writer, or a shared writer has held this one up for too long.
 */
#define EVERBLOOM_LOCKED 8

/**
 * A new key needs growth that the parameters or the size cap forbid. The store stays usable.
 */
#define EVERBLOOM_FULL 9

/**
 * The disk, a quota or the file-size limit leaves no room. Nothing is lost.
 */
#define EVERBLOOM_NO_SPACE 10

/**
 * Permissions or a read-only mount forbid the call.
 */
#define EVERBLOOM_PERMISSION_DENIED 11

/**
 * Any other failure of the operating system. The error carries its errno.
 */
#define EVERBLOOM_IO 12

/**
 * The store's files were replaced or deleted. Open the path again.
 */
#define EVERBLOOM_REPLACED 13

/**
 * An earlier failure, such as that of a flush, disabled this writer. Close it, and open the
 * store again.
 */
#define EVERBLOOM_POISONED 14

/**
 * The handle was inherited through a fork, and works only in the parent.
 */
#define EVERBLOOM_FORKED 15

/**
 * The store is on a file system such as NFS, SMB or FUSE, where other hosts would see neither
 * the lock nor the maps, and the single-host option was not set.
 */
#define EVERBLOOM_NETWORK_FILE_SYSTEM 16

/**
 * A repair would exceed the promised error rate, and its options did not accept that.
 */
#define EVERBLOOM_RATE_NOT_ACCEPTED 17

/**
 * A repair was refused, because a missing or stale file held keys.
 */
#define EVERBLOOM_KEYS_LOST 18

/**
 * A builder was given no keys, and was not told to allow an empty store.
 */
#define EVERBLOOM_EMPTY_INPUT 19

/**
 * The caller stopped the call, which changed nothing.
 */
#define EVERBLOOM_CANCELLED 21

/**
 * Open a store that exists.
 */
#define EVERBLOOM_OPEN 1

/**
 * Make a new store, at a free path or in an empty directory. It never replaces anything.
 */
#define EVERBLOOM_CREATE 2

/**
 * Open the store, or make it if it is missing and the options give an error rate.
 */
#define EVERBLOOM_OPEN_OR_CREATE 3

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * A few words for any status, as a static string. An everbloom_error says more.
 */
const char *everbloom_status_message(everbloom_status status);

/**
 * The status that the failed call returned, or EVERBLOOM_INVALID_ARGUMENT for NULL.
 */
everbloom_status everbloom_error_status(const everbloom_error *error);

/**
 * What happened and to which file, in UTF-8. It lasts as long as `error`, and is "" for NULL.
 */
const char *everbloom_error_message(const everbloom_error *error);

/**
 * The errno of the system call that failed, or 0 if there was none.
 */
int everbloom_error_errno(const everbloom_error *error);

/**
 * Frees an error.
 */
void everbloom_error_free(everbloom_error *error);

/**
 * Opens or makes the store at `path`, and recovers it if its last writer died. Gives
 * EVERBLOOM_LOCKED if it has a writer already, unless both are shared. `options` may be NULL.
 */
everbloom_status everbloom_writer_open(const char *path,
                                       everbloom_open_mode mode,
                                       const everbloom_options *options,
                                       everbloom_writer **writer,
                                       everbloom_error **error);

/**
 * Syncs, empties and deletes the log, marks the store as closed and releases it. The handle is freed
 * even if this fails. No other call on it may be running.
 */
everbloom_status everbloom_writer_close(everbloom_writer *writer,
                                        everbloom_error **error);

/**
 * Adds a key unless it is present, and says whether it was new. A false positive makes a new key
 * look old; an old key never looks new. Of racing inserts of one key, at most one says new.
 */
everbloom_status everbloom_writer_insert(const everbloom_writer *writer,
                                         const void *key,
                                         size_t key_length,
                                         bool *is_new,
                                         everbloom_error **error);

/**
 * Inserts each key. An answer is 1 if the key was new.
 */
everbloom_status everbloom_writer_insert_batch(const everbloom_writer *writer,
                                               const everbloom_key *keys,
                                               size_t count,
                                               uint8_t *answers,
                                               size_t *applied,
                                               everbloom_error **error);

/**
 * everbloom_writer_insert_batch() for packed keys.
 */
everbloom_status everbloom_writer_insert_packed(const everbloom_writer *writer,
                                                const void *bytes,
                                                size_t bytes_length,
                                                const uint64_t *offsets,
                                                size_t count,
                                                uint8_t *answers,
                                                size_t *applied,
                                                everbloom_error **error);

/**
 * Adds a key without looking for it first. That is faster, but a repeated key uses up capacity.
 */
everbloom_status everbloom_writer_append(const everbloom_writer *writer,
                                         const void *key,
                                         size_t key_length,
                                         everbloom_error **error);

/**
 * Appends each key.
 */
everbloom_status everbloom_writer_append_batch(const everbloom_writer *writer,
                                               const everbloom_key *keys,
                                               size_t count,
                                               size_t *applied,
                                               everbloom_error **error);

/**
 * everbloom_writer_append_batch() for packed keys.
 */
everbloom_status everbloom_writer_append_packed(const everbloom_writer *writer,
                                                const void *bytes,
                                                size_t bytes_length,
                                                const uint64_t *offsets,
                                                size_t count,
                                                size_t *applied,
                                                everbloom_error **error);

/**
 * Says whether a key is probably present. If not, it was certainly never added.
 */
everbloom_status everbloom_writer_contains(const everbloom_writer *writer,
                                           const void *key,
                                           size_t key_length,
                                           bool *present,
                                           everbloom_error **error);

/**
 * Looks up each key. An answer is 1 if the key is probably present.
 */
everbloom_status everbloom_writer_contains_batch(const everbloom_writer *writer,
                                                 const everbloom_key *keys,
                                                 size_t count,
                                                 uint8_t *answers,
                                                 size_t *applied,
                                                 everbloom_error **error);

/**
 * everbloom_writer_contains_batch() for packed keys.
 */
everbloom_status everbloom_writer_contains_packed(const everbloom_writer *writer,
                                                  const void *bytes,
                                                  size_t bytes_length,
                                                  const uint64_t *offsets,
                                                  size_t count,
                                                  uint8_t *answers,
                                                  size_t *applied,
                                                  everbloom_error **error);

/**
 * Finds the new keys of a batch, and changes nothing. An answer is 1 if the key is absent and the
 * first of its kind in the batch. Do the work for those keys, make it durable, and then insert them:
 * a crash may then repeat work, but never skips it.
 */
everbloom_status everbloom_writer_preview_batch(const everbloom_writer *writer,
                                                const everbloom_key *keys,
                                                size_t count,
                                                uint8_t *answers,
                                                size_t *applied,
                                                everbloom_error **error);

/**
 * everbloom_writer_preview_batch() for packed keys.
 */
everbloom_status everbloom_writer_preview_packed(const everbloom_writer *writer,
                                                 const void *bytes,
                                                 size_t bytes_length,
                                                 const uint64_t *offsets,
                                                 size_t count,
                                                 uint8_t *answers,
                                                 size_t *applied,
                                                 everbloom_error **error);

/**
 * Makes every key that was added before this call survive a power loss. Gives EVERBLOOM_REPLACED if
 * another program has replaced or deleted the store's files.
 */
everbloom_status everbloom_writer_sync(const everbloom_writer *writer, everbloom_error **error);

/**
 * Syncs, and then stores up to EVERBLOOM_MAX_BOOKMARK_BYTES of your own, such as a position in your
 * input. The bookmark is durable only once the keys before it are.
 */
everbloom_status everbloom_writer_sync_with_bookmark(const everbloom_writer *writer,
                                                     const void *bookmark,
                                                     size_t bookmark_length,
                                                     everbloom_error **error);

/**
 * Copies the last bookmark into `buffer` and sets `length`, to 0 if there is none. If it is longer
 * than `capacity`, this sets only `length` and gives EVERBLOOM_INVALID_ARGUMENT.
 */
everbloom_status everbloom_writer_bookmark(const everbloom_writer *writer,
                                           void *buffer,
                                           size_t capacity,
                                           size_t *length,
                                           everbloom_error **error);

/**
 * Changes the size cap, in bytes. EVERBLOOM_NO_MAX_SIZE removes it.
 */
everbloom_status everbloom_writer_set_max_size(const everbloom_writer *writer,
                                               uint64_t max_size,
                                               everbloom_error **error);

/**
 * Moves the time of a window that has `event_time` forward to this many milliseconds since 1970, and
 * forgets the keys that are then due. An earlier time changes nothing. The next sync makes the time
 * durable. Time never goes back, so one that is over a year and over ten windows ahead gives
 * EVERBLOOM_INVALID_ARGUMENT, unless it is `confirmed`.
 * Added after 0.1.
 */
everbloom_status everbloom_writer_advance_time(const everbloom_writer *writer,
                                               int64_t unix_ms,
                                               uint32_t confirmed,
                                               everbloom_error **error);

/**
 * Describes the store as it is now. Free the result with everbloom_stats_free().
 */
everbloom_status everbloom_writer_stats(const everbloom_writer *writer,
                                        everbloom_stats **stats,
                                        everbloom_error **error);

/**
 * Says what this writer has done since it was opened. Free the result with
 * everbloom_counters_free(). It never waits for another call, and works even after a failed flush.
 * In a child of fork(), it gives the parent's counts at the fork. Added after 0.1.
 */
everbloom_status everbloom_writer_counters(const everbloom_writer *writer,
                                           everbloom_counters **counters,
                                           everbloom_error **error);

/**
 * Reads and checks every sub-filter in sequence, at the disk's speed, so that the first lookups do
 * not each wait for the disk. Other threads may use the handle meanwhile. `progress` counts bytes,
 * and may be NULL. Added after 0.1.
 */
everbloom_status everbloom_writer_preload(const everbloom_writer *writer,
                                          everbloom_progress progress,
                                          void *context,
                                          everbloom_error **error);

/**
 * Opens the store at `path` for reading. This reads only headers, so it is quick at any size. But
 * see THE LOG above for a reader that cannot reach the writer's shared memory.
 */
everbloom_status everbloom_reader_open(const char *path,
                                       everbloom_reader **reader,
                                       everbloom_error **error);

/**
 * Frees a reader. No other call on it may be running.
 */
void everbloom_reader_close(everbloom_reader *reader);

/**
 * As everbloom_writer_contains().
 */
everbloom_status everbloom_reader_contains(const everbloom_reader *reader,
                                           const void *key,
                                           size_t key_length,
                                           bool *present,
                                           everbloom_error **error);

/**
 * As everbloom_writer_contains_batch().
 */
everbloom_status everbloom_reader_contains_batch(const everbloom_reader *reader,
                                                 const everbloom_key *keys,
                                                 size_t count,
                                                 uint8_t *answers,
                                                 size_t *applied,
                                                 everbloom_error **error);

/**
 * everbloom_reader_contains_batch() for packed keys.
 */
everbloom_status everbloom_reader_contains_packed(const everbloom_reader *reader,
                                                  const void *bytes,
                                                  size_t bytes_length,
                                                  const uint64_t *offsets,
                                                  size_t count,
                                                  uint8_t *answers,
                                                  size_t *applied,
                                                  everbloom_error **error);

/**
 * As everbloom_writer_preview_batch().
 */
everbloom_status everbloom_reader_preview_batch(const everbloom_reader *reader,
                                                const everbloom_key *keys,
                                                size_t count,
                                                uint8_t *answers,
                                                size_t *applied,
                                                everbloom_error **error);

/**
 * everbloom_reader_preview_batch() for packed keys.
 */
everbloom_status everbloom_reader_preview_packed(const everbloom_reader *reader,
                                                 const void *bytes,
                                                 size_t bytes_length,
                                                 const uint64_t *offsets,
                                                 size_t count,
                                                 uint8_t *answers,
                                                 size_t *applied,
                                                 everbloom_error **error);

/**
 * Says whether the reader's path now names another store, at the cost of a few system calls. If so,
 * open the path again and close this reader, which keeps the old files alive until then.
 */
everbloom_status everbloom_reader_is_replaced(const everbloom_reader *reader,
                                              bool *replaced,
                                              everbloom_error **error);

/**
 * As everbloom_writer_bookmark().
 */
everbloom_status everbloom_reader_bookmark(const everbloom_reader *reader,
                                           void *buffer,
                                           size_t capacity,
                                           size_t *length,
                                           everbloom_error **error);

/**
 * As everbloom_writer_stats().
 */
everbloom_status everbloom_reader_stats(const everbloom_reader *reader,
                                        everbloom_stats **stats,
                                        everbloom_error **error);

/**
 * As everbloom_writer_preload(). Added after 0.1.
 */
everbloom_status everbloom_reader_preload(const everbloom_reader *reader,
                                          everbloom_progress progress,
                                          void *context,
                                          everbloom_error **error);

/**
 * Describes the store that these options would make once it holds `keys` keys, without making it.
 * Its id and seed are 0. Free the result with everbloom_stats_free(). `single_filter_bytes` may be
 * NULL, or receives the size of one filter that was told the number in advance. Gives EVERBLOOM_FULL
 * if the keys do not fit.
 */
everbloom_status everbloom_plan(const everbloom_options *options,
                                uint64_t keys,
                                everbloom_stats **stats,
                                uint64_t *single_filter_bytes,
                                everbloom_error **error);

/**
 * Frees statistics, and all that they point to.
 */
void everbloom_stats_free(everbloom_stats *stats);

/**
 * Frees counters. Added after 0.1.
 */
void everbloom_counters_free(everbloom_counters *counters);

/**
 * Call this from a progress callback, to stop the call that it reports on. Once the callback returns,
 * that call gives EVERBLOOM_CANCELLED, having changed nothing and left nothing behind. Anywhere else,
 * this gives EVERBLOOM_INVALID_ARGUMENT: to cancel from another thread or a signal handler, set a
 * flag that the callback reads. Added after 0.1.
 */
everbloom_status everbloom_cancel(everbloom_error **error);

/**
 * Checks every byte of the store at `path`, also beside a live writer. EVERBLOOM_OK means that it
 * could look, not that the store is sound: test `damage_count`. Progress is in bytes.
 */
everbloom_status everbloom_verify(const char *path,
                                  everbloom_progress progress,
                                  void *context,
                                  everbloom_verification **verification,
                                  everbloom_error **error);

/**
 * Frees a verification, and all that it points to.
 */
void everbloom_verification_free(everbloom_verification *verification);

/**
 * Repairs the store at `path` without ever losing a key: it fills damaged pages with ones, which
 * raises the error rate, and rebuilds a lost manifest or header. It can be interrupted and run again.
 * See EVERBLOOM_RATE_NOT_ACCEPTED and EVERBLOOM_KEYS_LOST. Progress is in bytes. `options` may be
 * NULL.
 */
everbloom_status everbloom_repair(const char *path,
                                  const everbloom_repair_options *options,
                                  everbloom_progress progress,
                                  void *context,
                                  everbloom_repair_report **report,
                                  everbloom_error **error);

/**
 * Frees a report, and all that it points to.
 */
void everbloom_repair_report_free(everbloom_repair_report *report);

/**
 * Makes a closed, verified copy of the store at `path`, which appears at `destination` whole or not
 * at all. It works beside a live writer, and holds the bookmark and at least every key inserted
 * before the call. Progress is in bytes. `options` may be NULL. `stats` may be NULL, or receives a
 * description of the copy, for everbloom_stats_free().
 */
everbloom_status everbloom_snapshot(const char *path,
                                    const char *destination,
                                    const everbloom_ship_options *options,
                                    everbloom_progress progress,
                                    void *context,
                                    everbloom_stats **stats,
                                    everbloom_error **error);

/**
 * Makes an empty store at `destination` that can be merged with the one at `model`: it has the same
 * parameters, seed and size cap. `options` and `stats` are as for everbloom_snapshot(). Added after 0.1.
 */
everbloom_status everbloom_create_like(const char *model,
                                       const char *destination,
                                       const everbloom_ship_options *options,
                                       everbloom_stats **stats,
                                       everbloom_error **error);

/**
 * Makes a store at `destination` that has every key of the `count` stores at `parts`, and the first
 * one's bookmark. It appears whole or not at all, and may replace one of them. They may have live
 * writers. Each must have one sub-filter, with the same seed and size, as everbloom_create_like()
 * gives; otherwise this gives EVERBLOOM_MISMATCH. If their union does not fit that capacity, it gives
 * EVERBLOOM_FULL. Progress is in bytes. `options` and `stats` are as for everbloom_snapshot(). Added
 * after 0.1.
 */
everbloom_status everbloom_merge(const char *const *parts,
                                 size_t count,
                                 const char *destination,
                                 const everbloom_ship_options *options,
                                 everbloom_progress progress,
                                 void *context,
                                 everbloom_stats **stats,
                                 everbloom_error **error);

/**
 * Starts a store that will appear at `destination`. `options` must give an error rate. A capacity
 * leaves room for that many keys in all. `ship` may be NULL. The keys' hashes wait on disk, not in
 * memory. The same seed, other options, bookmark and set of keys give the same files.
 */
everbloom_status everbloom_builder_new(const char *destination,
                                       const everbloom_options *options,
                                       const everbloom_ship_options *ship,
                                       everbloom_builder **builder,
                                       everbloom_error **error);

/**
 * Adds a key. Repeats take no room in the store.
 */
everbloom_status everbloom_builder_add(everbloom_builder *builder,
                                       const void *key,
                                       size_t key_length,
                                       everbloom_error **error);

/**
 * Adds each key.
 */
everbloom_status everbloom_builder_add_batch(everbloom_builder *builder,
                                             const everbloom_key *keys,
                                             size_t count,
                                             everbloom_error **error);

/**
 * everbloom_builder_add_batch() for packed keys.
 */
everbloom_status everbloom_builder_add_packed(everbloom_builder *builder,
                                              const void *bytes,
                                              size_t bytes_length,
                                              const uint64_t *offsets,
                                              size_t count,
                                              everbloom_error **error);

/**
 * Lets the builder finish with no keys. That is refused by default, so that a failed download cannot
 * replace a list with an empty one.
 */
everbloom_status everbloom_builder_allow_empty(everbloom_builder *builder,
                                               everbloom_error **error);

/**
 * Sets the new store's bookmark, of up to EVERBLOOM_MAX_BOOKMARK_BYTES.
 */
everbloom_status everbloom_builder_set_bookmark(everbloom_builder *builder,
                                                const void *bookmark,
                                                size_t bookmark_length,
                                                everbloom_error **error);

/**
 * Makes the store, which appears whole or not at all. The builder is freed even if this fails.
 * Progress is in keys. `stats` may be NULL, or receives a description of the store, for
 * everbloom_stats_free().
 */
everbloom_status everbloom_builder_finish(everbloom_builder *builder,
                                          everbloom_progress progress,
                                          void *context,
                                          everbloom_stats **stats,
                                          everbloom_error **error);

/**
 * Abandons a builder, leaving nothing behind on disk.
 */
void everbloom_builder_free(everbloom_builder *builder);

/**
 * Writes a verified snapshot of the store at `path` to `file`, as a plain tar for everbloom_import().
 * It works beside a live writer, as everbloom_snapshot() does. A closed store that is no window gives
 * the same bytes each time. The file appears whole or not at all. It replaces an earlier export, and
 * any other file only if `options` say so. Progress is in bytes. `options` and `stats` are as for
 * everbloom_snapshot(). Added after 0.1.
 */
everbloom_status everbloom_export(const char *path,
                                  const char *file,
                                  const everbloom_ship_options *options,
                                  everbloom_progress progress,
                                  void *context,
                                  everbloom_stats **stats,
                                  everbloom_error **error);

/**
 * everbloom_export() to a stream. Nothing is sent until a whole copy is in the directory for
 * temporary files (TMPDIR), which must have room for it. Added after 0.1.
 */
everbloom_status everbloom_export_to(const char *path,
                                     everbloom_sink sink,
                                     void *stream,
                                     everbloom_progress progress,
                                     void *context,
                                     everbloom_stats **stats,
                                     everbloom_error **error);

/**
 * Makes the store that everbloom_export() wrote to `file` appear at `destination`, whole or not at
 * all. Every byte is checked first. It gives EVERBLOOM_NOT_A_STORE for a file that is no export, and
 * EVERBLOOM_DAMAGED for one that is corrupt or cut short. Progress is in bytes, and its total grows as
 * the archive tells more. `options` and `stats` are as for everbloom_snapshot(). Added after 0.1.
 */
everbloom_status everbloom_import(const char *file,
                                  const char *destination,
                                  const everbloom_ship_options *options,
                                  everbloom_progress progress,
                                  void *context,
                                  everbloom_stats **stats,
                                  everbloom_error **error);

/**
 * everbloom_import() from a stream, which is read to its end. For a compressed file, let the source
 * decompress it. After EVERBLOOM_LOCKED, nothing has been read. Added after 0.1.
 */
everbloom_status everbloom_import_from(everbloom_source source,
                                       void *stream,
                                       const char *destination,
                                       const everbloom_ship_options *options,
                                       everbloom_progress progress,
                                       void *context,
                                       everbloom_stats **stats,
                                       everbloom_error **error);

/**
 * The library's version, such as "1.2.3", as a static string.
 */
const char *everbloom_version(void);

/**
 * Names the probe kernel that new handles use, "avx512", "avx2", "neon" or "portable", as a static
 * string. All kernels set the same bits. The environment variable EVERBLOOM_KERNEL overrides the
 * choice; this fails if it names one that cannot run here.
 */
everbloom_status everbloom_kernel(const char **name, everbloom_error **error);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* EVERBLOOM_H */
