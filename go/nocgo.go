//go:build !cgo

package everbloom

// The compiler's complaint about this name explains the others.
var _ = everbloom_needs_CGO_ENABLED_and_a_C_compiler
