package protocol

import (
	"context"
	"errors"
	"log/slog"
	"time"

	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// Handler is the user's work. An error that holds a *Failure is an answer too.
type Handler func(context.Context, *Attempt) (store.Answer, error)

// Attempt is one run of a handler under a held claim.
type Attempt struct {
	call    *Call
	claim   *Claim
	inDoubt bool
	staging staging

	ctx    context.Context // the handler's
	cancel context.CancelCauseFunc
	lapse  *time.Timer // interrupts the handler when the lease ends

	steps      map[string]bool // the names used so far
	sealing    int             // the bytes of steps that are on their way into the record
	unfinished []error         // what Step returned for those that have no answer
}

// Scope is where in an attempt a context belongs.
type Scope struct {
	*Attempt
	Step string // empty outside a step
}

type scopeKey struct{}

// ScopeOf returns the scope of a handler's or a step's context.
func ScopeOf(ctx context.Context) (Scope, bool) {
	s, ok := ctx.Value(scopeKey{}).(Scope)
	return s, ok
}

// ID returns the ID of the attempt's record.
func (a *Attempt) ID() string { return a.claim.id }

// InDoubt reports whether an earlier attempt may have done part of the work.
func (a *Attempt) InDoubt() bool { return a.inDoubt }

var errPanicked = verdict.Uncertain(errors.New("lambdaidem: the handler panicked"))

// Execute runs the handler under a held claim, and records how it ended.
func (c *Call) Execute(cl *Claim, h Handler) (r verdict.Result) {
	a := c.start(cl)
	if a == nil {
		return cl.Result()
	}
	answer, err := store.Answer{}, errPanicked // unless h returns; the panic goes on to the caller
	defer func() { r = a.finish(answer, err) }()
	answer, err = h(a.ctx, a)
	return r
}

// start begins an attempt, or refuses the claim if its handler must not run. A
// claim that was made ahead of its work may have gone stale since. From here on,
// the handler's context ends if the claim is replaced, or its lease ends so that it
// could be.
func (c *Call) start(cl *Claim) (a *Attempt) {
	c.locked(func() {
		if cl.state != held {
			return
		}
		var err error
		if cl.heldUntil.Sub(c.guard.now()) < c.lease()/3 && c.ctx.Err() == nil {
			err = c.renew(c.ctx, c.io.ClaimPatience(), c.io.Put, cl)
		}
		if r, stopped := cl.cannotStart(err); stopped {
			cl.refuse(r)
			return
		}
		a = &Attempt{call: c, claim: cl, inDoubt: cl.record.InDoubt, staging: staging{store: c.io.Store, owner: cl.record.Owner}}
		a.ctx, a.cancel = context.WithCancelCause(a.staging.into(context.WithValue(c.ctx, scopeKey{}, Scope{Attempt: a})))
		a.lapse = time.AfterFunc(cl.heldUntil.Sub(c.guard.config.Now()), a.interrupt)
		cl.state, cl.attempt = running, a
	})
	if a != nil && a.inDoubt {
		c.Log(slog.LevelWarn, "running work that is in doubt", cl.id, nil)
	}
	return a
}

// cannotStart says why a held claim must not run, given the error of its renewal.
func (cl *Claim) cannotStart(err error) (verdict.Result, bool) {
	c := cl.call
	switch {
	case c.ctx.Err() != nil:
		return verdict.NotStarted(c.ctx.Err()), true
	case cl.replaced:
		return verdict.LeaseLost(cl.id, nil), true
	case err != nil:
		err = errors.Unwrap(err)
	case !c.guard.config.Now().Before(cl.heldUntil):
		err = errors.New("the lease ended before the store had confirmed it; is Config.Lease too short?")
	default:
		return verdict.Result{}, false
	}
	c.io.NoteOutage(err)
	return verdict.StoreFailed(cl.id, err), true
}

func (a *Attempt) interrupt() { a.cancel(verdict.LeaseLost(a.claim.id, nil).Err) }
