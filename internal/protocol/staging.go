package protocol

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// staging collects the effects of one attempt, for [store.Stage]. It has a lock of
// its own, since a store may wait for a connection while it stages.
type staging struct {
	store store.Store
	owner string
	// How many steps are running. That forbids staging in every context of the
	// attempt, since a step's func could stage with its handler's.
	steps atomic.Int32

	mu      sync.Mutex
	effects store.Effects
	sealed  bool
}

// into files s under the key at which package store looks.
func (s *staging) into(ctx context.Context) context.Context {
	return context.WithValue(ctx, (*store.Effects)(nil), s)
}

func (s *staging) Owner() string { return s.owner }
func (s *staging) InStep() bool  { return s.steps.Load() > 0 }

func (s *staging) Stage(add func(store.Committer, store.Effects) (store.Effects, error)) error {
	if s.InStep() {
		return store.ErrInStep
	}
	committer, ok := innermost(s.store)
	if !ok {
		return errors.New("cannot stage on this guard's store, which has no transactions: use dynamostore, pgstore or, in tests, idemtest")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sealed {
		return errors.New("cannot stage after the handler has returned")
	}
	effects, err := add(committer, s.effects)
	if err == nil {
		s.effects = effects
	}
	return err
}

// innermost returns the last of a chain of stores that can all commit.
func innermost(s store.Store) (store.Committer, bool) {
	committer, ok := s.(store.Committer)
	if w, wraps := s.(store.Wrapper); ok && wraps {
		if inner, ok := innermost(w.Unwrap()); ok {
			return inner, true
		}
	}
	return committer, ok
}

// seal ends staging and returns the effects, or nil if there are none.
func (s *staging) seal() store.Effects {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sealed = true
	return s.effects
}
