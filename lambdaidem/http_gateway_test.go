package lambdaidem_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/aws/aws-lambda-go/lambdaurl"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
)

// throughWebAdapter adds the headers of Lambda Web Adapter, for an invocation with 3 seconds left.
func throughWebAdapter(requestContext, tenant string) func(*http.Request) {
	return func(r *http.Request) {
		r.Header.Add("x-amzn-request-context", requestContext)
		r.Header.Add("x-amzn-lambda-context", fmt.Sprintf(`{"request_id":"r-1","deadline":%d,"invoked_function_arn":"arn:f","xray_trace_id":null,`+
			`"client_context":null,"identity":null,"tenant_id":%s,"env_config":{"function_name":"f","memory":128}}`, time.Now().Add(3*time.Second).UnixMilli(), tenant))
	}
}

const webAdapterJWT = `{"routeKey":"$default","stage":"$default","domainName":"api.test","timeEpoch":1,"authentication":null,` +
	`"authorizer":{"jwt":{"claims":{"iss":"i","sub":"s"},"scopes":null},"lambda":{}},"http":{"method":"POST","path":"/"}}`

func TestWebAdapterGivesMiddlewareTheCallerTheDeadlineAndTheRequestID(t *testing.T) {
	for scope, requestContext := range map[string]string{
		`iss="i" sub="s"`: webAdapterJWT,
		`iam="arn:a"`:     `{"authorizer":{"iam":{"userArn":"arn:a","cognitoIdentity":null}},"http":{"method":"POST"}}`,
		`principal="p"`:   `{"httpMethod":"POST","identity":{"userArn":null},"authorizer":{"principalId":"p","iam":"its own field"}}`,
	} {
		synctest.Test(t, func(t *testing.T) {
			a := newHTTPAPI(t, "", nil)
			a.options = lambdaidem.HTTPOptions{Gateway: lambdaidem.WebAdapter()}
			h := a.middleware(func(w http.ResponseWriter, r *http.Request) {
				deadline, _ := r.Context().Deadline()
				fmt.Fprint(w, time.Until(deadline))
			})
			w := httpPost(t.Context(), h, nil, throughWebAdapter(requestContext, "null"))
			record, err := a.guard().Lookup(t.Context(), lambdaidem.JoinKey(scope, "k"))
			if w.Body.String() != "2.5s" || err != nil || record.RequestID != "r-1" {
				t.Errorf("%s: the handler had %s, under the request ID %q (%v)", scope, w.Body, record.RequestID, err)
			}
		})
	}
}

func TestWebAdapterKeepsLambdasTenantsApart(t *testing.T) {
	a := newHTTPAPI(t, "", nil)
	a.options.Gateway = lambdaidem.WebAdapter()
	h := a.middleware(func(w http.ResponseWriter, r *http.Request) {
		invocation, _ := lambdacontext.FromContext(r.Context())
		fmt.Fprint(w, invocation.TenantID)
	})
	for _, tenant := range []string{"a", "b"} {
		if w := httpPost(t.Context(), h, nil, throughWebAdapter(`{"elb":{"targetGroupArn":"arn:g"}}`, `"`+tenant+`"`)); w.Body.String() != tenant {
			t.Errorf("tenant %s got %d %s", tenant, w.Code, w.Body)
		}
	}
}

// The adapter would take a 400 for the function's result, and so acknowledge the event.
func TestWebAdaptersEventOfAnotherSourceReachesItsRouteUnlessKeyMustSeeIt(t *testing.T) {
	event := func(r *http.Request) {
		r.Header.Del("Idempotency-Key")
		throughWebAdapter("null", "null")(r)
	}
	route := func(w http.ResponseWriter, r *http.Request) {
		_, hasDeadline := r.Context().Deadline()
		_, guarded := lambdaidem.AttemptFrom(r.Context())
		fmt.Fprintf(w, "deadline %t, guarded %t", hasDeadline, guarded)
	}
	a := newHTTPAPI(t, "", nil)
	a.options = lambdaidem.HTTPOptions{Gateway: lambdaidem.WebAdapter()}
	if w := httpPost(t.Context(), a.middleware(route), nil, event); w.Body.String() != "deadline true, guarded false" {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
	a.options.Key = func(context.Context, lambdaidem.Request) (string, error) { return "", errDown }
	if w := httpPost(t.Context(), a.middleware(route), nil, event); w.Code != 400 {
		t.Errorf("past a Key that refuses it, got %d %s", w.Code, w.Body)
	}
}

func TestWebAdaptersHeadersAreBelievedOnlyWhenAskedAndUnambiguous(t *testing.T) {
	adapter := throughWebAdapter(webAdapterJWT, "null")
	for cause, c := range map[string]struct {
		gateway lambdaidem.Gateway
		change  func(*http.Request)
	}{
		"HTTPOptions.Gateway":  {lambdaidem.Gateway{}, adapter},
		"no verified identity": {lambdaidem.WebAdapter(), nil},
		"it is repeated":       {lambdaidem.WebAdapter(), func(r *http.Request) { adapter(r); adapter(r) }},
		"incomplete JSON":      {lambdaidem.WebAdapter(), throughWebAdapter(`{"secret`, "null")},
	} {
		a := newHTTPAPI(t, "", nil)
		a.options = lambdaidem.HTTPOptions{Gateway: c.gateway}
		w := httpPost(t.Context(), a.middleware(func(http.ResponseWriter, *http.Request) { t.Error("the handler ran") }), nil, c.change)
		if log := a.log.String(); w.Code != 500 || !strings.Contains(log, cause) || strings.Contains(log, "secret") {
			t.Errorf("%s: got %d and logged %s", cause, w.Code, log)
		}
	}
}

func TestLambdaURLGivesMiddlewareTheCallerTheDeadlineAndTheRequestID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newHTTPAPI(t, "", nil)
		a.options = lambdaidem.HTTPOptions{Gateway: lambdaidem.GatewayFrom(lambdaurl.RequestFromContext)}
		function := lambdaurl.Wrap(a.middleware(func(w http.ResponseWriter, r *http.Request) {
			deadline, _ := r.Context().Deadline()
			fmt.Fprint(w, "run ", a.runs.Add(1), " with ", time.Until(deadline))
		}))
		ctx, cancel := context.WithTimeout(lambdacontext.NewContext(t.Context(), &lambdacontext.LambdaContext{AwsRequestID: "r-1"}), 3*time.Second)
		defer cancel()
		for _, c := range [][2]string{{"buyer", "run 1 with 2.5s"}, {"seller", "run 2 with 2.5s"}, {"buyer", "run 1 with 2.5s"}} {
			response, err := function(ctx, new(idemtest.Request{Caller: c[0], Key: "k"}.FunctionURL()))
			rig.Must(t, err)
			if body, _ := io.ReadAll(response.Body); string(body) != c[1] {
				t.Errorf("%s got %s, want %s", c[0], body, c[1])
			}
		}
		record, err := a.guard().Lookup(ctx, lambdaidem.JoinKey(`iam="`+idemtest.Request{Caller: "buyer"}.FunctionURL().RequestContext.Authorizer.IAM.UserARN+`"`, "k"))
		if err != nil || record.RequestID != "r-1" {
			t.Errorf("the record has the request ID %q (%v)", record.RequestID, err)
		}
	})
}
