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
	reply, now := c.read(c.ctx, storeio.ClaimPatience, []string{id})[0], c.guard.now()
	if err := usable(reply, now); err != nil {
		return store.Record{}, verdict.StoreFailed(id, err).Err
	}
	if reply.Record.Gone(now) {
		return store.Record{}, verdict.NotFound(id)
	}
	return *reply.Record, nil
}

// Forget makes a key new again.
func (g *Guard) Forget(ctx context.Context, id string) error {
	c := g.Begin(ctx)
	defer c.End()
	reply := c.read(ctx, storeio.ClaimPatience, []string{id})[0]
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
	if seen.Held(now) {
		return verdict.InProgress(id).Err
	}
	// An empty record stays behind. Were there none, a delayed copy of the old
	// claim could land again, and its completion after it.
	w := store.Write{Expect: seen.Fence(), Record: store.Record{ID: id, Owner: rand.Text(), Version: 1, RequestID: c.requestID}}
	c.stamp(&w.Record, store.Released, now, 0)
	reply := storeio.Send(c.ctx, c.io.Patience(storeio.OutcomePatience), []store.Write{w}, c.io.Put)[0]
	switch {
	case ours(&w, reply) > 0:
		return nil
	case reply.Err != nil:
		return verdict.StoreFailed(id, reply.Err).Err
	case reply.Record.Gone(now):
		return nil
	}
	return verdict.InProgress(id).Err
}
