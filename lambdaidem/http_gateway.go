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
	caller     httpx.Caller
	invocation *lambdacontext.LambdaContext // nil if the request's context has it already
	deadline   time.Time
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
		if event, ok := get(r.Context()); ok {
			switch e := any(event).(type) {
			case events.APIGatewayProxyRequestContext:
				a.caller = restCaller(&e)
			case events.APIGatewayV2HTTPRequestContext:
				a.caller = v2Caller(&e)
			case *events.LambdaFunctionURLRequest:
				a.caller = urlCaller(&e.RequestContext)
			}
		}
		return a, nil
	}}
}

// WebAdapter is the Gateway of AWS Lambda Web Adapter, 0.7.2 or later. It takes the
// caller, the deadline, the request ID and the tenant from the headers that the adapter
// sets. Use it only where every request comes through the adapter: anywhere else, a
// client could send those headers and pass for any caller.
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
		a.caller = restCaller(&v1)
	} else {
		err = cmp.Or(err, jsonHeader(r, requestContext, &v2))
		a.caller = v2Caller(&v2)
	}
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

// arrive returns the request's caller, and its context with all that the gateway knows.
func (g Gateway) arrive(r *http.Request) (func() httpx.Caller, context.Context, context.CancelFunc, error) {
	ctx, cancel := r.Context(), func() {}
	if g.open == nil {
		return func() httpx.Caller { return httpx.Caller{Certificate: httpx.PeerCertificate(r.TLS), Host: r.Host} }, ctx, cancel, nil
	}
	a, err := g.open(r)
	if err != nil {
		return nil, ctx, cancel, err
	}
	if a.invocation != nil {
		ctx = lambdacontext.NewContext(ctx, a.invocation)
	}
	if !a.deadline.IsZero() {
		ctx, cancel = context.WithDeadline(ctx, a.deadline)
	}
	return func() httpx.Caller { return a.caller }, ctx, cancel, nil
}
