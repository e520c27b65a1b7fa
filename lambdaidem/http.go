package lambdaidem

// One request under the rules of package httpx, for every source. An adapter only converts.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"

	"github.com/lambdaidem/toolkit/internal/httpx"
	"github.com/lambdaidem/toolkit/internal/payload"
	"github.com/lambdaidem/toolkit/internal/protocol"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// httpGuard is a guard with checked options.
type httpGuard struct {
	guard *protocol.Guard
	HTTPOptions
	fields payload.Paths
	// verified says that the scope is the caller whom the source verified, which may be
	// only part of who is calling.
	verified bool
}

func newHTTPGuard(wrapper string, g *Guard, hasHandler bool, o *HTTPOptions) *httpGuard {
	mustHave(wrapper, g, hasHandler)
	h := &httpGuard{guard: g.engine()}
	if o != nil {
		h.HTTPOptions = *o
	}
	h.fields = mustSelect(wrapper, nil, h.FingerprintFields, false, h.KeyOnly).fingerprint
	h.verified = isVerifiedScope(h.Scope)
	return h
}

// httpRequest is a request as its adapter describes it.
type httpRequest struct {
	Request  // load fills in Body
	rawQuery string
	read     func() ([]byte, error) // its error is a *httpx.Problem if the client is at fault
	loaded   bool
}

// load is put off until it is needed, so that an unguarded request streams.
func (r *httpRequest) load() (err error) {
	if !r.loaded {
		r.loaded = true
		r.Body, err = r.read()
	}
	return err
}

// ignores reports whether a request passes unguarded, whatever else it holds. A handler
// may act on a body under any method, so the user's Key must see them all.
func (h *httpGuard) ignores(method string, mayHaveBody bool) bool {
	return method != "" && !h.webhook && !httpx.Guardable(method) && (h.Key == nil || !mayHaveBody)
}

var errNotHTTP = errors.New("lambdaidem: the event has no HTTP method, so it is from another source: use that source's adapter, " +
	"such as APIGateway for payload format 1.0, APIGatewayV2 for 2.0, FunctionURL, ALB or SQS")

// key returns the client's key, or neither key nor error for a request that
// passes unguarded.
func (h *httpGuard) key(ctx context.Context, r *httpRequest) (key string, err error) {
	if r.Method == "" {
		return "", errNotHTTP
	}
	r.Query, _ = url.ParseQuery(r.rawQuery) // the fingerprint covers what does not parse
	if h.Skip != nil && h.Skip(r.Request) {
		return "", nil
	}
	if h.Key == nil {
		key, err = httpx.ParseKey(r.Header[httpx.KeyHeader])
	} else if err = r.load(); err == nil && !h.ignores(r.Method, len(r.Body) > 0) {
		if key, err = h.Key(ctx, r.Request); err != nil {
			err = httpx.Refuse("Key", httpx.KeyRefused, err)
		}
	}
	if err == nil && key == "" && !h.OptionalKey && (h.webhook || httpx.NeedsKey(r.Method)) {
		err = httpx.KeyMissing
	}
	return key, err
}

func (h *httpGuard) describe(ctx context.Context, r *httpRequest, key string) (protocol.Event, error) {
	if err := r.load(); err != nil {
		return protocol.Event{}, err
	}
	e, err := h.scoped(ctx, r.Request, key)
	if err != nil {
		return e, err
	}
	e.KeyOnly = h.KeyOnly
	if e.Print, err = httpx.Fingerprint(r.Method, r.Path, r.rawQuery, r.Header, r.Body, h.fields); err != nil {
		err = fmt.Errorf("%w: %w", httpx.BodyTwofold, err)
	}
	return e, err
}

// serve answers a request, given what key made of it. With neither a response
// nor an error, the handler's own response stands.
func (h *httpGuard) serve(ctx context.Context, req *httpRequest, key string, keyErr error, run func(context.Context) (*httpx.Response, error)) (*httpx.Response, error) {
	deadline, _ := ctx.Deadline()
	lingering, stop := httpx.Linger(ctx, deadline)
	defer stop()
	var unstored *Failure
	_, r := h.guard.One(lingering, func() (protocol.Event, error) {
		if keyErr != nil {
			return protocol.Event{}, httpx.NoKey(keyErr)
		}
		return h.describe(ctx, req, key)
	}, func(ctx context.Context, a *protocol.Attempt) (store.Answer, error) {
		response, err := run(ctx)
		if f := verdict.FailureIn(err); f != nil && h.webhook {
			unstored = f
			return store.Answer{}, httpx.NotStored(f.Status)
		} else if err != nil {
			return store.Answer{}, err
		}
		return response.Answer(httpx.Run{CutOff: ctx.Err() != nil, Traces: a.LeftTraces(), SuccessOnly: h.webhook})
	})

	if errors.Is(keyErr, errNotHTTP) { // to its source, any response would say that the work is done
		return nil, keyErr
	}
	if p := httpx.Verdict(r); p != nil {
		if level, ok := httpx.Fault(r, p); ok {
			h.guard.Log(ctx, level, "request refused", "", r.Err)
		}
		return h.problem(req, p), nil
	}
	failure := verdict.FailureIn(r.Err) // from the handler, or from a staged write after it had answered
	switch {
	case r.Outcome == OutcomeReplayed:
		return h.replay(ctx, req, r.Answer, failure), nil
	case r.Answered() && failure != nil, unstored != nil:
		failure = cmp.Or(unstored, failure)
		p := httpx.OfFailure(failure)
		if p == httpx.Internal {
			h.logFault(ctx, "answering 500, as the Failure has no Status", failure)
		}
		return h.problem(req, p), nil
	case errors.As(r.Err, new(httpx.NotStored)):
		return nil, nil
	}
	return nil, r.Err
}

func (h *httpGuard) replay(ctx context.Context, req *httpRequest, stored store.Answer, failure *Failure) (response *httpx.Response) {
	var err error
	if failure != nil {
		response = h.problem(req, httpx.OfFailure(failure))
	} else if response, err = httpx.Decode(stored.Data); err == nil {
		response, err = response.For(req.Header)
	}
	if err != nil {
		h.logFault(ctx, "cannot replay", err)
		return h.problem(req, httpx.Omitted)
	}
	response.MarkReplayed()
	return response
}

func (h *httpGuard) logFault(ctx context.Context, msg string, err error) {
	h.guard.Log(ctx, slog.LevelError, msg, "", err)
}
