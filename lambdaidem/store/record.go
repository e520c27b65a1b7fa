package store

import (
	"fmt"
	"time"
)

// MaxData is the most bytes that an answer may hold, and the most that the
// steps of one record may hold together.
const MaxData = 8 << 20

// Record is all that is known about one key. Its times come from the guard's
// clock and are kept to the millisecond. A store needs none of its fields but the
// ID, the fence and the times: it keeps the bytes of [Record.Append].
type Record struct {
	// ID is the guard's name and a digest of the key; never the key itself.
	ID string
	// Owner is the random token of whoever wrote the record last.
	Owner string
	// Version rises with each write by one owner, from 1.
	Version int64
	// RequestID is the owner's Lambda request ID, if it had one.
	RequestID string
	// UpdatedAt is when the record was written.
	UpdatedAt time.Time
	// LeaseUntil is when a Running record may be taken over.
	LeaseUntil time.Time
	// ExpiresAt is when the record starts to count as absent. From then on the
	// store may drop it.
	ExpiresAt time.Time

	// Fingerprint is a digest of the payload and the key.
	Fingerprint [32]byte
	// Fields, Labels and Setting stand for the payload's chosen fields, for what else
	// says what a message means, and for where an HTTP request was made.
	Fields, Labels, Setting []Mark

	// State says how far the work has come.
	State State
	// InDoubt says that an earlier attempt may have done part of the work.
	InDoubt bool
	// Reopened says that an operator has allowed another attempt, despite the doubt
	// so far.
	Reopened bool
	// Committed says that staged writes may have committed with a failure.
	Committed bool
	// Format1 says that the work was last attempted by a release that wrote format 1.
	// Its Fingerprint follows that format's rules, and its failure has lost its steps.
	Format1 bool
	// Lapses counts the leases that had ended when the key was taken over.
	Lapses int
	// Errors counts the attempts that released the key.
	Errors int

	// Answer is what a Completed record replays. In any other it is empty, or a
	// failure that is fixed and waits for its undos.
	Answer Answer
	// Steps are the finished steps. A success drops them.
	Steps []Step
	// Undos are the compensations that were registered, in order. A success drops them.
	Undos []Undo

	// Receipt is the ID of the record that says whether a Running claim of a bulk
	// call is done, and Place is the claim's number there.
	Receipt string
	Place   int
	// Done is a Receipt's bit for each place, from the lowest bit of its first byte.
	Done []byte
	// Session is the ID of the record that a Marker names.
	Session string
}

// Mark stands for a name and its value, and shows neither.
type Mark struct {
	Name  [4]byte
	Value [12]byte
}

// Undo is one compensation.
type Undo struct {
	// Name is unique among the record's undos.
	Name string
	// Done says that it has succeeded.
	Done bool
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
		r.State == Released && !r.InDoubt && !r.Reopened && len(r.Steps)+len(r.Undos) == 0
}

// Held reports whether an owner's lease is still running.
func (r *Record) Held(now time.Time) bool {
	return r.State == Running && now.Before(r.LeaseUntil)
}

// Lapsed reports whether an owner let its lease end.
func (r *Record) Lapsed(now time.Time) bool { return r.State == Running && !r.Held(now) }

// Doubtful reports whether the work may have been done in part: the record is
// marked so, or its owner let the lease lapse.
func (r *Record) Doubtful(now time.Time) bool {
	return r.InDoubt || r.Lapsed(now)
}

// State is how far the work on a key has come.
type State uint8

// The values are part of the stored format.
const (
	Running   State = 1 // claimed by an owner
	Released  State = 2 // given up by its owner, or forgotten
	Completed State = 3 // answered for good
	Receipt   State = 4 // no key's record: it completes the claims of one bulk call
	Marker    State = 5 // no key's record: it says which session of a role has used a key
)

// String returns the state's name in lower case.
func (s State) String() string {
	switch s {
	case Running:
		return "running"
	case Released:
		return "released"
	case Completed:
		return "completed"
	case Receipt:
		return "receipt"
	case Marker:
		return "marker"
	}
	return fmt.Sprintf("State(%d)", uint8(s))
}

// Answer is how an operation or a step ended. The zero Answer is a success that
// returned nothing.
type Answer struct {
	// Failed says that the answer is a stored failure.
	Failed bool
	// Sealed says that Data is encrypted.
	Sealed bool
	// Encoding says how to read Data.
	Encoding Encoding
	// Data is at most MaxData bytes long, and what a cipher adds.
	Data []byte
	// Code is the code of a sealed failure, in clear.
	Code string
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
