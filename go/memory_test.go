package everbloom

import "testing"

func TestAResultIsReadOnlyAsFarAsItsSize(t *testing.T) {
	type result struct{ size, old, added uintptr }
	for size, want := range map[uintptr]result{16: {16, 1, 0}, 24: {24, 1, 2}, 32: {32, 1, 2}} {
		made := struct {
			result
			later uintptr
		}{result{size, 1, 2}, 3}
		if got := known(&made.result); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
