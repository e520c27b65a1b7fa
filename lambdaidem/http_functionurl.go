package lambdaidem

import (
	"cmp"
	"context"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/internal/httpx"
)

// FunctionURL is [APIGateway] for a function URL with buffered responses. It
// needs a Scope unless the URL's auth type is AWS_IAM and callers sign for
// themselves. CloudFront's origin access control signs for all, and counts as no identity.
func FunctionURL(g *Guard, h func(context.Context, events.LambdaFunctionURLRequest) (events.LambdaFunctionURLResponse, error), o *HTTPOptions) func(context.Context, events.LambdaFunctionURLRequest) (events.LambdaFunctionURLResponse, error) {
	return httpSource[events.LambdaFunctionURLRequest, events.LambdaFunctionURLResponse]{
		name: "FunctionURL",
		line: func(e *events.LambdaFunctionURLRequest) (string, string) { return e.RequestContext.HTTP.Method, e.Body },
		event: func(e *events.LambdaFunctionURLRequest) httpEvent {
			return httpEvent{
				path: cmp.Or(e.RawPath, e.RequestContext.HTTP.Path), rawQuery: httpQueryV2(e.RawQueryString, e.QueryStringParameters),
				header: httpHeaderV2(e.Headers, e.Cookies), base64: e.IsBase64Encoded,
				caller: func() httpx.Caller { return urlCaller(&e.RequestContext) }, layout: httpx.Single,
			}
		},
		from: func(r events.LambdaFunctionURLResponse) httpx.Response {
			return httpx.Response{Status: r.StatusCode, Single: r.Headers, Body: r.Body, Base64: r.IsBase64Encoded}
		},
		to: func(r *httpx.Response) events.LambdaFunctionURLResponse {
			return events.LambdaFunctionURLResponse{StatusCode: r.Status, Headers: r.Single, Body: r.Body, IsBase64Encoded: r.Base64}
		},
	}.wrap(g, h, o)
}

func urlCaller(c *events.LambdaFunctionURLRequestContext) httpx.Caller {
	caller := httpx.Caller{Host: c.DomainName}
	if a := c.Authorizer; a != nil && a.IAM != nil {
		caller.IAM = a.IAM.UserARN
	}
	return caller
}
