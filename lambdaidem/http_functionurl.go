package lambdaidem

import (
	"cmp"
	"context"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/internal/httpx"
)

// FunctionURL is [APIGateway] for a function URL with buffered responses. It
// needs a Scope unless the URL's auth type is AWS_IAM and callers sign for
// themselves: behind CloudFront, all of them have CloudFront's identity.
func FunctionURL(g *Guard, h func(context.Context, events.LambdaFunctionURLRequest) (events.LambdaFunctionURLResponse, error), o *HTTPOptions) func(context.Context, events.LambdaFunctionURLRequest) (events.LambdaFunctionURLResponse, error) {
	return httpSource[events.LambdaFunctionURLRequest, events.LambdaFunctionURLResponse]{
		name:   "FunctionURL",
		method: func(e *events.LambdaFunctionURLRequest) string { return e.RequestContext.HTTP.Method },
		event: func(e *events.LambdaFunctionURLRequest) httpEvent {
			return httpEvent{
				path: cmp.Or(e.RawPath, e.RequestContext.HTTP.Path), rawQuery: httpQueryV2(e.RawQueryString, e.QueryStringParameters),
				header: httpHeaderV2(e.Headers, e.Cookies), body: e.Body, base64: e.IsBase64Encoded,
				caller: func() httpx.Caller { return urlCaller(e.RequestContext.Authorizer) }, layout: httpx.Single,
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

func urlCaller(a *events.LambdaFunctionURLRequestContextAuthorizerDescription) httpx.Caller {
	if a == nil || a.IAM == nil {
		return httpx.Caller{}
	}
	return httpx.Caller{IAM: a.IAM.UserARN}
}
