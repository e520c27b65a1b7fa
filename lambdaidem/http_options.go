package lambdaidem

import (
	"context"
	"net/http"
	"net/url"

	"github.com/lambdaidem/toolkit/internal/httpx"
)

// Request is the same view of every HTTP source, for the functions in
// [HTTPOptions]. They must not change it.
type Request struct {
	// Method is in upper case. Path is as the source gave it, percent-encoded.
	Method, Path string
	// Query is decoded.
	Query url.Values
	// Header has canonical names, and holds the cookies too.
	Header http.Header
	// Body is decoded from base64, and otherwise as it was sent.
	Body []byte
	// Event is the source's own event, or the *http.Request.
	Event any

	caller func() httpx.Caller
}

// HTTPOptions adjusts an HTTP adapter. Nil means all defaults.
type HTTPOptions struct {
	// Scope says whose key this is, such as a user's ID. A replay skips the
	// handler and its login check, so Scope must verify what it returns. An error
	// or an empty string is a 401, but a timeout or a network error is a 503. Errors
	// are logged.
	//
	// The default joins every identity that was verified: IAM ARN, Cognito
	// identity, token issuer and subject, authorizer principal, client
	// certificate. If there is none the answer is 500, and the fix is logged. What all
	// users may share counts as none: an API key, CloudFront's role, an identity pool's
	// role without the user's own identity, and a certificate behind an authorizer that
	// names nobody.
	//
	// Under the default, a key is neither run nor replayed, but gets a 409, if it comes
	// again from another session of its IAM role, or with another host, stage, Lambda
	// authorizer's context, or header or claim whose name suggests a tenant or a user, such
	// as X-Tenant-Id or org_id. If anything else tells your callers apart, set Scope.
	Scope func(context.Context, Request) (string, error)

	// Key returns the request's key, or "" if it has none. An error is a 400 or, as
	// for Scope, a 503, and is logged. Key is asked about POST, PATCH, PUT and DELETE,
	// and about any other request that has a body. The default reads the
	// Idempotency-Key header.
	Key func(context.Context, Request) (string, error)

	// FingerprintFields are the only paths of a JSON body or a form to compare between
	// duplicates. Method, path and query always count. The default is the whole
	// body, which is also compared if it has none of them. In a form, data.id names the
	// field data[id] or data.id, or the id in a field data that holds JSON; data takes in
	// all of those.
	FingerprintFields []string

	// KeyOnly takes any request of the same caller with a known key for a duplicate,
	// whatever its method, path, query and body.
	KeyOnly bool

	// OptionalKey lets a POST or PATCH with no key through, unguarded. The
	// default is a 400.
	OptionalKey bool

	// Skip, if it returns true, lets a request through as if there were no guard. It is
	// asked before Key and Scope, and its Request has no Body.
	Skip func(Request) bool

	// WriteProblem writes the answers that do not come from the handler, so that they can
	// have the API's own format and CORS headers. The default is application/problem+json.
	//
	// If it writes no body, the default follows, made from p as WriteProblem left it. The
	// status is p's unless it writes another 4xx or 5xx. The Request has no Body if that
	// has not been read.
	WriteProblem func(w http.ResponseWriter, r Request, p *Problem)

	// Gateway gives [Middleware] the caller whom AWS verified, and the invocation's deadline
	// and request ID. The other adapters have them from their event.
	Gateway Gateway

	webhook bool
}

// Webhook returns the options for a webhook, which you may go on to change. verify checks
// the request's signature, and returns the ID of its event.
//
// Every request is verified, whatever its method; use Skip for a provider's handshake. An
// error or an empty ID is a 400, and the store is not touched. The body and the query are
// not compared. Only a 2xx is stored: after any other response, or a [*Failure] from the
// handler, a redelivery runs again. The Failure of a StageOr is stored as always.
//
// An ID that comes again on another path gets a 409, since it may be for another handler or
// from another sender. Give each webhook a guard with its own name, or a Scope that names it.
func Webhook(verify func(context.Context, Request) (id string, err error)) *HTTPOptions {
	if verify == nil {
		panic("lambdaidem.Webhook: the function that verifies is nil")
	}
	return &HTTPOptions{Scope: Public, Key: verify, KeyOnly: true, webhook: true}
}
