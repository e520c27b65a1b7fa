package lambdaidem_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
)

func TestHTTPHoldInDoubtChargesOnceAfter500Or502Or504(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.config.HoldInDoubt = true
		for status, held := range map[int]bool{500: true, 502: true, 504: true, 501: false, 503: false, 429: false} {
			c := httpKeyed(fmt.Sprint(status), "")
			a.answers(httpReply{status: status})
			if a.want(c, status, "run"); held {
				a.refuses(c, 409, "request_in_doubt", false)
			} else {
				a.want(c, status, "run")
			}
		}
	})
}

func TestHTTPHoldInDoubtChargesOnceAfterTheStock408OfGinsTimeout(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.config.HoldInDoubt = true
		a.answers(httpReply{status: 408, body: "Request Timeout"})
		a.want(httpKeyed("k", ""), 408, "run")
		a.refuses(httpKeyed("k", ""), 409, "request_in_doubt", false)
	})
}

func TestHTTPHoldInDoubtChargesOnceAfterAFailedConditionOrTheHandlersOwnTimeout(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.config.HoldInDoubt = true
		a.store.FailConditions(idemtest.OnTable("full"))
		a.stages(201, func(ctx context.Context) error { return dynamostore.Stage(ctx, httpWrite("full")) })
		a.want(httpKeyed("condition", ""), 409, "run")
		a.refuses(httpKeyed("condition", ""), 409, "request_in_doubt", false)

		if a.source != "Middleware" { // its handlers return no errors
			a.answers(httpReply{err: fmt.Errorf("charging: %w", context.DeadlineExceeded)})
			a.send(httpKeyed("timeout", ""))
			a.refuses(httpKeyed("timeout", ""), 409, "request_in_doubt", false)
		}
	})
}

// hangsUp sends a request whose caller leaves as the handler starts, and which would take
// that long. It returns how long the handler ran.
func (a *httpAPI) hangsUp(ctx context.Context, c httpCall, work time.Duration) time.Duration {
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	a.handler = func(ctx context.Context, _ string) httpReply {
		leave()
		select {
		case <-ctx.Done():
			return httpReply{status: 400}
		case <-time.After(work):
			return httpReply{status: 201}
		}
	}
	began := time.Now()
	a.sendIn(ctx, c)
	return time.Since(began)
}

func TestHTTPHandlerFinishesAfterItsCallerHangsUpAndTheRetryIsReplayed(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.hangsUp(a.Context(), httpKeyed("k", ""), 44*time.Second)
		a.want(httpKeyed("k", ""), 201, "replay")
	})
}

func TestHTTPHandlerIsCutOff45SecondsAfterAHangUpOrAtTheServersDeadline(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.config.HoldInDoubt = true
		if took := a.hangsUp(a.Context(), httpKeyed("grace", ""), time.Hour); took != 45*time.Second {
			a.Errorf("with no deadline, the handler had %v", took)
		}
		ctx, cancel := context.WithTimeout(a.Context(), 10*time.Second)
		defer cancel()
		if took := a.hangsUp(ctx, httpKeyed("deadline", ""), time.Hour); took < 9*time.Second || took > 10*time.Second {
			a.Errorf("with 10s left, the handler had %v", took)
		}
		// The 400 that it then gave is likely to be about that, and is not stored.
		a.refuses(httpKeyed("grace", ""), 409, "request_in_doubt", false)
		a.refuses(httpKeyed("deadline", ""), 409, "request_in_doubt", false)
	})
}

func TestHTTPRequestWhoseCallerHasAlreadyLeftDoesNotStart(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.config.HoldInDoubt = true
		ctx, leave := context.WithCancel(a.Context())
		leave()
		a.isProblem(a.sendIn(ctx, httpKeyed("k", "")), 503, "unavailable", true)
		a.want(httpKeyed("k", ""), 201, "run")
	})
}

func TestHTTPRefusalIsWithheldUntilItsUndoIsDoneAndThenStands(t *testing.T) {
	for _, second := range []int{201, 402, 500} {
		httpEach(t, func(a *httpAPI) {
			refunds, status := 0, 402
			a.handler = func(ctx context.Context, _ string) httpReply {
				lambdaidem.Undo(ctx, "refund", func(context.Context) error {
					if refunds++; refunds == 1 {
						return errDown
					}
					return nil
				})
				return httpReply{status: status, body: fmt.Sprint("run ", a.runs.Load())}
			}
			if r := a.send(httpKeyed("k", "")); r.err == nil && r.status != 500 {
				a.Errorf("with its undo unfinished, the client got %+v", r)
			}
			status = second
			for range 2 {
				if r := a.send(httpKeyed("k", "")); r.status != 402 || r.body != "run 1" || refunds != 2 {
					a.Errorf("after a second answer of %d and %d tries to refund, got %+v", second, refunds, r)
				}
			}
		})
	}
}
