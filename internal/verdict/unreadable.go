package lambdaidem

import "errors"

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

// IsUnreadable reports whether err is, or wraps, one that [Unreadable] marked.
func IsUnreadable(err error) bool { return errors.As(err, new(unreadableError)) }
