package protocol

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/lambdaidem/toolkit/internal/answer"
	"github.com/lambdaidem/toolkit/internal/storeio"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
)

// Config is the public package's, checked and with its defaults filled in.
type Config struct {
	Name                   string
	Retention, Lease, Wait time.Duration
	HoldInDoubt            bool
	Observer               func(context.Context, Report) // may be nil
	Logger                 *slog.Logger                  // may be nil
	Now                    func() time.Time
	Cipher                 answer.Cipher // may be nil
}

// Guard is what all the calls for one operation share.
type Guard struct {
	config Config
	link   *storeio.Link
}

// New returns a guard.
func New(c Config, link *storeio.Link) *Guard { return &Guard{config: c, link: link} }

// now is as coarse as a stored time, so that every store judges alike.
func (g *Guard) now() time.Time {
	return time.UnixMilli(g.config.Now().UnixMilli()).UTC()
}

// One takes a single event through the protocol, on the caller's goroutine. An
// error from describe refuses it. One also returns the ID of its record.
func (g *Guard) One(ctx context.Context, describe func() (Event, error), h Handler) (id string, r verdict.Result) {
	c := g.Begin(ctx)
	var cl *Claim
	defer func() {
		c.End()
		if r.Outcome == "" && cl != nil { // a panic is on its way to the caller
			r = cl.Result()
		}
		if r.Outcome != "" {
			c.Report(1, func(int) (string, verdict.Result) { return id, r })
		}
	}()
	who, err := c.Identify(describe())
	if err != nil {
		return "", verdict.Refused(err)
	}
	id, cl = who.ID(), c.NewClaim(who)
	c.Acquire([]*Claim{cl}, Ask{})
	r, ours := c.Verdict(cl, who, nil)
	if ours {
		if who.markerID != "" {
			c.mark(cl, who.markerID)
		}
		r = c.Execute(cl, h)
	}
	switch r.Outcome {
	case verdict.OutcomeMismatch:
		if errors.Is(r.Err, verdict.ErrOtherCaller) {
			c.Log(slog.LevelError, "request neither run nor replayed", id, r.Err)
		}
	case verdict.OutcomeStoreError:
		c.Log(slog.LevelError, "store failed", id, r.Err)
	case verdict.OutcomeLeaseLost, verdict.OutcomeInDoubt:
		c.Log(slog.LevelWarn, "no answer", id, r.Err)
	}
	return id, r
}
