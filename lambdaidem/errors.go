package lambdaidem

import (
	"fmt"

	verdict "github.com/lambdaidem/toolkit/internal/verdict"
)

// The guard's own errors, for [errors.Is]. Lambda reports an error by the name
// of its Go type, so each is returned as the named type given here.
var (
	// ErrNoKey ([NoKeyError]): the event has no usable key, so nothing ran.
	ErrNoKey = verdict.ErrNoKey
	// ErrInProgress ([InProgressError]): another call holds the key. Try later.
	ErrInProgress = verdict.ErrInProgress
	// ErrMismatch ([MismatchError]): the key was used with another payload. The
	// error says what differed, never its value, and which option applies.
	ErrMismatch = verdict.ErrMismatch
	// ErrInDoubt ([InDoubtError]): the work may have been done in part, and
	// Config.HoldInDoubt holds it until [Guard.Retry] or Forget.
	ErrInDoubt = verdict.ErrInDoubt
	// ErrLeaseLost ([LeaseLostError]): another call took the key over, so this
	// one recorded nothing.
	ErrLeaseLost = verdict.ErrLeaseLost
	// ErrResultOmitted ([ResultOmittedError]): the work is done, but its result
	// cannot be replayed.
	ErrResultOmitted = verdict.ErrResultOmitted
	// ErrStepResultOmitted ([StepResultOmittedError]): a [Step], or a nested guard's
	// work, is done but its result cannot be replayed. The operation is not done.
	ErrStepResultOmitted = verdict.ErrStepResultOmitted
	// ErrStore ([StoreError]): the store failed. The error wraps the cause.
	ErrStore = verdict.ErrStore
	// ErrNotFound ([NotFoundError]): the key counts as new (see [Guard.Lookup]).
	ErrNotFound = verdict.ErrNotFound
	// ErrCannotRetry, which has no type of its own: [Guard.Retry] refuses the record.
	ErrCannotRetry = verdict.ErrCannotRetry
)

// Each of these has a method RecordID, which returns the ID of the record that the
// error is about, as [Guard.LookupID] takes it, or "" if there is none.
type (
	// NoKeyError is the type of [ErrNoKey].
	NoKeyError = verdict.NoKeyError
	// InProgressError is the type of [ErrInProgress].
	InProgressError = verdict.InProgressError
	// MismatchError is the type of [ErrMismatch].
	MismatchError = verdict.MismatchError
	// InDoubtError is the type of [ErrInDoubt].
	InDoubtError = verdict.InDoubtError
	// LeaseLostError is the type of [ErrLeaseLost].
	LeaseLostError = verdict.LeaseLostError
	// ResultOmittedError is the type of [ErrResultOmitted].
	ResultOmittedError = verdict.ResultOmittedError
	// StepResultOmittedError is the type of [ErrStepResultOmitted].
	StepResultOmittedError = verdict.StepResultOmittedError
	// StoreError is the type of [ErrStore].
	StoreError = verdict.StoreError
	// NotFoundError is the type of [ErrNotFound].
	NotFoundError = verdict.NotFoundError
)

// BatchError fails an invocation in which some records were not done. It wraps
// the error of each.
type BatchError struct {
	// Errors holds one error for each record that failed, in the batch's order.
	Errors []error
	// Total is the number of records in the batch.
	Total int
}

// Error gives the count and the first cause; the log has every cause.
func (e *BatchError) Error() string {
	text := fmt.Sprintf("%d of %d records failed", len(e.Errors), e.Total)
	if len(e.Errors) > 0 {
		text += fmt.Sprint("; the first: ", e.Errors[0])
	}
	return text
}

// Unwrap returns Errors.
func (e *BatchError) Unwrap() []error { return e.Errors }
