package main

import "github.com/lambdaidem/toolkit/lambdaidem/store"

type listCommand struct {
	Table  tableFlags  `embed:""`
	Guard  string      `short:"g" placeholder:"NAME" help:"Only this guard's records."`
	Filter filterFlags `embed:""`
	Limit  int         `default:"100" help:"Stop after this many records; 0 for no limit."`
	After  string      `placeholder:"ID" help:"Go on from where an earlier list stopped."`
	Scan   scanFlags   `embed:""`
}

func (c *listCommand) Help() string {
	return `Examples:

	lambdaidem list -t idempotency --guard take-order --code bad_address --since 3h
	lambdaidem list -t idempotency --status completed --limit 0 --json

A record has one status. Without --status, the first six are listed:

	failed       its answer is a stored failure
	in-doubt     an attempt may have done part of the work
	in-progress  an owner holds it
	undoing      it has failed, and its undos are unfinished
	reopened     it was retried, and waits for a delivery
	unreadable   it is damaged, or in a newer format
	released     it was tried and given up
	completed    it succeeded
	any          all of these

A scan reads, and is billed for, every item in the table. An interrupted list prints what it has found.

It needs dynamodb:Scan, and GetItem and BatchGetItem for large records and the receipts of bulk calls.`
}

type listing struct {
	Records []recordView `json:"records"`
	Scanned int          `json:"scanned"`
	Next    string       `json:"next,omitzero"` // for --after
}

func (c *listCommand) Run(a *app) error {
	db, err := c.Table.connect(a)
	if err != nil {
		return err
	}
	found := listing{Records: []recordView{}, Next: c.After}
	rows := [][]string{{"STATUS", "CODE", "UPDATED", "REQUEST", "RECORD"}}
	s := search{connection: db, scanFlags: c.Scan, filter: &c.Filter, guard: c.Guard, after: c.After, limit: c.Limit}
	more, scanErr := s.run(a, func(_ *store.Record, v recordView) {
		found.Records, found.Next = append(found.Records, v), v.ID
		rows = append(rows, []string{string(v.Status), excerpt(v.Code), stamp(v.UpdatedAt), v.RequestID, v.ID})
	})
	if found.Scanned = s.scanned; scanErr != nil && found.Scanned == 0 {
		return scanErr
	}
	if !more {
		found.Next = ""
	}
	if err := a.print(found, rows); err != nil {
		return err
	}
	a.say("%d found in %d items", len(found.Records), found.Scanned)
	if found.Next != "" {
		a.say("there may be more: go on with --after %s", shellWords(found.Next))
	}
	return scanErr
}
