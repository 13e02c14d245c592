package everbloom_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"testing"

	"everbloom.invalid/everbloom"
)

var background = context.Background()

// must is for calls whose failure is not what a test is about.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func fails(t testing.TB, err error, kinds ...error) {
	t.Helper()
	for _, kind := range kinds {
		if !errors.Is(err, kind) {
			t.Fatalf("got error %v, want one that matches %q", err, kind)
		}
	}
}

func errorOf[T any](_ T, err error) error {
	return err
}

// firstError returns the first of these that is not nil.
func firstError(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

func allTrue(count int) []bool {
	answers := make([]bool, count)
	for i := range answers {
		answers[i] = true
	}
	return answers
}

func freePath(t testing.TB) string {
	return filepath.Join(t.TempDir(), "seen.bloom")
}

// newStore has no false positives in practice, unless options gives an error rate.
func newStore(t testing.TB, options everbloom.Options) (string, *everbloom.Writer, *everbloom.Reader) {
	if options.ErrorRate == 0 {
		options.ErrorRate = 1e-12
	}
	path := freePath(t)
	writer := must(everbloom.Create(background, path, &options))
	reader := must(everbloom.OpenReader(path))
	t.Cleanup(func() { check(firstError(reader.Close(), writer.Close())) })
	return path, writer, reader
}

// numbered returns 16-byte keys.
func numbered(first, count int) []string {
	keys := make([]string, count)
	for i := range keys {
		keys[i] = fmt.Sprintf("key-%012d", first+i)
	}
	return keys
}

var forms = []struct {
	name string
	of   func([]string) everbloom.Keys
}{
	{"Strings", everbloom.Strings},
	{"Bytes", func(keys []string) everbloom.Keys {
		slices := make([][]byte, len(keys))
		for i, key := range keys {
			slices[i] = []byte(key)
		}
		return everbloom.Bytes(slices)
	}},
	{"Packed", func(keys []string) everbloom.Keys {
		var bytes []byte
		offsets := []uint64{0}
		for _, key := range keys {
			bytes = append(bytes, key...)
			offsets = append(offsets, uint64(len(bytes)))
		}
		return everbloom.Packed(bytes, offsets)
	}},
}
