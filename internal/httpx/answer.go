package httpx

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// NotStored is the status of a response that is passed on, and releases its key.
type NotStored int

func (e NotStored) Error() string {
	if e == 0 {
		return "the handler gave no answer"
	}
	return fmt.Sprintf("the handler answered %d", int(e))
}

// Run is what else decides whether a response is stored.
type Run struct {
	// CutOff says that the handler's context had ended, which a refusal is then likely
	// to be about.
	CutOff bool
	// Traces says that the handler staged a write or ran a step.
	Traces bool
	// SuccessOnly stores nothing but a 2xx.
	SuccessOnly bool
}

// Answer returns what to store for a handler's response, or [NotStored].
func (r *Response) Answer(run Run) (store.Answer, error) {
	failed := r.Status >= http.StatusBadRequest
	switch {
	case r.doubtful(), r.Unseen && r.Status == 0:
		return store.Answer{}, verdict.Uncertain(NotStored(r.Status))
	case retryable(r.Status), failed && run.CutOff, !run.Traces && r.unrouted(), run.SuccessOnly && r.Status >= http.StatusMultipleChoices:
		return store.Answer{}, NotStored(r.Status)
	case r.Unseen:
		return store.Answer{Failed: failed, Encoding: store.Omitted}, nil
	}
	return store.Answer{Failed: failed, Encoding: store.Bytes, Data: r.Encode()}, nil
}

// retryable reports whether a status leaves the same request a chance, so that
// it must not be stored. 499 is what servers note when the client has gone.
func retryable(status int) bool {
	return status >= 500 || slices.Contains([]int{401, 403, 408, 409, 425, 429, 499}, status)
}

// What the timeout middleware of net/http, echo and gin say, perhaps in mid-charge.
var timedOut = []string{
	"<html><head><title>Timeout</title></head><body><h1>Timeout</h1></body></html>", `{"message":"Service Unavailable"}`, "Request Timeout",
}

// doubtful reports whether the response is one of those that do not say that nothing was done.
func (r *Response) doubtful() bool {
	return r.Status == 500 || r.Status == 502 || r.Status == 504 || (r.Status == 503 || r.Status == 408) && r.says(timedOut)
}

// What net/http, chi, gin and echo say when they have no route.
var noRoute = []string{"404 page not found", `{"message":"Not Found"}`}

// unrouted reports whether the response looks like a router's, for a route that may yet
// be deployed. Any other 404 may follow work that must not be done again.
func (r *Response) unrouted() bool {
	if r.Status != http.StatusNotFound {
		return r.Status == http.StatusMethodNotAllowed
	}
	return r.Unread || r.Unseen || r.says(noRoute)
}

// says reports whether the body is one of the texts, spaces aside: echo indents its JSON
// in debug mode, or if the query asks it to.
func (r *Response) says(texts []string) bool {
	const longest = 256
	plain, _ := r.inflated()
	unspaced := func(text string) string { return strings.Join(strings.Fields(text), "") }
	return len(plain.Body) <= longest && slices.ContainsFunc(texts, func(text string) bool { return unspaced(text) == unspaced(plain.Body) })
}
