// Package lambdaidem, imported as verdict, holds the words in which the guard's
// layers say what became of an event: outcomes, errors and failures. The public
// package aliases and documents them. This one bears its name, so that a type
// prints as users know it.
package lambdaidem

import (
	"fmt"
	"time"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// Outcome is what the guard did with an event.
type Outcome string

// The outcomes.
const (
	OutcomeRan         Outcome = "ran"
	OutcomeReplayed    Outcome = "replayed"
	OutcomeNotRecorded Outcome = "not_recorded"
	OutcomeReleased    Outcome = "released"
	OutcomeInProgress  Outcome = "in_progress"
	OutcomeMismatch    Outcome = "mismatch"
	OutcomeInDoubt     Outcome = "in_doubt"
	OutcomeLeaseLost   Outcome = "lease_lost"
	OutcomeStoreError  Outcome = "store_error"
	OutcomeRefused     Outcome = "refused"
	OutcomeNotStarted  Outcome = "not_started"
)

// Result is what became of one event.
type Result struct {
	Outcome Outcome
	Answer  store.Answer // if answered
	Err     error        // if answered, only ever the answer's own error
	InDoubt bool         // the handler ran after an attempt that is in doubt

	// For the observer.
	Undone   bool          // it is replayed, but this attempt finished its undos and stored it
	SetAside bool          // DeadLetter took the record
	Lease    time.Duration // if in progress, what was left of the owner's lease, if that is known
}

// Answered reports whether the work is done, in success or in a stored failure.
func (r Result) Answered() bool {
	return r.Outcome == OutcomeRan || r.Outcome == OutcomeReplayed || r.Outcome == OutcomeNotRecorded
}

// Refused is the result for an event that has no key or cannot be read.
func Refused(err error) Result { return Result{Outcome: OutcomeRefused, Err: err} }

// NotStarted is the result for an event that could have run.
func NotStarted(why error) Result {
	return Result{Outcome: OutcomeNotStarted, Err: fmt.Errorf("lambdaidem: not started: %w", why)}
}

// InProgress is the result for a key that another call holds.
func InProgress(id string) Result {
	return Result{Outcome: OutcomeInProgress, Err: &InProgressError{detail[inProgress]{id, nil}}}
}

// Mismatch is the result for a key that was used for something else.
func Mismatch(id string, how error) Result {
	return Result{Outcome: OutcomeMismatch, Err: &MismatchError{detail[mismatch]{id, how}}}
}

// HeldInDoubt is the result for work that waits for an operator.
func HeldInDoubt(id string) Result {
	return Result{Outcome: OutcomeInDoubt, Err: &InDoubtError{detail[inDoubt]{id, nil}}}
}

// LeaseLost is the result for an owner that was replaced.
func LeaseLost(id string, why error) Result {
	return Result{Outcome: OutcomeLeaseLost, Err: &LeaseLostError{detail[leaseLost]{id, why}}}
}

// StoreFailed is the result for a request that the store did not answer.
func StoreFailed(id string, cause error) Result {
	return Result{Outcome: OutcomeStoreError, Err: &StoreError{detail[storeFailed]{id, cause}}}
}
