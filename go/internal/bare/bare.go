// Package bare calls the C library with nothing around it, as the benchmarks' baseline. Test files
// cannot use cgo themselves.
package bare

/*
#cgo pkg-config: --static everbloom
#include <everbloom.h>

static bool contains(uintptr_t reader, const char *key, size_t length) {
	bool present;
	everbloom_reader_contains((void *)reader, key, length, &present, NULL);
	return present;
}
*/
import "C"

import "unsafe"

// Reader is a C reader.
type Reader uintptr

// Open panics if it fails.
func Open(path string) Reader {
	var reader *C.everbloom_reader
	if C.everbloom_reader_open(chars(path+"\x00"), &reader, nil) != C.EVERBLOOM_OK {
		panic("cannot open " + path)
	}
	return Reader(unsafe.Pointer(reader))
}

// Contains ignores errors.
func (r Reader) Contains(key string) bool {
	return bool(C.contains(C.uintptr_t(r), chars(key), C.size_t(len(key))))
}

func chars(text string) *C.char {
	return *(**C.char)(unsafe.Pointer(&text))
}
