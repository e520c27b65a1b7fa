package routers_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stripe/stripe-go/v85"

	"github.com/lambdaidem/toolkit/examples/routers"
	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/lambdaidem"
)

// stripeShop is an API in Stripe's style on loopback, with stripe-go as its client.
type stripeShop struct {
	*shop
	client *stripe.Client
	tries  atomic.Int32
	first  atomic.Pointer[net.TCPConn] // the client's end of its first connection
}

// newStripeShop cuts the first connection once it has sent or received that many bytes.
func newStripeShop(t *testing.T, table string, sent, received int) *stripeShop {
	s := &stripeShop{shop: newShop(t, table, lambdaidem.Config{})}
	router := newChi()
	router.Use(notingCaller, lambdaidem.Middleware(s.guard, &lambdaidem.HTTPOptions{Scope: lambdaidem.Public, WriteProblem: routers.StripeErrors}))
	router.Post("/v1/charges", func(w http.ResponseWriter, r *http.Request) {
		status, id := s.charge(r.Context())
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"id":%q,"amount":%s}`, id, r.PostFormValue("amount"))
	})
	server := httptest.NewServer(router)
	t.Cleanup(server.Close)

	// It has a connection for each try, so that stripe-go makes every retry, and net/http none.
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
		if s.tries.Add(1) > 1 || err != nil {
			return conn, err
		}
		s.first.Store(conn.(*net.TCPConn))
		return &doomed{conn, sent, received}, nil
	}}
	s.client = stripe.NewClient("sk_test_dummy", stripe.WithBackends(stripe.NewBackendsWithConfig(&stripe.BackendConfig{
		URL: &server.URL, HTTPClient: &http.Client{Transport: transport}, MaxNetworkRetries: new(int64(5)),
		EnableTelemetry: new(false), LeveledLogger: &stripe.LeveledLogger{Level: stripe.LevelNull},
	})))
	return s
}

// doomed is a connection that closes when it has carried so many bytes in either direction.
type doomed struct {
	net.Conn
	toSend, toReceive int
}

const never = 1 << 30

func (c *doomed) Write(p []byte) (int, error) { return c.carry(c.Conn.Write, p, &c.toSend) }
func (c *doomed) Read(p []byte) (int, error)  { return c.carry(c.Conn.Read, p, &c.toReceive) }

func (c *doomed) carry(move func([]byte) (int, error), p []byte, left *int) (int, error) {
	n, err := move(p[:min(len(p), *left)])
	if *left -= n; *left == 0 {
		c.Close()
		return n, net.ErrClosed
	}
	return n, err
}

func TestStripeGoChargesOnceWhereverItsConnectionIsCut(t *testing.T) {
	table := rig.Table(t)
	for name, c := range map[string]struct {
		sent, received int
		inHandler      bool
	}{
		"in the request's headers":  {40, never, false},
		"in the request's body":     {4000, never, false},
		"in the handler":            {never, never, true},
		"at the response's start":   {never, 1, false},
		"in the response's headers": {never, 40, false},
		"in the response's body":    {never, 2000, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStripeShop(t, table, c.sent, c.received)
			long := fmt.Sprintf("%8000s", "")
			s.does(func(ctx context.Context) (int, string) {
				if c.inHandler {
					s.first.Load().Close()
					<-ctx.Value(callerKey{}).(context.Context).Done()
				}
				if ctx.Err() != nil {
					return 500, "cut off"
				}
				return 200, "ch_1" + long
			})
			charge, err := s.client.V1Charges.Create(t.Context(), &stripe.ChargeCreateParams{Amount: new(int64(500)), Description: &long})
			if err != nil || charge.ID != "ch_1"+long || charge.Amount != 500 || s.tries.Load() < 2 {
				t.Errorf("after %d tries, got the error %v", s.tries.Load(), err)
			}
			s.did(1, 1)
		})
	}
}

func TestStripeGoReadsAReusedKeyAsATypedErrorAndSendsItOnce(t *testing.T) {
	s := newStripeShop(t, rig.Table(t), never, never)
	create := func(amount int64) error {
		_, err := s.client.V1Charges.Create(t.Context(), &stripe.ChargeCreateParams{Amount: &amount, Params: stripe.Params{IdempotencyKey: new("k")}})
		return err
	}
	rig.Must(t, create(500))
	err := create(900)
	if e, ok := errors.AsType[*stripe.Error](err); !ok || e.Type != stripe.ErrorTypeIdempotency || e.Code != "idempotency_key_reused" || s.tries.Load() != 2 {
		t.Errorf("after %d requests in all, got %v", s.tries.Load(), err)
	}
	s.did(1, 1)
}
