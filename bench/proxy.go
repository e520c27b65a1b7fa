package main

import (
	"cmp"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lambdaidem/toolkit/internal/rig"
)

// route says who answers a request, and how late.
type route struct {
	local   bool // DynamoDB Local answers, and not the proxy
	latency latency
}

// proxy is every contender's DynamoDB endpoint. Its table sees each request, to count the units,
// whoever answers.
//
// The proxy shares the cores with the contenders, so it puts off what work it can. While its table
// is empty it says that a write succeeded without reading it, and take later holds it to that.
type proxy struct {
	url   string
	local *httputil.ReverseProxy

	mu       sync.Mutex
	route    route
	table    table
	promised []exchange
}

type exchange struct{ operation, request, reply string }

func startProxy(t rig.TB) *proxy {
	target, err := url.Parse(cmp.Or(os.Getenv("AWS_ENDPOINT_URL_DYNAMODB"), rig.Need(t, "AWS_ENDPOINT_URL")))
	rig.Must(t, err)
	p := &proxy{local: httputil.NewSingleHostReverseProxy(target)}
	p.local.Transport = &http.Transport{MaxIdleConnsPerHost: 256}
	p.reset(route{})
	server := httptest.NewUnstartedServer(p)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.table.connections++
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

// reset empties the proxy's table.
func (p *proxy) reset(r route) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.route, p.promised, p.table = r, nil, table{items: map[string]item{}, names: map[string][]string{}}
}

// take returns what has been counted since the last take or reset.
func (p *proxy) take() (t tally) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settle()
	t, p.table.tally = p.table.tally, tally{}
	return t
}

func (p *proxy) settle() {
	for _, e := range p.promised {
		if _, reply := p.table.answer(e.operation, gjson.Parse(e.request)); reply != e.reply {
			p.table.wrongReplies++
		}
	}
	p.promised = nil
}

func (p *proxy) answer(operation, request string) (status int, reply string) {
	switch operation {
	case "PutItem", "UpdateItem", "TransactWriteItems":
		reply = `{}`
	case "BatchExecuteStatement":
		reply = `{"Responses":[{}` + strings.Repeat(",{}", itemsIn(operation, request)-1) + `]}`
	}
	if reply == "" || len(p.table.items) > 0 {
		p.settle()
		return p.table.answer(operation, gjson.Parse(request))
	}
	p.promised = append(p.promised, exchange{operation, request, reply})
	return http.StatusOK, reply
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	arrived := time.Now()
	var body strings.Builder
	body.Grow(int(max(0, r.ContentLength)))
	buffer := buffers.Get().(*[32 << 10]byte)
	_, err := io.CopyBuffer(&body, r.Body, buffer[:])
	buffers.Put(buffer)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	_, operation, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	p.mu.Lock()
	route := p.route
	status, reply := p.answer(operation, body.String())
	p.mu.Unlock()

	// The proxy's own work is part of the delay, not added to it.
	if err := sleep(route.latency.of(operation, itemsIn(operation, body.String())) - time.Since(arrived)); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	if route.local {
		r.Body = io.NopCloser(strings.NewReader(body.String()))
		p.local.ServeHTTP(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/x-amz-json-1.0")
	w.Header().Set("Content-Length", strconv.Itoa(len(reply)))
	w.WriteHeader(status)
	_, _ = io.WriteString(w, reply) // the client reports a reply that it did not get
}

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}
