//go:build !go1.20

package everbloom

import "errors"

// Go 1.19 cannot unwrap an error into two, so these methods do the matching.

// Is says whether the kind or the errno matches target.
func (e *Error) Is(target error) bool {
	return errors.Is(e.Kind, target) || e.Errno != 0 && errors.Is(e.Errno, target)
}

// As gives the errno, if there is one, to a target of its type.
func (e *Error) As(target any) bool {
	return e.Errno != 0 && errors.As(e.Errno, target)
}
