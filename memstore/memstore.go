// Package memstore keeps records in the memory of one process, for tests and
// examples. It cannot guard a Lambda function, whose instances share no memory.
package memstore

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// Store is an in-memory [store.Store]. Writes sweep out expired records, so its
// size follows the number of live ones.
type Store struct {
	mu         sync.Mutex
	records    map[string]*store.Record
	untilSweep int
}

// New returns an empty store.
func New() *Store {
	return &Store{records: map[string]*store.Record{}}
}

// Len returns the number of records held, expired or not.
func (s *Store) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.records)
}

// Get implements [store.Store]. It fails only when ctx has ended.
func (s *Store) Get(ctx context.Context, ids []string) []store.Reply {
	return s.each(ctx, len(ids), func(i int) store.Reply {
		return store.Reply{Record: clone(s.records[ids[i]])}
	})
}

// Put implements [store.Store]. It fails only when ctx has ended.
func (s *Store) Put(ctx context.Context, writes []store.Write) []store.Reply {
	return s.each(ctx, len(writes), func(i int) store.Reply {
		w := &writes[i]
		if old := s.records[w.Record.ID]; !w.Expect.Admits(old) {
			return store.Reply{Record: clone(old)}
		}
		s.sweep(w.Record.UpdatedAt)
		s.records[w.Record.ID] = clone(&w.Record)
		return store.Reply{Applied: true}
	})
}

func (s *Store) each(ctx context.Context, n int, do func(int) store.Reply) []store.Reply {
	if err := ctx.Err(); err != nil {
		return slices.Repeat([]store.Reply{{Err: err}}, n)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	replies := make([]store.Reply, n)
	for i := range replies {
		replies[i] = do(i)
	}
	return replies
}

// sweep scans once for as many writes as the last scan left records, which
// keeps its cost for each write constant.
func (s *Store) sweep(now time.Time) {
	if s.untilSweep--; s.untilSweep > 0 {
		return
	}
	maps.DeleteFunc(s.records, func(_ string, r *store.Record) bool { return !now.Before(r.ExpiresAt) })
	s.untilSweep = len(s.records)
}

// clone keeps the caller of Guard.Lookup from changing what is stored.
func clone(r *store.Record) *store.Record {
	if r == nil {
		return nil
	}
	c := *r
	c.Answer.Data = bytes.Clone(c.Answer.Data)
	c.Fields, c.Labels, c.Setting = slices.Clone(c.Fields), slices.Clone(c.Labels), slices.Clone(c.Setting)
	c.Steps, c.Undos, c.Done = slices.Clone(c.Steps), slices.Clone(c.Undos), bytes.Clone(c.Done)
	for i := range c.Steps {
		c.Steps[i].Answer.Data = bytes.Clone(c.Steps[i].Answer.Data)
	}
	return &c
}
