package httpx

import (
	"encoding/base64"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"
)

// Layout says which parts of a [Response] its source sends to the client.
type Layout byte

// The values are part of the stored format.
const (
	Single Layout = 1              // HTTP API, function URL, ALB
	Multi  Layout = 2              // ALB with multi-value headers
	Both          = Single | Multi // REST API
	Wire          = Multi | 4      // net/http, whose body is any bytes and never base64
)

// Response is a response of any source, in the shape that the handler gave it.
type Response struct {
	Layout      Layout
	Status      int
	Description string // ALB's status line
	Single      map[string]string
	Multi       map[string][]string
	Body        string
	Base64      bool

	// Unseen says that the response goes to the client by another way. Only its Status is
	// known, and that may be 0.
	Unseen bool
	// Unread says that the request had a body, and nothing read it.
	Unread bool
}

// In returns the response as a source of that layout must be given it. A record
// may outlive a move from one source to another.
func (r *Response) In(layout Layout) *Response {
	if r.Layout == layout {
		return r
	}
	out := &Response{Layout: layout, Status: r.Status, Description: r.Description, Body: r.Body, Base64: r.Base64}
	for name, values := range r.sent() {
		out.set(name, values...)
	}
	switch {
	case layout == Wire && r.Base64:
		body, _ := base64.StdEncoding.DecodeString(r.Body) // the first source could not send more either
		out.Body, out.Base64 = string(body), false
	case r.Layout == Wire && !utf8.ValidString(r.Body):
		out.Body, out.Base64 = base64.StdEncoding.EncodeToString([]byte(r.Body)), true
	}
	return out
}

// sent returns the headers that reach the client.
func (r *Response) sent() http.Header {
	header := http.Header{}
	if r.Layout&Multi != 0 {
		header = Header(nil, r.Multi)
	}
	if r.Layout&Single != 0 {
		for name, value := range r.Single {
			if !slices.Contains(header.Values(name), value) {
				header.Add(name, value)
			}
		}
	}
	return header
}

// MarkReplayed adds the header that tells a replay from a first answer.
func (r *Response) MarkReplayed() { r.set(ReplayedHeader, "true") }

func (r *Response) set(name string, values ...string) {
	switch {
	case r.Layout == Single || r.Layout == Both && len(values) == 1:
		r.Single = with(r.Single, name, strings.Join(values, ", "))
	default:
		r.Multi = with(r.Multi, name, values)
	}
}

func with[V any](m map[string]V, name string, value V) map[string]V {
	if m == nil {
		m = map[string]V{}
	}
	m[name] = value
	return m
}

// Header merges an event's two maps of headers, whose names may be in any letter
// case. single counts only for the names that multi lacks, as it repeats them.
func Header(single map[string]string, multi map[string][]string) http.Header {
	header := make(http.Header, max(len(single), len(multi)))
	if len(multi) == 0 {
		for name, value := range single {
			header.Set(name, value)
		}
		if len(header) == len(single) { // no name is spelled twice
			return header
		}
		clear(header)
	}
	// In order, so that two spellings of one name always merge alike.
	for _, name := range slices.Sorted(maps.Keys(multi)) {
		canonical := http.CanonicalHeaderKey(name)
		header[canonical] = append(header[canonical], multi[name]...)
	}
	for _, name := range slices.Sorted(maps.Keys(single)) {
		if value := single[name]; len(multi[name]) == 0 && !slices.Contains(header.Values(name), value) {
			header.Add(name, value)
		}
	}
	return header
}
