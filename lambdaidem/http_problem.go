package lambdaidem

import (
	"net/http"

	"github.com/lambdaidem/toolkit/internal/httpx"
)

// Problem is an answer that the guard gives in the handler's place: one of its own, or
// a [*Failure]. See HTTPOptions.WriteProblem.
type Problem struct {
	// Status is the HTTP status.
	Status int
	// Code names the problem for programs, and Detail explains it to people. Both are
	// empty for a fault of the server's.
	Code, Detail string
	// Retry says that the same request may succeed later. The response then has Retry-After.
	Retry bool
	// Type links to documentation. For the guard's own answers that is the IETF's draft on
	// Idempotency-Key.
	Type string
}

// problem spells p, in the user's format if there is one.
func (h *httpGuard) problem(r *httpRequest, p *httpx.Problem) *httpx.Response {
	if h.WriteProblem == nil {
		return p.Response()
	}
	return p.Rewrite(func(w http.ResponseWriter, p *httpx.Problem) { h.WriteProblem(w, r.Request, (*Problem)(p)) })
}
