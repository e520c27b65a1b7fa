package protocol

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/lambdaidem/toolkit/internal/storeio"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// A failure is undone in three moves: fix it in the record, run the undos, complete.
// Once it is fixed no success can commit, so nothing is both undone and done.

var (
	errInBulk   = errors.New("a bulk handler has no one record to keep it in: use a handler of one record")
	errUndoing  = errors.New("the operation that it is part of has failed, and is being undone")
	errNotFixed = errors.New("the failure could not be saved, so nothing was undone yet")
)

// undoPrefix keeps an undo's Attempt.Key apart from that of a step of the same name.
const undoPrefix = "\x00undo "

func (s Scope) inUndo() bool { return strings.HasPrefix(s.Step, undoPrefix) }

// AddUndo registers a compensation, whose name the record's next write saves. If it
// cannot, the attempt will fail.
func (a *Attempt) AddUndo(name string, fn func(context.Context) error) {
	var err error
	a.call.locked(func() { err = a.addUndo(name, fn) })
	if err != nil {
		err = fmt.Errorf("lambdaidem: cannot register the undo %q: %w", name, err)
		a.call.Log(slog.LevelError, "undo refused", a.ID(), a.staging.refuse(err))
	}
}

func (a *Attempt) addUndo(name string, fn func(context.Context) error) error {
	switch {
	case a.IsBulk():
		return errInBulk
	case a.returned:
		return errors.New("its handler has returned")
	case a.staging.InStep():
		return errors.New("a retry would skip the step that is running, and lose it: call Undo before or after the step")
	case name == "" || len(name) > MaxName || fn == nil:
		return fmt.Errorf("it needs a func, and a name of 1 to %d bytes", MaxName)
	case a.undos[name] != nil:
		return errors.New("the name is used twice in one attempt")
	case a.undos == nil:
		a.undos = map[string]func(context.Context) error{}
	}
	r := &a.claim.record
	if !a.undoing && !slices.ContainsFunc(r.Undos, func(u store.Undo) bool { return u.Name == name }) {
		if len(r.Undos) >= maxSteps {
			return fmt.Errorf("it is past the limit of %d", maxSteps)
		}
		r.Undos = append(slices.Clip(r.Undos), store.Undo{Name: name})
	}
	a.undos[name] = fn
	return nil
}

// fix saves a failure in the running record. The save shares the fence of the endings,
// and so shuts out a commit that was rejected once and is still on its way. Only when
// the store shows this very write does the claim go on; otherwise fix ends it.
func (e *ending) fix(failure store.Answer) (r verdict.Result, fixed bool) {
	c, cl := e.call, e.claim
	e.dropSuccess()
	unfixed := verdict.StoreFailed(cl.id, errNotFixed)
	w := e.write(unfixed, &failure)
	c.stamp(&w.Record, store.Running, c.guard.now(), c.lease())
	reply := storeio.Send(c.detached, c.io.Patience(storeio.OutcomePatience), []store.Write{w}, c.io.PutShared)[0]
	if ours(&w, reply) != w.Record.Version {
		if r, err := e.hear(&w, reply); err == nil {
			return r, false
		}
		return e.release(verdict.StoreFailed(cl.id, fmt.Errorf("%w: %w", errNotFixed, reply.Err)), true), false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	cl.record.Answer, cl.record.Committed = failure, w.Record.Committed
	cl.state, cl.owed, cl.fence, e.sent = running, true, w.Record.Fence(), nil
	cl.confirm(&w, reply)
	return r, true
}

// dropSuccess discards the effects if all belong to success, so that an open
// transaction does not hold its locks while the undos run.
func (e *ending) dropSuccess() {
	if e.effects != nil && !store.CommitsWithFailure(e.effects) {
		e.discardEffects()
		e.effects = nil
	}
}

// fixedFailure returns the error for a step that must not start, as the outcome is fixed.
func (a *Attempt) fixedFailure() error {
	var stored store.Answer
	a.call.locked(func() { stored = a.claim.record.Answer })
	if f := verdict.FailureIn(a.call.replay(a.ID(), stored).Err); f != nil {
		return f
	}
	return &verdict.Failure{Message: "the operation has failed, and is being undone"}
}

// finishUndoing ends an attempt whose failure an earlier one had fixed. What its
// handler returned does not change the answer.
func (e *ending) finishUndoing(err error, cutOff bool) verdict.Result {
	var stored store.Answer
	var needsEffects bool
	e.call.locked(func() { stored, needsEffects = e.claim.record.Answer, e.claim.record.Committed })
	if err != nil && verdict.FailureIn(err) == nil && (cutOff || LeavesDoubt(err)) {
		e.call.locked(e.claim.doubt)
	}
	e.dropSuccess()
	r := e.call.replay(e.claim.id, stored)
	if !r.Answered() {
		return e.release(r, false)
	}
	if undoErr := e.undo(); undoErr != nil {
		return e.release(e.released(undoErr), false)
	}
	if needsEffects && (e.effects == nil || err != nil && verdict.FailureIn(err) == nil) {
		return e.release(e.released(fmt.Errorf("lambdaidem: the handler did not stage again the writes that commit with its failure; it returned: %v", err)), false) //nolint:errorlint // a Failure in it must not pass for the answer
	}
	r.Undone = true
	return e.complete(r, stored)
}

// undo runs the undos that have yet to succeed, last first, and stops at an error.
func (e *ending) undo() error {
	c, cl, a := e.call, e.claim, e.attempt
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, u := range slices.Backward(cl.record.Undos) {
		if u.Done {
			continue
		}
		err := context.Cause(a.ctx)
		if fn := a.undos[u.Name]; err == nil && fn == nil {
			err = errors.New("the handler did not register it again; keep the names of undos across deploys")
		} else if err == nil {
			c.unlocked(func() { err = a.runUndo(u.Name, fn) })
		}
		if err != nil {
			if errors.As(err, new(*verdict.Failure)) {
				err = errors.New(err.Error()) // it must not pass for the operation's answer
			}
			return fmt.Errorf("lambdaidem: the operation has failed, and its undo %q is unfinished: %w", u.Name, err)
		}
		cl.record.Undos = slices.Clone(cl.record.Undos) // writes that were sent share the old list
		if cl.record.Undos[i].Done = true; i > 0 {      // the completion saves the last
			_ = c.renew(c.detached, c.io.Patience(storeio.OutcomePatience), c.io.PutShared, cl) // or the next write does
		}
	}
	return nil
}

func (a *Attempt) runUndo(name string, fn func(context.Context) error) error {
	name = undoPrefix + name
	a.runningUndo.Store(&name)
	defer a.runningUndo.Store(nil)
	_, err := a.inStep(a.ctx, name, func(ctx context.Context) (_ store.Answer, err error) {
		defer func() {
			if p := recover(); p != nil {
				err = verdict.Uncertain(fmt.Errorf("panic: %v", p))
			}
		}()
		return store.Answer{}, fn(ctx)
	})
	return err
}

// noteSkippedSteps is for an attempt that ends in a failure. If it did not come as far as
// an earlier one, it cannot have registered the undos of what that one did.
func (a *Attempt) noteSkippedSteps() {
	var skipped []string
	a.call.locked(func() {
		for _, s := range a.claim.record.Steps {
			if !s.Answer.Failed && !a.steps[s.Name] {
				skipped = append(skipped, s.Name)
			}
		}
	})
	if skipped != nil {
		a.call.Log(slog.LevelError, "the handler failed before it reached steps that are done; nothing will undo them", a.ID(), nil, slog.Any("steps", skipped))
	}
}
