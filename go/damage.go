package everbloom

// #include <everbloom.h>
import "C"

import (
	"context"
	"unsafe"
)

// Damage is one damaged part of a store.
type Damage struct {
	File    string // the file's name within the store
	Start   uint64 // the offset of the first damaged byte
	End     uint64 // the offset just past the last
	Problem string // what is wrong, in words
}

// Verification is what [Verify] found.
type Verification struct {
	Damage []Damage // empty if the store is sound
	Bytes  uint64   // how many bytes were checked
}

// RepairReport is what [Repair] did, or would do in a dry run.
type RepairReport struct {
	Damage              []Damage // empty if the store was sound
	FilledPages         uint64   // how many pages were filled with ones
	PromisedErrorRate   float64  // the rate that the store was made with
	CompoundErrorRate   float64  // the rate after the repair, once the present sub-filters are full
	ExceedsPromisedRate bool     // whether that is worse than the promised rate
}

// Verify checks every byte of a store, also beside a live writer. An error means that it could not
// look; damage is in the result. Progress is in bytes.
func Verify(path string, progress Progress) (Verification, error) {
	return VerifyContext(context.Background(), path, progress)
}

// VerifyContext is [Verify] with a context that can stop it.
func VerifyContext(ctx context.Context, path string, progress Progress) (found Verification, err error) {
	if err := ctx.Err(); err != nil {
		return found, err
	}
	name, err := cPath(path)
	if err != nil {
		return found, err
	}
	err = progress.during(ctx, func(callback C.everbloom_progress, relay unsafe.Pointer) error {
		var result *C.everbloom_verification
		var failure *C.everbloom_error
		C.everbloom_verify(name, callback, relay, &result, &failure)
		err := takeError(failure)
		if err == nil {
			c := known(result)
			found = Verification{damageList(c.damage, c.damage_count), uint64(c.bytes)}
			C.everbloom_verification_free(result)
		}
		return err
	})
	return found, err
}

// Repair mends a store without ever losing a key: it fills damaged pages with ones, which raises the
// error rate, and rebuilds a lost manifest or header. See [ErrRateNotAccepted] and [ErrKeysLost].
// Progress is in bytes. The context can stop it, leaving the store as it was.
func Repair(ctx context.Context, path string, options *RepairOptions, progress Progress) (report RepairReport, err error) {
	name, err := cPath(path)
	if err != nil {
		return report, err
	}
	options = orZero(options)
	err = progress.during(ctx, func(callback C.everbloom_progress, relay unsafe.Pointer) error {
		var result *C.everbloom_repair_report
		err := whenUnlocked(ctx, options.Wait, func(failure **C.everbloom_error) {
			C.everbloom_repair(name, options.toC(), callback, relay, &result, failure)
		})
		if err == nil {
			c := known(result)
			report = RepairReport{
				Damage:              damageList(c.damage, c.damage_count),
				FilledPages:         uint64(c.filled_pages),
				PromisedErrorRate:   float64(c.promised_error_rate),
				CompoundErrorRate:   float64(c.compound_error_rate),
				ExceedsPromisedRate: c.exceeds_promised_rate != 0,
			}
			C.everbloom_repair_report_free(result)
		}
		return err
	})
	return report, err
}

func damageList(parts **C.everbloom_damage, count C.size_t) (list []Damage) {
	for _, part := range unsafe.Slice(parts, count) {
		c := known(part)
		list = append(list, Damage{C.GoString(c.file), uint64(c.start), uint64(c.end), C.GoString(c.problem)})
	}
	return list
}
