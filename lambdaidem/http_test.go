package lambdaidem_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/google/go-cmp/cmp"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
)

// httpAPI is one adapter on a store of its own. A test sets config, options and
// handler before its first request.
type httpAPI struct {
	*testing.T
	source  string
	wrap    httpAdapter
	store   *idemtest.Store
	config  lambdaidem.Config
	options lambdaidem.HTTPOptions
	handler httpHandler
	log     bytes.Buffer
	runs    atomic.Int32
}

// httpEach runs a case against every source, on a fake clock.
func httpEach(t *testing.T, test func(a *httpAPI)) {
	for _, adapter := range httpAdapters {
		t.Run(adapter.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(newHTTPAPI(t, adapter.name, adapter.wrap)) })
		})
	}
}

func newHTTPAPI(t *testing.T, source string, wrap httpAdapter) *httpAPI {
	a := &httpAPI{T: t, source: source, wrap: wrap, store: idemtest.NewStore()}
	a.config = lambdaidem.Config{Name: "api", Logger: slog.New(slog.NewTextHandler(&a.log, nil))}
	a.options.Scope = lambdaidem.Public
	a.handler = func(context.Context, string) httpReply {
		return httpReply{status: 201, body: fmt.Sprint("run ", a.runs.Load())}
	}
	return a
}

func (a *httpAPI) guard() *lambdaidem.Guard {
	g, err := lambdaidem.New(a.store, a.config)
	if err != nil {
		a.Fatal(err)
	}
	return g
}

func (a *httpAPI) send(c httpCall) httpReply { return a.sendIn(a.Context(), c) }

func (a *httpAPI) sendIn(ctx context.Context, c httpCall) httpReply {
	return a.wrap(a.guard(), func(ctx context.Context, body string) httpReply {
		a.runs.Add(1)
		if body != c.body {
			a.Errorf("the handler got the body %.40q, want %.40q", body, c.body)
		}
		return a.handler(ctx, body)
	}, &a.options)(ctx, c)
}

func (a *httpAPI) answers(r httpReply) {
	a.handler = func(context.Context, string) httpReply { return r }
}

// want sends c and checks its status, whether it ran the handler, and that it is
// marked if and only if it is a replay.
func (a *httpAPI) want(c httpCall, status int, how string) httpReply {
	a.Helper()
	before := a.runs.Load()
	r := a.send(c)
	ran, replayed := a.runs.Load() > before, r.header.Get("Idempotent-Replayed") == "true"
	if r.err != nil || r.status != status || ran != (how == "run") || replayed != (how == "replay") {
		a.Fatalf("%.200v: got %d %.200q (error %v, ran %t, replayed %t), want %d by %s", c, r.status, r.body, r.err, ran, replayed, status, how)
	}
	return r
}

// refuses checks one of the guard's own answers.
func (a *httpAPI) refuses(c httpCall, status int, code string, retry bool) {
	a.Helper()
	a.isProblem(a.want(c, status, "refusal"), status, code, retry)
}

func (a *httpAPI) isProblem(r httpReply, status int, code string, retry bool) {
	a.Helper()
	var p struct {
		Status int
		Code   string
	}
	err := json.Unmarshal([]byte(r.body), &p)
	if err != nil || r.status != status || p.Status != status || p.Code != code || strings.Contains(r.body, "secret") ||
		r.header.Get("Content-Type") != "application/problem+json" || (r.header.Get("Retry-After") != "") != retry {
		a.Fatalf("got %+v, want problem %d %q, Retry-After: %t", r, status, code, retry)
	}
}

// httpKeyed is a POST with a key and further header names and values.
func httpKeyed(key, body string, header ...string) httpCall {
	c := httpCall{header: [][2]string{{"Idempotency-Key", key}}, body: body}
	for h := range slices.Chunk(header, 2) {
		c.header = append(c.header, [2]string(h))
	}
	return c
}

func (c httpCall) to(method, target string) httpCall {
	c.method, c.target = method, target
	return c
}

func (c httpCall) keyed(key string) httpCall {
	c.header = append([][2]string{{"Idempotency-Key", key}}, c.header[1:]...)
	return c
}

func httpNoise(n int) string {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return string(b)
}

func httpGzip(text string, level int) string {
	var b bytes.Buffer
	w, _ := gzip.NewWriterLevel(&b, level)
	_, _ = w.Write([]byte(text))
	w.Close()
	return b.String()
}

func httpForm(boundary string, fields ...string) httpCall {
	body := ""
	for f := range slices.Chunk(fields, 2) {
		body += fmt.Sprintf("--%s\r\nContent-Disposition: form-data; name=%q\r\n\r\n%s\r\n", boundary, f[0], f[1])
	}
	return httpKeyed("k", body+"--"+boundary+"--\r\n", "Content-Type", "multipart/form-data; boundary="+boundary)
}

func TestHTTPDuplicateGetsTheFirstResponseByteForByte(t *testing.T) {
	for name, body := range map[string]string{"empty": "", "text": "{ \"b\":1.0,\t\"a\":\"<é>\" }\n", "binary": httpNoise(540 << 10)} {
		t.Run(name, func(t *testing.T) {
			httpEach(t, func(a *httpAPI) {
				a.answers(httpReply{status: 201, body: body, header: http.Header{"Location": {"/p/1"}, "Link": {"<b>", "<a>"}}})
				first, again := a.want(httpKeyed("k", "{}"), 201, "run"), a.want(httpKeyed("k", "{}"), 201, "replay")
				again.header.Del("Idempotent-Replayed")
				if diff := cmp.Diff(first.header, again.header); diff != "" || first.body != body || again.body != body || len(first.header) != 2 {
					a.Errorf("bodies of %d and %d bytes, want %d; headers %v: %s", len(first.body), len(again.body), len(body), first.header, diff)
				}
			})
		})
	}
}

func TestHTTPRecordOutlivesAMoveToAnotherSource(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		body, c := httpNoise(100), httpKeyed("k", "{}").to("POST", "/a%20b?x=1+2")
		a.answers(httpReply{status: 201, body: body, header: http.Header{"Link": {"<b>", "<a>"}}})
		a.want(c, 201, "run")
		for _, other := range httpAdapters {
			a.wrap = other.wrap
			if r := a.want(c, 201, "replay"); r.body != body || strings.Join(r.header["Link"], ", ") != "<b>, <a>" {
				a.Errorf("%s replays %+v", other.name, r)
			}
		}
	})
}

func TestHTTPCookiesReachTheFirstCallerAndAreNeverStored(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.answers(httpReply{status: 200, header: http.Header{"Set-Cookie": {"a=secret"}, "set-cookie": {"b=secret"}, "SET-COOKIE2": {"c=secret"}}})
		first := a.want(httpKeyed("k", "", "Cookie", "d=secret"), 200, "run")
		again := a.want(httpKeyed("k", "", "Cookie", "d=other"), 200, "replay")
		record, err := a.guard().Lookup(a.Context(), lambdaidem.JoinKey("(public)", "k"))
		if err != nil || len(first.header["Set-Cookie"]) != 2 || len(again.header) != 1 || bytes.Contains(record.Answer.Data, []byte("secret")) {
			a.Errorf("first %v, replay %v, stored %q, error %v", first.header, again.header, record.Answer.Data, err)
		}
	})
}

func TestHTTPChangingAReplayDoesNotChangeTheCachedOne(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.config.CacheSize = 1
		header := http.Header{"Link": {"<a>"}}
		client := a.wrap(a.guard(), func(context.Context, string) httpReply { return httpReply{status: 200, header: header} }, &a.options)
		client(a.Context(), httpKeyed("k", ""))
		header["Link"][0] = "<changed>"
		if r := client(a.Context(), httpKeyed("k", "")); r.header.Get("Link") != "<a>" {
			a.Errorf("replayed %v", r.header)
		}
	})
}

func TestHTTPMethodsThatAreGuarded(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		for _, method := range []string{"POST", "PATCH", "PUT", "DELETE", "post"} {
			a.want(httpKeyed(method, "").to(method, ""), 201, "run")
			a.want(httpKeyed(method, "").to(method, ""), 201, "replay")
		}
		for _, method := range []string{"POST", "PATCH"} {
			a.refuses(httpCall{method: method, body: "secret"}, 400, "idempotency_key_missing", false)
		}
		// What passes through needs no caller and no store.
		a.options.Scope = func(context.Context, lambdaidem.Request) (string, error) { return "", nil }
		a.store.Fail(errors.New("down"))
		for range 2 {
			for _, c := range []httpCall{{method: "PUT"}, {method: "DELETE"}, httpKeyed("k", "").to("GET", ""), httpKeyed(`"`, "").to("OPTIONS", "")} {
				a.want(c, 201, "run")
			}
		}
	})
}

func TestHTTPOptionalKeyLetsOnlyKeylessRequestsThrough(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.options.OptionalKey = true
		a.want(httpCall{body: "a"}, 201, "run")
		a.want(httpCall{body: "a"}, 201, "run")
		a.want(httpKeyed("k", "a"), 201, "run")
		a.want(httpKeyed("k", "a"), 201, "replay")
		a.refuses(httpKeyed("", "a"), 400, "idempotency_key_invalid", false)
	})
}

func TestHTTPEverySpellingOfAKeyIsOneKey(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.want(httpKeyed("k 1", ""), 201, "run")
		for _, header := range [][][2]string{
			{{"idempotency-key", "k 1"}}, {{"IDEMPOTENCY-KEY", `"k 1"`}}, {{"Idempotency-Key", " k 1\t"}},
			{{"Idempotency-Key", "k 1"}, {"Idempotency-Key", `"k 1"`}}, {{"Idempotency-Key", "k 1"}, {"idempotency-key", "k 1"}},
		} {
			a.want(httpCall{header: header}, 201, "replay")
		}
		a.want(httpKeyed("K 1", ""), 201, "run")
	})
}

func TestHTTPBadKeyIs400(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		for _, key := range []string{"", " ", `""`, `"secret`, "secreté", "secret,other", strings.Repeat("k", 256)} {
			a.refuses(httpKeyed(key, ""), 400, "idempotency_key_invalid", false)
			a.refuses(httpKeyed(key, "").to("PUT", ""), 400, "idempotency_key_invalid", false)
		}
		if a.source != "ALB" { // which passes on only the last
			a.refuses(httpKeyed("a", "", "Idempotency-Key", "b"), 400, "idempotency_key_invalid", false)
			a.refuses(httpKeyed("a", "", "idempotency-key", "b"), 400, "idempotency_key_invalid", false)
		}
		a.want(httpKeyed(strings.Repeat("k", 255), ""), 201, "run")
	})
}

func TestHTTPKeyFunctionSeesTheSameRequestOnEverySource(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		var key string
		var refusal error
		a.options.Key = func(_ context.Context, r lambdaidem.Request) (string, error) {
			got := fmt.Sprintln(r.Path, r.Query, r.Header.Get("X-Sig"), r.Header.Get("Cookie"), string(r.Body), r.Event != nil)
			if want := "/a%20b map[q r:[1&2]] s c=1 body true\n"; got != want {
				a.Errorf("Key saw %q, want %q", got, want)
			}
			return key, refusal
		}
		c := httpCall{target: "/a%20b?q%20r=1%262", header: [][2]string{{"x-sig", "s"}, {"Cookie", "c=1"}}, body: "body", base64: true}
		a.refuses(c, 400, "idempotency_key_missing", false)
		a.want(c.to("PUT", c.target), 201, "run")
		key = "évt, 1"
		a.want(c, 201, "run")
		a.want(c, 201, "replay")
		refusal = errors.New("secret")
		a.refuses(c, 400, "idempotency_key_invalid", false)
		key, refusal = strings.Repeat("k", lambdaidem.MaxKey), nil
		a.refuses(c, 400, "idempotency_key_invalid", false)
	})
}

func TestHTTPTwoUsersWithOneKeyEachGetTheirOwnAnswer(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.options.Scope = func(_ context.Context, r lambdaidem.Request) (string, error) {
			if user := r.Header.Get("User"); user != "expired" {
				return user, nil
			}
			return "buyer", errors.New("secret")
		}
		for _, how := range []string{"run", "replay"} {
			for i, c := range []httpCall{httpKeyed("k", "", "User", "buyer"), httpKeyed("k", "", "User", "seller"), httpKeyed("rk", "", "User", "buye")} {
				if r := a.want(c, 201, how); r.body != fmt.Sprint("run ", i+1) {
					a.Errorf("caller %d got %q", i+1, r.body)
				}
			}
		}
		a.refuses(httpKeyed("k", ""), 401, "unauthenticated", false)
		a.refuses(httpKeyed("k", "", "User", "expired"), 401, "unauthenticated", false)
	})
}

func TestHTTPUnverifiedCallerWithNoScopeIs500AndLogsTheFix(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		if a.options.Scope = nil; strings.HasPrefix(a.source, "ALB") { // which could never have one
			for _, o := range []*lambdaidem.HTTPOptions{nil, {}, {Scope: lambdaidem.ByRole}} {
				if p := fmt.Sprint(panicOf(func() { a.wrap(a.guard(), a.handler, o) })); !strings.Contains(p, "HTTPOptions.Scope") {
					a.Errorf("building it panicked with %s", p)
				}
			}
			return
		}
		a.refuses(httpKeyed("secret", "", "Authorization", "Bearer secret", "X-Api-Key", "secret"), 500, "", false)
		if log := a.log.String(); !strings.Contains(log, "HTTPOptions.Scope") || strings.Contains(log, "secret") {
			a.Errorf("logged %q", log)
		}
	})
}

func TestHTTPRespelledRetryIsReplayed(t *testing.T) {
	const form = "application/x-www-form-urlencoded"
	for name, pair := range map[string][2]httpCall{
		"JSON":      {httpKeyed("k", `{"a":1,"b":"é"}`, "Content-Type", "application/json"), httpKeyed("k", "{ \"b\": \"\\u00e9\",\n\"a\": 1 }", "content-type", "application/json; charset=UTF-8")},
		"number":    {httpKeyed("k", `{"price":19.90}`), httpKeyed("k", `{"price":19.9}`)},
		"base64":    {httpKeyed("k", "text"), {header: httpKeyed("k", "").header, body: "text", base64: true}},
		"query":     {httpKeyed("k", "").to("", "/pay?a=x+y&b%5B%5D=%c3%a9"), httpKeyed("k", "").to("", "/pay?b[]=%C3%A9&a=x%20y")},
		"path":      {httpKeyed("k", "").to("", "/u/a@b~"), httpKeyed("k", "").to("", "/u/a%40b%7e")},
		"form":      {httpKeyed("k", "a=x+y&b=1", "Content-Type", form), httpKeyed("k", "b=1&a=x%20y", "Content-Type", form+";charset=utf-8")},
		"multipart": {httpForm("one", "a", "1", "b", "\xff"), httpForm("two", "b", "\xff", "a", "1")},
		"gzip":      {httpKeyed("k", httpGzip(`{"a":1}`, 0), "Content-Encoding", "gzip"), httpKeyed("k", httpGzip(`{"a": 1}`, 9), "Content-Encoding", "gzip")},
		"headers":   {httpKeyed("k", "", "X-Retry-Count", "0"), httpKeyed("k", "", "X-Retry-Count", "1")},
	} {
		t.Run(name, func(t *testing.T) {
			httpEach(t, func(a *httpAPI) {
				a.want(pair[0], 201, "run")
				a.want(pair[1], 201, "replay")
			})
		})
	}
}

func TestHTTPSameKeyOnAnotherRequestIs422(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		first := httpKeyed("k", `{"secret":1}`).to("POST", "/a/b?q=1")
		a.want(first, 201, "run")
		for _, c := range []httpCall{
			first.to("PATCH", "/a/b?q=1"), first.to("POST", "/secret?q=1"), first.to("POST", "/a%2Fb?q=1"), first.to("POST", "/a/b?q=2"),
			first.to("POST", "/a/b"), first.to("POST", "/a/b?q=1&r=a;b"), httpKeyed("k", `{"secret":2}`).to("POST", "/a/b?q=1"),
		} {
			a.refuses(c, 422, "idempotency_key_reused", false)
		}
		a.want(first, 201, "replay")

		a.want(httpKeyed("list", "").to("", "/?v=1&v=2"), 201, "run")
		a.refuses(httpKeyed("list", "").to("", "/?v=2&v=1"), 422, "idempotency_key_reused", false)
		a.refuses(httpKeyed("list", "").to("", "/?v=1,2"), 422, "idempotency_key_reused", false)
	})
}

func TestHTTPFingerprintFieldsNarrowOnlyTheBody(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.options.FingerprintFields = []string{"amount"}
		a.want(httpKeyed("k", `{"amount":1,"at":1}`), 201, "run")
		a.want(httpKeyed("k", `{"amount":1,"at":2}`), 201, "replay")
		a.refuses(httpKeyed("k", `{"amount":2,"at":1}`), 422, "idempotency_key_reused", false)
		a.refuses(httpKeyed("k", `{"amount":1,"at":1}`).to("", "/other"), 422, "idempotency_key_reused", false)
		a.refuses(httpKeyed("k", `{"amount":1,"Amount":2}`), 400, "body_invalid", false)
	})
}

func TestHTTPFingerprintFieldsLookIntoAForm(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.options.FingerprintFields = []string{"event"}
		form := func(body string) httpCall {
			return httpKeyed("k", body, "Content-Type", "application/x-www-form-urlencoded")
		}
		a.want(form("event=paid&attempt=1"), 201, "run")
		a.want(form("event=paid&attempt=2"), 201, "replay")
		a.want(httpForm("b", "event", "paid", "attempt", "1").keyed("parts"), 201, "run")
		a.want(httpForm("b", "event", "paid", "attempt", "2").keyed("parts"), 201, "replay")
		a.refuses(form("event=refunded&attempt=1"), 422, "idempotency_key_reused", false)
	})
}

func TestHTTPAddingFingerprintFieldsKeepsAnIdenticalRetryADuplicate(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.want(httpKeyed("k", `{"amount":1,"at":1}`), 201, "run")
		a.options.FingerprintFields = []string{"amount"}
		a.want(httpKeyed("k", `{"amount":1,"at":1}`), 201, "replay")
	})
}

func TestHTTPFieldInsideAStringOfJSONIsComparedAndOneOutOfReachIs400(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.options.FingerprintFields = []string{"data.cents"}
		a.want(httpKeyed("k", `{"data":"{\"cents\":500}"}`), 201, "run")
		a.refuses(httpKeyed("k", `{"data":"{\"cents\":90000}"}`), 422, "idempotency_key_reused", false)
		a.refuses(httpKeyed("k", `{"data":"secret"}`), 400, "body_invalid", false)
	})
}

func TestHTTPKeyOnlyComparesNothingButTheCallerAndTheKey(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.options.KeyOnly = true
		a.want(httpKeyed("k", "a"), 201, "run")
		a.want(httpKeyed("k", "b").to("PUT", "/other?q=1"), 201, "replay")
		a.want(httpKeyed("other", "a"), 201, "run")
		a.options.KeyOnly = false
		a.want(httpKeyed("k", "a"), 201, "replay")
	})
}

func TestHTTPKeyFunctionChecksEveryMethodThatCarriesABody(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.options.Key = func(_ context.Context, r lambdaidem.Request) (string, error) {
			if r.Header.Get("X-Signature") == "" {
				return "", errors.New("unsigned")
			}
			return r.Method, nil
		}
		for _, method := range []string{"GET", "OPTIONS", "HEAD", "TRACE", "purge"} {
			a.refuses(httpCall{method: method, body: "event"}, 400, "idempotency_key_invalid", false)
			a.want(httpCall{method: method}, 201, "run")
			signed := httpCall{method: method, body: "event", header: [][2]string{{"X-Signature", "s"}}}
			a.want(signed, 201, "run")
			a.want(signed, 201, "replay")
		}
	})
}

func TestHTTPScopeOrKeyThatFailsIsLoggedAndAnOutageIs503(t *testing.T) {
	for cause, outage := range map[error]bool{
		errors.New("bad token"):                                                         false,
		fmt.Errorf("fetching keys: %w", context.DeadlineExceeded):                       true,
		&url.Error{Op: "Get", Err: &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}}: true,
	} {
		httpEach(t, func(a *httpAPI) {
			fails := func(context.Context, lambdaidem.Request) (string, error) { return "", cause }
			for name, c := range map[string]struct {
				options lambdaidem.HTTPOptions
				status  int
				code    string
			}{
				"Scope": {lambdaidem.HTTPOptions{Scope: fails}, 401, "unauthenticated"},
				"Key":   {lambdaidem.HTTPOptions{Scope: lambdaidem.Public, Key: fails}, 400, "idempotency_key_invalid"},
			} {
				if a.options = c.options; outage {
					c.status, c.code = 503, "unavailable"
				}
				a.refuses(httpKeyed("k", ""), c.status, c.code, outage)
				if want := strings.Trim(strconv.Quote(name+" failed: "+cause.Error()), `"`); !strings.Contains(a.log.String(), want) {
					a.Errorf("the log lacks %s: %s", want, &a.log)
				}
			}
		})
	}
}

// overlap starts a request whose handler takes a second.
func (a *httpAPI) overlap(c httpCall) (first chan httpReply) {
	a.handler = func(context.Context, string) httpReply {
		time.Sleep(time.Second)
		return httpReply{status: 201, body: "done"}
	}
	first = make(chan httpReply, 1)
	go func() { first <- a.send(c) }()
	synctest.Wait()
	return first
}

func TestHTTPOverlappingDuplicateIs409(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		first := a.overlap(httpKeyed("k", "a"))
		a.refuses(httpKeyed("k", "a"), 409, "request_in_progress", true)
		a.refuses(httpKeyed("k", "b"), 422, "idempotency_key_reused", false)
		if r := <-first; r.status != 201 {
			a.Errorf("the first got %+v", r)
		}
	})
}

func TestHTTPOverlappingDuplicateThatWaitsGetsTheAnswer(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.config.Wait = 2 * time.Second
		first := a.overlap(httpKeyed("k", "a"))
		if r := a.want(httpKeyed("k", "a"), 201, "replay"); r.body != (<-first).body {
			a.Errorf("the duplicate got %+v", r)
		}
	})
}

func TestHTTPOwnerThatWasReplacedGets409(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.handler = func(context.Context, string) httpReply {
			a.config.Now = func() time.Time { return time.Now().Add(time.Hour) }
			a.answers(httpReply{status: 200})
			a.want(httpKeyed("k", ""), 200, "run")
			return httpReply{status: 201}
		}
		a.isProblem(a.send(httpKeyed("k", "")), 409, "request_in_progress", true)
		a.want(httpKeyed("k", ""), 200, "replay")
	})
}

func TestHTTPResponseTooLargeToStoreIsSentOnceThen409(t *testing.T) {
	body := strings.Repeat("x", 8<<20)
	httpEach(t, func(a *httpAPI) {
		a.answers(httpReply{status: 200, body: body})
		if r := a.want(httpKeyed("k", ""), 200, "run"); r.body != body {
			a.Errorf("the first got %d bytes", len(r.body))
		}
		a.refuses(httpKeyed("k", ""), 409, "response_unavailable", false)
	})
}

func TestHTTPStoreOutageIs503UnlessTheWorkIsDone(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.handler = func(context.Context, string) httpReply {
			a.store.Fail(errors.New("secret table"))
			return httpReply{status: 201}
		}
		a.want(httpKeyed("done", ""), 201, "run")
		a.refuses(httpKeyed("new", ""), 503, "unavailable", true)
	})
}

func TestHTTPStatusDecidesWhetherARetryRuns(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		for retry, statuses := range map[string][]int{
			"run":    {401, 403, 405, 408, 409, 425, 429, 499, 500, 502, 503, 504},
			"replay": {200, 202, 303, 400, 402, 404, 410, 422},
		} {
			for _, status := range statuses {
				a.answers(httpReply{status: status, body: "own"})
				c := httpKeyed(fmt.Sprint(status), "")
				if first, again := a.want(c, status, "run"), a.want(c, status, retry); first.body != "own" || again.body != "own" {
					a.Errorf("%d: got %q, then %q", status, first.body, again.body)
				}
			}
		}
	})
}

func TestHTTPHandlerErrorIsPassedOnAndNeverTakenForAVerdict(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		if a.source == "Middleware" { // its handlers return no errors
			return
		}
		for i, err := range []error{errors.New("boom"), lambdaidem.ErrMismatch, lambdaidem.ErrStore, lambdaidem.InDoubt(&lambdaidem.Failure{Status: 402})} {
			a.answers(httpReply{status: 201, err: err})
			for range 2 {
				if r := a.send(httpKeyed(fmt.Sprint(i), "")); !errors.Is(r.err, err) {
					a.Errorf("got %+v, want %v", r, err)
				}
			}
		}
		if n := a.runs.Load(); n != 8 {
			a.Errorf("%d runs, want 8", n)
		}
	})
}

func TestHTTPFailureIsStoredAndAnsweredWithItsStatus(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		if a.source == "Middleware" { // its handlers return no errors
			return
		}
		for want, err := range map[string]error{
			`{"title":"Conflict","status":409,"code":"taken","detail":"seat \"1A\""}`: fmt.Errorf("secret: %w", &lambdaidem.Failure{Status: 409, Code: "taken", Message: `seat "1A"`}),
			`{"title":"Internal Server Error","status":500}`:                          lambdaidem.Final(errors.New("secret")),
		} {
			a.answers(httpReply{err: err})
			first := a.send(httpKeyed(want[10:15], ""))
			if again := a.want(httpKeyed(want[10:15], ""), first.status, "replay"); first.body != want || again.body != want {
				a.Errorf("got %s, then %s, want %s", first.body, again.body, want)
			}
		}
	})
}

func TestHTTPPanicReleasesTheKey(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.handler = func(context.Context, string) httpReply { panic("boom") }
		defer func() {
			if p := recover(); p != "boom" {
				a.Fatalf("recovered %v", p)
			}
			a.answers(httpReply{status: 201})
			a.want(httpKeyed("k", ""), 201, "run")
		}()
		a.send(httpKeyed("k", ""))
	})
}

func httpWrite(table string) types.TransactWriteItem {
	return types.TransactWriteItem{Put: &types.Put{
		TableName: &table, Item: map[string]types.AttributeValue{"id": &types.AttributeValueMemberS{Value: "1"}},
		ConditionExpression: aws.String("attribute_not_exists(id)"),
	}}
}

// stages makes the handler stage a write and answer with status.
func (a *httpAPI) stages(status int, stage func(context.Context) error) {
	a.handler = func(ctx context.Context, _ string) httpReply {
		if err := stage(ctx); err != nil {
			a.Error(err)
		}
		return httpReply{status: status, body: "secret", header: http.Header{"Location": {"/p/1"}}}
	}
}

func TestHTTPStatusDecidesWhichStagedWritesCommit(t *testing.T) {
	for status, want := range map[int]string{201: "success always ", 303: "success always ", 402: "always ", 429: "", 500: ""} {
		httpEach(t, func(a *httpAPI) {
			a.stages(status, func(ctx context.Context) error {
				return errors.Join(dynamostore.Stage(ctx, httpWrite("success")), dynamostore.StageAlways(ctx, httpWrite("always")))
			})
			a.want(httpKeyed("k", ""), status, "run")
			got := ""
			for _, w := range a.store.Committed() {
				got += *w.Put.TableName + " "
			}
			if got != want {
				a.Errorf("%d committed %q, want %q", status, got, want)
			}
		})
	}
}

func TestHTTPSuccessIsWithheldWhenItsStagedWritesDoNotCommit(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.store.FailConditions(idemtest.OnTable("full"))
		a.stages(201, func(ctx context.Context) error { return dynamostore.Stage(ctx, httpWrite("full")) })
		for range 2 {
			a.isProblem(a.want(httpKeyed("plain", ""), 409, "run"), 409, "write_conflict", true)
		}

		a.stages(201, func(ctx context.Context) error {
			return dynamostore.StageOr(ctx, &lambdaidem.Failure{Status: 402, Code: "funds"}, httpWrite("full"))
		})
		a.isProblem(a.want(httpKeyed("or", ""), 402, "run"), 402, "funds", false)
		a.isProblem(a.want(httpKeyed("or", ""), 402, "replay"), 402, "funds", false)

		own := errors.New("secret")
		a.stages(201, func(ctx context.Context) error { return dynamostore.StageOr(ctx, own, httpWrite("full")) })
		if r := a.send(httpKeyed("error", "")); a.source == "Middleware" {
			a.isProblem(r, 500, "", false)
		} else if !errors.Is(r.err, own) || r.status != 0 {
			a.Errorf("got %+v", r)
		}

		a.store.FailCommits(errors.New("secret"))
		a.stages(201, func(ctx context.Context) error { return dynamostore.Stage(ctx, httpWrite("free")) })
		r := a.want(httpKeyed("down", ""), 503, "run")
		if a.isProblem(r, 503, "unavailable", true); r.header.Get("Location") != "" || len(a.store.Committed()) > 0 {
			a.Errorf("got %v, and committed %d writes", r.header, len(a.store.Committed()))
		}
	})
}

func TestHTTPObserverSeesEveryGuardedRequest(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		var got []lambdaidem.Outcome
		a.config.Observer = func(_ context.Context, r lambdaidem.Report) { got = append(got, r.Records[0].Outcome) }
		for _, c := range []httpCall{httpKeyed("k", ""), httpKeyed("k", ""), httpKeyed("k", "x"), {}, {method: "GET"}} {
			a.send(c)
		}
		if fmt.Sprint(got) != "[ran replayed mismatch refused]" || a.log.Len() > 0 {
			a.Errorf("observed %v, logged %q", got, &a.log)
		}
	})
}

func TestHTTPOptionsThatCannotWorkPanicAtConstruction(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		defer func() {
			if p := fmt.Sprint(recover()); !strings.Contains(p, "FingerprintFields") {
				a.Errorf("recovered %s", p)
			}
		}()
		a.wrap(a.guard(), a.handler, &lambdaidem.HTTPOptions{Scope: lambdaidem.Public, FingerprintFields: []string{"items.*"}})
	})
}
