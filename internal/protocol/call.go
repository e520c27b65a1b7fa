package protocol

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"

	"github.com/lambdaidem/toolkit/internal/storeio"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// The handler's context ends this much before the invocation's, or a fifth of
// the time left if that is less, so that the outcome can still be recorded.
const maxReserve = 500 * time.Millisecond

// Call is one use of a guard, for one key or for a batch.
type Call struct {
	guard    *Guard
	io       storeio.Session
	ctx      context.Context // for claims and handlers
	cancel   context.CancelFunc
	detached context.Context // for recording outcomes: it never ends

	requestID, tenant string
	replayOnly        bool // it is nested in an attempt that may start no new work

	mu       sync.Mutex // guards what follows, and all that changes in the call's claims and attempts
	written  []*Claim   // all that were, or may have been, taken
	keeper   keeper
	receipts map[string]*store.Record // of other calls, as last seen
	// The owner of all its claims in bundles. A store finds their open transactions by it.
	bulkOwner string
}

// Begin starts a call, which must be ended.
func (g *Guard) Begin(ctx context.Context) *Call {
	c := &Call{guard: g, ctx: ctx, cancel: func() {}, detached: context.WithoutCancel(ctx)}
	c.io.Link, c.io.Began, c.io.Observed = g.link, time.Now(), g.config.Observer != nil
	c.requestID, c.tenant = Invocation(ctx)
	if s, nested := ScopeOf(ctx); nested {
		c.replayOnly = s.undoing && !s.inUndo()
	}
	if deadline, ok := ctx.Deadline(); ok {
		left := deadline.Sub(c.io.Began)
		c.ctx, c.cancel = context.WithDeadline(ctx, deadline.Add(-min(left/5, maxReserve)))
		c.io.Deadline, c.io.Mortal = deadline, c.requestID != "" && left > maxReserve
	}
	return c
}

// Invocation returns what Lambda says of ctx, or nothing outside Lambda.
func Invocation(ctx context.Context) (requestID, tenant string) {
	if lc, ok := lambdacontext.FromContext(ctx); ok && lc != nil {
		return lc.AwsRequestID, lc.TenantID
	}
	return "", ""
}

// Context returns the context for handlers, which ends before the invocation's.
func (c *Call) Context() context.Context { return c.ctx }

// IO returns the call's line to the store.
func (c *Call) IO() *storeio.Session { return &c.io }

// HoldsInDoubt reports whether a lapsed claim will wait for an operator.
func (c *Call) HoldsInDoubt() bool { return c.guard.config.HoldInDoubt }

// End stops all that the call started, and frees in one request the claims whose
// handler never started.
func (c *Call) End() {
	c.keeper.stop()
	c.cancel()

	var writes []store.Write
	var confirmed []bool
	patience := time.Duration(0) // one try: the caller is already late with an error
	c.locked(func() {
		for _, cl := range c.written {
			if cl.owed && !cl.exposed {
				if cl.state == running { // its goroutine has exited, or is in a panic
					cl.doubt()
				}
				writes, confirmed = append(writes, cl.ending(nil)), append(confirmed, cl.leased())
				if cl.leased() && c.io.Outage() == nil {
					patience = storeio.OutcomePatience / 2
				}
			}
		}
	})
	for i, reply := range storeio.Send(c.detached, c.io.Patience(patience), writes, c.io.Put) {
		if reply.Err != nil && confirmed[i] {
			c.Log(slog.LevelWarn, "unused claim not released; it blocks retries until its lease ends", writes[i].Record.ID, reply.Err)
		}
	}
}

func (c *Call) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

// unlocked lets go of the lock while do waits for something.
func (c *Call) unlocked(do func()) {
	c.mu.Unlock()
	defer c.mu.Lock()
	do()
}

func (c *Call) read(ids []string) []store.Reply {
	return storeio.Send(c.ctx, c.io.ClaimPatience(), ids, c.io.Get)
}
