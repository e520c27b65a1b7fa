package lambdaidem

import (
	"cmp"
	"errors"
	"fmt"

	verdict "github.com/lambdaidem/toolkit/internal/verdict"
)

// Failure is an error that is the operation's answer, such as a declined card.
// It is stored and replayed with these fields, and never retried. Any other
// error releases the key, so that a retry runs the handler again. So does a
// Failure that is joined with the error of a [Step] that did not finish.
//
// Its fields are:
//
//	Code    string // names the failure for programs; Wrap reports it as Lambda's error type
//	Message string // explains it to people
//	Status  int    // what HTTP adapters answer with; without one they answer a bare 500
//
// [errors.Is] matches a Failure with the same Code or, lacking one, the same
// fields, so it treats a replayed failure like the first.
type Failure = verdict.Failure

// Final returns err as a [*Failure]: the one it wraps, or else one with its
// message. The result does not wrap err, because a replay could not. Nil, and
// an error marked by [InDoubt], are returned as they are.
//
// If err joins several errors, the result holds both the Failure and err. The guard
// must still see whether one of them is from a [Step] that did not finish.
func Final(err error) error {
	if err == nil || verdict.IsUncertain(err) {
		return err
	}
	f := cmp.Or(verdict.FailureIn(err), &Failure{Message: fmt.Sprint(err)})
	if errors.As(err, new(interface{ Unwrap() []error })) {
		return verdict.FailureWith(f, err)
	}
	return f
}

// InDoubt marks err as "the effect may have happened", as after a provider's
// timeout. The key is released, even if err wraps a [*Failure], and later
// attempts are told (see [Attempt]) or held (see Config.HoldInDoubt).
// InDoubt(nil) is nil.
func InDoubt(err error) error {
	if err == nil {
		return nil
	}
	return verdict.Uncertain(err)
}

// UncertainError is the type that [InDoubt] returns.
type UncertainError = verdict.UncertainError
