package protocol

// What an operator does to a record, outside any attempt.

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/lambdaidem/toolkit/internal/answer"
	"github.com/lambdaidem/toolkit/internal/storeio"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// IDOf returns the ID of a key's record, for the Lambda tenant in ctx.
func (g *Guard) IDOf(ctx context.Context, key string) (string, error) {
	_, tenant := Invocation(ctx)
	return RecordID(g.config.Name, tenant, key)
}

// Lookup reads a record that does not count as absent.
func (g *Guard) Lookup(ctx context.Context, id string) (store.Record, error) {
	c := g.Begin(ctx)
	defer c.End()
	r, err := c.lookup(id)
	if err != nil || g.config.Cipher == nil {
		return r, err
	}
	r.Steps = slices.Clone(r.Steps)
	r.Answer, err = answer.Open(g.config.Cipher, id, "", r.Answer)
	for i := 0; i < len(r.Steps) && err == nil; i++ {
		r.Steps[i].Answer, err = answer.Open(g.config.Cipher, id, r.Steps[i].Name, r.Steps[i].Answer)
	}
	if err != nil {
		return store.Record{}, verdict.StoreFailed(id, err).Err
	}
	return r, nil
}

func (c *Call) lookup(id string) (store.Record, error) {
	reply, now := c.readOne(id), c.guard.now()
	if err := usable(reply, now); err != nil {
		return store.Record{}, verdict.StoreFailed(id, err).Err
	}
	if reply.Record.Gone(now) {
		return store.Record{}, verdict.NotFound(id)
	}
	return *reply.Record, nil
}

func (c *Call) readOne(id string) store.Reply {
	replies := c.read([]string{id})
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.withReceipts(replies)[0]
}

// Read is Lookup for a record in any state. It leaves sealed answers sealed.
func (g *Guard) Read(ctx context.Context, id string) store.Reply {
	c := g.Begin(ctx)
	defer c.End()
	return c.readOne(id)
}

// WithReceipts shows records that were read in some other way as their receipts have them.
func (g *Guard) WithReceipts(ctx context.Context, replies []store.Reply) []store.Reply {
	c := g.Begin(ctx)
	defer c.End()
	c.locked(func() { replies = c.withReceipts(replies) })
	return replies
}

// Forget makes a key new again.
func (g *Guard) Forget(ctx context.Context, id string) error {
	c := g.Begin(ctx)
	defer c.End()
	reply := c.readOne(id)
	// A record that has lost a part can do nothing but be forgotten.
	if reply.Err != nil && (reply.Record == nil || !errors.Is(reply.Err, store.ErrIncomplete)) {
		if errors.Is(reply.Err, store.ErrUnreadable) {
			reply.Err = fmt.Errorf("%w; unless a newer version wrote it, delete it from the store by hand", reply.Err)
		}
		return verdict.StoreFailed(id, reply.Err).Err
	}
	return c.forget(id, reply.Record)
}

// ForgetRecord is Forget for a record as it was seen.
func (g *Guard) ForgetRecord(ctx context.Context, seen store.Record) error {
	c := g.Begin(ctx)
	defer c.End()
	return c.forget(seen.ID, &seen)
}

func (c *Call) forget(id string, seen *store.Record) error {
	defer c.io.Cache.Remove(id)
	now := c.guard.now()
	if seen.Gone(now) {
		return nil
	}
	if isSideRecord(seen) {
		return fmt.Errorf("lambdaidem: %s is a %s, on which other records depend: forget those by their own IDs", id, seen.State)
	}
	// An empty record stays behind. Were there none, a delayed copy of the old
	// claim could land again, and its completion after it.
	if err := c.replace(seen, store.Record{}); !errors.Is(err, verdict.ErrNotFound) {
		return err
	}
	return nil
}

// Retry reopens a stored failure, or lifts a hold. If seen is not nil, the record must
// still be as that has it.
func (g *Guard) Retry(ctx context.Context, id string, seen *store.Record) error {
	c := g.Begin(ctx)
	defer c.End()
	r, err := c.lookup(id)
	if err != nil {
		return err
	}
	if seen != nil && seen.Fence() != r.Fence() {
		return verdict.InProgress(id).Err
	}
	if why := WhyNoRetry(&r); why != "" {
		return fmt.Errorf("%w (record %s): %s", verdict.ErrCannotRetry, id, why)
	}
	reopened := r
	reopened.InDoubt, reopened.Reopened, reopened.Lapses, reopened.Errors = r.InDoubt || r.State == store.Running, true, 0, 0
	if r.State == store.Completed { // any other's answer waits for its undos, and stays fixed
		reopened.Answer = store.Answer{}
	}
	return c.replace(&r, reopened)
}

// WhyNoRetry says why Retry refuses a record. It is empty if Retry does not, or only
// for as long as an owner holds the record.
func WhyNoRetry(r *store.Record) string {
	switch {
	case isSideRecord(r):
		return "it is no key's record"
	case r.State != store.Completed:
		return ""
	case !r.Answer.Failed:
		return "it succeeded"
	case len(r.Undos) > 0:
		return "its steps were undone, and a retry would take them for done"
	case r.Committed:
		return "staged writes committed with its failure"
	case r.Format1:
		return "its failure was stored in format 1, which kept no steps"
	}
	return ""
}

// replace puts a released record in place of one that no live owner holds, if that is
// still as it was seen.
func (c *Call) replace(seen *store.Record, with store.Record) error {
	id, now := seen.ID, c.guard.now()
	if seen.Held(now) {
		return verdict.InProgress(id).Err
	}
	reply := store.Reply{Record: seen}
	if namesReceipt(seen, now) {
		// A seal is not fenced by the claim, so first make sure that it was not renewed.
		if reply = c.read([]string{id})[0]; reply.Err == nil && reply.Record.Fence() == seen.Fence() {
			c.locked(func() { reply = c.consult([]*store.Record{seen}, true)[0] })
		}
	}
	if reply.Record == seen {
		with.ID, with.Owner, with.Version, with.RequestID, with.Receipt, with.Place = id, rand.Text(), 1, c.requestID, "", 0
		c.stamp(&with, store.Released, now, 0)
		w := store.Write{Record: with, Expect: seen.Fence()}
		if reply = storeio.Send(c.ctx, c.io.Patience(storeio.OutcomePatience), []store.Write{w}, c.io.Put)[0]; ours(&w, reply) > 0 {
			return nil
		}
	}
	switch {
	case reply.Err != nil:
		return verdict.StoreFailed(id, reply.Err).Err
	case reply.Record.Gone(now):
		return verdict.NotFound(id)
	}
	return verdict.InProgress(id).Err
}

// isSideRecord reports whether r is no key's own, but one on which keys' records depend.
func isSideRecord(r *store.Record) bool { return r.State == store.Receipt || r.State == store.Marker }
