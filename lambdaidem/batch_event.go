package lambdaidem

import (
	"errors"
	"fmt"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/internal/envelope"
	"github.com/lambdaidem/toolkit/internal/label"
	"github.com/lambdaidem/toolkit/internal/payload"
	"github.com/lambdaidem/toolkit/internal/protocol"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
)

// describer turns a source's messages into the events that the guard compares.
type describer[R any] struct {
	*BatchOptions[R]
	fields  selectors
	ignored label.Set
}

func newDescriber[R any](name string, o *BatchOptions[R]) describer[R] {
	return describer[R]{o, mustSelect(name, o.KeyFields, o.FingerprintFields, o.Key != nil, o.KeyOnly), label.NewSet(o.IgnoreLabels)}
}

// describe also returns the payload, which is the user's own if the options say so.
func (d describer[R]) describe(m *Message[R]) (e protocol.Event, doc []byte, err error) {
	if doc, err = m.Payload, verdict.Unreadable(m.Err); err == nil && d.Payload != nil {
		if doc, err = d.Payload(m.Record); err != nil {
			err = payloadFailed(err)
		}
	}
	if err != nil {
		return e, nil, err
	}
	key, err := m.Key, m.KeyErr
	switch {
	case d.Key != nil:
		key, err = d.Key(m.Record)
	case len(d.KeyFields) > 0:
		key, err = d.fields.keyOf(doc)
		if _, opened := any(&m.Record).(*events.EventBridgeEvent); err != nil && !opened {
			err = withEnvelope(err, doc)
		}
	}
	if e, err = d.fields.event(key, err, doc); !errors.Is(err, ErrNoKey) {
		err = verdict.Unreadable(err)
	}
	e.Labels = d.ignored.Compared(m.Labels)
	if d.Payload != nil { // records from before it was set know only the payload as it came
		e.Raw = func() payload.Digest { return payload.Fingerprint(m.Payload) }
		e.Print.Format1 = func() (payload.Digest, error) { return d.fields.fingerprint.Format1(m.Payload) }
	}
	return e, doc, err
}

// payloadFailed does not call the record unreadable: a fetch may work next time.
func payloadFailed(err error) error {
	return fmt.Errorf("lambdaidem: Payload could not read the record: %w", err)
}

// withEnvelope adds the likeliest cause to the error of a body that is an envelope.
func withEnvelope(err error, body []byte) error {
	if kind := envelope.Of(body); kind != nil {
		return fmt.Errorf("%w; %v", err, kind)
	}
	return err
}
