//go:build go1.20

package everbloom

// Unwrap returns the kind, and the errno if there is one.
func (e *Error) Unwrap() []error {
	if e.Errno == 0 {
		return []error{e.Kind}
	}
	return []error{e.Kind, e.Errno}
}
