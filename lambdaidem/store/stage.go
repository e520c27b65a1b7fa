package store

import (
	"cmp"
	"context"
	"errors"
)

// Effects are a handler's own writes, waiting to commit together with its
// record. Their concrete type belongs to the store that can commit them.
type Effects interface {
	// Close discards whatever has not been committed. The guard calls it at
	// least once for every attempt that staged anything.
	Close(ctx context.Context)
}

// CommitsWithFailure reports whether any of the effects commit with a stored failure
// too. Effects of which none can say so by a method of this name.
func CommitsWithFailure(e Effects) bool {
	known, ok := e.(interface{ CommitsWithFailure() bool })
	return !ok || known.CommitsWithFailure()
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

// Wrapper is a store that passes its requests on to another, as for tracing. If
// that one is a [Committer], the wrapper must be one too, and must either embed it
// by its own type or have this method: staging needs the store itself.
type Wrapper interface {
	Store

	// Unwrap returns the store that is wrapped.
	Unwrap() Store
}

// RejectedError says that a commit was refused by a condition of its effects.
type RejectedError struct {
	// Err is what the guard goes on with, as if the handler had returned it. It must
	// not be nil.
	Err error
	// Chosen says that the handler named Err for this case. Otherwise it had run to
	// its end, and the attempt is in doubt.
	Chosen bool
}

// Error returns the message of Err.
func (e *RejectedError) Error() string { return cmp.Or(e.Err, ErrCondition).Error() }

// Unwrap returns Err.
func (e *RejectedError) Unwrap() error { return e.Err }

// ErrCondition is wrapped by a store's own error for a staged write whose
// condition failed, so that an adapter can know one without importing the store.
var ErrCondition = errors.New("the condition of a staged write failed")

// ErrTooMuch is wrapped by a store's error for effects that one transaction cannot
// hold: too many, too large, or two for one item. Fewer of them may fit.
var ErrTooMuch = errors.New("too much for one transaction")

// ErrInStep refuses a write that would be lost: a retry skips the step, and the
// write is discarded with the attempt.
var ErrInStep = errors.New("cannot stage inside a step, which a retry would skip: stage before or after it")

// attempt is the running handler, as staging sees it.
type attempt interface {
	Stage(func(Committer, Effects) (Effects, error)) error
	InStep() bool
	Owner() string
}

// attemptOf looks under the key that the guard uses too: a nil *Effects.
func attemptOf(ctx context.Context) attempt {
	a, _ := ctx.Value((*Effects)(nil)).(attempt)
	return a
}

// Stage calls add with the guard's store, or the innermost that it wraps, and the
// effects staged so far, nil at first. It keeps what add returns unless that
// fails. Calls for one attempt run one at a time. Stage fails outside a running
// handler, while a step runs, and when the store is not a [Committer]; add must
// refuse a Committer of the wrong kind. After any error the attempt cannot
// complete, whatever its handler returns.
func Stage(ctx context.Context, add func(Committer, Effects) (Effects, error)) error {
	a := attemptOf(ctx)
	if a == nil {
		return errors.New("cannot stage outside a guarded handler: pass the context that the handler was given")
	}
	return a.Stage(add)
}

// InStep reports whether a step of the attempt that ctx belongs to is running.
// Effects that take writes after [Stage] has returned must then refuse them.
func InStep(ctx context.Context) bool {
	a := attemptOf(ctx)
	return a != nil && a.InStep()
}

// Owner returns the Owner of the claims that the running handler holds, or ""
// outside a handler.
func Owner(ctx context.Context) string {
	if a := attemptOf(ctx); a != nil {
		return a.Owner()
	}
	return ""
}
