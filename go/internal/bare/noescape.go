//go:build go1.24

package bare

// #cgo noescape contains
// #cgo nocallback contains
import "C"
