package protocol

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// Handler is the user's work. An error that holds a *Failure is an answer too.
type Handler func(context.Context, *Attempt) (store.Answer, error)

// Attempt is one run of a handler under held claims: one, or those of a bulk call.
type Attempt struct {
	call    *Call
	claims  []*Claim
	claim   *Claim // nil in a bulk call
	inDoubt bool
	undoing bool // an earlier attempt fixed the outcome as a failure
	staging staging

	runningUndo atomic.Pointer[string] // its name as a step

	ctx    context.Context // the handler's
	cancel context.CancelCauseFunc
	lapse  *time.Timer // nil until it is watched

	returned   bool
	steps      map[string]bool // the names used so far
	sealing    int             // the bytes of steps that are on their way into the record
	unfinished []error         // what Step returned for those that have no answer
	undos      map[string]func(context.Context) error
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
	if ok {
		// An undo that uses its handler's context must not get the key of what it reverses.
		if name := s.runningUndo.Load(); name != nil {
			s.Step = *name
		}
	}
	return s, ok
}

// IsBulk reports whether the attempt is a bulk call, which has no one record.
func (a *Attempt) IsBulk() bool { return a.claim == nil }

// ID returns the ID of the attempt's first record.
func (a *Attempt) ID() string { return a.claims[0].id }

// InDoubt reports whether an earlier attempt may have done part of the work.
func (a *Attempt) InDoubt() bool { return a.inDoubt }

// Undoing reports whether the handler runs only to register its undos again.
func (a *Attempt) Undoing() bool { return a.undoing }

var errPanicked = verdict.Uncertain(errors.New("lambdaidem: the handler panicked"))

// Execute runs the handler under a held claim, and records how it ended.
func (c *Call) Execute(cl *Claim, h Handler) (r verdict.Result) {
	var a *Attempt
	c.locked(func() {
		if a = c.start([]*Claim{cl}, cl.record.Owner); a != nil {
			a.claim, a.inDoubt, a.undoing = cl, cl.record.InDoubt, cl.record.Answer.Failed
		}
	})
	if a == nil {
		return cl.Result()
	}
	if a.inDoubt {
		c.Log(slog.LevelWarn, "running work that is in doubt", cl.id, nil)
	}
	answer, err := store.Answer{}, errPanicked // unless h returns; the panic goes on to the caller
	defer func() { r = a.finish(answer, err) }()
	answer, err = h(a.ctx, a)
	return r
}

// start begins an attempt. If any of the claims must not run, it refuses those and
// returns nil. A claim that was made ahead of its work may have gone stale since.
// From here on, the handler's context ends if a claim is replaced, or its lease ends
// so that it could be. start is called with the lock, and may let go of it.
func (c *Call) start(claims []*Claim, owner string) *Attempt {
	now, third := c.guard.now(), c.lease()/3
	stale := func(cl *Claim) bool { return cl.heldUntil.Sub(now) < third || cl.confirmed < cl.placed }
	var err error
	if renewing := where(claims, func(cl *Claim) bool { return cl.state == held && stale(cl) }); len(renewing) > 0 && c.ctx.Err() == nil {
		err = c.renew(c.ctx, c.io.ClaimPatience(), c.io.Put, renewing...)
	}
	ready, exact := true, c.guard.config.Now()
	for _, cl := range claims {
		if cl.state == held {
			cl.refuseIfUnfit(exact, stale(cl), err)
		}
		ready = ready && cl.state == held
	}
	if !ready {
		return nil
	}

	a := &Attempt{call: c, claims: claims, staging: staging{store: c.io.Store, owner: owner}}
	a.ctx, a.cancel = context.WithCancelCause(a.staging.into(context.WithValue(c.ctx, scopeKey{}, Scope{Attempt: a})))
	for _, cl := range claims {
		cl.state, cl.attempt = running, a
	}
	if !c.keeper.wakesBefore(a.lapsesAt()) {
		a.watch()
	}
	return a
}

// watch interrupts the handler when a lease ends. It needs the call's lock.
func (a *Attempt) watch() {
	if a.lapse != nil || a.ctx.Err() != nil {
		return
	}
	a.lapse = time.AfterFunc(time.Until(a.lapsesAt()), func() {
		a.call.mu.Lock()
		defer a.call.mu.Unlock()
		if left := time.Until(a.lapsesAt()); left <= 0 {
			a.interrupt()
		} else if a.ctx.Err() == nil {
			a.lapse.Reset(left)
		}
	})
}

// refuseIfUnfit refuses a held claim that must not run. If it is still stale, err is
// why it could not be renewed.
func (cl *Claim) refuseIfUnfit(now time.Time, stale bool, err error) {
	c := cl.call
	switch {
	case c.ctx.Err() != nil:
		cl.refuse(verdict.NotStarted(c.ctx.Err()))
		return
	case cl.replaced:
		cl.refuse(verdict.LeaseLost(cl.id, nil))
		return
	case stale && err != nil:
		err = cmp.Or(errors.Unwrap(err), err)
	case !now.Before(cl.heldUntil):
		err = errors.New("the lease ended before the store had confirmed it; is Config.Lease too short?")
	default:
		return
	}
	c.io.NoteOutage(err)
	cl.refuse(verdict.StoreFailed(cl.id, err))
}

func (a *Attempt) lapsesAt() time.Time {
	return slices.MinFunc(a.claims, func(x, y *Claim) int { return x.lapsesAt.Compare(y.lapsesAt) }).lapsesAt
}

func (a *Attempt) interrupt() { a.cancel(verdict.LeaseLost(a.ID(), nil).Err) }

// conclude is called as the handler returns err. It ends staging and steps, and
// returns the effects and what the handler's return amounts to.
func (a *Attempt) conclude(err error) (store.Effects, error) {
	effects, unstaged := a.staging.seal()
	var unfinished []error
	a.call.locked(func() { a.returned, unfinished = true, a.unfinished })
	f := verdict.FailureIn(err)
	for _, step := range unfinished {
		// A failure that is joined with the error of a step, such as its own compensation,
		// must not be stored. Only that error is wrapped: no caller may take this for the answer.
		if f != nil && errors.Is(err, step) {
			return effects, fmt.Errorf("lambdaidem: a step is unfinished after the failure %q: %w", f.Error(), step)
		}
	}
	if unstaged != nil && (err == nil || f != nil) {
		err = verdict.Uncertain(fmt.Errorf("lambdaidem: the handler answered although a part of its work was refused: %w", unstaged))
	}
	return effects, err
}

// stop ends the handler's context, and frees the attempt from its claims, which live as
// long as the batch.
func (a *Attempt) stop() {
	a.call.mu.Lock()
	defer a.call.mu.Unlock()
	if a.cancel(nil); a.lapse != nil {
		a.lapse.Stop()
	}
	for _, cl := range a.claims {
		cl.attempt = nil
	}
}
