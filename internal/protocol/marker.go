package protocol

import (
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/lambdaidem/toolkit/internal/storeio"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// sideMargin is how much longer a marker or a receipt lives than the claims that it
// serves were to live when it was written. It covers their renewals and clock skew.
const sideMargin = time.Hour

// mark keeps two sessions of one role from both running a key. Each has a record of
// its own, so they meet at a marker, which names the record that may run. A session
// that holds its claim must write the marker, even if that names it already: then of
// two that read one marker, only one goes on. mark refuses the claim of the other.
func (c *Call) mark(cl *Claim, markerID string) {
	r := verdict.InProgress(cl.id)
	var seen *store.Record
	for range maxClaimRounds {
		if !seen.Gone(c.guard.now()) && seen.Session != cl.id {
			_, err := c.lookup(seen.Session)
			if err == nil {
				r = verdict.Mismatch(cl.id, fmt.Errorf("%w: another session of the caller's role has used it; set Scope to "+
					"lambdaidem.ByRole if a role's sessions are one caller, or to BySession if each is its own", verdict.ErrOtherCaller))
				break
			} else if !errors.Is(err, verdict.ErrNotFound) {
				r = verdict.StoreFailed(cl.id, errors.Unwrap(err))
				break
			}
		}
		w := store.Write{Expect: seen.Fence(), Record: store.Record{ID: markerID, Owner: rand.Text(), Version: 1, Session: cl.id}}
		c.stamp(&w.Record, store.Marker, c.guard.now(), sideMargin)
		reply := storeio.Send(c.ctx, c.io.ClaimPatience(), []store.Write{w}, c.io.Put)[0]
		if ours(&w, reply) > 0 {
			return
		}
		if seen = reply.Record; reply.Err != nil {
			r = verdict.StoreFailed(cl.id, reply.Err)
			break
		}
	}
	c.locked(func() { cl.refuse(r) })
}
