package store

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
)

// Effects are a handler's own writes, waiting to commit together with its
// record. Their concrete type belongs to the store that can commit them.
type Effects interface {
	// Close discards whatever has not been committed. The guard calls it at
	// least once for every attempt that staged anything.
	Close(ctx context.Context)
}

// Queued is [Effects] that take turns with others of this process, because sent
// together they would conflict. The guard waits for the turn before each try at
// Commit, so that the wait does not count against the try.
type Queued interface {
	Effects

	// AwaitTurn returns when the effects may be sent, or ctx has ended. The guard
	// calls done when the try is over.
	AwaitTurn(ctx context.Context) (done func())
}

// Committer is a store that can commit [Effects].
type Committer interface {
	Store

	// Commit is Put for one completing write, and applies the effects if and
	// only if it applies the write. When the write's answer is Failed, it leaves
	// out the effects that belong to success.
	//
	// A refusal by the fence is judged first, and is replied as Put replies it.
	// If instead the effects' own conditions fail, Err is a [*RejectedError].
	// Commit may be called again with the same effects after an error.
	Commit(ctx context.Context, w Write, e Effects) Reply
}

// RejectedError says that a commit was refused by a condition of its effects.
// The guard goes on as if the handler had returned Err, which must not be nil.
type RejectedError struct{ Err error }

// Error returns the message of Err.
func (e *RejectedError) Error() string { return e.Err.Error() }

// Unwrap returns Err.
func (e *RejectedError) Unwrap() error { return e.Err }

// ErrCondition is wrapped by a store's own error for a staged write whose
// condition failed, so that an adapter can know one without importing the store.
var ErrCondition = errors.New("the condition of a staged write failed")

// Staging collects the effects of one attempt. The guard puts it in the
// handler's context, and a store's package fills it through [Stage].
type Staging struct {
	// Store is the guard's store.
	Store Store

	mu      sync.Mutex
	effects Effects
	sealed  bool
	steps   atomic.Int32 // how many are running
}

type stagingKey struct{}

// WithStaging returns a context in which [Stage] adds to s.
func WithStaging(ctx context.Context, s *Staging) context.Context {
	return context.WithValue(ctx, stagingKey{}, s)
}

// BeginStep forbids staging until end is called. That holds for every context of
// the attempt, since a step's func could stage with its handler's.
func (s *Staging) BeginStep() (end func()) {
	s.steps.Add(1)
	return func() { s.steps.Add(-1) }
}

// ErrInStep refuses a write that would be lost: a retry skips the step, and the
// write is discarded with the attempt.
var ErrInStep = errors.New("cannot stage inside a step, which a retry would skip: stage before or after it")

// InStep reports whether a step of the attempt that ctx belongs to is running.
// Effects that take writes after [Stage] has returned must then refuse them.
func InStep(ctx context.Context) bool {
	s, ok := ctx.Value(stagingKey{}).(*Staging)
	return ok && s.steps.Load() > 0
}

// Seal ends staging and returns the effects, or nil if there are none.
func (s *Staging) Seal() Effects {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sealed = true
	return s.effects
}

// Stage calls add with the guard's store and the effects staged so far, nil at
// first, and keeps what it returns unless it fails. Calls for one attempt run
// one at a time. Stage fails outside a running handler, while a step runs, and
// when the store is not a [Committer]; add must refuse a Committer of the wrong
// kind.
func Stage(ctx context.Context, add func(Committer, Effects) (Effects, error)) error {
	s, inHandler := ctx.Value(stagingKey{}).(*Staging)
	if !inHandler {
		return errors.New("cannot stage outside a guarded handler: pass the context that the handler was given")
	}
	if InStep(ctx) {
		return ErrInStep
	}
	committer, ok := s.Store.(Committer)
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
