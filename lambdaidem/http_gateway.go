package lambdaidem

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambdacontext"

	"github.com/lambdaidem/toolkit/internal/httpx"
	"github.com/lambdaidem/toolkit/internal/payload"
)

// Gateway tells [Middleware] what AWS knows of a request that began as a Lambda event.
// Make one with [GatewayFrom] or [WebAdapter]. The zero Gateway knows nothing.
type Gateway struct {
	open func(*http.Request) (arrival, error)
}

// arrival is what a gateway says of one request.
type arrival struct {
	caller     func() httpx.Caller          // put off, since a Scope of the user's has no need of it
	invocation *lambdacontext.LambdaContext // nil if the request's context has it already
	deadline   time.Time
	notHTTP    bool // it is another source's event, which the gateway has made a request of
}

// GatewayFrom is the Gateway of a library that keeps the event in the request's context.
// Pass it that library's getter:
//
//	core.GetAPIGatewayContextFromContext   // aws-lambda-go-api-proxy, REST API
//	core.GetAPIGatewayV2ContextFromContext // aws-lambda-go-api-proxy, HTTP API or function URL
//	lambdaurl.RequestFromContext
//
// The default scope is then that of the adapter for the same event. With
// aws-lambda-go-api-proxy, start the function with ProxyWithContext: Proxy drops the
// context, and with it the caller and the deadline.
func GatewayFrom[E events.APIGatewayProxyRequestContext | events.APIGatewayV2HTTPRequestContext | *events.LambdaFunctionURLRequest](get func(context.Context) (E, bool)) Gateway {
	if get == nil {
		panic("lambdaidem.GatewayFrom: the getter is nil")
	}
	return Gateway{func(r *http.Request) (a arrival, _ error) {
		a.caller = func() httpx.Caller {
			if event, ok := get(r.Context()); ok {
				switch e := any(event).(type) {
				case events.APIGatewayProxyRequestContext:
					return restCaller(&e)
				case events.APIGatewayV2HTTPRequestContext:
					return v2Caller(&e)
				case *events.LambdaFunctionURLRequest:
					return urlCaller(&e.RequestContext)
				}
			}
			return httpx.Caller{}
		}
		return a, nil
	}}
}

// WebAdapter is the Gateway of AWS Lambda Web Adapter, 0.7.2 or later. It takes the
// caller, the deadline, the request ID and the tenant from the headers that the adapter
// sets. Use it only where every request comes through the adapter: anywhere else, a
// client could send those headers and pass for any caller.
//
// The adapter posts the events of other sources, such as SQS, to a route of yours. Unless
// HTTPOptions.Key is set they pass unguarded, with the deadline: guard them in that route,
// with their own adapter.
func WebAdapter() Gateway { return Gateway{openWebAdapter} }

func openWebAdapter(r *http.Request) (a arrival, err error) {
	var invocation struct {
		RequestID string `json:"request_id"`
		Deadline  int64  `json:"deadline"`
		Function  string `json:"invoked_function_arn"`
		Tenant    string `json:"tenant_id"`
	}
	var v1 events.APIGatewayProxyRequestContext
	var v2 events.APIGatewayV2HTTPRequestContext
	const requestContext = "X-Amzn-Request-Context"
	err = cmp.Or(jsonHeader(r, "X-Amzn-Lambda-Context", &invocation), jsonHeader(r, requestContext, &v1))
	if v1.HTTPMethod != "" {
		a.caller = func() httpx.Caller { return restCaller(&v1) }
	} else {
		err = cmp.Or(err, jsonHeader(r, requestContext, &v2))
		a.caller = func() httpx.Caller { return v2Caller(&v2) }
	}
	a.notHTTP = r.Header.Get(requestContext) == "null"
	if invocation.RequestID != "" {
		a.invocation = &lambdacontext.LambdaContext{AwsRequestID: invocation.RequestID, InvokedFunctionArn: invocation.Function, TenantID: invocation.Tenant}
	}
	if invocation.Deadline > 0 {
		a.deadline = time.UnixMilli(invocation.Deadline)
	}
	return a, err
}

// jsonHeader decodes a header, if the request has it.
func jsonHeader(r *http.Request, name string, into any) (err error) {
	switch values := r.Header[name]; len(values) {
	case 0:
	case 1:
		if err = json.Unmarshal([]byte(values[0]), into); err != nil {
			err = payload.Redact(err)
		}
	default: // an old adapter adds its own to the client's
		err = errors.New("it is repeated")
	}
	if err != nil {
		return fmt.Errorf("the header %s is not as Lambda Web Adapter 0.7.2 or later sets it: %w", name, err)
	}
	return nil
}

// arrive returns what is known of a request, and its context with all of that.
func (g Gateway) arrive(r *http.Request) (a arrival, ctx context.Context, cancel context.CancelFunc, err error) {
	ctx, cancel = r.Context(), func() {}
	if g.open == nil {
		a.caller = func() httpx.Caller { return httpx.Caller{Certificate: httpx.PeerCertificate(r.TLS), Host: r.Host} }
	} else if a, err = g.open(r); err != nil {
		return arrival{}, ctx, cancel, err
	}
	if a.invocation != nil {
		ctx = lambdacontext.NewContext(ctx, a.invocation)
	}
	if !a.deadline.IsZero() {
		ctx, cancel = context.WithDeadline(ctx, a.deadline)
	}
	return a, ctx, cancel, nil
}
