package lambdaidem

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"strings"

	"github.com/lambdaidem/toolkit/internal/httpx"
	"github.com/lambdaidem/toolkit/internal/protocol"
)

// Middleware is [APIGateway] for net/http. Its default scope is the client
// certificate that the server verified or, with HTTPOptions.Gateway, the caller whom AWS
// did; any other login needs a Scope. Install it before anything that reads the body.
//
// A guarded request's body is read first, up to 10 MiB; past that the answer is
// 413. Its response is held back until the outcome is recorded: Flush sends
// nothing, 1xx responses are dropped, and Hijack is [http.ErrNotSupported]. Trailers are
// kept. A header that outer middleware set is not stored unless the handler changes it, so
// a replay has its own request ID. A 404 that left the request's body unread is taken for a
// router's.
//
// If the client hangs up, the handler's context lasts 45 seconds more, within its
// deadline, so that the work can finish and the retry be a replay.
//
// A handler that writes nothing has answered 200, with two exceptions in which the key is
// released in doubt. If its context has ended, it was cut off, and the answer is 503.
// Inside echo, it has returned an error, which echo then writes; if echo has none, and the
// handler staged a write or ran a step, the client sees a broken response.
//
// A gin bridge that leaves c.Writer in place lets the response out before the outcome is
// recorded. Its status decides as usual, but a replay is a 409, and the fix is logged.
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
	a, ctx, cancel, err := h.Gateway.arrive(r)
	defer cancel()
	if a.notHTTP && h.Key == nil {
		next.ServeHTTP(w, r.WithContext(ctx)) // to its source, a 400 would say that the work is done
		return
	}
	req := &httpRequest{
		Request:  Request{Method: method, Path: httpx.SentPath(r), Header: r.Header, Event: r, caller: a.caller},
		rawQuery: r.URL.RawQuery,
	}
	req.read = func() ([]byte, error) {
		body, err := httpx.ReadBody(w, r)
		req.Event = withBody(ctx, r, bytes.NewReader(body)) // Key and Scope may read it too
		return body, err
	}
	var key string
	if err == nil {
		key, err = h.key(ctx, req)
	}
	switch {
	case key != "" || err != nil:
		h.guardHTTP(ctx, w, r, next, req, key, err)
	case req.loaded:
		serveBody(r.Context(), w, r, next, req.Body)
	default:
		next.ServeHTTP(w, r)
	}
}

func (h *httpGuard) guardHTTP(ctx context.Context, w http.ResponseWriter, r *http.Request, next http.Handler, req *httpRequest, key string, keyErr error) {
	var first, final *httpx.Response
	recorder := httpx.NewRecorder(w)
	defer func() { recorder.Close(final) }()
	own, err := h.serve(ctx, req, key, keyErr, func(ctx context.Context) (*httpx.Response, error) {
		recorder.Context = ctx
		unread := serveBody(ctx, recorder, r, next, req.Body)
		silent := recorder.Silent()
		switch first = recorder.Response(); {
		case silent && ctx.Err() != nil && (!first.Unseen || first.Status == 0):
			// To net/http this is a 200, which would be replayed for work never done.
			first = h.problem(req, httpx.Unavailable)
		case first.Unseen:
			h.noteUnseen(ctx, recorder, first.Status)
		}
		first.Unread = unread
		return first, nil
	})
	if err != nil { // a staged write's own
		h.logFault(ctx, "answering 500", err)
		own = h.problem(req, httpx.Internal)
	}
	final = cmp.Or(own, first)
}

// noteUnseen deals with a router that answers behind the recorder's back.
func (h *httpGuard) noteUnseen(ctx context.Context, recorder *httpx.Recorder, status int) {
	switch status {
	case http.StatusNotFound, http.StatusMethodNotAllowed: // gin's own come this way
	case 0:
		h.guard.Log(ctx, slog.LevelWarn, "the echo handler wrote nothing, so its work is in doubt: put Middleware around the router, or write errors inside it", "", nil)
		if attempt, _ := protocol.ScopeOf(ctx); attempt.LeftTraces() {
			recorder.SpoilSilence()
		}
	default:
		h.logFault(ctx, "the response goes to gin's own writer, so it cannot be replayed: put Middleware around the router, "+
			"or replace c.Writer and write errors inside the guard", nil)
	}
}

// serveBody runs next on a request whose body has been read, and reports whether next
// left all of that unread.
func serveBody(ctx context.Context, w http.ResponseWriter, r *http.Request, next http.Handler, body []byte) (unread bool) {
	rest := bytes.NewReader(body)
	inner := withBody(ctx, r, rest)
	defer func() {
		if inner.MultipartForm != nil { // the server tidies only the request that it made
			_ = inner.MultipartForm.RemoveAll()
		}
	}()
	next.ServeHTTP(w, inner)
	return len(body) > 0 && rest.Len() == len(body)
}

func withBody(ctx context.Context, r *http.Request, body io.Reader) *http.Request {
	r = r.WithContext(ctx)
	r.Body = io.NopCloser(body)
	return r
}
