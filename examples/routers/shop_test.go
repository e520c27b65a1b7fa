package routers_test

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/awslabs/aws-lambda-go-api-proxy/core"
	"github.com/awslabs/aws-lambda-go-api-proxy/httpadapter"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/lambdaidem"
)

// shop is one API on DynamoDB. Each run of its handler stages one charge.
type shop struct {
	*testing.T
	db          *dynamodb.Client
	table, name string
	guard       *lambdaidem.Guard
	runs        atomic.Int32
	answer      atomic.Pointer[charge]
	send        transport
}

func newShop(t *testing.T, table string, c lambdaidem.Config) *shop {
	s := &shop{T: t, db: rig.DynamoDB(t), table: table, name: cmp.Or(c.Name, rig.Name("shop"))}
	c.Name, c.Logger = s.name, cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	var err error
	s.guard, err = lambdaidem.New(dynamostore.New(s.db, table, nil), c)
	rig.Must(t, err)
	s.answers(http.StatusCreated)
	return s
}

func (s *shop) does(work charge) { s.answer.Store(&work) }

func (s *shop) answers(status int) {
	s.does(func(context.Context) (int, string) { return status, fmt.Sprint("run ", s.runs.Load()) })
}

func (s *shop) ledger() map[string]types.AttributeValue {
	return map[string]types.AttributeValue{"id": &types.AttributeValueMemberS{Value: "ledger of " + s.name}}
}

func (s *shop) stage(ctx context.Context) {
	err := dynamostore.Stage(ctx, types.TransactWriteItem{Update: &types.Update{
		TableName: &s.table, Key: s.ledger(), UpdateExpression: new("ADD charges :one"),
		ConditionExpression:       new("attribute_not_exists(frozen)"),
		ExpressionAttributeValues: map[string]types.AttributeValue{":one": &types.AttributeValueMemberN{Value: "1"}},
	}})
	if err != nil {
		s.Error(err)
	}
}

func (s *shop) charge(ctx context.Context) (int, string) {
	s.runs.Add(1)
	s.stage(ctx)
	return (*s.answer.Load())(ctx)
}

// did checks how often the handler has run, and how many of its charges have committed.
func (s *shop) did(runs, charges int) {
	s.Helper()
	item, err := s.db.GetItem(s.Context(), &dynamodb.GetItemInput{TableName: &s.table, Key: s.ledger(), ConsistentRead: new(true)})
	rig.Must(s, err)
	committed := 0
	if n, ok := item.Item["charges"].(*types.AttributeValueMemberN); ok {
		committed, _ = strconv.Atoi(n.Value)
	}
	if int(s.runs.Load()) != runs || committed != charges {
		s.Errorf("%d runs committed %d charges, want %d and %d", s.runs.Load(), committed, runs, charges)
	}
}

type (
	request struct {
		method, path string // POST /charges by default
		caller       string
		header       map[string]string
	}
	reply struct {
		status int
		header http.Header
		body   string
		err    error
	}
	transport func(context.Context, request) reply
)

const requestBody = `{"amount":500}`

func (r request) filled() request {
	header := map[string]string{"idempotency-key": "k", "content-type": "application/json"}
	maps.Copy(header, r.header)
	return request{cmp.Or(r.method, "POST"), cmp.Or(r.path, "/charges"), cmp.Or(r.caller, "buyer"), header}
}

// gets sends a request, and checks its status, a part of its body and whether it is a replay.
func (s *shop) gets(r request, status int, text string, replayed bool) reply {
	s.Helper()
	got := s.send(s.Context(), r.filled())
	if got.err != nil || got.status != status || !strings.Contains(got.body, text) || (got.header.Get("Idempotent-Replayed") == "true") != replayed {
		s.Errorf("got %+v, want %d with %q, replayed: %t", got, status, text, replayed)
	}
	return got
}

// callerKey holds the context that the server gave the request, which ends when its caller leaves.
type callerKey struct{}

func notingCaller(h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, r.Context())))
	})
}

// transports each serve the router that build makes.
var transports = map[string]func(s *shop, build func(wrap) http.Handler){
	"directly": serveDirectly,
	"REST API": func(s *shop, build func(wrap) http.Handler) {
		function := httpadapter.New(notingCaller(build(lambdaidem.Middleware(s.guard, &lambdaidem.HTTPOptions{
			Gateway: lambdaidem.GatewayFrom(core.GetAPIGatewayContextFromContext),
		})))).ProxyWithContext
		s.send = func(ctx context.Context, r request) reply {
			got, err := function(ctx, events.APIGatewayProxyRequest{
				HTTPMethod: r.method, Path: r.path, Headers: r.header, Body: requestBody,
				RequestContext: events.APIGatewayProxyRequestContext{
					DomainName: "api.test", Authorizer: map[string]any{"claims": map[string]any{"iss": "i", "sub": r.caller}},
				},
			})
			return reply{got.StatusCode, got.MultiValueHeaders, decoded(got.Body, got.IsBase64Encoded), err}
		}
	},
	"HTTP API": func(s *shop, build func(wrap) http.Handler) {
		function := httpadapter.NewV2(notingCaller(build(lambdaidem.Middleware(s.guard, &lambdaidem.HTTPOptions{
			Gateway: lambdaidem.GatewayFrom(core.GetAPIGatewayV2ContextFromContext),
		})))).ProxyWithContext
		s.send = func(ctx context.Context, r request) reply {
			got, err := function(ctx, eventV2(r))
			header := http.Header{}
			for name, value := range got.Headers {
				header.Set(name, value)
			}
			return reply{got.StatusCode, header, decoded(got.Body, got.IsBase64Encoded), err}
		}
	},
}

func eventV2(r request) events.APIGatewayV2HTTPRequest {
	return events.APIGatewayV2HTTPRequest{
		Version: "2.0", RawPath: r.path, Headers: r.header, Body: requestBody,
		RequestContext: events.APIGatewayV2HTTPRequestContext{
			DomainName: "api.test", HTTP: events.APIGatewayV2HTTPRequestContextHTTPDescription{Method: r.method},
			Authorizer: &events.APIGatewayV2HTTPRequestContextAuthorizerDescription{
				JWT: &events.APIGatewayV2HTTPRequestContextAuthorizerJWTDescription{Claims: map[string]string{"iss": "i", "sub": r.caller}},
			},
		},
	}
}

func decoded(body string, isBase64 bool) string {
	if data, err := base64.StdEncoding.DecodeString(body); isBase64 && err == nil {
		return string(data)
	}
	return body
}

func serveDirectly(s *shop, build func(wrap) http.Handler) {
	server := httptest.NewServer(notingCaller(build(lambdaidem.Middleware(s.guard, &lambdaidem.HTTPOptions{
		Scope: func(_ context.Context, r lambdaidem.Request) (string, error) { return r.Header.Get("X-Caller"), nil },
	}))))
	s.Cleanup(server.Close)
	s.send = func(ctx context.Context, r request) reply {
		req, _ := http.NewRequestWithContext(ctx, r.method, server.URL+r.path, strings.NewReader(requestBody))
		req.Header.Set("X-Caller", r.caller)
		for name, value := range r.header {
			req.Header.Set(name, value)
		}
		got, err := server.Client().Do(req)
		if err != nil {
			return reply{err: err}
		}
		defer got.Body.Close()
		body, err := io.ReadAll(got.Body)
		return reply{got.StatusCode, got.Header, string(body), err}
	}
}
