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
}

// HTTPOptions adjusts an HTTP adapter. Nil means all defaults.
type HTTPOptions struct {
	// Scope says whose key this is, such as a user's ID. A replay skips the
	// handler and its login check, so Scope must verify what it returns. An error
	// or an empty string is a 401.
	//
	// The default joins every identity that was verified: IAM ARN, Cognito
	// identity, token issuer and subject, authorizer principal, client
	// certificate. If there is none the answer is 500, and the fix is logged.
	Scope func(context.Context, Request) (string, error)

	// Key returns the request's key, or "" if it has none. An error is a 400. A
	// webhook checks its signature here and returns the event's ID. The default
	// reads the Idempotency-Key header.
	Key func(context.Context, Request) (string, error)

	// FingerprintFields are the only paths of a JSON body to compare between
	// duplicates. Method, path and query always count. The default is the whole
	// body, which is also compared if it has none of them.
	FingerprintFields []string

	// KeyOnly takes any request of the same caller with a known key for a duplicate,
	// whatever its method, path, query and body.
	KeyOnly bool

	// OptionalKey lets a POST or PATCH with no key through, unguarded. The
	// default is a 400.
	OptionalKey bool
}

// Public is a Scope for endpoints whose callers are anonymous. Whoever repeats a
// request and its key gets its response.
func Public(context.Context, Request) (string, error) { return httpx.Public, nil }
