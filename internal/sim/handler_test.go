package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

var (
	errHandler = errors.New("the handler failed")
	errPanic   = errors.New("the handler panics")
)

// ending is how a run ended. One that is running, or whose process crashed, has none.
type ending string

const (
	succeeded ending = "succeeds"
	declined  ending = "returns a Failure"
	outright  ending = "fails outright"
	uncertain ending = "fails in doubt"
	timedOut  ending = "returns a timeout of its own"
	panicked  ending = "panics"
)

// run is one execution of a handler or of a step, and so one bare effect. Its name is its answer.
type run struct {
	name    string
	step    string // empty for a handler
	hold    *hold
	message *message
	ctx     context.Context
	told    bool // that it is in doubt
	undoing bool
	bulk    int // which of its call's bulk calls it is in, from 1

	ending   ending
	staged   bool
	effects  *effects // of its bulk call
	forgiven bool     // its failure was reopened
	rejected error    // a condition of what it staged has failed, and stands for this error
	chosen   bool     // the handler named that error, as with StageOr
}

func (r *run) String() string { return r.name }

// effects is a staged write with a condition.
type effects struct {
	runs, all []*run // those that staged it, and all of their call
	onFail    error  // nil as with a plain Stage
}

func (*effects) Close(context.Context)    {}
func (*effects) CommitsWithFailure() bool { return false }

func (e *effects) has(r *run) bool { return e != nil && slices.Contains(e.runs, r) }

// handle is the user's code: perhaps a saga, then work of its own, perhaps with a staged write.
func (c *call) handle(ctx context.Context, m *message) (string, error) {
	d := c.dice(forHandler, c.n, m.key.n)
	r := c.begin(ctx, m, "")
	if r == nil {
		return "", errHandler
	}
	if m.key.hasSteps {
		err := c.step(ctx, d, r, "reserve")
		if err == nil && m.key.hasUndo {
			err = c.charge(ctx, d, r)
		} else if err == nil {
			if err = c.step(ctx, d, r, "charge"); isFailure(err) {
				if undone := c.step(ctx, d, r, "undo"); undone != nil {
					err = undone
				}
			}
		}
		// The handler hides what a step returned, so the guard must remember any doubt itself.
		if isFailure(err) {
			return c.finish(r, declined)
		} else if err != nil {
			return c.finish(r, outright)
		}
	}
	if m.key.stages {
		staged := &effects{[]*run{r}, []*run{r}, pick(d, nil, errHandler, failureOf(r))}
		if err := store.Stage(ctx, func(store.Committer, store.Effects) (store.Effects, error) { return staged, nil }); err != nil {
			panic(err)
		}
		c.locked(func() { r.staged = true })
	}
	return c.finish(r, c.work(r, d))
}

func (c *call) step(ctx context.Context, d dice, handler *run, name string) error {
	var r *run
	answer, err := lambdaidem.Step(ctx, name, func(ctx context.Context) (string, error) {
		if r = c.begin(ctx, handler.message, name); r == nil {
			return "", errHandler
		}
		return c.finish(r, c.work(r, d))
	})
	if f, ok := errors.AsType[*lambdaidem.Failure](err); ok {
		answer = f.Message
	}
	c.locked(func() {
		if !c.dead() {
			c.checkStep(handler.hold, name, r, answer, isFailure(err))
		}
	})
	return err
}

// work takes from no time to several leases, and does not always heed its context.
func (c *call) work(r *run, d dice) ending {
	if c.calm {
		return succeeded
	}
	c.locked(func() { c.mayCrash(d, "crash before an effect") })
	took := d.upTo(pick(d, time.Millisecond, time.Millisecond, time.Millisecond, 200*time.Millisecond, 5*time.Second, 3*cmp.Or(c.Lease, maxLease)))
	heeded := pick(d, r.ctx, r.ctx, c.life)
	if c.Freezes && d.percent(15) {
		took, heeded = d.upTo(3*shortRetention), c.life
		c.locked(func() {
			c.count("process frozen")
			c.cutFrom, c.cutTo = time.Now(), time.Now().Add(took)
		})
	}
	wasLive := r.ctx.Err() == nil
	if heeded != r.ctx {
		c.locked(func() { c.deafUntil = max(c.deafUntil, time.Since(c.started)+took) })
	}
	finished := sleep(heeded, took)
	c.locked(func() {
		if wasLive && heeded == r.ctx {
			c.checkLive(r)
		}
		c.mayCrash(d, "crash after an effect")
	})
	if !finished {
		return outright // as far as it knows; finish knows better
	}
	return pick(d, succeeded, succeeded, succeeded, succeeded, succeeded, succeeded, declined, outright, outright, pick(d, uncertain, timedOut, panicked))
}

// begin returns nil if the process has crashed.
func (c *call) begin(ctx context.Context, m *message, step string) *run {
	attempt, _ := lambdaidem.AttemptFrom(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dead() {
		return nil
	}
	return c.beginRun(ctx, m, step, attempt)
}

func (c *call) beginRun(ctx context.Context, m *message, step string, attempt lambdaidem.Attempt) *run {
	r := &run{undoing: attempt.Undoing, bulk: c.bulkCalls, name: c.name + "/" + m.key.name, step: step, hold: c.holdOn(m.key), message: m, ctx: ctx, told: attempt.InDoubt}
	if step != "" {
		r.name += "/" + step
	}
	c.log("%v: runs, in doubt: %v", r, r.told)
	c.checkRun(r, attempt.Key)
	return r
}

// finish is how a handler, a step or an undo returns, or panics.
func (c *call) finish(r *run, how ending) (string, error) {
	answer, err := c.ended(r, how)
	if how == panicked {
		if r.step != "" && r.hold.run.ending == "" {
			_, _ = c.ended(r.hold.run, panicked)
		}
		panic(errPanic)
	}
	return answer, err
}

func (c *call) ended(r *run, how ending) (string, error) {
	c.locked(func() {
		if c.dead() {
			return
		}
		if r.ending = how; how == outright && r.ctx.Err() != nil {
			r.ending = uncertain
		}
		c.countIf(errors.Is(context.Cause(r.ctx), lambdaidem.ErrLeaseLost), "handler interrupted")
		c.countIf(how == panicked, "handler panicked")
		r.message.key.shaken = r.message.key.shaken || r.ending == uncertain || how == timedOut || how == panicked
		c.log("%v: %s", r, r.ending)
	})
	switch how {
	case succeeded:
		return r.name, nil
	case declined:
		return "", failureOf(r)
	case uncertain:
		return "", lambdaidem.InDoubt(errHandler)
	case timedOut:
		return "", fmt.Errorf("%w: %w", errHandler, context.DeadlineExceeded)
	}
	return "", errHandler
}

func failureOf(r *run) error { return &lambdaidem.Failure{Message: r.name} }

func isFailure(err error) bool { return errors.As(err, new(*lambdaidem.Failure)) }
