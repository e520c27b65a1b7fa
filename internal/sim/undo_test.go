package sim

import (
	"context"
	"errors"

	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// An order that is charged in a step, refunded by an undo and shipped by a staged write; and the
// operator's Retry.

// charge runs the step, and registers its undo.
func (c *call) charge(ctx context.Context, d dice, handler *run) error {
	if err := c.step(ctx, d, handler, "charge"); err != nil {
		return err
	}
	lambdaidem.Undo(ctx, "refund", func(ctx context.Context) error {
		r := c.begin(ctx, handler.message, "refund")
		if r == nil {
			return errHandler
		}
		c.locked(func() {
			l := r.hold.life
			if l.fixed == nil || l.effects > 0 {
				c.violate(chargedOrRefunded, "%v began, and no failure was saved or the order had shipped", r)
			}
		})
		_, err := c.finish(r, c.work(r, d))
		c.locked(func() {
			r.hold.life.refunded = r.hold.life.refunded || r.ending == succeeded
			c.countIf(r.ending == succeeded, "refunded")
			c.countIf(r.ending == succeeded && handler.undoing, "refunded by a later attempt")
		})
		return err
	})
	return nil
}

// checkUndos sees a write to a key's record.
func (c *call) checkUndos(k *key, r *store.Record) {
	l := k.life
	if r.State == store.Running && r.Answer.Failed && l.fixed == nil {
		if l.fixed = c.holdOn(k).run; l.fixed == nil || !l.fixed.gave(true) {
			c.violate(ackedIsDone, "%v saved a failure of %v that its handler did not give", c, k)
		}
	}
	charge, saved := l.steps["charge"]
	switch {
	case l.fixed != nil && !r.Answer.Failed:
		c.violate(chargedOrRefunded, "%v dropped the failure of %v, whose refund may have begun", c, k)
	case !k.hasUndo || r.State != store.Completed || !r.Answer.Failed || !saved || charge.Failed || l.refunded:
	case c.bulk && len(r.Undos) == 0: // a bulk handler registers none, and the first attempt died before its own was saved
	default:
		c.violate(chargedOrRefunded, "%v stored the failure of %v, which was charged and not refunded", c, k)
	}
}

func (c *call) retry(k *key) {
	c.locked(func() {
		c.retries = true
		c.log("%v: retries %v", c, k)
	})
	err := c.guard.Retry(c.ctx, k.name)
	c.locked(func() {
		c.end()
		c.log("%v: Retry returns %v", c, err)
		c.countIf(errors.Is(err, lambdaidem.ErrCannotRetry), "retry refused")
	})
}

// checkRetry sees the operator's write in place of old.
func (c *call) checkRetry(k *key, old, r *store.Record) {
	l := k.life
	if old.State == store.Completed {
		c.count("failure reopened")
		if !old.Answer.Failed || l.fixed != nil {
			c.violate(answersAgree, "%v reopened %v, which had succeeded or was undone", c, k)
		}
		l.completed = false
		for _, run := range l.runs {
			run.forgiven = run.forgiven || run.step == "" && run.gave(true)
		}
	}
	if l.reopened = true; len(r.Steps) < len(old.Steps) {
		c.violate(stepsAreKept, "%v dropped steps of %v", c, k)
	}
}
