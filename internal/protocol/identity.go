package protocol

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/lambdaidem/toolkit/internal/payload"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// What counts as the same event.

// maxLabels bounds what an event's labels add to its record.
const maxLabels = 1000

// Event is what an adapter says of one delivery.
type Event struct {
	Key   string
	Print payload.Print
	// Raw, if the user's own function gave the payload, digests the payload as it came.
	Raw func() payload.Digest
	// Labels say what the event means. One that only one copy has does not count.
	Labels map[string]string
	// KeyOnly makes any payload and labels match.
	KeyOnly bool

	// Setting is where the event came from, beyond its key. If both copies have one,
	// all of it must agree.
	Setting map[string]string
	// RoleKey, if Key is particular to one session of a role, is the key that all the
	// role's sessions share.
	RoleKey string
}

// Identity is an event as records know it. Each digest is mixed with the key, which
// is never stored, so the table alone does not let a reader test a guess.
type Identity struct {
	id, markerID string
	secret       [sha256.Size]byte
	keyOnly      bool

	whole                   [sha256.Size]byte
	fields, labels, setting marks
	format1                 func() (payload.Digest, error)
	raw                     func() payload.Digest
}

// marks are sorted by the names that they stand for.
type marks struct {
	names  []string
	stored []store.Mark
}

// Identify derives an event's identity, unless describing it failed with err.
func (c *Call) Identify(e Event, err error) (*Identity, error) {
	if err != nil {
		return nil, err
	}
	id, err := RecordID(c.guard.config.Name, c.tenant, e.Key)
	if err != nil {
		return nil, err
	}
	if len(e.Labels) > maxLabels {
		return nil, fmt.Errorf("lambdaidem: the record has %d attributes or headers to compare, and the limit is %d", len(e.Labels), maxLabels)
	}
	who := &Identity{id: id, secret: digest("secret", e.Key, c.tenant), keyOnly: e.KeyOnly, format1: e.Print.Format1, raw: e.Raw}
	who.whole, who.labels, who.setting = who.mix("whole", "", string(e.Print.Whole[:])), who.marksOf("label", e.Labels), who.marksOf("setting", e.Setting)
	if len(e.Print.Fields) > 0 {
		fields := make(map[string]string, len(e.Print.Fields))
		for _, f := range e.Print.Fields {
			fields[f.Name] = string(f.Digest[:])
		}
		who.fields = who.marksOf("field", fields)
	}
	if e.RoleKey != "" {
		who.markerID = fmt.Sprintf("%s#marker#%x", c.guard.config.Name, digest("marker", e.RoleKey, c.tenant))
	}
	return who, nil
}

// ID returns the ID of the event's record.
func (who *Identity) ID() string { return who.id }

func (who *Identity) mix(kind, name, value string) [sha256.Size]byte {
	return digest(string(who.secret[:]), kind, name, value)
}

func (who *Identity) marksOf(kind string, values map[string]string) (m marks) {
	if len(values) == 0 {
		return m
	}
	m.names, m.stored = slices.AppendSeq(make([]string, 0, len(values)), maps.Keys(values)), make([]store.Mark, len(values))
	slices.Sort(m.names)
	for i, name := range m.names {
		n, v := who.mix("name", kind, name), who.mix(kind, name, values[name])
		m.stored[i] = store.Mark{Name: [4]byte(n[:]), Value: [12]byte(v[:])}
	}
	return m
}

// imprint makes r a record of this event.
func (who *Identity) imprint(r *store.Record) {
	r.Fingerprint, r.Fields, r.Labels, r.Setting = who.whole, who.fields.stored, who.labels.stored, who.setting.stored
}

const compareLess = "name the fields that must agree in FingerprintFields (to Do, pass only those), or set KeyOnly"

// differs says how the event is not the one that r is a record of, and what to do
// if it should be. It is nil for a duplicate. It never gives a value.
func (who *Identity) differs(r *store.Record) error {
	if len(r.Setting) > 0 && len(who.setting.stored) > 0 && !slices.Equal(r.Setting, who.setting.stored) {
		name, _ := who.setting.changed(r.Setting)
		return fmt.Errorf("%w: the first request had another %s; set Scope to say who the caller is", verdict.ErrOtherCaller, cmp.Or(name, "set of names in its authorizer context, claims or headers"))
	}
	if who.keyOnly {
		return nil
	}
	if r.Format1 {
		if old, err := who.format1(); err != nil || old != r.Fingerprint {
			return cmp.Or(err, errors.New("the payload differs; if part of it changes between retries, "+compareLess))
		}
		return nil
	}
	if name, ok := who.labels.changed(r.Labels); ok {
		return fmt.Errorf("the label %q differs; if it changes between retries, add it to IgnoreLabels, and if it makes another event, put it in the key", name)
	}
	switch {
	case r.Fingerprint == who.whole, len(r.Fields) > 0 && slices.Equal(r.Fields, who.fields.stored):
		return nil
	case who.raw != nil:
		// The record may be from before the user's function was set.
		if raw := who.raw(); r.Fingerprint == who.mix("whole", "", string(raw[:])) {
			return nil
		}
	}
	if name, ok := who.fields.changed(r.Fields); ok {
		return fmt.Errorf("the field %q differs; if it changes between retries, take it out of FingerprintFields", name)
	}
	if len(r.Fields)+len(who.fields.stored) > 0 {
		return errors.New("the payload differs, and the first was stored with other FingerprintFields or had none of them")
	}
	return errors.New("the payload differs; if part of it changes between retries, " + compareLess)
}

// changed returns a name that stored has too, with another value.
func (m marks) changed(stored []store.Mark) (string, bool) {
	for i, mine := range m.stored {
		if !slices.Contains(stored, mine) && slices.ContainsFunc(stored, func(s store.Mark) bool { return s.Name == mine.Name }) {
			return m.names[i], true
		}
	}
	return "", false
}
