// Package httpx holds the parts of the Idempotency-Key rules that need no guard:
// the header's syntax, the caller's scope, a request's fingerprint and the stored
// form of a response. The last three end up in records, so none may ever change
// for an input that it accepts. docs/internals/format.md specifies them.
package httpx

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"strconv"
)

// Problem is an answer that the guard gives in the handler's place.
type Problem struct {
	Status       int
	Code, Detail string
	// Retry says that the same request may succeed later.
	Retry bool
	// Type links to documentation.
	Type string
}

const draft = "https://datatracker.ietf.org/doc/draft-ietf-httpapi-idempotency-key-header/"

// The guard's own answers. They are constants, so that none can show anything of
// the request or the store.
var (
	KeyMissing   = &Problem{400, "idempotency_key_missing", "This request needs an idempotency key. Send a new UUID as Idempotency-Key, and the same one on each retry.", false, draft}
	KeyMalformed = &Problem{400, "idempotency_key_invalid", "Idempotency-Key must be 1 to 255 printable ASCII characters, bare or in double quotes.", false, draft}
	KeyAmbiguous = &Problem{400, "idempotency_key_invalid", "Idempotency-Key holds two different keys. Put a key that has a comma in double quotes.", false, draft}
	KeyRefused   = &Problem{400, "idempotency_key_invalid", "No valid idempotency key could be taken from this request.", false, draft}
	BodyBroken   = &Problem{400, "body_invalid", "The body is cut short, or is not in the encoding that it declares.", false, draft}
	BodyTwofold  = &Problem{400, "body_invalid", "The body has a field more than once, counting other letter cases, or a plain value where an object or a list belongs.", false, draft}
	NoScope      = &Problem{401, "unauthenticated", "The caller could not be identified.", false, draft}
	InProgress   = &Problem{409, "request_in_progress", "A request with this idempotency key is still running. Retry with the same key.", true, draft}
	Conflict     = &Problem{409, "write_conflict", "The request conflicts with the current data, and was not applied. Retry with the same key.", true, draft}
	InDoubt      = &Problem{409, "request_in_doubt", "An earlier request with this idempotency key was cut off and may have taken effect. It is held for review.", false, draft}
	OtherCaller  = &Problem{409, "idempotency_key_in_use", "This idempotency key was first used from another session, tenant or login. That request may have taken effect, so check its result.", false, draft}
	Omitted      = &Problem{409, "response_unavailable", "The request with this idempotency key has finished, but its response cannot be sent again.", false, draft}
	BodyTooLarge = &Problem{413, "body_too_large", "The body is past the size limit, which is 10 MiB at most.", false, draft}
	Mismatch     = &Problem{422, "idempotency_key_reused", "This idempotency key was used for a different request. Use a new key for each new request.", false, draft}
	Internal     = &Problem{Status: 500}
	Unavailable  = &Problem{503, "unavailable", "The request could not be confirmed. Retry with the same key.", true, draft}
)

func (p *Problem) Error() string {
	if p.Detail == "" {
		return http.StatusText(p.Status)
	}
	return p.Detail
}

// Response spells the problem as RFC 9457 has it.
func (p *Problem) Response() *Response {
	body, _ := json.Marshal(struct { // strings and an int always encode
		Type   string `json:"type,omitempty"`
		Title  string `json:"title,omitempty"`
		Status int    `json:"status"`
		Code   string `json:"code,omitempty"`
		Detail string `json:"detail,omitempty"`
	}{p.Type, http.StatusText(p.Status), p.Status, p.Code, p.Detail})
	headers := map[string]string{"Content-Type": "application/problem+json"}
	if p.Retry {
		headers["Retry-After"] = "1"
	}
	return &Response{Layout: Single, Status: p.Status, Description: statusLine(p.Status), Single: headers, Body: string(body)}
}

// Rewrite returns the response that write makes of a copy of the problem. If write gives
// no body, the usual one follows its headers. It cannot turn a refusal into a success.
func (p Problem) Rewrite(write func(http.ResponseWriter, *Problem)) *Response {
	status, w := p.Status, &Recorder{header: http.Header{}}
	write(w, &p)
	if p.Status = cmp.Or(w.status, p.Status); p.Status < http.StatusBadRequest || p.Status > 599 {
		p.Status = status
	}
	r := p.Response().In(Wire)
	if w.body.Len() > 0 {
		r.Body = w.body.String()
		r.Multi["Content-Type"] = []string{http.DetectContentType([]byte(r.Body))}
	}
	maps.Copy(r.Multi, w.header)
	return r
}

func statusLine(status int) string { return strconv.Itoa(status) + " " + http.StatusText(status) }
