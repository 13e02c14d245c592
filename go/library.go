package everbloom

// With --static, the same flags serve both the shared library and a fully static binary.

/*
#cgo pkg-config: --static everbloom
#include <everbloom.h>
*/
import "C"

import "strings"

// Version returns the version of the C library, such as "1.2.3".
func Version() string {
	return C.GoString(C.everbloom_version())
}

// Kernel names the probe kernel that new handles use: "avx512", "avx2", "neon" or "portable". The
// environment variable EVERBLOOM_KERNEL overrides the choice; Kernel fails if that one cannot run.
func Kernel() (string, error) {
	var name *C.char
	var failure *C.everbloom_error
	C.everbloom_kernel(&name, &failure)
	return C.GoString(name), takeError(failure)
}

// cPath returns path with a NUL at its end, in Go's memory.
func cPath(path string) (*C.char, error) {
	if strings.IndexByte(path, 0) >= 0 {
		return nil, newError(ErrInvalidArgument, "the path %q contains a NUL byte", path)
	}
	return chars(path + "\x00"), nil
}
