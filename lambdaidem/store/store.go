// Package store is the contract between a guard and the database that holds
// its records.
//
// A store is a map from ID to [Record] with a conditional write. It holds no
// policy, reads no clock, never retries and never deletes a record before it
// expires: all of that is the guard's. Package storetest checks an
// implementation against the contract.
package store

import (
	"context"
	"errors"
)

// Store holds records. It must be safe for concurrent use, return soon after
// its context ends, and leave no goroutine running when a call returns.
//
// Both methods answer with one [Reply] for each element, in order. The IDs in
// one call are distinct, and the elements succeed or fail independently.
// Neither side changes a record's bytes once it has handed them to the other.
type Store interface {
	// Get reads records, and sees every write that was applied before it began.
	// An expired record may be returned or may have vanished.
	Get(ctx context.Context, ids []string) []Reply

	// Put applies each write atomically if its fence admits the stored record.
	// Otherwise it changes nothing, and replies with the stored record as it
	// stood at the refusal or at some moment after it.
	Put(ctx context.Context, writes []Write) []Reply
}

// Write replaces a record whole, on a condition.
type Write struct {
	// Record is what to store, under its ID.
	Record Record
	// Expect is the condition. The zero Fence asks for no record to be there.
	Expect Fence
}

// Fence is the condition of a write. The zero Fence admits only an ID that has
// no record at all. Any other admits a record of that Owner whose version is at
// most Version.
//
// An owner numbers its writes upwards, so "at most" lets a write follow one
// whose fate is unknown, and refuses one that arrives after its successor.
type Fence struct {
	// Owner must be the stored record's.
	Owner string
	// Version is the highest that the stored record may have.
	Version int64
}

// Admits reports whether a write with this fence may replace r, which is nil
// when there is no record.
func (f Fence) Admits(r *Record) bool {
	if r == nil {
		return f == Fence{}
	}
	return r.Owner == f.Owner && r.Version <= f.Version
}

// Reply is a store's answer for one ID.
type Reply struct {
	// Applied says that the write took effect. Get leaves it false.
	Applied bool
	// Record is what was read, or what stood in a write's way; nil if nothing.
	Record *Record
	// Err says that the store cannot tell: a write may or may not have been
	// applied, and may yet be. The guard tries again unless [IsPermanent].
	Err error
	// Size may say, with Err, about how many bytes the store was still to fetch.
	// The guard allows time for them in its next try.
	Size int
}

// Retryable reports whether the reply is an error that another try may cure.
func (r Reply) Retryable() bool { return r.Err != nil && !IsPermanent(r.Err) }

var (
	// ErrThrottled is wrapped by the error for a request that the database turned
	// away for want of capacity, and so did not apply.
	ErrThrottled = errors.New("throttled")

	// ErrUnreadable is wrapped by the error for a record that is corrupt or in a
	// newer format. Such a record is never reported as absent.
	ErrUnreadable = errors.New("stored record is unreadable")

	// ErrIncomplete is wrapped, with ErrUnreadable, when a record was found but
	// its answer or steps were not. The Reply then also holds the Record without
	// them, so that the guard can still see that it has expired, or forget it.
	ErrIncomplete = errors.New("part of it is missing")
)

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// Permanent marks an error that trying again cannot cure, such as a missing
// table or permission.
func Permanent(err error) error { return permanent{err} }

// IsPermanent reports whether err was marked by [Permanent], is a
// [*RejectedError] or wraps [ErrUnreadable].
func IsPermanent(err error) bool {
	_, marked := errors.AsType[permanent](err)
	_, rejected := errors.AsType[*RejectedError](err)
	return marked || rejected || errors.Is(err, ErrUnreadable)
}
