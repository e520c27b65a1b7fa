package dynamostore

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/lambdaidem/toolkit/internal/plainbody"
)

// requestOptions turns off the SDK's retries: the guard retries with time limits,
// which the SDK lacks, and has no quota that an outage could empty. If the client
// has the SDK's own pool of connections, it also widens that.
func requestOptions(client Client) func(*dynamodb.Options) {
	var pool *widePool
	if c, ok := client.(*dynamodb.Client); ok && c != nil {
		if own, ok := c.Options().HTTPClient.(*awshttp.BuildableClient); ok {
			pool = newWidePool(own)
		}
	}
	return func(o *dynamodb.Options) {
		o.Retryer = aws.NopRetryer{}
		if pool != nil {
			o.HTTPClient = pool
		}
		o.HTTPClient = plainbody.Client{HTTPClient: freshAfterFailure{o.HTTPClient}}
	}
}

// freshAfterFailure drops a client's idle connections when a request gets no
// response. After a thaw they may all be dead, and each would use up a try.
type freshAfterFailure struct{ aws.HTTPClient }

func (c freshAfterFailure) Do(r *http.Request) (*http.Response, error) {
	response, err := c.HTTPClient.Do(r)
	if pool, ok := c.HTTPClient.(interface{ CloseIdleConnections() }); ok && err != nil && !errors.Is(err, context.Canceled) {
		pool.CloseIdleConnections()
	}
	return response, err
}

// maxIdle stays well within a Lambda function's 1,024 file descriptors.
const maxIdle = 256

// widePool keeps the connections of a burst. The SDK keeps ten, so a concurrent
// batch would pay for a TLS handshake on most requests. Up to ten still use the
// client's, which the handler's own requests may have warmed.
type widePool struct {
	own      aws.HTTPClient
	overflow *http.Client
	open     atomic.Int32 // requests on own
	shunned  atomic.Bool  // own may hold dead connections
}

func newWidePool(own *awshttp.BuildableClient) *widePool {
	transport := own.GetTransport() // a copy
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = maxIdle, maxIdle
	return &widePool{own: own, overflow: &http.Client{
		Transport:     transport,
		Timeout:       own.GetTimeout(),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (p *widePool) Do(r *http.Request) (*http.Response, error) {
	if int(p.open.Add(1)) > awshttp.DefaultHTTPTransportMaxIdleConnsPerHost || p.shunned.Load() {
		p.open.Add(-1)
		return p.overflow.Do(r)
	}
	defer p.open.Add(-1)
	return p.own.Do(r)
}

// CloseIdleConnections stops using the SDK's pool, which cannot be emptied.
func (p *widePool) CloseIdleConnections() {
	p.shunned.Store(true)
	p.overflow.CloseIdleConnections()
}
