package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"
)

type canaryCommand struct {
	URL         *url.URL      `arg:"" name:"url" help:"The endpoint."`
	Method      string        `short:"X" default:"POST" help:"The request's method."`
	Header      []string      `short:"H" sep:"none" placeholder:"'NAME: VALUE'" help:"A header. Repeatable. Content-Type defaults to application/json for a JSON body."`
	Data        string        `short:"d" placeholder:"BODY" help:"The body, or @ and the name of a file that holds it."`
	ChangedData string        `placeholder:"BODY" help:"Another valid body, or @file. The default adds a field to a JSON object or a form."`
	SigV4       bool          `name:"sigv4" help:"Sign with your AWS credentials, for IAM authorization."`
	Service     string        `default:"execute-api" help:"The service to sign for; a function URL needs lambda."`
	Bearer      string        `env:"LAMBDAIDEM_BEARER" placeholder:"TOKEN" help:"A bearer token."`
	Concurrency int           `default:"8" help:"How many copies to send at once, from 2 to 100."`
	Timeout     time.Duration `default:"35s" help:"How long to wait for each response."`
	Yes         bool          `short:"y" help:"Do not ask."`
}

func (c *canaryCommand) Help() string {
	return `THE REQUESTS ARE REAL. An endpoint that keeps the contract does the work twice, once for each of two new keys. One that does not may do it for every request. Use a test account.

Example:

	lambdaidem canary https://api.example.com/payments --sigv4 -d @payment.json

The checks:

	first         the request gets a 2xx
	again         the same key gets the same status and body, with
	              Idempotent-Replayed: true
	changed body  the same key with another body gets 422; under
	              FingerprintFields, give that body in --changed-data
	at once       of several copies with a new key, one runs, and the rest are
	              replayed or get 409

It judges responses, and cannot see effects. Stops at the first check that does not pass. Exits with 1 if the contract is broken, and with 3 if the request itself does not succeed.`
}

func (c *canaryCommand) Run(a *app) error {
	if c.Concurrency < 2 || c.Concurrency > 100 {
		return misuse("--concurrency must be from 2 to 100")
	}
	e, err := c.endpoint(a)
	if err != nil {
		return err
	}
	a.say("warning: this really sends %s %s, up to %d times. A sound endpoint does the work twice; a broken one may do it every time.",
		c.Method, c.URL.Redacted(), c.Concurrency+3)
	if !c.Yes {
		if err := a.confirm("Send?"); err != nil {
			return err
		}
	}

	t := &trial{endpoint: e, key: newKey(), copies: c.Concurrency}
	var findings []finding
	for _, check := range []struct {
		name string
		run  func() finding
	}{{"first", t.sendFirst}, {"again", t.sendAgain}, {"changed body", t.sendChanged}, {"at once", t.sendAtOnce}} {
		f := check.run()
		f.Subject = check.name
		// Each further request to a broken endpoint may be another payment.
		if findings = append(findings, f); f.Level != levelOK {
			break
		}
	}
	return a.report(findings)
}

func newKey() string { return "canary-" + rand.Text() }

// trial is one run of the checks, in order.
type trial struct {
	*endpoint
	key    string
	copies int
	first  response
}

const fixGuard = "guard the handler with the adapter for its source, such as lambdaidem.APIGatewayV2, and see that the Idempotency-Key header reaches it"

func found(l level, fix, format string, args ...any) finding {
	return finding{Level: l, Detail: fmt.Sprintf(format, args...), Fix: fix}
}

func (t *trial) sendFirst() finding {
	t.first = t.send(t.key, t.body)
	switch r := t.first; {
	case !r.succeeded():
		return found(levelUnknown, "give a request that succeeds, with --sigv4 or --bearer if it needs a caller", "%v", r)
	case r.replayed:
		return found(levelProblem, "take the key from the Idempotency-Key header", "a new key got a replay")
	}
	return found(levelOK, "", "%d for the key %s", t.first.status, t.key)
}

func (t *trial) sendAgain() finding {
	switch r := t.send(t.key, t.body); {
	case r.saysNothing():
		return found(levelUnknown, "", "%v", r)
	case !r.sameAs(t.first):
		return found(levelProblem, fixGuard, "got %v, but the first got %v", r, t.first)
	case !r.replayed:
		return found(levelProblem, fixGuard, "the same answer, but without Idempotent-Replayed: true, so the handler may have run again")
	}
	return found(levelOK, "", "the first answer was replayed")
}

func (t *trial) sendChanged() finding {
	switch r := t.send(t.key, t.changed); {
	case r.saysNothing():
		return found(levelUnknown, "", "%v", r)
	case r.status != http.StatusUnprocessableEntity:
		return found(levelProblem, "compare the body too; if only some fields are compared on purpose, change one of them in --changed-data",
			"got %v, not 422", r)
	}
	return found(levelOK, "", "refused with 422")
}

func (t *trial) sendAtOnce() finding {
	key, responses := newKey(), make([]response, t.copies)
	var all sync.WaitGroup
	for i := range responses {
		all.Go(func() { responses[i] = t.send(key, t.body) })
	}
	all.Wait()
	if !slices.ContainsFunc(responses, response.succeeded) {
		return found(levelUnknown, "give a request that can succeed twice, under two keys", "no copy succeeded; one got %v", responses[0])
	}

	var ran, replayed, silent []response
	for _, r := range responses {
		switch {
		case r.saysNothing():
			silent = append(silent, r)
		case r.succeeded() && r.replayed:
			replayed = append(replayed, r)
		case r.succeeded():
			ran = append(ran, r)
		case r.status != http.StatusConflict:
			return found(levelProblem, "answer 409 while the first request runs", "a copy got %v", r)
		}
	}
	switch {
	case len(ran) > 1:
		return found(levelProblem, "claim the key with one conditional write, in a store that all instances share", "%d of %d copies ran", len(ran), t.copies)
	case len(silent) > 0:
		return found(levelUnknown, "try a lower --concurrency", "a copy got %v", silent[0])
	case len(ran) == 0:
		return found(levelProblem, "mark only duplicates with Idempotent-Replayed", "a new key got only replays")
	}
	for _, r := range replayed {
		if !r.sameAs(ran[0]) {
			return found(levelProblem, "replay the stored answer", "a copy got %v, but the one that ran got %v", r, ran[0])
		}
	}
	return found(levelOK, "", "of %d copies 1 ran, %d were replayed and %d got 409", t.copies, len(replayed), t.copies-1-len(replayed))
}

// response is what the checks see of one exchange.
type response struct {
	err      error
	status   int
	replayed bool
	body     []byte
}

func (r response) succeeded() bool        { return r.err == nil && r.status/100 == 2 }
func (r response) sameAs(o response) bool { return r.status == o.status && bytes.Equal(r.body, o.body) }

// saysNothing reports whether the request may never have reached the handler's guard.
func (r response) saysNothing() bool {
	return r.err != nil || r.status == http.StatusTooManyRequests || r.status == http.StatusServiceUnavailable
}

func (r response) String() string {
	if r.err != nil {
		return r.err.Error()
	}
	return fmt.Sprintf("%d %s", r.status, excerpt(string(bytes.TrimSpace(r.body))))
}
