package lambdaidem

import (
	"context"

	"github.com/lambdaidem/toolkit/internal/protocol"
)

// Attempt describes the run of a handler or a step.
type Attempt struct {
	// Key is the same for every attempt at this work, and different for each
	// step. It is a UUID derived from the record's ID, so it is safe to log and
	// to pass on as another service's idempotency key.
	Key string
	// InDoubt says that an earlier attempt died or was cut off, and may have done
	// part of the work.
	InDoubt bool
	// ID is the record's, as the guard logs it and [Guard.LookupID] takes it.
	ID string
	// Undoing says that the operation has already failed, and the handler runs only to
	// register its undos again (see [Undo]). It should have no effect of its own.
	Undoing bool
}

// AttemptFrom returns the attempt that ctx belongs to, and false outside a
// guarded handler of one record.
func AttemptFrom(ctx context.Context) (Attempt, bool) {
	s, ok := protocol.ScopeOf(ctx)
	if !ok || s.IsBulk() {
		return Attempt{}, false
	}
	return Attempt{Key: protocol.AttemptKey(s.ID(), s.Step), InDoubt: s.InDoubt(), ID: s.ID(), Undoing: s.Undoing()}, true
}
