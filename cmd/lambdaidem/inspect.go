package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

type inspectCommand struct {
	Record recordFlags `embed:""`
	Table  tableFlags  `embed:""`
}

func (c *inspectCommand) Help() string {
	return `Examples:

	lambdaidem inspect -t idempotency 'take-stock#9f86d0...'
	lambdaidem inspect -t idempotency --guard take-stock --key order-17
	lambdaidem inspect -t idempotency --guard pay --key k1 --scope 'iam="arn:aws:iam::123456789012:user/buyer"'

The table cuts long values short; --json has them whole. An answer that Config.Cipher has sealed is not shown.

Exits with 1 if the key counts as new. If it has been used, what is left of its record is still shown: released, forgotten or expired.

It needs dynamodb:GetItem. When there is no record, it scans up to 5,000 items for the guard's name, if dynamodb:Scan is allowed.`
}

func (c *inspectCommand) Run(a *app) error {
	_, r, view, err := c.find(a)
	if err != nil {
		return err
	}
	if err := a.print(view, view.rows()); err != nil {
		return err
	}
	return absent(r, view)
}

// find reads the record that the flags name, even if it counts as absent.
func (c *inspectCommand) find(a *app) (db connection, _ *store.Record, view recordView, _ error) {
	id, err := c.Record.id()
	if err != nil {
		return db, nil, view, err
	}
	if db, err = c.Table.connect(a); err != nil {
		return db, nil, view, err
	}
	reply := db.guard(0).Read(a.ctx, id)
	r, incomplete := reply.Record, errors.Is(reply.Err, store.ErrIncomplete) && reply.Record != nil
	switch {
	case reply.Err != nil && !incomplete:
		return db, nil, view, fmt.Errorf("cannot read record %s: %w", id, reply.Err)
	case r == nil:
		return db, nil, view, no("there is no record %s: %s", id, db.whyNone(a, guardOf(id)))
	case r.State == store.Marker:
		return db, nil, view, no("%s is no key's record: it marks a role's use of the key of record %s", id, r.Session)
	}
	// The parts of a record that counts as absent may vanish first.
	return db, r, detail(r, incomplete && !r.Gone(time.Now())), nil
}

// absent returns the error for a record that the guard takes for none.
func absent(r *store.Record, view recordView) error {
	if !r.Gone(time.Now()) {
		return nil
	}
	return no("there is no record in force: the key has been used, but it is %s and counts as new", view.Status)
}

// How many items are searched for a guard's name, and in pages of what size.
const nameSearch, namePage = 5000, 250

// whyNone explains a missing record. A wrong guard's name is the likeliest slip, so it
// looks for another record of that guard.
func (c connection) whyNone(a *app, guard string) string {
	const unseen = "the key was never seen, or has expired, or was used with another scope or tenant"
	request := c.scanRequest(namePage, store.Running, store.Released, store.Completed)
	request.ProjectionExpression, request.ExpressionAttributeNames["#id"] = new("#id"), c.flags.PartitionKey
	others, scanned := map[string]bool{}, 0
	pages := dynamodb.NewScanPaginator(c.client, request)
	for i := 0; pages.HasMorePages() && i < nameSearch/namePage; i++ {
		page, err := pages.NextPage(a.ctx)
		if err != nil {
			return unseen + ", or the guard's name is wrong (a scan for it failed)"
		}
		scanned += int(page.ScannedCount)
		for _, item := range page.Items {
			id, _ := c.idOf(item)
			if others[guardOf(id)] = true; others[guard] {
				return unseen
			}
		}
	}
	delete(others, "")
	where := "the table"
	if pages.HasMorePages() {
		where = fmt.Sprintf("the table's first %d items", scanned)
	}
	if len(others) == 0 {
		return fmt.Sprintf("there are no records at all in %s; check --table", where)
	}
	return fmt.Sprintf("no record in %s has the guard's name %q; the names there are %s", where, guard,
		excerpt(fmt.Sprintf("%q", slices.Sorted(maps.Keys(others)))))
}
