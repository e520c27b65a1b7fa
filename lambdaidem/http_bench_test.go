package lambdaidem_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
	"github.com/lambdaidem/toolkit/memstore"
)

type httpSink struct{ header http.Header }

func (s httpSink) Header() http.Header             { return s.header }
func (httpSink) WriteHeader(int)                   {}
func (httpSink) Write(p []byte) (int, error)       { return len(p), nil }
func (httpSink) WriteString(s string) (int, error) { return len(s), nil }

// httpSender returns a function that sends the event under a key.
func httpSender[E, R any](h func(context.Context, E) (R, error), event E, headers map[string]string) func(string) {
	return func(key string) {
		headers["idempotency-key"] = key
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute) // as Lambda's runtime does
		defer cancel()
		_, _ = h(ctx, event)
	}
}

// BenchmarkHTTP times the guard alone: JSON of one size goes in and comes out.
func BenchmarkHTTP(b *testing.B) {
	o := &lambdaidem.HTTPOptions{Scope: lambdaidem.Public}
	for _, size := range []int{200, 20_000, 1_000_000} {
		const item = `{"sku":"ABC-12345","quantity":12,"note":"fragile"}`
		body, runs := "["+strings.Repeat(item+",", size/(len(item)+1))+item+"]", 0
		request := idemtest.Request{Path: "/orders", Body: body}
		for _, adapter := range []struct {
			name string
			wrap func(*lambdaidem.Guard) func(key string)
		}{
			{"APIGateway", func(g *lambdaidem.Guard) func(string) {
				e := request.APIGateway()
				return httpSender(lambdaidem.APIGateway(g, func(context.Context, events.APIGatewayProxyRequest) (events.APIGatewayProxyResponse, error) {
					runs++
					return events.APIGatewayProxyResponse{StatusCode: 201, Body: body}, nil
				}, o), e, e.Headers)
			}},
			{"APIGatewayV2", func(g *lambdaidem.Guard) func(string) {
				e := request.APIGatewayV2()
				return httpSender(lambdaidem.APIGatewayV2(g, func(context.Context, events.APIGatewayV2HTTPRequest) (events.APIGatewayV2HTTPResponse, error) {
					runs++
					return events.APIGatewayV2HTTPResponse{StatusCode: 201, Body: body}, nil
				}, o), e, e.Headers)
			}},
			{"FunctionURL", func(g *lambdaidem.Guard) func(string) {
				e := request.FunctionURL()
				return httpSender(lambdaidem.FunctionURL(g, func(context.Context, events.LambdaFunctionURLRequest) (events.LambdaFunctionURLResponse, error) {
					runs++
					return events.LambdaFunctionURLResponse{StatusCode: 201, Body: body}, nil
				}, o), e, e.Headers)
			}},
			{"ALB", func(g *lambdaidem.Guard) func(string) {
				e := events.ALBTargetGroupRequest{HTTPMethod: "POST", Path: "/orders", Headers: request.FunctionURL().Headers, Body: body}
				return httpSender(lambdaidem.ALB(g, func(context.Context, events.ALBTargetGroupRequest) (events.ALBTargetGroupResponse, error) {
					runs++
					return events.ALBTargetGroupResponse{StatusCode: 201, Body: body}, nil
				}, o), e, e.Headers)
			}},
			{"Middleware", func(g *lambdaidem.Guard) func(string) {
				h := lambdaidem.Middleware(g, o)(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					runs++
					_, _ = io.WriteString(w, body)
				}))
				r := httptest.NewRequest("POST", "/orders", strings.NewReader(body))
				r.Header.Set("Content-Type", "application/json")
				return func(key string) {
					r.Header.Set("Idempotency-Key", key)
					r.Body = io.NopCloser(strings.NewReader(body))
					ctx, cancel := context.WithCancel(context.Background()) // as a server does
					defer cancel()
					h.ServeHTTP(httpSink{http.Header{}}, r.WithContext(ctx))
				}
			}},
		} {
			for _, mode := range []string{"first", "replay"} {
				b.Run(fmt.Sprintf("%d/%s/%s", size, mode, adapter.name), func(b *testing.B) {
					b.ReportAllocs()
					var send func(string)
					runs = 0
					for i := 0; b.Loop(); i++ {
						if i == 0 || mode == "first" && i%(1+16<<20/(size+1000)) == 0 { // a new store bounds the heap
							g, _ := lambdaidem.New(memstore.New(), lambdaidem.Config{Name: "bench"})
							send = adapter.wrap(g)
						}
						if mode == "first" {
							send(strconv.Itoa(i))
						} else {
							send("k")
						}
					}
					if want := map[string]int{"first": b.N, "replay": 1}[mode]; runs != want {
						b.Fatalf("%d runs, want %d", runs, want)
					}
				})
			}
		}
	}
}
