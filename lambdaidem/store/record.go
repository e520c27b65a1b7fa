package store

import (
	"fmt"
	"time"
)

// MaxData is the most bytes that an answer may hold, and the most that the
// steps of one record may hold together.
const MaxData = 8 << 20

// Record is all that is known about one key. Its times come from the guard's
// clock and are kept to the millisecond.
type Record struct {
	// ID is the guard's name and a digest of the key; never the key itself.
	ID string
	// State says how far the work has come.
	State State
	// Fingerprint is the SHA-256 digest of the payload.
	Fingerprint [32]byte
	// Owner is the random token of whoever wrote the record last.
	Owner string
	// Version rises with each write by one owner, from 1.
	Version int64
	// RequestID is the owner's Lambda request ID, if it had one.
	RequestID string
	// InDoubt says that an earlier attempt may have done part of the work.
	InDoubt bool
	// UpdatedAt is when the record was written.
	UpdatedAt time.Time
	// LeaseUntil is when a Running record may be taken over.
	LeaseUntil time.Time
	// ExpiresAt is when the record starts to count as absent. From then on the
	// store may drop it.
	ExpiresAt time.Time
	// Answer is what a Completed record replays.
	Answer Answer
	// Steps are the finished steps of a record that is not yet Completed.
	Steps []Step
}

// Fence returns the condition that the record is still as it is now. A nil
// record gives the zero Fence.
func (r *Record) Fence() Fence {
	if r == nil {
		return Fence{}
	}
	return Fence{Owner: r.Owner, Version: r.Version}
}

// Matches checks the fence that a store keeps beside a record, for its conditions.
// Were the two to differ, no write could ever pass the fence of what was read. The
// error wraps [ErrUnreadable].
func (r *Record) Matches(f Fence) error {
	if f != r.Fence() {
		return fmt.Errorf("%w: %s disagrees with itself on its owner or version", ErrUnreadable, r.ID)
	}
	return nil
}

// DataSize returns the bytes in the record's answer and steps.
func (r *Record) DataSize() int {
	size := len(r.Answer.Data)
	for _, s := range r.Steps {
		size += len(s.Answer.Data)
	}
	return size
}

// Gone reports whether the record counts as absent: it is nil, has expired, or
// was released with nothing to remember.
func (r *Record) Gone(now time.Time) bool {
	return r == nil || !now.Before(r.ExpiresAt) ||
		r.State == Released && !r.InDoubt && len(r.Steps) == 0
}

// Held reports whether an owner's lease is still running.
func (r *Record) Held(now time.Time) bool {
	return r.State == Running && now.Before(r.LeaseUntil)
}

// Doubtful reports whether the work may have been done in part: the record is
// marked so, or its owner let the lease lapse.
func (r *Record) Doubtful(now time.Time) bool {
	return r.InDoubt || r.State == Running && !r.Held(now)
}

// State is how far the work on a key has come.
type State uint8

// The values are part of the stored format.
const (
	Running   State = 1 // claimed by an owner
	Released  State = 2 // given up by its owner, or forgotten
	Completed State = 3 // answered for good
)

// String returns "running", "released" or "completed".
func (s State) String() string {
	switch s {
	case Running:
		return "running"
	case Released:
		return "released"
	case Completed:
		return "completed"
	}
	return fmt.Sprintf("State(%d)", uint8(s))
}

// Answer is how an operation or a step ended. The zero Answer is a success that
// returned nothing.
type Answer struct {
	// Failed says that the answer is a stored failure.
	Failed bool
	// Encoding says how to read Data.
	Encoding Encoding
	// Data is at most MaxData bytes long.
	Data []byte
}

// Encoding says how to read an answer's data.
type Encoding uint8

// The values are part of the stored format.
const (
	JSON    Encoding = 0 // a Go value as JSON; empty for no value
	Bytes   Encoding = 1 // a string, a byte slice or an HTTP response, as it was
	Failure Encoding = 2 // a JSON object of code, message and status
	Omitted Encoding = 3 // no data: the result could not be stored
)

// Step is the saved answer of one named step.
type Step struct {
	// Name is unique within the record.
	Name string
	// Answer is what later attempts get in place of running the step.
	Answer Answer
}
