// Package storeio is how a guard talks to its store: tries and their time limits,
// requests that workers share, the breaker and the cache. It knows nothing of what
// a record means.
package storeio

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// Link is a guard's line to its store, which all its calls share.
type Link struct {
	Store   store.Store
	Cache   *Cache
	Breaker *Breaker

	pressure pressure
}

// Session is one call's use of a link.
type Session struct {
	*Link
	Began    time.Time
	Deadline time.Time // the invocation's; zero if it has none
	Mortal   bool      // Lambda will kill it at the deadline, and there was time to plan for that
	Observed bool      // keep a list of the tries

	merger *Merger // nil unless workers share requests

	mu         sync.Mutex
	tries      []Try
	failedKeys int   // how many claims in a row have failed
	outage     error // set when the store seems to be failing for every key
}

// Try is one request to the store, as an observer sees it.
type Try struct {
	Op       string
	Records  int
	Start    time.Time
	Duration time.Duration
	Err      error
}

// Get is a [Request] that reads.
func (s *Session) Get(ctx context.Context, limit time.Duration, ids []string) []store.Reply {
	return s.ask(ctx, "get", len(ids), limit, func(ctx context.Context) []store.Reply { return s.Store.Get(ctx, ids) })
}

// Put is a [Request] that writes.
func (s *Session) Put(ctx context.Context, limit time.Duration, writes []store.Write) []store.Reply {
	replies := s.ask(ctx, "put", len(writes), limit+timeToCarry(writes), func(ctx context.Context) []store.Reply {
		return s.Store.Put(ctx, writes)
	})
	s.pressure.note(writes, replies)
	return replies
}

// PutShared is Put for one write of a worker's, which may share a request with
// those of other workers.
func (s *Session) PutShared(ctx context.Context, limit time.Duration, writes []store.Write) []store.Reply {
	if s.merger == nil {
		return s.Put(ctx, limit, writes)
	}
	return s.merger.put(ctx, limit, writes)
}

// Commit returns the request for one write together with effects, which may be
// nil. There are effects only if the store is a Committer.
func (s *Session) Commit(effects store.Effects) Request[store.Write] {
	if effects == nil {
		return s.PutShared
	}
	return func(ctx context.Context, limit time.Duration, writes []store.Write) []store.Reply {
		if q, ok := effects.(store.Queued); ok {
			defer q.AwaitTurn(ctx)()
		}
		return s.ask(ctx, "commit", 1, limit+timeToCarry(writes), func(ctx context.Context) []store.Reply {
			return []store.Reply{s.Store.(store.Committer).Commit(ctx, writes[0], effects)}
		})
	}
}

// ask is the one place where the store is called.
func (s *Session) ask(ctx context.Context, op string, n int, limit time.Duration, request func(context.Context) []store.Reply) []store.Reply {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	start := time.Now()
	replies := request(limited)
	if len(replies) != n {
		err := fmt.Errorf("%T gave %d replies for %d records", s.Store, len(replies), n)
		replies = slices.Repeat([]store.Reply{{Err: store.Permanent(err)}}, n)
	}
	if s.Observed {
		try := Try{op, n, start, time.Since(start), nil}
		for i := 0; i < n && try.Err == nil && !CutShort(ctx, start); i++ {
			if err := replies[i].Err; err != nil && !errors.As(err, new(*store.RejectedError)) {
				try.Err = err
			}
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.tries = append(s.tries, try)
	}
	return replies
}

// Tries returns the requests made so far, if the session is observed.
func (s *Session) Tries() []Try {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tries
}

// NoteOutage says that the store seems to be failing for every key.
func (s *Session) NoteOutage(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outage = err
}

// NoteClaims counts a round of claims, with its error if all of them failed. One
// key may be throttled or locked by itself, so it takes two to show an outage.
func (s *Session) NoteClaims(keys int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.failedKeys = 0
	} else if s.failedKeys += keys; s.failedKeys > 1 {
		s.outage = err
	}
}

// Outage returns the error that showed the store to be down, if one has.
func (s *Session) Outage() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.outage
}
