package lambdaidem

import (
	"context"
	"fmt"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/internal/httpx"
)

// APIGateway guards the handler of a REST API, or of an HTTP API with payload
// format 1.0, by the Idempotency-Key header.
//
// POST and PATCH need a key; PUT and DELETE are guarded if they have one; other
// methods pass through. A duplicate gets the first response, without its cookies
// and with Idempotent-Replayed: true, or 409 while the first is running. The same
// key on another request gets 422, and 503 means that the store failed.
//
// A [*Failure] from h is stored and answered with its Status. Any other error, and a
// status of 5xx, 401, 403, 408, 409, 425, 429 or 499, is passed on and releases the key.
// So does any 4xx once h's context has ended. The work is then in doubt, as it is after
// 500, 502 or 504, and after the stock 503 or 408 of a timeout in net/http, echo or gin.
//
// Unless h staged a write or ran a step, the key is also released by a 405, and by a 404
// with the stock text of net/http, chi, gin or echo: the route may yet be deployed. Any
// other status is stored; from 400 up it counts as a failure, and so does not commit the
// writes staged for success.
//
// A replay is decompressed if its client does not accept the stored gzip, deflate or zstd;
// for any other coding that is a 409. If the response allowed one CORS origin, the replay
// allows the retry's, which has passed a preflight in order to send Idempotency-Key.
//
// An event of another source is an error. APIGateway panics if the options cannot work.
func APIGateway(g *Guard, h func(context.Context, events.APIGatewayProxyRequest) (events.APIGatewayProxyResponse, error), o *HTTPOptions) func(context.Context, events.APIGatewayProxyRequest) (events.APIGatewayProxyResponse, error) {
	return httpSource[events.APIGatewayProxyRequest, events.APIGatewayProxyResponse]{
		name: "APIGateway",
		line: func(e *events.APIGatewayProxyRequest) (string, string) { return e.HTTPMethod, e.Body },
		event: func(e *events.APIGatewayProxyRequest) httpEvent {
			return httpEvent{
				path: e.Path, rawQuery: httpQuery(e.QueryStringParameters, e.MultiValueQueryStringParameters).Encode(),
				header: httpx.Header(e.Headers, e.MultiValueHeaders), base64: e.IsBase64Encoded,
				caller: func() httpx.Caller { return restCaller(&e.RequestContext) }, layout: httpx.Both,
			}
		},
		from: func(r events.APIGatewayProxyResponse) httpx.Response {
			return httpx.Response{Status: r.StatusCode, Single: r.Headers, Multi: r.MultiValueHeaders, Body: r.Body, Base64: r.IsBase64Encoded}
		},
		to: func(r *httpx.Response) events.APIGatewayProxyResponse {
			return events.APIGatewayProxyResponse{StatusCode: r.Status, Headers: r.Single, MultiValueHeaders: r.Multi, Body: r.Body, IsBase64Encoded: r.Base64}
		},
	}.wrap(g, h, o)
}

// restCaller leaves out the API key, which meters use and is often shared.
func restCaller(c *events.APIGatewayProxyRequestContext) httpx.Caller {
	caller := httpx.Caller{IAM: c.Identity.UserArn, Cognito: c.Identity.CognitoIdentityID, Host: c.DomainName, Stage: c.Stage}
	for _, value := range c.Authorizer {
		caller.Authorized = caller.Authorized || value != nil
	}
	if caller.Principal, _ = c.Authorizer["principalId"].(string); caller.Principal != "" {
		caller.Context = c.Authorizer
	}
	switch claims := c.Authorizer["claims"].(type) {
	case map[string]any:
		caller.Issuer, _ = claims["iss"].(string)
		caller.Subject, _ = claims["sub"].(string)
		caller.Claims = make(map[string]string, len(claims))
		for name, value := range claims {
			caller.Claims[name] = fmt.Sprint(value)
		}
	case map[string]string:
		caller.Issuer, caller.Subject, caller.Claims = claims["iss"], claims["sub"], claims
	}
	if cert := c.Identity.ClientCert; cert != nil {
		caller.Certificate = httpx.GatewayCertificate(cert.ClientCertPem, cert.IssuerDN, cert.SubjectDN)
	}
	return caller
}
