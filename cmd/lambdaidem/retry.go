package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

type retryCommand struct {
	Target      inspectCommand `embed:""`
	Filter      filterFlags    `embed:""`
	Yes         bool           `short:"y" help:"Do not ask."`
	Concurrency int            `default:"8" help:"How many records to reopen at once."`
	Scan        scanFlags      `embed:""`
}

func (c *retryCommand) Help() string {
	return `Name one record, or give --guard with --code or --status (failed, in-doubt):

	lambdaidem retry -t idempotency --guard take-order --key order-17
	lambdaidem retry -t idempotency --guard take-order --code bad_address --since 3h
	lambdaidem retry -t idempotency --guard take-order --status in-doubt

It runs nothing itself, so redrive the messages afterwards. Their saved steps are then skipped, so a charge is not made again. A step that failed is saved too, and gives its failure again.

Work that is in doubt may have happened. Ask the outside service before you lift its hold.

It leaves alone a success, a record that an owner holds or that changed after it was shown, and a failure that was undone, committed staged writes or is in format 1. It exits with 1 if it left any, or if nothing matched. After an interruption, run it again.

It needs dynamodb:GetItem and PutItem, and with a filter what list needs.`
}

// retried is what retry prints.
type retried struct {
	Reopened int        `json:"reopened"`
	Left     []leftView `json:"left"`
}

type leftView struct {
	ID  string `json:"id"`
	Why string `json:"why"`
}

func (c *retryCommand) Run(a *app) error {
	if c.Concurrency < 1 {
		return misuse("--concurrency must be at least 1")
	}
	choose := c.chooseOne
	if c.Filter.given() {
		choose = c.chooseAll
	}
	p := plan{left: []leftView{}}
	db, err := choose(a, &p)
	if err != nil {
		return err
	}
	if len(p.records) > 0 && !c.Yes {
		if err := a.confirm(fmt.Sprintf("Reopen %s, so that the next delivery runs?", count(len(p.records), "record"))); err != nil {
			return err
		}
	}
	result := retried{Left: p.left}
	stopped := c.reopen(a, db, p.records, &result)

	rows := [][]string{{"reopened " + count(result.Reopened, "record")}}
	for _, left := range result.Left {
		rows = append(rows, []string{"left " + left.ID + ": " + left.Why})
	}
	if err := a.print(result, rows); err != nil {
		return err
	}
	if result.Reopened > 0 {
		a.say("nothing has run yet: redrive or resend the messages")
	}
	switch {
	case stopped != nil:
		return fmt.Errorf("stopped after %d of %d; run it again for the rest: %w", result.Reopened, len(p.records), stopped)
	case len(result.Left) > 0:
		return no("%s not reopened", count(len(result.Left), "record"))
	}
	return nil
}

func (c *retryCommand) chooseOne(a *app, p *plan) (connection, error) {
	if named := c.Target.Record; named.ID == "" && !named.Of.nameAKey() {
		return connection{}, misuse("name a record, or give --guard with --code or --status")
	}
	db, r, view, err := c.Target.find(a)
	if err != nil {
		return db, err
	}
	if err := table(a.stderr, view.rows()); err != nil {
		return db, err
	}
	switch {
	case view.Status == statusExpired || view.Status == statusForgotten:
		return db, absent(r, view)
	case !view.Incomplete && slices.Contains([]status{statusReleased, statusReopened, statusUndoing}, view.Status):
		a.say("it is open already: redrive or resend the message")
	default:
		p.add(r, view)
		p.warn(a)
	}
	return db, nil
}

func (c *retryCommand) chooseAll(a *app, p *plan) (db connection, err error) {
	switch named := c.Target.Record; {
	case named.ID != "" || named.Of.nameAKey():
		return db, misuse("give one record or a filter, not both")
	case named.Of.Guard == "" || len(c.Filter.Status)+len(c.Filter.Code) == 0:
		return db, misuse("a filter needs --guard, and --code or --status")
	case slices.ContainsFunc(c.Filter.Status, func(s status) bool { return s != statusFailed && s != statusInDoubt }):
		return db, misuse("only records that are failed or in-doubt can be reopened")
	}
	if db, err = c.Target.Table.connect(a); err != nil {
		return db, err
	}
	s := search{connection: db, scanFlags: c.Scan, filter: &c.Filter, guard: c.Target.Record.Of.Guard}
	if _, err := s.run(a, p.add); err != nil {
		return db, err
	}
	if s.found == 0 {
		return db, no("none of the table's %d items matches; list shows the guards and codes that there are", s.scanned)
	}
	if err := table(a.stderr, p.rows()); err != nil {
		return db, err
	}
	p.warn(a)
	return db, nil
}

// reopen stops at the store's first error, which the other records would meet too.
func (c *retryCommand) reopen(a *app, db connection, records []store.Record, result *retried) error {
	var mu sync.Mutex
	progress := a.every(c.Scan.Progress)
	workers, ctx := errgroup.WithContext(a.ctx)
	workers.SetLimit(c.Concurrency)
	for i := 0; i < len(records) && ctx.Err() == nil; i++ {
		workers.Go(func() error {
			// One that has begun is finished, so that the count is true.
			r := &records[i]
			err := db.guard(retention(r)).Retry(context.WithoutCancel(ctx), r.ID, r)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err == nil:
				result.Reopened++
			case errors.Is(err, lambdaidem.ErrInProgress), errors.Is(err, lambdaidem.ErrNotFound), errors.Is(err, lambdaidem.ErrCannotRetry):
				result.Left = append(result.Left, leftView{r.ID, "it has changed since it was shown"})
			default:
				return err
			}
			progress("reopening: %d of %d so far", result.Reopened, len(records))
			return nil
		})
	}
	if err := workers.Wait(); err != nil {
		return err
	}
	return a.ctx.Err()
}
