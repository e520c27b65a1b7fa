package lambdaidem

import (
	"cmp"
	"errors"
)

// Failure is an error that is the operation's answer.
type Failure struct {
	// Code names the failure for programs, and Message explains it to people.
	Code, Message string
	// Status is what HTTP adapters answer with. Without one they answer a bare 500.
	Status int
}

// Error returns the code and the message.
func (f *Failure) Error() string {
	if f == nil {
		return "a nil *lambdaidem.Failure was returned as an error"
	}
	if f.Code != "" && f.Message != "" {
		return f.Code + ": " + f.Message
	}
	return cmp.Or(f.Code, f.Message, "failure")
}

// Is matches a Failure with the same Code or, lacking one, the same fields, so
// that [errors.Is] treats a replayed failure like the first.
func (f *Failure) Is(target error) bool {
	t, ok := target.(*Failure)
	return ok && f != nil && t != nil && f.Code == t.Code && (f.Code != "" || *f == *t)
}

// FailureIn returns the failure that makes err an answer, or nil.
func FailureIn(err error) *Failure {
	if f, ok := errors.AsType[*Failure](err); ok && !IsUncertain(err) {
		return f
	}
	return nil
}

// FailureWith returns an error that reads as f, and also holds the error that f was
// made from.
func FailureWith(f *Failure, from error) error { return &joinedFailure{f, from} }

type joinedFailure struct {
	failure *Failure
	from    error
}

func (j *joinedFailure) Error() string   { return j.failure.Error() }
func (j *joinedFailure) Unwrap() []error { return []error{j.failure, j.from} }

// UncertainError marks an error after which the effect may have happened.
type UncertainError struct{ err error }

// Uncertain marks err.
func Uncertain(err error) error { return &UncertainError{err} }

// Error returns the message of the error that was marked.
func (e UncertainError) Error() string {
	if e.err == nil {
		return "lambdaidem: the effect may have happened"
	}
	return e.err.Error()
}

// Unwrap returns the error that was marked.
func (e UncertainError) Unwrap() error { return e.err }

// IsUncertain reports whether err holds the mark.
func IsUncertain(err error) bool {
	_, ok := errors.AsType[*UncertainError](err)
	return ok
}
