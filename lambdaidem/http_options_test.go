package lambdaidem_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/lambdaidem/toolkit/lambdaidem"
)

func TestHTTPSkipLeavesARouteUnguarded(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.options.Skip = func(r lambdaidem.Request) bool { return r.Path == "/login" || r.Query.Has("preview") }
		for range 2 {
			a.want(httpCall{target: "/login", body: "a"}, 201, "run")
			a.want(httpKeyed("k", "a").to("", "/pay?preview"), 201, "run")
		}
		a.refuses(httpCall{body: "a"}, 400, "idempotency_key_missing", false)
		a.want(httpKeyed("k", "a"), 201, "run")
		a.want(httpKeyed("k", "a"), 201, "replay")
	})
}

func TestHTTPOwnProblemsLinkToTheDraft(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		const link = `"type":"https://datatracker.ietf.org/doc/draft-ietf-httpapi-idempotency-key-header/"`
		first := a.overlap(httpKeyed("k", "a"))
		for status, c := range map[int]httpCall{400: {}, 409: httpKeyed("k", "a"), 422: httpKeyed("k", "b")} {
			if r := a.want(c, status, "refusal"); !strings.Contains(r.body, link) {
				a.Errorf("got %s", r.body)
			}
		}
		<-first
	})
}

func TestHTTPWriteProblemGivesEveryOwnAnswerTheAPIsFormatAndCORS(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.options.WriteProblem = func(w http.ResponseWriter, r lambdaidem.Request, p *lambdaidem.Problem) {
			w.Header().Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
			w.Header().Set("Content-Type", "text/x-ours")
			fmt.Fprint(w, "error ", p.Code)
		}
		check := func(key, body string, status int, how, code, retryAfter string) {
			a.Helper()
			origin := "https://" + how + ".test"
			r := a.want(httpKeyed(key, body, "Origin", origin), status, how)
			if r.body != "error "+code || r.header.Get("Access-Control-Allow-Origin") != origin ||
				r.header.Get("Content-Type") != "text/x-ours" || r.header.Get("Retry-After") != retryAfter {
				a.Errorf("got %+v, want %s", r, code)
			}
		}
		first := a.overlap(httpKeyed("k", "a"))
		check("", "a", 400, "refusal", "idempotency_key_invalid", "")
		check("k", "a", 409, "refusal", "request_in_progress", "1")
		check("k", "b", 422, "refusal", "idempotency_key_reused", "")
		if <-first; a.source != "Middleware" { // its handlers return no errors
			a.answers(httpReply{err: errDeclined})
			check("declined", "", 402, "run", "Declined", "")
			check("declined", "", 402, "replay", "Declined", "")
		}
		a.store.Fail(errDown)
		check("down", "", 503, "refusal", "unavailable", "1")
	})
}

func TestHTTPWriteProblemMayChangeOnlyHeadersOrTheLinkButNeverAnswerSuccess(t *testing.T) {
	httpEach(t, func(a *httpAPI) {
		a.options.WriteProblem = func(w http.ResponseWriter, _ lambdaidem.Request, p *lambdaidem.Problem) {
			w.Header().Set("Access-Control-Allow-Origin", "*")
			p.Type = "https://docs.test/" + p.Code
		}
		r := a.want(httpCall{}, 400, "refusal")
		if a.isProblem(r, 400, "idempotency_key_missing", false); !strings.Contains(r.body, `"type":"https://docs.test/idempotency_key_missing"`) ||
			r.header.Get("Access-Control-Allow-Origin") != "*" {
			a.Errorf("got %+v", r)
		}
		for written, want := range map[int]int{428: 428, 200: 400, 302: 400} {
			a.options.WriteProblem = func(w http.ResponseWriter, _ lambdaidem.Request, _ *lambdaidem.Problem) {
				w.WriteHeader(written)
				_, _ = io.WriteString(w, "no")
			}
			a.want(httpCall{}, want, "refusal")
		}
		a.options.WriteProblem = nil
		if r := a.want(httpCall{}, 400, "refusal"); strings.Contains(r.body, "docs.test") {
			a.Errorf("the change outlived its request: %s", r.body)
		}
	})
}

// httpEachWebhook sets up a webhook whose signature is its event's ID.
func httpEachWebhook(t *testing.T, test func(a *httpAPI, signed func(id, body string) httpCall)) {
	httpEach(t, func(a *httpAPI) {
		a.options = *lambdaidem.Webhook(func(_ context.Context, r lambdaidem.Request) (string, error) {
			if len(r.Header["X-Signature"]) == 0 {
				return "", errors.New("unsigned")
			}
			return r.Header.Get("X-Signature"), nil
		})
		test(a, func(id, body string) httpCall { return httpCall{header: [][2]string{{"X-Signature", id}}, body: body} })
	})
}

func TestWebhookVerifiesEveryMethodBeforeTheStoreIsTouched(t *testing.T) {
	httpEachWebhook(t, func(a *httpAPI, signed func(id, body string) httpCall) {
		a.store.Fail(errDown)
		for _, method := range []string{"POST", "PUT", "DELETE", "GET", "HEAD", "OPTIONS"} {
			a.refuses(httpCall{method: method, body: "event"}, 400, "idempotency_key_invalid", false)
			a.refuses(httpCall{method: method, target: "/?event=1"}, 400, "idempotency_key_invalid", false)
			a.refuses(signed("", "").to(method, ""), 400, "idempotency_key_missing", false)
		}
		a.options.Skip = func(r lambdaidem.Request) bool { return r.Query.Has("challenge") }
		a.want(httpCall{method: "GET", target: "/?challenge=1"}, 201, "run")
	})
}

func TestWebhookComparesOnlyTheID(t *testing.T) {
	httpEachWebhook(t, func(a *httpAPI, signed func(id, body string) httpCall) {
		a.want(signed("e1", "attempt=1"), 201, "run")
		a.want(signed("e1", "attempt=2").to("", "/pay?retry=1"), 201, "replay")
		a.want(signed("e2", "attempt=1"), 201, "run")
	})
}

func TestWebhookNeverAcknowledgesAnIDThatAnotherPathHasSeen(t *testing.T) {
	httpEachWebhook(t, func(a *httpAPI, signed func(id, body string) httpCall) {
		a.want(signed("1", "").to("", "/billing"), 201, "run")
		a.notShown(signed("1", "").to("", "/shipping"), "another path")

		a.options.Scope = func(context.Context, lambdaidem.Request) (string, error) { return "shipping", nil }
		a.want(signed("1", "").to("", "/shipping"), 201, "run")
		a.want(signed("1", "").to("", "/v2/shipping"), 201, "replay")
	})
}

func TestWebhookRedeliveryRunsAfterAnythingButSuccess(t *testing.T) {
	httpEachWebhook(t, func(a *httpAPI, signed func(id, body string) httpCall) {
		for _, status := range []int{400, 404, 422, 302, 500} {
			a.answers(httpReply{status: status})
			a.want(signed("e", ""), status, "run")
		}
		if a.source != "Middleware" { // its handlers return no errors
			a.answers(httpReply{err: errDeclined})
			a.isProblem(a.want(signed("e", ""), 402, "run"), 402, "Declined", false)
		}
		a.answers(httpReply{status: 204})
		a.want(signed("e", ""), 204, "run")
		a.want(signed("e", ""), 204, "replay")
	})
}
