package lambdaidem

import (
	"fmt"

	"github.com/lambdaidem/toolkit/internal/label"
	"github.com/lambdaidem/toolkit/internal/payload"
	"github.com/lambdaidem/toolkit/internal/protocol"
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
	if doc, err = m.Payload, m.Err; err == nil && d.Payload != nil {
		if doc, err = d.Payload(m.Record); err != nil {
			err = fmt.Errorf("lambdaidem: Payload could not read the record: %w", err)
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
	}
	e, err = d.fields.event(key, err, doc)
	e.Labels = d.ignored.Compared(m.Labels)
	if d.Payload != nil { // records from before it was set know only the payload as it came
		e.Raw = func() payload.Digest { return payload.Fingerprint(m.Payload) }
		e.Print.Format1 = func() (payload.Digest, error) { return d.fields.fingerprint.Format1(m.Payload) }
	}
	return e, doc, err
}
