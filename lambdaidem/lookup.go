package lambdaidem

import (
	"context"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// Lookup reads the key's record from the store, for the Lambda tenant in ctx if
// there is one. It returns [ErrNotFound] if the key is unused, expired,
// forgotten, or released with no steps and no doubt; [ErrNoKey] if it is empty
// or too long; and [ErrStore] if the record cannot be read.
func (g *Guard) Lookup(ctx context.Context, key string) (store.Record, error) {
	id, err := g.engine().IDOf(ctx, key)
	if err != nil {
		return store.Record{}, err
	}
	return g.LookupID(ctx, id)
}

// LookupID is [Guard.Lookup] for the ID in a log line or from [RecordID].
func (g *Guard) LookupID(ctx context.Context, id string) (store.Record, error) {
	return g.engine().Lookup(ctx, id)
}

// Forget makes the key new again, dropping its answer, steps and doubt. An
// absent key is no error. It returns [ErrInProgress] while a live owner holds
// the key, or if the record changes while it is being forgotten; and [ErrNoKey]
// or [ErrStore] as [Guard.Lookup] does. Other processes may go on replaying from
// their caches (see Config.CacheSize).
func (g *Guard) Forget(ctx context.Context, key string) error {
	id, err := g.engine().IDOf(ctx, key)
	if err != nil {
		return err
	}
	return g.ForgetID(ctx, id)
}

// ForgetID is [Guard.Forget] for the ID in a log line or from [RecordID].
func (g *Guard) ForgetID(ctx context.Context, id string) error {
	return g.engine().Forget(ctx, id)
}

// ForgetRecord is [Guard.Forget] for a record that was looked up, and only as it
// was then: if it has changed since, the error is [ErrInProgress].
func (g *Guard) ForgetRecord(ctx context.Context, seen store.Record) error {
	return g.engine().ForgetRecord(ctx, seen)
}

// Retry lets the key's next delivery run: it reopens a stored failure, or lifts the hold
// on work that is in doubt. It runs nothing itself, so redrive the message afterwards.
//
// Unlike [Guard.Forget] it keeps every step, so a charge is not made again. A step's own
// failure is kept too, and is replayed. So is the doubt, and unfinished undos go on. The
// count of lapsed leases is cleared.
//
// It returns [ErrCannotRetry] for a success, and for a failure that was undone, committed
// staged writes or was stored in format 1; [ErrInProgress] while a live owner holds the
// key; and the errors of [Guard.Lookup].
func (g *Guard) Retry(ctx context.Context, key string) error {
	id, err := g.engine().IDOf(ctx, key)
	if err != nil {
		return err
	}
	return g.RetryID(ctx, id)
}

// RetryID is [Guard.Retry] for the ID in a log line or from [RecordID].
func (g *Guard) RetryID(ctx context.Context, id string) error { return g.engine().Retry(ctx, id, nil) }

// RetryRecord is [Guard.Retry] for a record that was looked up, and only as it was
// then: if it has changed since, the error is [ErrInProgress].
func (g *Guard) RetryRecord(ctx context.Context, seen store.Record) error {
	return g.engine().Retry(ctx, seen.ID, &seen)
}
