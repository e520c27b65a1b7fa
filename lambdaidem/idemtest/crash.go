package idemtest

import (
	"context"
	"strings"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// Crash runs invoke as a process that is killed at the worst moment: its work is
// done, and it is about to record that for the nth time, counting from 1. Saving
// a step, completing a key or a bulk call, and releasing a key each count. From
// then until invoke returns, nothing that it writes is stored and no [Store.Effect]
// counts. Its context ends, and its leases lapse, so the next delivery takes over
// at once and is in doubt.
//
// invoke must pass on the context that it is given, and its results mean
// nothing. Crash reports false if invoke ended before that moment came.
func (s *Store) Crash(ctx context.Context, n int, invoke func(context.Context)) bool {
	return s.crash(ctx, &invocation{store: s, left: n}, invoke)
}

func (s *Store) crash(ctx context.Context, inv *invocation, invoke func(context.Context)) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	inv.interrupt = func() {
		inv.dead = true
		s.dying++
		cancel()
	}
	defer s.bury(ctx, inv)
	inv.run(ctx, invoke)
	return inv.dead
}

// bury lets effects count again, and ends the leases of an invocation that died.
func (s *Store) bury(ctx context.Context, inv *invocation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !inv.dead {
		return
	}
	s.dying--
	for _, r := range inv.written {
		if r.State == store.Running {
			r.LeaseUntil = r.UpdatedAt
			s.records.Put(context.WithoutCancel(ctx), []store.Write{{Record: r, Expect: r.Fence()}})
		}
	}
}

// invocation is one delivery that is to be interrupted as it records its work.
// Its changing fields are under store.mu.
type invocation struct {
	store     *Store
	left      int    // recordings until the interruption
	after     bool   // it comes just after that recording, and not just before
	interrupt func() // called with store.mu held
	written   map[string]store.Record
	dead      bool
}

type invocationKey struct{ *Store }

func (inv *invocation) run(ctx context.Context, invoke func(context.Context)) {
	inv.written = map[string]store.Record{}
	invoke(context.WithValue(ctx, invocationKey{inv.store}, inv))
}

func invocationIn(ctx context.Context, s *Store) *invocation {
	inv, _ := ctx.Value(invocationKey{s}).(*invocation)
	return inv
}

// approach is told of each write before it is made.
func (inv *invocation) approach(r *store.Record) {
	if inv == nil || inv.after {
		return
	}
	inv.store.mu.Lock()
	defer inv.store.mu.Unlock()
	inv.count(r)
}

// wrote is told of each write that was made, with store.mu held.
func (inv *invocation) wrote(r *store.Record) {
	if inv == nil {
		return
	}
	if inv.after {
		inv.count(r)
	}
	inv.written[r.ID] = *r
}

func (inv *invocation) count(r *store.Record) {
	// A claim or a renewal records no work. A bulk call's own receipt does.
	last, claimed := inv.written[r.ID]
	if claimed && (r.State != store.Running || len(r.Steps) > len(last.Steps)) || r.State == store.Receipt && strings.HasSuffix(r.ID, "#"+r.Owner) {
		if inv.left--; inv.left == 0 {
			inv.interrupt()
		}
	}
}
