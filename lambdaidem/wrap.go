package lambdaidem

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"

	"github.com/aws/aws-lambda-go/lambda/messages"

	"github.com/lambdaidem/toolkit/internal/payload"
	"github.com/lambdaidem/toolkit/internal/protocol"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
)

// WrapOptions says how [Wrap] tells events apart. One of KeyFields and Key is
// required.
type WrapOptions[In any] struct {
	// KeyFields are paths into the event's JSON, such as "order.id" or
	// "items.0.sku", whose values are joined as by [JoinKey]. Names match in any
	// letter case, as in encoding/json. A field that is missing, null, empty or
	// there twice is [ErrNoKey]. So is an object or array with no data in it, a number
	// with an exponent, and invalid Unicode. "42", 42 and 42.0 are one key; text is
	// not normalised.
	//
	// Put a backslash before any of .*?#|[] in a name; there are no wildcards. A path
	// goes on into a string that holds JSON. Meeting any other string, a number or a
	// boolean before its end is an error, and so is a name where an array needs an index.
	KeyFields []string
	// Key is any rule of your own. Its error, or an empty key, is [ErrNoKey].
	Key func(In) (string, error)
	// FingerprintFields are the only paths to compare between duplicates. The
	// default is the whole event, which is also compared if it has none of them.
	FingerprintFields []string
	// KeyOnly takes any event with a known key for a duplicate, whatever it holds.
	KeyOnly bool
}

// Wrap guards a whole Lambda handler, as [Do] guards a function. It compares the
// event as it was sent, so a deploy that changes In does not turn retries into
// mismatches.
//
// A [*Failure] with a Code is returned as a [messages.InvokeResponse_Error],
// which makes the code Lambda's error type, for Step Functions to catch. Inside
// another guard's handler it stays a Failure. Wrap panics if the options cannot work.
func Wrap[In, Out any](g *Guard, h func(context.Context, In) (Out, error), o *WrapOptions[In]) func(context.Context, json.RawMessage) (Out, error) {
	mustHave("Wrap", g, h != nil)
	if o == nil || o.Key == nil && len(o.KeyFields) == 0 {
		panic("lambdaidem.Wrap: set WrapOptions.KeyFields or Key, to say what makes two events the same")
	}
	keyFunc, fields := o.Key, mustSelect("Wrap", o.KeyFields, o.FingerprintFields, o.Key != nil, o.KeyOnly)

	return func(ctx context.Context, event json.RawMessage) (Out, error) {
		// Decoded only when needed: a duplicate need not fit today's In.
		input := sync.OnceValues(func() (In, error) { return payload.Unmarshal[In](event) })
		key := func() (string, error) {
			if keyFunc == nil {
				return fields.keyOf(event)
			}
			in, err := input()
			if err != nil {
				return "", err
			}
			return keyFunc(in)
		}
		describe := func() (protocol.Event, error) {
			key, err := key()
			return fields.event(key, err, event)
		}
		out, err := do(ctx, g, describe, func(ctx context.Context) (out Out, err error) {
			in, err := input()
			if err != nil {
				return out, err
			}
			return h(ctx, in)
		}, marshalResponse)
		if f := verdict.FailureIn(err); f != nil {
			if _, nested := protocol.ScopeOf(ctx); nested || f.Code == "" {
				return out, f
			}
			return out, messages.InvokeResponse_Error{Type: f.Code, Message: f.Message}
		}
		return out, err
	}
}

// marshalResponse stores what Lambda will send, which is only what JSON sees.
func marshalResponse(out any) ([]byte, error) {
	data, err := payload.Marshal(out)
	if _, streamed := out.(io.Reader); streamed && string(data) == "{}" {
		return nil, errors.New("it is an io.Reader, which only Lambda may read")
	}
	return data, err
}
