package lambdaidem_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

func (a *httpAPI) middleware(h http.HandlerFunc) http.Handler {
	return lambdaidem.Middleware(a.guard(), &a.options)(h)
}

// serve returns a function that sends a keyed request to h over loopback.
func (a *httpAPI) serve(h http.Handler) func(method, path, body string) (httpReply, http.Header) {
	server := httptest.NewServer(h)
	a.Cleanup(server.Close)
	return func(method, path, body string) (_ httpReply, trailer http.Header) {
		req, _ := http.NewRequestWithContext(a.Context(), method, server.URL+path, strings.NewReader(body))
		req.Header = http.Header{"Idempotency-Key": {"k"}, "Content-Type": {"application/x-www-form-urlencoded"}}
		r, err := server.Client().Do(req)
		if err != nil {
			a.Fatal(err)
		}
		defer r.Body.Close()
		got, err := io.ReadAll(r.Body)
		return httpReply{r.StatusCode, r.Header, string(got), err}, r.Trailer
	}
}

func httpPost(ctx context.Context, h http.Handler, body io.Reader, change func(*http.Request)) *httptest.ResponseRecorder {
	req, w := httptest.NewRequestWithContext(ctx, "POST", "/", body), httptest.NewRecorder()
	req.Header.Set("Idempotency-Key", "k")
	if change != nil {
		change(req)
	}
	h.ServeHTTP(w, req)
	return w
}

// httpSpy calls sent before anything goes to the client.
type httpSpy struct {
	http.ResponseWriter
	sent func()
}

func (w httpSpy) WriteHeader(status int)      { w.sent(); w.ResponseWriter.WriteHeader(status) }
func (w httpSpy) Write(p []byte) (int, error) { w.sent(); return w.ResponseWriter.Write(p) }
func (w httpSpy) Flush()                      { w.sent() }
func (w httpSpy) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func TestMiddlewareSendsNothingUntilTheOutcomeIsRecorded(t *testing.T) {
	a := newHTTPAPI(t, "", nil)
	h := a.middleware(func(w http.ResponseWriter, _ *http.Request) {
		if _, _, err := http.NewResponseController(w).Hijack(); !errors.Is(err, http.ErrNotSupported) {
			t.Errorf("Hijack: %v", err)
		}
		w.WriteHeader(http.StatusEarlyHints)
		fmt.Fprint(w, "one ")
		w.(http.Flusher).Flush()
		fmt.Fprint(w, "two")
	})
	send := a.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.ServeHTTP(httpSpy{w, func() {
			if record, err := a.guard().Lookup(r.Context(), lambdaidem.JoinKey("(public)", "k")); record.State != store.Completed {
				t.Errorf("sending while the record is %v (%v)", record.State, err)
			}
		}}, r)
	}))
	if r, _ := send("POST", "/", ""); r.status != 200 || r.body != "one two" {
		t.Errorf("got %+v", r)
	}
}

func TestMiddlewareLetsUnguardedRequestsStream(t *testing.T) {
	a := newHTTPAPI(t, "", nil)
	server := httptest.NewServer(a.middleware(func(w http.ResponseWriter, r *http.Request) {
		c := http.NewResponseController(w)
		if err := c.EnableFullDuplex(); err != nil {
			t.Error(err)
		}
		for lines := bufio.NewScanner(r.Body); lines.Scan(); c.Flush() {
			fmt.Fprintln(w, lines.Text())
		}
	}))
	defer server.Close()
	body, more := io.Pipe()
	defer more.Close()
	go fmt.Fprintln(more, "ping")
	req, _ := http.NewRequestWithContext(t.Context(), "PUT", server.URL, body)
	r, err := server.Client().Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Body.Close()
	if line, err := bufio.NewReader(r.Body).ReadString('\n'); line != "ping\n" {
		t.Errorf("with the request still open, read %q: %v", line, err)
	}
}

func TestMiddlewareReplaysWhatTheHandlerSetAndNothingFromAroundIt(t *testing.T) {
	a := newHTTPAPI(t, "", nil)
	h := a.middleware(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Del("Cache-Control")
		w.Header().Add("Vary", "Accept")
		w.Header().Set("Trailer", "Checksum")
		fmt.Fprint(w, "<html>")
		w.Header().Set("Too-Late", "1")
		w.Header().Set("Checksum", "c")
		w.Header().Set(http.TrailerPrefix+"Set-Cookie", "secret")
	})
	send := a.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Request-Id", fmt.Sprint(a.runs.Add(1)))
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Vary", "Origin")
		h.ServeHTTP(w, r)
	}))
	for _, want := range []string{
		"map[Content-Type:[text/html; charset=utf-8] Request-Id:[1] Vary:[Origin Accept]] map[Checksum:[c] Set-Cookie:[secret]]",
		"map[Content-Type:[text/html; charset=utf-8] Idempotent-Replayed:[true] Request-Id:[2] Vary:[Origin Accept]] map[Checksum:[c]]",
	} {
		r, trailer := send("POST", "/", "")
		r.header.Del("Date")
		if got := fmt.Sprint(r.header, trailer); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestMiddlewareTellsApartRoutesThatStripTheirPrefix(t *testing.T) {
	a := newHTTPAPI(t, "", nil)
	mux, h := http.NewServeMux(), a.middleware(func(http.ResponseWriter, *http.Request) {})
	mux.Handle("/charges/", http.StripPrefix("/charges", h))
	mux.Handle("/refunds/", http.StripPrefix("/refunds", h))
	send := a.serve(mux)
	charge, _ := send("POST", "/charges/1", "")
	if refund, _ := send("POST", "/refunds/1", ""); charge.status != 200 || refund.status != 422 {
		t.Errorf("got %d, then %d", charge.status, refund.status)
	}
}

func TestMiddlewareRefusesABodyThatSomethingElseHasRead(t *testing.T) {
	a := newHTTPAPI(t, "", nil)
	h := a.middleware(func(http.ResponseWriter, *http.Request) { t.Error("the handler ran") })
	send := a.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.FormValue("csrf")
		h.ServeHTTP(w, r)
	}))
	if r, _ := send("POST", "/", "amount=1"); r.status != 500 || !strings.Contains(a.log.String(), "install Middleware before") {
		t.Errorf("got %d and logged %q", r.status, &a.log)
	}
}

func TestMiddlewareRunsOnlyOnAWholeBodyWithinTheLimit(t *testing.T) {
	const limit = 10 << 20
	for name, c := range map[string]struct {
		body   io.Reader
		status int
	}{
		"at the limit":      {strings.NewReader(strings.Repeat("x", limit)), 200},
		"declared too long": {strings.NewReader(strings.Repeat("x", limit+1)), 413},
		"chunked too long":  {io.MultiReader(strings.NewReader(strings.Repeat("x", limit+1))), 413},
		"cut short":         {io.MultiReader(strings.NewReader("x"), iotest.ErrReader(io.ErrUnexpectedEOF)), 400},
	} {
		ran := false
		h := newHTTPAPI(t, "", nil).middleware(func(http.ResponseWriter, *http.Request) { ran = true })
		if w := httpPost(t.Context(), h, c.body, nil); w.Code != c.status || ran != (c.status == 200) {
			t.Errorf("%s: got %d, ran: %t", name, w.Code, ran)
		}
	}
}

func TestMiddlewareClientThatHangsUpInMidChargeIsChargedOnceAndReplayed(t *testing.T) {
	a := newHTTPAPI(t, "", nil)
	a.config.Wait = time.Minute
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	type connection struct{}
	h := a.middleware(func(w http.ResponseWriter, r *http.Request) {
		if a.runs.Add(1) == 1 {
			hangUp()
			<-r.Context().Value(connection{}).(context.Context).Done()
		}
		if r.Context().Err() == nil {
			fmt.Fprint(w, "charged")
		}
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), connection{}, r.Context())))
	}))
	defer server.Close()
	post := func(ctx context.Context) (string, error) {
		req, _ := http.NewRequestWithContext(ctx, "POST", server.URL, nil)
		req.Header.Set("Idempotency-Key", "k")
		r, err := server.Client().Do(req)
		if err != nil {
			return "", err
		}
		defer r.Body.Close()
		body, err := io.ReadAll(r.Body)
		return string(body), err
	}
	if _, err := post(ctx); !errors.Is(err, context.Canceled) {
		t.Fatalf("the first try ended with %v", err)
	}
	if body, err := post(t.Context()); body != "charged" || a.runs.Load() != 1 {
		t.Errorf("the retry got %q (%v), after %d charges", body, err, a.runs.Load())
	}
}

func TestMiddlewareSilenceIsA200UnlessTheHandlerWasCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newHTTPAPI(t, "", nil)
		var doubted bool
		h := a.middleware(func(_ http.ResponseWriter, r *http.Request) {
			attempt, _ := lambdaidem.AttemptFrom(r.Context())
			doubted = attempt.InDoubt
			time.Sleep(time.Second)
		})
		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if first, retry := httpPost(brief, h, nil, nil), httpPost(t.Context(), h, nil, nil); first.Code != 503 || retry.Code != 200 || !doubted {
			t.Errorf("got %d, then %d; the retry was in doubt: %t", first.Code, retry.Code, doubted)
		}
	})
}

func TestMiddlewareDefaultScopeIsTheVerifiedClientCertificate(t *testing.T) {
	a := newHTTPAPI(t, "", nil)
	a.options.Scope = nil
	h := a.middleware(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, a.runs.Add(1)) })
	buyer, seller := []*x509.Certificate{{RawSubject: []byte("buyer")}}, []*x509.Certificate{{RawSubject: []byte("seller")}}
	got := ""
	for _, chain := range [][]*x509.Certificate{buyer, seller, buyer} {
		got += httpPost(t.Context(), h, nil, func(r *http.Request) {
			r.TLS = &tls.ConnectionState{PeerCertificates: chain, VerifiedChains: [][]*x509.Certificate{chain}}
		}).Body.String()
	}
	unverified := httpPost(t.Context(), h, nil, func(r *http.Request) { r.TLS = &tls.ConnectionState{PeerCertificates: buyer} })
	if got != "121" || unverified.Code != 500 {
		t.Errorf("verified callers got %q, and an unverified one %d", got, unverified.Code)
	}
}
