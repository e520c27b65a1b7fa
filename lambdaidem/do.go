package lambdaidem

import (
	"context"
	"fmt"

	"github.com/lambdaidem/toolkit/internal/answer"
	input "github.com/lambdaidem/toolkit/internal/payload"
	"github.com/lambdaidem/toolkit/internal/protocol"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// Do runs fn once for key, and gives every duplicate the first answer.
//
// payload is what the key stands for: a duplicate with another payload gets
// [ErrMismatch]. It is compared as JSON, by value; bytes that are not JSON are
// compared as they are, and passing nil on every call compares only the key. A
// payload that JSON cannot see all of, such as a struct with data in an
// unexported field, is an error, and nothing runs.
//
// A result, or an error that holds a [*Failure], is stored. Any other error is
// returned as it is, and releases the key; so does a panic, which goes on to the
// caller. A result is replayed through encoding/json, with a
// [encoding/json.Number] for a number in an interface. If that would lose data,
// or the result is larger than 8 MiB or than the store will take, this caller
// gets it and duplicates get [ErrResultOmitted].
//
// Do does not run fn when it returns [ErrNoKey], [ErrInProgress], [ErrMismatch]
// or [ErrInDoubt], nor when the claim fails with [ErrStore]. If fn succeeds and
// the store then stays down, Do logs that and returns the success, unless fn
// staged writes. Then the error is ErrStore, and the writes have committed with
// the record or not at all.
func Do[T any](ctx context.Context, g *Guard, key string, payload any, fn func(context.Context) (T, error)) (T, error) {
	describe := func() (protocol.Event, error) {
		digests, err := input.Of(payload)
		if err != nil {
			err = fmt.Errorf("lambdaidem: cannot fingerprint the payload; pass exported fields, bytes or nil: %w", err)
		}
		return protocol.Event{Key: key, Print: digests}, err
	}
	return do(ctx, g, describe, fn, input.MarshalWhole)
}

func do[T any](ctx context.Context, g *Guard, describe func() (protocol.Event, error), fn func(context.Context) (T, error), marshal func(any) ([]byte, error)) (T, error) {
	var value, zero T
	id, r := g.engine().One(ctx, describe, func(ctx context.Context, a *protocol.Attempt) (_ store.Answer, err error) {
		if value, err = fn(ctx); err != nil {
			return store.Answer{}, err
		}
		return encode(a, value, marshal), nil
	})
	switch {
	case r.Err != nil:
		return zero, r.Err
	case r.Outcome == OutcomeReplayed:
		return answer.Decode[T](id, r.Answer)
	}
	return value, nil
}

// encode cannot fail, because the work is done: a result that cannot be stored is
// omitted.
func encode[T any](a *protocol.Attempt, value T, marshal func(any) ([]byte, error)) store.Answer {
	encoded, err := answer.Encode(value, marshal)
	if err != nil {
		return a.Omit(err)
	}
	return encoded
}
