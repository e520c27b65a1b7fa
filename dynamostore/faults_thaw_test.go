package dynamostore_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/faultproxy"
)

func TestTheFirstInvocationSucceedsWithEveryPooledConnectionDead(t *testing.T) {
	table := newWireTable(t)
	for name, edit := range map[string]func(*dynamodb.Options){
		"the SDK's client": func(*dynamodb.Options) {},
		"the user's": func(o *dynamodb.Options) {
			o.HTTPClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 50}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			// The proxy answers none of the first requests until all have a connection.
			const pooled = 20
			var link *faultproxy.Link
			c := table.newCase(t, func(r faultproxy.Request) faultproxy.Fault {
				for r.N == 0 && link.Connections() < pooled && t.Context().Err() == nil {
					time.Sleep(time.Millisecond)
				}
				return faultproxy.None
			})
			link = faultproxy.StartLink(t, strings.TrimPrefix(c.proxy.URL, "http://"))
			g := c.guard(rig.DynamoDB(t, edit, func(o *dynamodb.Options) { o.BaseEndpoint = aws.String("http://" + link.Addr) }))
			var warming sync.WaitGroup
			for range pooled {
				warming.Go(func() { _, _ = g.Lookup(t.Context(), rig.Name("key")) })
			}
			warming.Wait()

			link.Silence()
			c.timeout = 3 * time.Second
			c.wantDo(g, wireAnswer, nil, answerWith(wireAnswer))
			c.wantDo(c.direct, wireAnswer, nil, mustNotRun(t))
		})
	}
}
