//go:build go1.24

package everbloom

// From Go 1.24, these promises let keys stay on the caller's stack. Earlier releases reject them.

// #cgo noescape call_with_key
// #cgo nocallback call_with_key
// #cgo noescape call_with_batch
// #cgo nocallback call_with_batch
import "C"
