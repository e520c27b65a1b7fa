package lambdaidem

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/internal/httpx"
)

// ALB is [APIGateway] for the target of an Application Load Balancer, with or
// without multi-value headers. It panics without a Scope of your own, or Public, as
// the event names no verified caller. Without multi-value headers the event has only the
// last of a repeated header or parameter, so only that one is compared.
func ALB(g *Guard, h func(context.Context, events.ALBTargetGroupRequest) (events.ALBTargetGroupResponse, error), o *HTTPOptions) func(context.Context, events.ALBTargetGroupRequest) (events.ALBTargetGroupResponse, error) {
	if o == nil || isVerifiedScope(o.Scope) {
		panic("lambdaidem.ALB: a load balancer's event names no verified caller: set HTTPOptions.Scope (to lambdaidem.Public if callers are anonymous)")
	}
	return httpSource[events.ALBTargetGroupRequest, events.ALBTargetGroupResponse]{
		name: "ALB",
		line: func(e *events.ALBTargetGroupRequest) (string, string) { return e.HTTPMethod, e.Body },
		event: func(e *events.ALBTargetGroupRequest) httpEvent {
			layout := httpx.Single
			if e.MultiValueHeaders != nil {
				layout = httpx.Multi
			}
			return httpEvent{
				path: e.Path, rawQuery: albQuery(httpQuery(e.QueryStringParameters, e.MultiValueQueryStringParameters)),
				header: httpx.Header(e.Headers, e.MultiValueHeaders), base64: e.IsBase64Encoded,
				caller: func() httpx.Caller { return httpx.Caller{} }, layout: layout,
			}
		},
		from: func(r events.ALBTargetGroupResponse) httpx.Response {
			return httpx.Response{Status: r.StatusCode, Description: r.StatusDescription, Single: r.Headers, Multi: r.MultiValueHeaders, Body: r.Body, Base64: r.IsBase64Encoded}
		},
		to: func(r *httpx.Response) events.ALBTargetGroupResponse {
			return events.ALBTargetGroupResponse{StatusCode: r.Status, StatusDescription: r.Description, Headers: r.Single, MultiValueHeaders: r.Multi, Body: r.Body, IsBase64Encoded: r.Base64}
		},
	}.wrap(g, h, o)
}

// albQuery joins parameters that ALB has split but left percent-encoded.
func albQuery(parameters map[string][]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		for _, value := range parameters[name] {
			pairs = append(pairs, name+"="+value)
		}
	}
	return strings.Join(pairs, "&")
}
