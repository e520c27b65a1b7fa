package lambdaidem

import (
	"context"
	"slices"
	"time"

	"github.com/lambdaidem/toolkit/internal/protocol"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
)

// Observer gets one report for each call of [Do] or of a wrapped handler, just
// before that call returns and on its goroutine. It must be safe for concurrent
// use and must not panic. Packages idememf and idemotel provide two.
type Observer func(context.Context, Report)

// Report says what one call did. It holds no key and no payload. Its times come
// from the system clock, not from Config.Now.
type Report struct {
	// Name is the guard's, and RequestID is Lambda's or empty.
	Name, RequestID string
	// Start and Duration span the whole call.
	Start    time.Time
	Duration time.Duration
	// Records has one entry for a single call, and one for each record of a batch.
	Records []RecordReport
	// StoreCalls has one entry for each try at the store.
	StoreCalls []StoreCall
}

// RecordReport says what became of one event or record.
type RecordReport struct {
	// ID is the stored record's, or empty if there was no key.
	ID string
	// Outcome is what the guard did.
	Outcome Outcome
	// InDoubt says that the handler ran after an attempt that is in doubt.
	InDoubt bool
	// Failed says that the work is done and its answer is a stored failure.
	Failed bool
	// SetAside says that BatchOptions.DeadLetter took the record. Outcome says why.
	SetAside bool
	// Err is the error or stored failure that the record ended in, if any.
	Err error
}

// StoreCall is one try at the store, for one record or many.
type StoreCall struct {
	// Op is "get", "put" or "commit".
	Op string
	// Records is how many records it was for.
	Records int
	// Start and Duration span the try.
	Start    time.Time
	Duration time.Duration
	// Err is its first error, if any. A refused condition is not an error.
	Err error
}

// Outcome is what the guard did with an event.
type Outcome = verdict.Outcome

// The outcomes. Only the first three can mean that the work is done.
const (
	OutcomeRan         = verdict.OutcomeRan         // "ran": the handler ran and its answer is stored
	OutcomeReplayed    = verdict.OutcomeReplayed    // "replayed": a duplicate got the stored answer
	OutcomeNotRecorded = verdict.OutcomeNotRecorded // "not_recorded": the handler ran and its answer could not be stored
	OutcomeReleased    = verdict.OutcomeReleased    // "released": the handler returned an error or panicked; a retry will run it
	OutcomeInProgress  = verdict.OutcomeInProgress  // "in_progress": ErrInProgress
	OutcomeMismatch    = verdict.OutcomeMismatch    // "mismatch": ErrMismatch
	OutcomeInDoubt     = verdict.OutcomeInDoubt     // "in_doubt": ErrInDoubt
	OutcomeLeaseLost   = verdict.OutcomeLeaseLost   // "lease_lost": ErrLeaseLost
	OutcomeStoreError  = verdict.OutcomeStoreError  // "store_error": ErrStore
	OutcomeRefused     = verdict.OutcomeRefused     // "refused": no key, or a payload that could not be read
	OutcomeNotStarted  = verdict.OutcomeNotStarted  // "not_started": out of time, or held back by a failure before it
)

// forGuard returns the observer as the guard of that name calls it.
func (o Observer) forGuard(name string) func(context.Context, protocol.Report) {
	if o == nil {
		return nil
	}
	return func(ctx context.Context, r protocol.Report) {
		report := Report{Name: name, RequestID: r.RequestID, Start: r.Start, Records: make([]RecordReport, r.Records)}
		for i := range report.Records {
			id, result := r.Record(i)
			if result.Undone && result.Outcome == OutcomeReplayed { // so that each stored failure has run once
				result.Outcome = OutcomeRan
			}
			report.Records[i] = RecordReport{
				ID: id, Outcome: result.Outcome, InDoubt: result.InDoubt,
				Failed: result.Answered() && result.Answer.Failed, SetAside: result.SetAside, Err: result.Err,
			}
		}
		report.StoreCalls = slices.Grow(report.StoreCalls, len(r.Tries))
		for _, try := range r.Tries {
			report.StoreCalls = append(report.StoreCalls, StoreCall(try))
		}
		report.Duration = time.Since(r.Start)
		o(ctx, report)
	}
}
