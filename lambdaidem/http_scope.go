package lambdaidem

import (
	"context"
	"reflect"

	"github.com/lambdaidem/toolkit/internal/httpx"
	"github.com/lambdaidem/toolkit/internal/protocol"
)

// Public is a Scope for endpoints whose callers are anonymous. Whoever repeats a
// request and its key gets its response.
func Public(context.Context, Request) (string, error) { return httpx.Public, nil }

// ByRole is the default Scope, except that all the sessions of an IAM role are one
// caller. It suits a service whose instances retry each other's requests.
func ByRole(_ context.Context, r Request) (string, error) {
	role, _ := r.verified().Role()
	return role.Scope()
}

// BySession is the default Scope, except that each session of an IAM role is a caller
// with keys of its own. It suits a role that people assume under their own names.
func BySession(_ context.Context, r Request) (string, error) { return r.verified().Scope() }

func (r Request) verified() httpx.Caller {
	if r.caller == nil { // the user made it
		return httpx.Caller{}
	}
	return r.caller()
}

type scopeFunc = func(context.Context, Request) (string, error)

func sameScope(a, b scopeFunc) bool {
	return reflect.ValueOf(a).Pointer() == reflect.ValueOf(b).Pointer()
}

// isVerifiedScope reports whether scope is nil, ByRole or BySession.
func isVerifiedScope(scope scopeFunc) bool {
	return scope == nil || sameScope(scope, ByRole) || sameScope(scope, BySession)
}

// scoped returns as much of an event as says whose key this is.
func (h *httpGuard) scoped(ctx context.Context, r Request, key string) (e protocol.Event, err error) {
	if h.verified {
		caller := r.caller()
		r.caller = func() httpx.Caller { return caller } // a certificate is slow to parse
		e.Setting = caller.Setting(r.Header)
		if role, ok := caller.Role(); ok && h.Scope == nil {
			e.RoleKey = JoinKey(role.String(), key)
		}
	} else if h.webhook && sameScope(h.Scope, Public) {
		// Another path may be another sender or handler. It cannot have keys of its own,
		// since a signature seldom covers the path.
		e.Setting = map[string]string{"path": r.Path}
	}
	ask := h.Scope
	if ask == nil {
		ask = BySession
	}
	scope, err := ask(ctx, r)
	scope, err = httpx.Scope(scope, err, "put an authorizer before the route (Middleware learns its caller from HTTPOptions.Gateway), "+
		"or set HTTPOptions.Scope (to lambdaidem.Public if callers are anonymous)")
	e.Key = JoinKey(scope, key)
	return e, err
}
