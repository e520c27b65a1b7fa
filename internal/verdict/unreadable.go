package lambdaidem

import "slices"

type unreadableError struct{ error }

func (e unreadableError) Unwrap() error { return e.error }

// Unreadable marks the error of a record that today's code will never be able to
// read. It keeps the message, and is not stored. Nil stays nil.
func Unreadable(err error) error {
	if err == nil {
		return nil
	}
	return unreadableError{err}
}

// IsUnreadable reports whether err is, or wraps, one that [Unreadable] marked. Of joined
// errors all must be, since a retry may help any other.
func IsUnreadable(err error) bool {
	switch e := err.(type) { //nolint:errorlint // this is the walk of the tree
	case unreadableError:
		return true
	case interface{ Unwrap() []error }:
		errs := e.Unwrap()
		return len(errs) > 0 && !slices.ContainsFunc(errs, func(err error) bool { return !IsUnreadable(err) })
	case interface{ Unwrap() error }:
		return IsUnreadable(e.Unwrap())
	}
	return false
}
