package protocol

import (
	"github.com/lambdaidem/toolkit/internal/payload"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// Event is what an adapter says of one delivery.
type Event struct {
	Key         string
	Fingerprint payload.Digest
}

// Identity is an event as records know it.
type Identity struct {
	id          string
	fingerprint payload.Digest
}

// Identify derives an event's identity, unless describing it failed with err.
func (c *Call) Identify(e Event, err error) (*Identity, error) {
	if err != nil {
		return nil, err
	}
	id, err := RecordID(c.guard.config.Name, c.tenant, e.Key)
	return &Identity{id, e.Fingerprint}, err
}

// ID returns the ID of the event's record.
func (who *Identity) ID() string { return who.id }

func (who *Identity) matches(r *store.Record) bool { return r.Fingerprint == who.fingerprint }
