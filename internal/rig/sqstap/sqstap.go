// Package sqstap stands between an SQS client and the local stack. It notes each request,
// shortens the waits that a test cannot sit through, and makes requests fail.
package sqstap

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/lambdaidem/toolkit/internal/rig"
)

// Request is one request, as the client sent it.
type Request struct {
	Op      string // such as "DeleteMessageBatch"
	Entries []Entry
}

// Entry is one message of a request about several.
type Entry struct {
	ID                string `json:"Id"`
	ReceiptHandle     string
	VisibilityTimeout int
}

// Fault is what happens to a request in place of reaching the stack.
type Fault string

// The faults. Only LostReply applies the request.
const (
	Denied      Fault = "denied"
	ServerError Fault = "500"
	Hang        Fault = "hang" // until the client gives up
	LostReply   Fault = "lost-reply"
	Refused     Fault = "entries-refused" // each entry fails, inside a 200
	Swallowed   Fault = "swallowed"       // it seems to succeed
)

// Tap is a running proxy. It is safe for concurrent use.
type Tap struct {
	// URL is the endpoint to give a client.
	URL string

	proxy   *httputil.ReverseProxy
	turn    sync.Mutex
	deleted *atomic.Int64

	mu       sync.Mutex
	requests []Request
	faults   map[string]Fault
	longest  int
}

// Start runs a tap until the test ends. It adds to deleted the messages that clients ask to delete.
func Start(t rig.TB, deleted *atomic.Int64) *Tap {
	t.Helper()
	upstream, err := url.Parse(rig.Need(t, "AWS_ENDPOINT_URL"))
	rig.Must(t, err)
	p := &Tap{
		proxy:   &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(upstream) }},
		deleted: deleted, faults: map[string]Fault{}, longest: -1,
	}
	server := httptest.NewServer(http.HandlerFunc(p.serve))
	p.URL = server.URL
	t.Cleanup(server.Close)
	return p
}

// Shorten hides no message for longer than that from now on, whatever a client asks.
func (p *Tap) Shorten(seconds int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.longest = seconds
}

// Fail gives a fault to every later request of an operation. An empty fault ends it.
func (p *Tap) Fail(op string, f Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults[op] = f
}

// Take returns the requests since it was last called.
func (p *Tap) Take() (requests []Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	requests, p.requests = p.requests, nil
	return requests
}

// Waits returns for how many seconds the requests asked to hide each message, by receipt handle.
func Waits(requests []Request) map[string]int {
	waits := map[string]int{}
	for _, r := range requests {
		for _, e := range r.Entries {
			if r.Op == "ChangeMessageVisibilityBatch" {
				waits[e.ReceiptHandle] = e.VisibilityTimeout
			}
		}
	}
	return waits
}

func (p *Tap) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	var in struct {
		QueueURL string `json:"QueueUrl"`
		Entries  []Entry
	}
	if err != nil || json.Unmarshal(body, &in) != nil {
		return // the client gave up
	}
	_, op, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	p.mu.Lock()
	p.requests = append(p.requests, Request{op, append([]Entry(nil), in.Entries...)})
	fault, longest := p.faults[op], p.longest
	p.mu.Unlock()

	if op == "DeleteMessageBatch" {
		p.deleted.Add(int64(len(in.Entries)))
	}
	if op == "ChangeMessageVisibilityBatch" && longest >= 0 {
		for i := range in.Entries {
			in.Entries[i].VisibilityTimeout = min(in.Entries[i].VisibilityTimeout, longest)
		}
		body, _ = json.Marshal(in) // it was just parsed
	}
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))

	type object = map[string]any
	reply := func(status int, body object) {
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(body) // the client may have given up
	}
	switch fault {
	case Denied:
		reply(http.StatusForbidden, object{"__type": "com.amazon.coral.service#AccessDeniedException", "message": "not authorized to call " + op})
	case LostReply:
		p.forward(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	case ServerError:
		reply(http.StatusInternalServerError, object{"__type": "com.amazonaws.sqs#InternalError"})
	case Hang:
		<-r.Context().Done()
	case Refused:
		var failed []object
		for _, e := range in.Entries {
			failed = append(failed, object{"Id": e.ID, "Code": "InternalError", "SenderFault": false})
		}
		reply(http.StatusOK, object{"Failed": failed})
	case Swallowed:
		reply(http.StatusOK, object{})
	default:
		p.forward(w, r)
	}
}

// forward sends one request at a time: of two deletes at once, moto may undo one.
func (p *Tap) forward(w http.ResponseWriter, r *http.Request) {
	p.turn.Lock()
	defer p.turn.Unlock()
	p.proxy.ServeHTTP(w, r)
}
