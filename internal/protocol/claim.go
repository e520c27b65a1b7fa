package protocol

import (
	"crypto/rand"
	"time"

	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// state is how far a claim has come.
type state uint8

const (
	unasked state = iota // the store has not decided
	refused              // it will not run, and result says why
	held                 // the key is ours, and its handler has yet to start
	running              // its handler has started
	closed               // an ending is on its way, so renewals and steps have stopped
)

// Claim is one call's hold, or try at a hold, on one key. All the copies of an
// event in a batch share one. Its unexported methods need the call's lock.
type Claim struct {
	call *Call
	id   string

	who     *Identity      // the copy that it was asked for with
	result  verdict.Result // once it is refused, or its ending is over
	attempt *Attempt       // while it runs

	state      state
	readFirst  bool // the key probably has a record, and a read is cheaper than a refused write
	owed       bool // the key is or may be ours, and no ending has been sent
	listed     bool // in the call's written
	replaced   bool // another owner has taken over
	exposed    bool // a commit names it, and no write of that receipt has been confirmed since
	ranInDoubt bool // as an entry of a bulk call

	seen    *store.Record // the last record found under the key
	seenAt  time.Time     // no later than when it was
	askedAt time.Time     // zero once it has had its wait
	stalls  int           // how often it was left after a passing error
	due     time.Time     // when it may then be asked for again

	record    store.Record // as last sent, with any steps and doubt since
	fence     store.Fence  // admits all our writes so far, but no ending
	confirmed int64        // the newest write that the store confirmed
	heldUntil time.Time    // when that write's lease ends
	lapsesAt  time.Time    // the same moment, by the system's monotonic clock
	placed    int64        // the first write that names its present receipt
}

// NewClaim returns a claim on an event's key that has yet to be acquired.
func (c *Call) NewClaim(who *Identity) *Claim {
	return &Claim{call: c, id: who.id, who: who, readFirst: c.replayOnly}
}

// ExpectRecord says that the key probably has a record.
func (cl *Claim) ExpectRecord() { cl.call.locked(func() { cl.readFirst = true }) }

// Result returns what became of the claim, or nothing if that is still open.
func (cl *Claim) Result() (r verdict.Result) {
	cl.call.locked(func() { r = cl.result })
	return r
}

func (cl *Claim) refuse(r verdict.Result) { cl.state, cl.result = refused, r }

// close ends a claim that needs no ending sent, or has had it.
func (cl *Claim) close(r verdict.Result) {
	r.InDoubt = cl.ranInDoubt
	cl.state, cl.owed, cl.result = closed, false, r
}

// owe makes the call renew the claim, and release it unless it has another ending.
func (cl *Claim) owe() {
	if cl.owed = true; !cl.listed {
		cl.listed, cl.call.written = true, append(cl.call.written, cl)
	}
}

// leased reports whether the store has ever shown the claim to be ours.
func (cl *Claim) leased() bool { return cl.confirmed > 0 }

// taking returns the write that makes us the owner in place of cl.seen.
func (cl *Claim) taking(now time.Time) store.Write {
	owner := cl.record.Owner
	if owner == "" {
		owner = rand.Text()
	}
	cl.record = store.Record{ID: cl.id, Owner: owner, Version: cl.record.Version, RequestID: cl.call.requestID,
		Receipt: cl.record.Receipt, Place: cl.record.Place}
	cl.who.imprint(&cl.record)
	if r, seen := &cl.record, cl.seen; seen != nil && now.Before(seen.ExpiresAt) {
		// What the earlier attempts left passes to us.
		r.Steps, r.Undos, r.Answer, r.Committed = seen.Steps, seen.Undos, seen.Answer, seen.Committed
		r.InDoubt, r.Reopened, r.Lapses, r.Errors = seen.InDoubt, seen.Reopened, seen.Lapses, seen.Errors
		if seen.State == store.Running { // judged to have lapsed, whatever the clock has done since
			r.Lapses++
			cl.doubt()
		}
	}
	w := cl.renewal(now)
	w.Expect = cl.seen.Fence()
	return w
}

// renewal returns the claim as it now stands, with a new lease.
func (cl *Claim) renewal(now time.Time) store.Write {
	r := &cl.record
	r.Version++
	cl.call.stamp(r, store.Running, now, cl.call.lease())
	w := store.Write{Record: *r, Expect: cl.fence}
	cl.fence = r.Fence()
	return w
}

// ending returns a write that completes the claim with answer or, if that is nil,
// releases it. It leaves the fence where it is, for any ending that follows.
func (cl *Claim) ending(answer *store.Answer) store.Write {
	cl.state, cl.owed = closed, false
	cl.record.Version++
	r := cl.record
	r.Receipt, r.Place = "", 0
	cl.call.stamp(&r, store.Released, cl.call.guard.now(), 0)
	if answer != nil {
		complete(&r, *answer)
	}
	return store.Write{Record: r, Expect: cl.fence}
}

func complete(r *store.Record, answer store.Answer) {
	r.State, r.Answer, r.Reopened = store.Completed, answer, false
	if !answer.Failed { // a failure keeps the only trace of what was done
		r.Steps, r.Undos, r.InDoubt = nil, nil, false
	}
}

// stamp sets a record's state and times. It expires Retention after its lease,
// which for a record at rest ends now.
func (c *Call) stamp(r *store.Record, state store.State, now time.Time, lease time.Duration) {
	r.State, r.UpdatedAt, r.LeaseUntil = state, now, now.Add(lease).Truncate(time.Millisecond)
	r.ExpiresAt = r.LeaseUntil.Add(c.guard.config.Retention).Truncate(time.Millisecond)
}

// ours returns the version of the owner's that the store holds after w, or 0.
// A write that was sent twice is refused by its own first copy, and that is
// success.
func ours(w *store.Write, reply store.Reply) int64 {
	switch {
	case reply.Applied:
		return w.Record.Version
	case reply.Record != nil && reply.Record.Owner == w.Record.Owner:
		return reply.Record.Version
	}
	return 0
}
