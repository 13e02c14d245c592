package everbloom

// How memory crosses between Go and C.
//
// When an argument is a void*, cgo searches the whole allocation around it for Go pointers, and
// panics if it finds one. A caller's slice can be an array inside such a struct. So pass a caller's
// memory as a pointer to bytes or numbers, which cgo does not search, or else pass a copy.

import "C"

import "unsafe"

// chars points to the bytes of text, which C must not change. A string begins with that pointer;
// unsafe.StringData would need Go 1.20.
func chars(text string) *C.char {
	return *(**C.char)(unsafe.Pointer(&text))
}

// view reads bytes as a string for the length of one call. A slice begins like a string.
func view(bytes []byte) string {
	return *(*string)(unsafe.Pointer(&bytes))
}

// first points to a slice's first element, or is nil if there is none.
func first[T any](slice []T) *T {
	if len(slice) == 0 {
		return nil
	}
	return &slice[0]
}

// copyOf copies bytes for a C parameter of type void*.
func copyOf(bytes []byte) unsafe.Pointer {
	return unsafe.Pointer(first(append([]byte(nil), bytes...)))
}

// known copies a result of the C library, which begins with its size. An earlier library makes
// shorter results than the header declares, and the fields that it lacks are left zero.
func known[T any](result *T) (fields T) {
	size := *(*uintptr)(unsafe.Pointer(result))
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&fields)), unsafe.Sizeof(fields)),
		unsafe.Slice((*byte)(unsafe.Pointer(result)), size))
	return fields
}
