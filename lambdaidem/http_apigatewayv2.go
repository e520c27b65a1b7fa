package lambdaidem

import (
	"cmp"
	"context"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/internal/httpx"
)

// APIGatewayV2 is [APIGateway] for an HTTP API with payload format 2.0. Behind a
// Lambda authorizer it needs a Scope, as that format names no principal.
func APIGatewayV2(g *Guard, h func(context.Context, events.APIGatewayV2HTTPRequest) (events.APIGatewayV2HTTPResponse, error), o *HTTPOptions) func(context.Context, events.APIGatewayV2HTTPRequest) (events.APIGatewayV2HTTPResponse, error) {
	return httpSource[events.APIGatewayV2HTTPRequest, events.APIGatewayV2HTTPResponse]{
		name: "APIGatewayV2",
		line: func(e *events.APIGatewayV2HTTPRequest) (string, string) { return e.RequestContext.HTTP.Method, e.Body },
		event: func(e *events.APIGatewayV2HTTPRequest) httpEvent {
			return httpEvent{
				path: cmp.Or(e.RawPath, e.RequestContext.HTTP.Path), rawQuery: httpQueryV2(e.RawQueryString, e.QueryStringParameters),
				header: httpHeaderV2(e.Headers, e.Cookies), base64: e.IsBase64Encoded,
				caller: func() httpx.Caller { return v2Caller(&e.RequestContext) }, layout: httpx.Single,
			}
		},
		from: func(r events.APIGatewayV2HTTPResponse) httpx.Response {
			return httpx.Response{Status: r.StatusCode, Single: r.Headers, Multi: r.MultiValueHeaders, Body: r.Body, Base64: r.IsBase64Encoded}
		},
		to: func(r *httpx.Response) events.APIGatewayV2HTTPResponse {
			return events.APIGatewayV2HTTPResponse{StatusCode: r.Status, Headers: r.Single, MultiValueHeaders: r.Multi, Body: r.Body, IsBase64Encoded: r.Base64}
		},
	}.wrap(g, h, o)
}

func v2Caller(c *events.APIGatewayV2HTTPRequestContext) httpx.Caller {
	cert, a := c.Authentication.ClientCert, c.Authorizer
	caller := httpx.Caller{Certificate: httpx.GatewayCertificate(cert.ClientCertPem, cert.IssuerDN, cert.SubjectDN), Authorized: a != nil, Host: c.DomainName, Stage: c.Stage}
	if a != nil && a.IAM != nil {
		caller.IAM, caller.Cognito = a.IAM.UserARN, a.IAM.CognitoIdentity.IdentityID
	}
	if a != nil && a.JWT != nil {
		caller.Issuer, caller.Subject, caller.Claims = a.JWT.Claims["iss"], a.JWT.Claims["sub"], a.JWT.Claims
	}
	return caller
}
