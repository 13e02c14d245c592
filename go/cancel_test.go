package everbloom_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"everbloom.invalid/everbloom"
)

func TestAContextStopsEachLongCallAndLeavesNothing(t *testing.T) {
	path, writer, _ := newStore(t, everbloom.Options{Capacity: 10})
	check(writer.Close())
	hurt, writer, _ := newStore(t, everbloom.Options{Capacity: 10})
	check(writer.Close())
	damageLastPage(hurt)
	destination := freePath(t)

	for name, call := range map[string]func(context.Context, everbloom.Progress) error{
		"Finish": func(ctx context.Context, progress everbloom.Progress) error {
			builder := newBuilder(t, destination)
			check(builder.AddString("key"))
			defer func() { fails(t, builder.Add(nil), everbloom.ErrClosed) }()
			return errorOf(builder.FinishContext(ctx, progress))
		},
		"Snapshot": func(ctx context.Context, progress everbloom.Progress) error {
			return errorOf(everbloom.Snapshot(ctx, path, destination, nil, progress))
		},
		"Verify": func(ctx context.Context, progress everbloom.Progress) error {
			return errorOf(everbloom.VerifyContext(ctx, path, progress))
		},
		"Repair": func(ctx context.Context, progress everbloom.Progress) error {
			return errorOf(everbloom.Repair(ctx, hurt, &everbloom.RepairOptions{AcceptRate: true}, progress))
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(background)
			defer cancel()
			reports := 0
			fails(t, call(ctx, func(uint64, uint64) { reports++; cancel() }), context.Canceled, everbloom.ErrCancelled)
			equal(t, reports, 1)
			fails(t, call(ctx, nil), context.Canceled)

			ctx, cancel = context.WithCancel(background)
			defer cancel()
			fails(t, call(endsOnceChecked{ctx, cancel}, nil), context.Canceled, everbloom.ErrCancelled)

			equal(t, len(must(os.ReadDir(filepath.Dir(destination)))), 0)
			equal(t, len(must(everbloom.Verify(hurt, nil)).Damage), 1)
		})
	}
}

// endsOnceChecked ends just after a call has seen that it may start.
type endsOnceChecked struct {
	context.Context
	cancel func()
}

func (c endsOnceChecked) Err() error {
	defer c.cancel()
	return c.Context.Err()
}
