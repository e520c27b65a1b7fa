package lambdaidem

import (
	"context"
	"errors"
	"fmt"

	"github.com/lambdaidem/toolkit/internal/answer"
	"github.com/lambdaidem/toolkit/internal/payload"
	"github.com/lambdaidem/toolkit/internal/protocol"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// Step runs fn, an effect outside the database, as one named part of a guarded
// handler. Its result or [*Failure] is saved in the operation's record at the
// cost of one write, and a later attempt gets it back without running fn. Any
// other error saves nothing. Inside fn, [AttemptFrom] gives a key particular to
// the step: pass it to the outside service, which covers a death between the
// effect and the save.
//
// Results are stored as by [Do], so a later attempt gets [ErrStepResultOmitted] for
// one that was not kept. A record holds up to 1,000 steps and 8 MiB of their
// results. A success that cannot be saved is still returned; a Failure that
// cannot be saved is [ErrStore], so that a saga never compensates on an answer
// that a retry would not see. Step fails without running fn outside a guarded
// handler, after ctx has ended or the lease is lost, and on a name that is
// empty, longer than 256 bytes or already used in this attempt. Steps may run
// concurrently, but nothing can be staged while one does.
func Step[T any](ctx context.Context, name string, fn func(context.Context) (T, error)) (T, error) {
	var value, zero T
	s, ok := protocol.ScopeOf(ctx)
	if !ok {
		return zero, errors.New("lambdaidem: Step needs the context of a guarded handler")
	}
	saved, err := s.RunStep(ctx, name, func(ctx context.Context) (_ store.Answer, err error) {
		if value, err = fn(ctx); err != nil {
			return store.Answer{}, err
		}
		return encode(s.Attempt, value, payload.MarshalWhole), nil
	})
	if err != nil {
		return zero, err
	}
	if saved != nil {
		if value, err = answer.Decode[T](s.ID(), *saved); errors.Is(err, ErrResultOmitted) {
			err = verdict.StepOmitted(s.ID(), fmt.Errorf("step %q: %w", name, errors.Unwrap(err)))
		}
	}
	return value, err
}
