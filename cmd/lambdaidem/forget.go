package main

import (
	"errors"
	"slices"

	"github.com/lambdaidem/toolkit/lambdaidem"
)

type forgetCommand struct {
	Target inspectCommand `embed:""`
	Yes    bool           `short:"y" help:"Do not ask."`
}

func (c *forgetCommand) Help() string {
	return `The record's answer, steps and doubt are dropped, so the next delivery does all of the work again. To run a failure again and keep its steps, use retry. A process with Config.CacheSize may go on replaying the old answer.

Exits with 1, and changes nothing, if there is no such record, a live owner holds it, or it changes after it was shown.

It needs dynamodb:GetItem and PutItem.`
}

func (c *forgetCommand) Run(a *app) error {
	db, r, view, err := c.Target.find(a)
	if err != nil {
		return err
	}
	if err := absent(r, view); err != nil {
		return err
	}
	if err := table(a.stderr, view.rows()); err != nil {
		return err
	}
	if view.Status == statusInProgress {
		return no("not forgotten: a live owner holds it; if that owner has died, its lease ends at %s", stamp(view.LeaseUntil))
	}
	warnOfLoss(a, view)
	if !c.Yes {
		if err := a.confirm("Forget it, so that the next delivery does all of the work again?"); err != nil {
			return err
		}
	}
	// The fence is in the part that survives, so even an incomplete record is
	// forgotten only as it was shown.
	err = db.guard(retention(r)).ForgetRecord(a.ctx, *r)
	if errors.Is(err, lambdaidem.ErrInProgress) {
		return no("not forgotten: the record has changed since it was shown; look at it again")
	}
	if err != nil {
		return err
	}
	return a.print(map[string]any{"forgotten": view}, [][]string{{"forgot " + r.ID}})
}

// warnOfLoss says what work would be repeated, or left undone, once a record is forgotten.
func warnOfLoss(a *app, v recordView) {
	unfinished := v.Answer != nil && slices.ContainsFunc(v.Undos, func(u undoView) bool { return !u.Done })
	if len(v.Steps) > 0 {
		a.say("warning: this drops the saved steps above, so the next delivery runs them again")
	}
	if unfinished {
		a.say("warning: this drops the unfinished undos above, so they will never run")
	}
	switch {
	case len(v.Steps) == 0 && !unfinished || v.NoRetry != "":
	case v.Status == statusFailed || v.Status == statusInDoubt:
		a.say("to keep them, use: lambdaidem retry %s", shellWords(v.ID))
	default:
		a.say("to keep them, only redrive the message: it needs neither forget nor retry")
	}
}
