package protocol

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/lambdaidem/toolkit/internal/answer"
	"github.com/lambdaidem/toolkit/internal/storeio"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// The most steps in one record, each of which rewrites all before it.
const maxSteps = 1000

// RunStep runs fn as the named step and saves its answer, unless an earlier attempt
// has: then it returns what was saved. Its error is the step's own failure, or else
// says why the step has no answer.
func (a *Attempt) RunStep(ctx context.Context, name string, fn func(context.Context) (store.Answer, error)) (saved *store.Answer, err error) {
	if a.IsBulk() {
		return nil, a.staging.refuse(fmt.Errorf("lambdaidem: cannot run step %q: %w", name, errInBulk))
	}
	answered := false
	defer func() {
		if !answered && err != nil {
			a.call.locked(func() { a.unfinished = append(a.unfinished, err) })
		}
	}()
	if saved, err = a.beginStep(name); err != nil {
		return nil, err
	} else if saved != nil {
		opened, err := answer.Open(a.call.guard.config.Cipher, a.claim.id, name, *saved)
		if err != nil {
			return nil, verdict.StoreFailed(a.claim.id, err).Err
		}
		return &opened, nil
	}
	if a.undoing {
		answered = true
		return nil, a.fixedFailure()
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}

	given, err := a.inStep(ctx, name, fn)
	if f := verdict.FailureIn(err); f != nil {
		// No more than a replay could give, or a retry might take another branch.
		given, err = answer.OfFailure(f), f
	} else if err != nil {
		return nil, err
	}

	if fault := a.saveStep(name, given); fault != nil {
		if given.Failed || errors.Is(fault, verdict.ErrLeaseLost) {
			return nil, fault
		}
		a.call.Log(slog.LevelError, "step done but not yet recorded", a.claim.id, fault, slog.String("step", name))
	}
	answered = true
	return nil, err
}

// inStep calls fn. It marks any doubt itself, since the handler may well recover
// from a panic or return some other error.
func (a *Attempt) inStep(ctx context.Context, name string, fn func(context.Context) (store.Answer, error)) (given store.Answer, err error) {
	a.staging.steps.Add(1)
	defer func() {
		a.staging.steps.Add(-1)
		if err != nil && verdict.FailureIn(err) == nil && (ctx.Err() != nil || LeavesDoubt(err)) {
			a.call.locked(a.claim.doubt)
		}
	}()
	err = errPanicked
	return fn(context.WithValue(ctx, scopeKey{}, Scope{a, name}))
}

// beginStep reserves the name, and returns the step's answer if it has one.
func (a *Attempt) beginStep(name string) (*store.Answer, error) {
	cl := a.claim
	a.call.mu.Lock()
	defer a.call.mu.Unlock()
	switch {
	case name == "" || len(name) > MaxName:
		return nil, fmt.Errorf("lambdaidem: a step needs a name of 1 to %d bytes", MaxName)
	case a.steps[name]:
		return nil, fmt.Errorf("lambdaidem: step %q is used twice in one attempt; give each step its own name", name)
	case a.returned:
		return nil, fmt.Errorf("lambdaidem: step %q began after its handler returned; an undo is a step already, so register one for each effect", name)
	case cl.replaced:
		return nil, verdict.LeaseLost(cl.id, nil).Err
	case a.steps == nil:
		a.steps = map[string]bool{}
	}
	a.steps[name] = true
	if i := slices.IndexFunc(cl.record.Steps, func(s store.Step) bool { return s.Name == name }); i >= 0 {
		return &cl.record.Steps[i].Answer, nil
	}
	if len(cl.record.Steps) >= maxSteps {
		return nil, fmt.Errorf("lambdaidem: step %q is past the limit of %d steps", name, maxSteps)
	}
	return nil, nil
}

// saveStep adds the step to the claim, so that it is in this write and, should
// that fail, in every later one.
func (a *Attempt) saveStep(name string, given store.Answer) error {
	c, cl := a.call, a.claim
	c.mu.Lock()
	defer c.mu.Unlock()
	// The room is taken first, as other steps may be saved while this one is sealed.
	room, taken := store.MaxData-cl.record.DataSize()-a.sealing, 0
	if len(given.Data) <= room {
		taken = len(given.Data)
	}
	a.sealing += taken
	c.unlocked(func() { given = c.seal(cl.id, name, given, max(room, 0)) })
	a.sealing -= taken
	cl.record.Steps = append(slices.Clip(cl.record.Steps), store.Step{Name: name, Answer: given})
	return c.renew(c.detached, c.io.Patience(storeio.OutcomePatience), c.io.PutShared, cl)
}
