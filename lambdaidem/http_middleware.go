package lambdaidem

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/lambdaidem/toolkit/internal/httpx"
)

// Middleware is [APIGateway] for net/http. Its default scope is the client
// certificate that the server verified; any other login needs a Scope. Install
// it after the login check, and before anything that reads the body.
//
// A guarded request's body is read first, up to 10 MiB; past that the answer is
// 413. Its response is held back until the outcome is recorded: Flush sends
// nothing, 1xx responses are dropped, and Hijack is [http.ErrNotSupported].
//
// If the client hangs up, the handler's context lasts 45 seconds more, within its
// deadline, so that the work can finish and the retry be a replay. A
// handler that returns with nothing written after its context has ended is taken
// to have been cut off: the key is released, in doubt, and the answer is 503.
//
// An unguarded request reaches the handler untouched, except that the body is
// read first if HTTPOptions.Key has to see it.
func Middleware(g *Guard, o *HTTPOptions) func(http.Handler) http.Handler {
	h := newHTTPGuard("Middleware", g, true, o)
	return func(next http.Handler) http.Handler {
		mustHave("Middleware", g, next != nil)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { h.serveHTTP(w, r, next) })
	}
}

func (h *httpGuard) serveHTTP(w http.ResponseWriter, r *http.Request, next http.Handler) {
	method := strings.ToUpper(cmp.Or(r.Method, http.MethodGet))
	if h.ignores(method, r.Body != nil && r.Body != http.NoBody) {
		next.ServeHTTP(w, r)
		return
	}
	req := &httpRequest{
		Request: Request{Method: method, Path: httpx.SentPath(r), Header: r.Header, caller: func() httpx.Caller {
			return httpx.Caller{Certificate: httpx.PeerCertificate(r.TLS), Host: r.Host}
		}},
		rawQuery: r.URL.RawQuery,
	}
	req.read = func() ([]byte, error) {
		body, err := httpx.ReadBody(w, r)
		req.Event = withBody(r.Context(), r, body) // Key and Scope may read it too
		return body, err
	}
	handle := func(ctx context.Context, w http.ResponseWriter) {
		inner := withBody(ctx, r, req.Body)
		defer func() {
			if inner.MultipartForm != nil { // the server tidies only the request that it made
				_ = inner.MultipartForm.RemoveAll()
			}
		}()
		next.ServeHTTP(w, inner)
	}

	key, err := h.key(r.Context(), req)
	if unguarded := key == "" && err == nil; unguarded && req.loaded {
		handle(r.Context(), w)
		return
	} else if unguarded {
		next.ServeHTTP(w, r)
		return
	}

	var first *httpx.Response
	own, err := h.serve(r.Context(), req, key, err, func(ctx context.Context) (*httpx.Response, error) {
		recorder := httpx.NewRecorder(w)
		handle(ctx, recorder)
		if recorder.Silent() && ctx.Err() != nil {
			// To net/http this is a 200, which would be replayed for work never done.
			first = httpx.Unavailable.Response()
		} else {
			first = recorder.Response()
		}
		return first, nil
	})
	if err != nil { // a staged write's own
		h.logFault(r.Context(), "answering 500", err)
		own = httpx.Internal.Response()
	}
	cmp.Or(own, first).Send(w)
}

func withBody(ctx context.Context, r *http.Request, body []byte) *http.Request {
	r = r.WithContext(ctx)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return r
}
