package lambdaidem_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"github.com/google/go-cmp/cmp"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/lambdaidem"
)

// httpRaw sends an event as JSON to a handler that answers 201, and returns the status.
func httpRaw[E, R any](wrap func(*lambdaidem.Guard, func(context.Context, E) (R, error), *lambdaidem.HTTPOptions) func(context.Context, E) (R, error)) func(*httpAPI, string) int {
	return func(a *httpAPI, text string) int {
		var event E
		if err := json.Unmarshal([]byte(text), &event); err != nil {
			a.Fatal(err)
		}
		response, err := wrap(a.guard(), func(context.Context, E) (r R, _ error) {
			return r, json.Unmarshal([]byte(`{"statusCode":201}`), &r)
		}, &a.options)(a.Context(), event)
		var got struct{ StatusCode int }
		if data, _ := json.Marshal(response); err != nil || json.Unmarshal(data, &got) != nil {
			a.Fatal(err)
		}
		return got.StatusCode
	}
}

// The scopes are part of every record's ID: if one changes, a retry runs again.
func TestHTTPDefaultScopeIsFrozen(t *testing.T) {
	const (
		cert    = `"clientCert":{"clientCertPem":"unreadable","subjectDN":"CN=a","issuerDN":"CN=ca"}`
		certID  = `cert="182335b3e17f6bd40c037b839c5138b633a53d7fab275967d2b08241d0f59ec7"`
		poolARN = "arn:aws:sts::1:assumed-role/r/CognitoIdentityCredentials"
	)
	rest, v2, url := httpRaw(lambdaidem.APIGateway), httpRaw(lambdaidem.APIGatewayV2), httpRaw(lambdaidem.FunctionURL)
	for _, c := range []struct {
		send           func(*httpAPI, string) int
		context, scope string // no scope: refused
	}{
		{rest, `"identity":{"userArn":"arn:a"}`, `iam="arn:a"`},
		{rest, `"identity":{"userArn":"` + poolARN + `","cognitoIdentityId":"eu:1"}`, `iam="` + poolARN + `" cognito="eu:1"`},
		{rest, `"authorizer":{"claims":{"iss":"https://i","sub":"é\" x","exp":1}}`, `iss="https://i" sub="\u00e9\" x"`},
		{rest, `"authorizer":{"principalId":"p","integrationLatency":3},"identity":{` + cert + `}`, `principal="p" ` + certID},
		{rest, `"authorizer":{"claims":null,"scopes":null},"identity":{` + cert + `}`, certID},
		{rest, `"identity":{"apiKey":"a","apiKeyId":"b","sourceIp":"127.0.0.1"}`, ""},
		{rest, `"authorizer":{"claims":{"iss":"https://i"}}`, ""},
		{v2, `"authorizer":{"iam":{"userArn":"arn:a"}}`, `iam="arn:a"`},
		{v2, `"authorizer":{"iam":{"userArn":"` + poolARN + `","cognitoIdentity":{"identityId":"eu:1"}}}`, `iam="` + poolARN + `" cognito="eu:1"`},
		{v2, `"authorizer":{"jwt":{"claims":{"iss":"i","sub":"s"}}},"authentication":{` + cert + `}`, `iss="i" sub="s" ` + certID},
		{v2, `"authentication":{` + cert + `}`, certID},
		{v2, `"authorizer":{"lambda":{"user":"u"}}`, ""},
		{v2, `"authorizer":{"lambda":{"user":"u"}},"authentication":{` + cert + `}`, ""},
		{url, `"authorizer":{"iam":{"userArn":"arn:a"}}`, `iam="arn:a"`},
		{url, `"authorizer":{"iam":{"userArn":"` + poolARN + `"}}`, ""},
	} {
		a := newHTTPAPI(t, "", nil)
		a.options.Scope = nil
		status := c.send(a, `{"httpMethod":"POST","headers":{"idempotency-key":"k"},"requestContext":{"http":{"method":"POST"},`+c.context+`}}`)
		_, err := a.guard().Lookup(t.Context(), lambdaidem.JoinKey(c.scope, "k"))
		if c.scope == "" && status != 500 || c.scope != "" && (status != 201 || err != nil) {
			t.Errorf("%s: status %d; under the scope %q: %v", c.context, status, c.scope, err)
		}
	}
}

// httpInvoke sends an event as JSON, and says whether the handler ran and the invocation failed.
func httpInvoke[E, R any](wrap func(*lambdaidem.Guard, func(context.Context, E) (R, error), *lambdaidem.HTTPOptions) func(context.Context, E) (R, error)) func(*httpAPI, []byte) (bool, error) {
	return func(a *httpAPI, text []byte) (ran bool, err error) {
		var event E
		if err = json.Unmarshal(text, &event); err == nil {
			_, err = wrap(a.guard(), func(context.Context, E) (r R, _ error) { ran = true; return r, nil }, &a.options)(a.Context(), event)
		}
		return ran, err
	}
}

// The events are the samples of aws-lambda-go, less the HTTP requests in an adapter's own shape.
func TestHTTPEventOfAnotherSourceFailsTheInvocation(t *testing.T) {
	module, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/aws/aws-lambda-go").Output()
	rig.Must(t, err)
	samples, _ := filepath.Glob(filepath.Join(strings.TrimSpace(string(module)), "events", "testdata", "*.json"))
	if len(samples) < 100 {
		t.Fatalf("found only %d sample events", len(samples))
	}
	v1, v2 := regexp.MustCompile(`^(alb-.*request|apigw-(request|restapi|.*-type-request|.*v1-request|websocket))`), regexp.MustCompile(`^(apigw-v2-.*(v2-request|request-)|apigw-v2-request|lambda-urls-request)`)
	for name, adapter := range map[string]struct {
		invoke func(*httpAPI, []byte) (bool, error)
		own    *regexp.Regexp
	}{
		"APIGateway": {httpInvoke(lambdaidem.APIGateway), v1}, "ALB": {httpInvoke(lambdaidem.ALB), v1},
		"APIGatewayV2": {httpInvoke(lambdaidem.APIGatewayV2), v2}, "FunctionURL": {httpInvoke(lambdaidem.FunctionURL), v2},
	} {
		a := newHTTPAPI(t, "", nil)
		a.options.OptionalKey = true
		for _, sample := range samples {
			event, err := os.ReadFile(sample)
			rig.Must(t, err)
			if ran, err := adapter.invoke(a, event); !adapter.own.MatchString(filepath.Base(sample)) && (ran || err == nil) {
				t.Errorf("%s on %s: ran %t, with the error %v", name, filepath.Base(sample), ran, err)
			}
		}
		if _, err := adapter.invoke(a, []byte(`{"Records":[]}`)); err == nil || !strings.Contains(err.Error(), "another source") {
			t.Errorf("%s does not name the cause: %v", name, err)
		}
	}
}

func TestHTTPBodyThatIsNotTheBase64ItClaimsIs400(t *testing.T) {
	const event = `{"httpMethod":"POST","headers":{"idempotency-key":"k"},"body":"{}","isBase64Encoded":true}`
	if status := httpRaw(lambdaidem.APIGateway)(newHTTPAPI(t, "", nil), event); status != 400 {
		t.Errorf("got %d", status)
	}
}

func TestHTTPReplayHasTheShapeThatTheHandlerGave(t *testing.T) {
	a := newHTTPAPI(t, "", nil)
	want := events.ALBTargetGroupResponse{StatusCode: 201, StatusDescription: "201 Made", Headers: map[string]string{"x-lower": "1"}, Body: "dGV4dA==", IsBase64Encoded: true}
	h := lambdaidem.ALB(a.guard(), func(context.Context, events.ALBTargetGroupRequest) (events.ALBTargetGroupResponse, error) {
		return want, nil
	}, &a.options)
	event := events.ALBTargetGroupRequest{HTTPMethod: "POST", Headers: map[string]string{"idempotency-key": "k"}}
	_, _ = h(t.Context(), event)
	got, err := h(t.Context(), event)
	want.Headers["Idempotent-Replayed"] = "true"
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
	if got, _ := h(t.Context(), events.ALBTargetGroupRequest{HTTPMethod: "POST"}); got.StatusDescription != "400 Bad Request" {
		t.Errorf("the guard's own answer is %+v", got)
	}
}
