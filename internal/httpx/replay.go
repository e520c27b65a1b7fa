package httpx

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"
)

const allowOrigin = "Access-Control-Allow-Origin"

// For returns a stored response as the sender of a duplicate can read it. Compression
// and CORS that ran inside the guard suited the first request.
func (r *Response) For(request http.Header) (*Response, error) {
	if coding := r.header("Content-Encoding"); coding != "" && !accepts(request["Accept-Encoding"], coding) {
		var ok bool
		if r, ok = r.inflated(); !ok && len(request["Accept-Encoding"]) > 0 { // without that header, any coding will do
			return nil, fmt.Errorf("the response is stored as %q, which this client does not accept: compress outside the guard", coding)
		}
	}
	// A browser sends Idempotency-Key only once a preflight, which passes unguarded, has
	// allowed its origin.
	origin, allowed := request.Get("Origin"), r.header(allowOrigin)
	if origin != "" && allowed != "" && allowed != "*" && allowed != origin && request.Get(KeyHeader) != "" {
		r = r.editable()
		r.Multi[allowOrigin] = []string{origin}
	}
	return r, nil
}

// header returns a value of the header with that name, in any letter case.
func (r *Response) header(name string) string {
	for spelt, values := range r.Multi {
		if len(values) > 0 && strings.EqualFold(spelt, name) {
			return strings.Join(values, ",")
		}
	}
	for spelt, value := range r.Single {
		if strings.EqualFold(spelt, name) {
			return value
		}
	}
	return ""
}

// editable returns a copy with a body of plain bytes, and canonical names in Multi.
func (r *Response) editable() *Response {
	out := *r.In(Wire)
	out.Multi = Header(nil, out.Multi)
	return &out
}

// inflated returns the response without its Content-Encoding or, if that cannot be undone,
// as it is.
func (r *Response) inflated() (*Response, bool) {
	out, coding := r.editable(), r.header("Content-Encoding")
	if coding == "" || strings.EqualFold(coding, "identity") {
		return out, true
	}
	stream, err := inflater(coding, strings.NewReader(out.Body))
	if strings.EqualFold(coding, "zstd") { // which a request's fingerprint does not undo
		stream, err = zstd.NewReader(strings.NewReader(out.Body), zstd.WithDecoderConcurrency(1))
	}
	if err != nil {
		return r, false
	}
	plain, err := io.ReadAll(io.LimitReader(stream, reading2.maxInflated+1))
	if err != nil || int64(len(plain)) > reading2.maxInflated {
		return r, false
	}
	out.Body = string(plain)
	for _, name := range []string{"Content-Encoding", "Content-Length", "Content-Digest"} {
		delete(out.Multi, name)
	}
	return out, true
}

// accepts reports whether the values of Accept-Encoding allow a coding.
func accepts(values []string, coding string) (ok bool) {
	for item := range strings.SplitSeq(strings.ToLower(strings.ReplaceAll(strings.Join(values, ","), " ", "")), ",") {
		name, weight, _ := strings.Cut(item, ";q=")
		q, err := strconv.ParseFloat(weight, 64)
		if allowed := err != nil || q > 0; strings.EqualFold(name, coding) {
			return allowed
		} else if name == "*" {
			ok = allowed
		}
	}
	return ok
}
