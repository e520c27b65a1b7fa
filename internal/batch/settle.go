package batch

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"

	"github.com/lambdaidem/toolkit/internal/protocol"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
)

var errNoAnswer = errors.New("lambdaidem: the record is not known to have succeeded")

// settle decides by its result whether a record may be acknowledged.
func (b *Batch) settle(it *Item, r verdict.Result) {
	cause := cmp.Or(r.Err, errNoAnswer)
	it.result, it.err, it.settled = r, cause, true
	if r.Answered() && !r.Answer.Failed {
		it.err = nil // a duplicate needs no result, so an omitted one is no fault
	} else if r.Answered() && b.OnFinal != nil {
		it.err = b.contain(it, func() error { return b.OnFinal(b.call.Context(), it.index, cause) })
	}
	// One that is held back keeps its place, so that its group is set aside in order.
	if it.err != nil && b.offers(it) && hopeless(r) && !it.heldBack() {
		if err := b.contain(it, func() error { return b.DeadLetter(b.call.Context(), it.index, cause) }); err != nil {
			it.err = fmt.Errorf("%w; and DeadLetter failed: %w", it.err, err)
		} else {
			b.log(slog.LevelWarn, "record set aside", it, cause)
			it.err, it.result.SetAside = nil, true
		}
	}
	if it.err == nil {
		b.acknowledged.Store(true)
	}
}

// offers reports whether DeadLetter may have a record.
func (b *Batch) offers(it *Item) bool { return b.DeadLetter != nil && !it.Unopened }

// hopeless reports whether no retry can help a record.
func hopeless(r verdict.Result) bool {
	switch r.Outcome {
	case verdict.OutcomeRefused:
		return !fromAService(r.Err)
	case verdict.OutcomeMismatch, verdict.OutcomeInDoubt:
		return true
	case verdict.OutcomeReleased:
		return verdict.IsUnreadable(r.Err)
	case verdict.OutcomeNotStarted:
		return errors.Is(r.Err, errKiller)
	}
	return r.Answered()
}

// fromAService reports whether the user's Key or Payload failed in a request of its own,
// which may well succeed next time. The AWS SDK's errors tell their status.
func fromAService(err error) bool {
	var response interface{ HTTPStatusCode() int }
	return errors.As(err, &response) && response.HTTPStatusCode() != http.StatusNotFound ||
		errors.As(err, new(net.Error)) || errors.Is(err, io.ErrUnexpectedEOF) || protocol.LeavesDoubt(err)
}
