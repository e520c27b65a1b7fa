// Package faultproxy stands between a DynamoDB client and the local stack, and makes requests fail
// in the ways that AWS documents and DynamoDB Local never shows.
package faultproxy

import (
	"bytes"
	"cmp"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/tidwall/gjson"

	"github.com/lambdaidem/toolkit/internal/rig"
)

// Request is one request that the client made.
type Request struct {
	N     int    // its place in the order of arrival, from 0
	Op    string // such as "PutItem"
	ID    string // the "id" of the item, if the request is about just one
	Fault Fault  // what was done to it; not yet set when a Plan sees it

	WriteUnits int // what its writes cost, priced as LimitWrites says

	body   []byte
	header http.Header
}

// Plan picks the fault for each request. Calls come one at a time. A fault that does not fit the
// request's operation counts as None.
type Plan func(Request) Fault

// Proxy is a running proxy. It is safe for concurrent use.
type Proxy struct {
	// URL is the endpoint to give a client.
	URL string

	t        rig.TB
	upstream string
	client   *http.Client
	refusing atomic.Bool

	mu       sync.Mutex
	plan     Plan
	requests []Request
	late     []Request
	hold     time.Duration   // how long a transaction stays open
	locked   map[string]bool // the items of open transactions
	capacity bucket
	hotKey   string
}

// Start runs a proxy to the stack's DynamoDB until the test ends. A nil plan passes everything on.
func Start(t rig.TB, plan Plan) *Proxy {
	t.Helper()
	p := &Proxy{
		t:        t,
		upstream: cmp.Or(os.Getenv("AWS_ENDPOINT_URL_DYNAMODB"), rig.Need(t, "AWS_ENDPOINT_URL")),
		client:   &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32}},
		plan:     plan,
		locked:   map[string]bool{},
	}
	server := httptest.NewServer(http.HandlerFunc(p.serve))
	p.URL = server.URL
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
		p.client.CloseIdleConnections()
	})
	return p
}

// Route is an option of a DynamoDB client that sends its requests through the proxy.
func (p *Proxy) Route(o *dynamodb.Options) {
	o.BaseEndpoint, o.HTTPClient = &p.URL, gate{p, o.HTTPClient}
}

// Refuse makes every later request of a routed client fail as a refused connection does. The port
// stays open, so that no other program can take it.
func (p *Proxy) Refuse() { p.refusing.Store(true) }

type gate struct {
	proxy *Proxy
	next  dynamodb.HTTPClient
}

func (g gate) Do(r *http.Request) (*http.Response, error) {
	if !g.proxy.refusing.Load() {
		return g.next.Do(r)
	}
	g.proxy.admit(r.Header, nil)
	return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
}

// Requests returns all the requests so far, refused ones too.
func (p *Proxy) Requests() []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

// DeliverLate sends on the requests that met the fault Late.
func (p *Proxy) DeliverLate() {
	p.mu.Lock()
	late := p.late
	p.late = nil
	p.mu.Unlock()
	for _, r := range late {
		p.forward(r)
	}
}

func (p *Proxy) admit(header http.Header, body []byte) Request {
	_, op, _ := strings.Cut(header.Get("X-Amz-Target"), ".")
	r := Request{Op: op, ID: idOf(gjson.ParseBytes(body)), body: body, header: header}
	_, price, writes := billed(r)
	for _, w := range writes {
		r.WriteUnits += price * unitsOf(w)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	r.N = len(p.requests)
	if p.plan != nil {
		if f := p.plan(r); f.Fits(op) {
			r.Fault = f
		}
	}
	p.requests = append(p.requests, Request{N: r.N, Op: op, ID: r.ID, Fault: r.Fault, WriteUnits: r.WriteUnits})
	if r.Fault == Late {
		p.late = append(p.late, r)
	}
	return r
}

func (p *Proxy) serve(w http.ResponseWriter, in *http.Request) {
	body, err := io.ReadAll(in.Body)
	if err != nil {
		return // the client gave up
	}
	r := p.admit(in.Header, body)
	answer := p.answer(r)
	switch r.Fault {
	case Hang, HangApplied:
		<-in.Context().Done()
	case Reset, LostReply, Late:
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_ = conn.(*net.TCPConn).SetLinger(0) // should this fail, the close still loses the reply
			conn.Close()
		}
	case CutReply:
		answer.write(w, len(answer.body)/2)
	default:
		answer.write(w, len(answer.body))
	}
}

// forward does not end with the client's request: what has reached a server goes on without it.
func (p *Proxy) forward(r Request) reply {
	out, err := http.NewRequest(http.MethodPost, p.upstream, bytes.NewReader(r.body))
	if err != nil {
		return p.broken(err)
	}
	out.Header = r.header.Clone()
	out.Header.Del("Content-Length")
	response, err := p.client.Do(out)
	if err != nil {
		return p.broken(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return p.broken(err)
	}
	return reply{response.StatusCode, body}
}

func (p *Proxy) broken(err error) reply {
	p.t.Errorf("faultproxy: %v", err)
	return serverError
}
