package lambdaidem_test

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/internal/squeeze"
	"github.com/lambdaidem/toolkit/lambdaidem"
)

func TestHTTPReplayIsInACodingThatItsClientAccepts(t *testing.T) {
	const text = `{"id":"ch_1"}`
	for coding, packed := range map[string]string{"gzip": httpGzip(text, 5), "zstd": string(squeeze.Compress(nil, []byte(text)))} {
		httpEach(t, func(a *httpAPI) {
			a.answers(httpReply{status: 201, body: packed, header: http.Header{"content-encoding": {coding}, "Content-Length": {strconv.Itoa(len(packed))}}})
			a.want(httpKeyed("k", "", "Accept-Encoding", coding), 201, "run")
			for _, c := range []httpCall{httpKeyed("k", ""), httpKeyed("k", "", "Accept-Encoding", "identity"), httpKeyed("k", "", "Accept-Encoding", "*, "+coding+"; q=0")} {
				if r := a.want(c, 201, "replay"); r.body != text || r.header.Get("Content-Encoding")+r.header.Get("Content-Length") != "" {
					a.Errorf("%v got %+v", c.header, r)
				}
			}
			for _, accepted := range []string{"br, " + strings.ToUpper(coding) + ";q=0.5", "*"} {
				if r := a.want(httpKeyed("k", "", "Accept-Encoding", accepted), 201, "replay"); r.body != packed || r.header.Get("Content-Encoding") != coding {
					a.Errorf("%s got %+v", accepted, r)
				}
			}
		})
	}
}

func TestHTTPReplayInACodingThatCannotBeUndoneIsRefusedNotSentUnreadable(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.answers(httpReply{status: 201, body: "\xff", header: http.Header{"Content-Encoding": {"br"}}})
		a.want(httpKeyed("k", "", "Accept-Encoding", "br"), 201, "run")
		a.refuses(httpKeyed("k", "", "Accept-Encoding", "gzip"), 409, "response_unavailable", false)
		a.want(httpKeyed("k", "", "Accept-Encoding", "br"), 201, "replay")
	})
}

func TestHTTPReplayAllowsItsOwnOriginOnlyIfAPreflightHas(t *testing.T) {
	const allow = "Access-Control-Allow-Origin"
	for stored, want := range map[string]string{"https://a.test": "https://b.test", "*": "*", "": ""} {
		httpEach(t, func(a *httpAPI) {
			a.answers(httpReply{status: 201, header: http.Header{allow: {stored}}})
			a.want(httpKeyed("k", "", "Origin", "https://a.test"), 201, "run")
			if r := a.want(httpKeyed("k", "", "Origin", "https://b.test"), 201, "replay"); strings.Join(r.header[allow], ",") != want {
				a.Errorf("after %q, allowed %q", stored, r.header[allow])
			}
			// A browser would send this one with no preflight.
			a.options.Key = func(context.Context, lambdaidem.Request) (string, error) { return "k", nil }
			if r := a.want(httpCall{header: [][2]string{{"Origin", "https://b.test"}}}, 201, "replay"); r.header.Get(allow) != stored {
				a.Errorf("after %q, allowed %q with no preflight", stored, r.header[allow])
			}
		})
	}
}

func TestHTTPRetryRunsOnceARouteThatWasMissingIsDeployed(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		for i, r := range []httpReply{
			{status: 405}, {status: 404, body: "404 page not found\n"}, {status: 404, body: `{"message":"Not Found"}`},
			{status: 404, body: httpGzip("404 page not found", 1), header: http.Header{"Content-Encoding": {"gzip"}}},
		} {
			a.answers(r)
			a.want(httpKeyed(fmt.Sprint(i), "{}"), r.status, "run")
			a.answers(httpReply{status: 201})
			a.want(httpKeyed(fmt.Sprint(i), "{}"), 201, "run")
		}
	})
}

func TestHTTP404ThatFollowsWorkIsStoredThoughItReadsLikeARouters(t *testing.T) {
	for name, work := range map[string]func(context.Context) error{
		"staged": func(ctx context.Context) error { return dynamostore.StageAlways(ctx, httpWrite("audit")) },
		"step": func(ctx context.Context) error {
			_, err := lambdaidem.Step(ctx, "charge", returning(1))
			return err
		},
	} {
		httpEach(t, func(a *httpAPI) {
			a.handler = func(ctx context.Context, _ string) httpReply {
				return httpReply{status: 404, body: "404 page not found", err: work(ctx)}
			}
			a.want(httpKeyed(name, ""), 404, "run")
			a.want(httpKeyed(name, ""), 404, "replay")
		})
	}
}

func TestMiddlewareTakesA404ThatNeverReadTheBodyForARouters(t *testing.T) {
	a := newHTTPAPI(t, "", nil)
	mux := http.NewServeMux()
	mux.HandleFunc("/{path...}", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "our own page", 404) })
	send := a.serve(a.middleware(mux.ServeHTTP))
	before, _ := send("POST", "/refunds", "amount=1")
	mux.HandleFunc("POST /refunds", func(http.ResponseWriter, *http.Request) {})
	if after, _ := send("POST", "/refunds", "amount=1"); before.status != 404 || after.status != 200 {
		t.Errorf("got %d, and after the deploy %d", before.status, after.status)
	}
}
