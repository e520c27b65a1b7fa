package httpx

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
	"unsafe"
)

// Recorder holds a handler's response back from the client. It has no Unwrap and
// no Hijack, either of which would let bytes out before the outcome is recorded.
type Recorder struct {
	// Context is the handler's, once that runs.
	Context context.Context

	client http.ResponseWriter
	header http.Header
	status int
	sent   http.Header // header as it was when the status was set
	body   strings.Builder
	open   bool // what comes after [Recorder.Close] is the response
}

// NewRecorder returns a recorder that starts with the headers set on client.
func NewRecorder(client http.ResponseWriter) *Recorder {
	return &Recorder{client: client, header: client.Header().Clone()}
}

// Header implements [http.ResponseWriter].
func (r *Recorder) Header() http.Header {
	if r.open {
		return r.client.Header()
	}
	return r.header
}

// WriteHeader implements [http.ResponseWriter]. It drops interim responses.
func (r *Recorder) WriteHeader(status int) {
	if status < 100 || status > 999 {
		panic(fmt.Sprintf("invalid WriteHeader code %d", status)) // as net/http would, but before it is stored
	}
	if r.open {
		r.client.WriteHeader(status)
	} else if r.status == 0 && status >= http.StatusOK {
		r.status, r.sent = status, r.header.Clone()
	}
}

// Write implements [http.ResponseWriter].
func (r *Recorder) Write(p []byte) (int, error) {
	return r.sink().Write(p)
}

// WriteString implements [io.StringWriter], which saves a copy.
func (r *Recorder) WriteString(s string) (int, error) {
	return io.WriteString(r.sink(), s)
}

// sink fixes the status, and returns where the body goes.
func (r *Recorder) sink() io.Writer {
	if r.open {
		return r.client
	}
	r.WriteHeader(http.StatusOK)
	return &r.body
}

// Flush implements [http.Flusher]. It fixes the status and sends nothing.
func (r *Recorder) Flush() { r.sink() }

// CloseNotify serves gin's Stream, which panics on a writer without it. It fires when the
// handler must stop, which is later than when the client leaves.
func (r *Recorder) CloseNotify() <-chan bool {
	closed := make(chan bool, 1)
	if r.Context != nil {
		context.AfterFunc(r.Context, func() { closed <- true })
	}
	return closed
}

// SetWriteDeadline serves [http.ResponseController].
func (r *Recorder) SetWriteDeadline(t time.Time) error {
	return http.NewResponseController(r.client).SetWriteDeadline(t)
}

// Silent reports whether the handler has given neither a status nor a body.
func (r *Recorder) Silent() bool { return r.status == 0 }

// Response returns what the handler wrote. Of the headers it has only those that
// the handler changed: the rest, such as a request ID, belong to this request.
func (r *Recorder) Response() *Response {
	if status, _ := bypassed(r.client); r.Silent() && (status != 0 || echoIn(r.client) != nil) {
		return &Response{Layout: Wire, Status: status, Unseen: true}
	}
	r.WriteHeader(http.StatusOK)
	changed := r.sent
	for name, values := range r.client.Header() {
		if now, kept := changed[name]; !kept {
			changed[name] = nil
		} else if slices.Equal(now, values) {
			delete(changed, name)
		}
	}
	for name := range strings.SplitSeq(strings.Join(r.header["Trailer"], ","), ",") {
		if name = http.CanonicalHeaderKey(strings.TrimSpace(name)); len(r.header[name]) > 0 && len(changed[name]) == 0 {
			changed[http.TrailerPrefix+name] = r.header[name]
		}
	}
	for name, values := range r.header {
		if strings.HasPrefix(name, http.TrailerPrefix) {
			changed[name] = values
		}
	}
	return &Response{Layout: Wire, Status: r.status, Multi: changed, Body: r.body.String()}
}

// Close sends the client a response. If that is unseen, or nil since the handler has
// panicked, what is written from now on goes straight to the client: echo keeps the
// recorder, and writes its error there.
func (r *Recorder) Close(response *Response) {
	if response == nil && !r.Silent() && echoIn(r.client) != nil {
		response = Internal.Response() // echo takes the handler's for sent, and would leave a 200
	}
	switch _, sent := bypassed(r.client); {
	case sent:
	case response == nil:
		r.open = echoIn(r.client) != nil
	case response.Unseen:
		maps.Copy(r.client.Header(), r.header)
		r.open = true
	default:
		response = response.In(Wire)
		maps.Copy(r.client.Header(), response.Multi)
		r.client.WriteHeader(response.Status)
		// A writer may not change what it is given, and those of chi, echo and api-proxy have
		// no WriteString to spare the copy. A client that has gone will ask again.
		_, _ = r.client.Write(unsafe.Slice(unsafe.StringData(response.Body), len(response.Body)))
	}
}
