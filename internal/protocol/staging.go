package protocol

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// staging collects the effects of one attempt, for [store.Stage]. It has a lock of
// its own, since a store may wait for a connection while it stages.
type staging struct {
	store store.Store
	owner string
	bulk  bool
	// How many steps are running. That forbids staging in every context of the
	// attempt, since a step's func could stage with its handler's.
	steps atomic.Int32

	mu      sync.Mutex
	effects store.Effects
	refused error // the first write that could not be staged
	sealed  bool
}

// into files s under the key at which package store looks.
func (s *staging) into(ctx context.Context) context.Context {
	return context.WithValue(ctx, (*store.Effects)(nil), s)
}

func (s *staging) Owner() string { return s.owner }
func (s *staging) InStep() bool  { return s.steps.Load() > 0 }

func (s *staging) Stage(add func(store.Committer, store.Effects) (store.Effects, error)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	effects, err := s.add(add)
	if err == nil {
		s.effects = effects
	} else if s.refused == nil {
		s.refused = err
	}
	return err
}

func (s *staging) add(add func(store.Committer, store.Effects) (store.Effects, error)) (store.Effects, error) {
	committer, ok := innermost(s.store)
	switch {
	case s.InStep():
		return nil, store.ErrInStep
	case !ok:
		return nil, errors.New("cannot stage on this guard's store, which has no transactions: use dynamostore, pgstore or, in tests, idemtest")
	case s.sealed:
		return nil, errors.New("cannot stage after the handler has returned")
	}
	effects, err := add(committer, s.effects)
	if always, known := effects.(interface{ CommitsWithFailure() bool }); s.bulk && known && always.CommitsWithFailure() {
		return nil, fmt.Errorf("cannot stage a write that commits with a failure: %w", errInBulk)
	}
	return effects, err
}

// refuse keeps the attempt from completing, as a write that cannot be staged does.
func (s *staging) refuse(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refused = cmp.Or(s.refused, err)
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

// seal ends staging. It returns the effects, or nil if there are none, and the error
// of any write that is not among them.
func (s *staging) seal() (store.Effects, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sealed = true
	return s.effects, s.refused
}
