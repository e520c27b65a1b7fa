package lambdaidem_test

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/lambdaidem"
)

// httpCall is a request as a client sends it. Each source below spells it, and
// reads the response, as AWS documents for that source.
type httpCall struct {
	method, target string // POST /pay by default
	header         [][2]string
	body           string
	base64         bool   // even if the body is text
	context        string // members of the event's requestContext, in JSON
}

// httpReply is a response as a client receives it.
type httpReply struct {
	status int
	header http.Header
	body   string
	err    error
}

type (
	httpHandler func(ctx context.Context, body string) httpReply
	httpClient  func(context.Context, httpCall) httpReply
	httpAdapter func(*lambdaidem.Guard, httpHandler, *lambdaidem.HTTPOptions) httpClient
)

var httpAdapters = []struct {
	name string
	wrap httpAdapter
}{
	{"APIGateway", httpREST}, {"APIGatewayV2", httpV2}, {"FunctionURL", httpFunctionURL},
	{"ALB", httpALB(false)}, {"ALBMultiValue", httpALB(true)}, {"Middleware", httpMiddleware},
}

func (c httpCall) line() (method, path, query string) {
	path, query, _ = strings.Cut(cmp.Or(c.target, "/pay"), "?")
	return cmp.Or(c.method, "POST"), path, query
}

// headers returns all the values of each header, the last one, and all joined.
func (c httpCall) headers(spell func(string) string) (all map[string][]string, last, joined map[string]string) {
	all, last, joined = map[string][]string{}, map[string]string{}, map[string]string{}
	for _, h := range c.header {
		name := spell(h[0])
		all[name] = append(all[name], h[1])
		last[name], joined[name] = h[1], strings.Join(all[name], ",")
	}
	return all, last, joined
}

func (c httpCall) fill(requestContext any) {
	if err := json.Unmarshal([]byte("{"+c.context+"}"), requestContext); err != nil {
		panic(err)
	}
}

func httpEncode(body string, force bool) (string, bool) {
	if force || !utf8.ValidString(body) {
		return base64.StdEncoding.EncodeToString([]byte(body)), true
	}
	return body, false
}

func httpDecode(body string, encoded bool) string {
	if !encoded {
		return body
	}
	data, err := base64.StdEncoding.DecodeString(body)
	if err != nil {
		panic(err)
	}
	return string(data)
}

func httpJoined(header http.Header) map[string]string {
	joined := map[string]string{}
	for name, values := range header {
		joined[name] = strings.Join(values, ", ")
	}
	return joined
}

func httpReceived(status int, single map[string]string, multi map[string][]string, body string, encoded bool, err error) httpReply {
	header := http.Header{}
	for name, value := range single {
		header.Add(name, value)
	}
	for name, values := range multi {
		for _, value := range values {
			header.Add(name, value)
		}
	}
	return httpReply{status, header, httpDecode(body, encoded), err}
}

func httpREST(g *lambdaidem.Guard, h httpHandler, o *lambdaidem.HTTPOptions) httpClient {
	f := lambdaidem.APIGateway(g, func(ctx context.Context, e events.APIGatewayProxyRequest) (events.APIGatewayProxyResponse, error) {
		r := h(ctx, httpDecode(e.Body, e.IsBase64Encoded))
		body, encoded := httpEncode(r.body, false)
		return events.APIGatewayProxyResponse{StatusCode: r.status, MultiValueHeaders: r.header, Body: body, IsBase64Encoded: encoded}, r.err
	}, o)
	return func(ctx context.Context, c httpCall) httpReply {
		var e events.APIGatewayProxyRequest
		c.fill(&e.RequestContext)
		var query string
		e.HTTPMethod, e.Path, query = c.line()
		e.MultiValueQueryStringParameters, _ = url.ParseQuery(strings.ReplaceAll(query, ";", "%3B"))
		e.MultiValueHeaders, e.Headers, _ = c.headers(strings.Clone)
		e.Body, e.IsBase64Encoded = httpEncode(c.body, c.base64)
		r, err := f(ctx, e)
		return httpReceived(r.StatusCode, r.Headers, r.MultiValueHeaders, r.Body, r.IsBase64Encoded, err)
	}
}

func httpV2(g *lambdaidem.Guard, h httpHandler, o *lambdaidem.HTTPOptions) httpClient {
	f := lambdaidem.APIGatewayV2(g, func(ctx context.Context, e events.APIGatewayV2HTTPRequest) (events.APIGatewayV2HTTPResponse, error) {
		r := h(ctx, httpDecode(e.Body, e.IsBase64Encoded))
		body, encoded := httpEncode(r.body, false)
		headers := httpJoined(r.header)
		delete(headers, "Set-Cookie")
		return events.APIGatewayV2HTTPResponse{StatusCode: r.status, Headers: headers, Cookies: r.header["Set-Cookie"], Body: body, IsBase64Encoded: encoded}, r.err
	}, o)
	return func(ctx context.Context, c httpCall) httpReply {
		var e events.APIGatewayV2HTTPRequest
		c.fill(&e.RequestContext)
		e.RequestContext.HTTP.Method, e.RawPath, e.RawQueryString = c.line()
		all, _, joined := c.headers(strings.ToLower)
		delete(joined, "cookie")
		e.Headers, e.Cookies = joined, all["cookie"]
		e.Body, e.IsBase64Encoded = httpEncode(c.body, c.base64)
		r, err := f(ctx, e)
		return httpReceived(r.StatusCode, r.Headers, http.Header{"Set-Cookie": r.Cookies}, r.Body, r.IsBase64Encoded, err)
	}
}

func httpFunctionURL(g *lambdaidem.Guard, h httpHandler, o *lambdaidem.HTTPOptions) httpClient {
	f := lambdaidem.FunctionURL(g, func(ctx context.Context, e events.LambdaFunctionURLRequest) (events.LambdaFunctionURLResponse, error) {
		r := h(ctx, httpDecode(e.Body, e.IsBase64Encoded))
		body, encoded := httpEncode(r.body, false)
		return events.LambdaFunctionURLResponse{StatusCode: r.status, Headers: httpJoined(r.header), Body: body, IsBase64Encoded: encoded}, r.err
	}, o)
	return func(ctx context.Context, c httpCall) httpReply {
		var e events.LambdaFunctionURLRequest
		c.fill(&e.RequestContext)
		e.RequestContext.HTTP.Method, e.RawPath, e.RawQueryString = c.line()
		_, _, e.Headers = c.headers(strings.ToLower)
		e.Body, e.IsBase64Encoded = httpEncode(c.body, c.base64)
		r, err := f(ctx, e)
		return httpReceived(r.StatusCode, r.Headers, http.Header{"Set-Cookie": r.Cookies}, r.Body, r.IsBase64Encoded, err)
	}
}

func httpALB(multiValue bool) httpAdapter {
	return func(g *lambdaidem.Guard, h httpHandler, o *lambdaidem.HTTPOptions) httpClient {
		f := lambdaidem.ALB(g, func(ctx context.Context, e events.ALBTargetGroupRequest) (events.ALBTargetGroupResponse, error) {
			r := h(ctx, httpDecode(e.Body, e.IsBase64Encoded))
			body, encoded := httpEncode(r.body, false)
			return events.ALBTargetGroupResponse{StatusCode: r.status, Headers: httpJoined(r.header), MultiValueHeaders: r.header, Body: body, IsBase64Encoded: encoded}, r.err
		}, o)
		return func(ctx context.Context, c httpCall) httpReply {
			var e events.ALBTargetGroupRequest
			var query string
			e.HTTPMethod, e.Path, query = c.line()
			e.Body, e.IsBase64Encoded = httpEncode(c.body, c.base64)
			var parameters httpCall
			for pair := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' }) {
				name, value, _ := strings.Cut(pair, "=")
				parameters.header = append(parameters.header, [2]string{name, value})
			}
			if multiValue {
				e.MultiValueQueryStringParameters, _, _ = parameters.headers(strings.Clone)
				e.MultiValueHeaders, _, _ = c.headers(strings.ToLower)
				r, err := f(ctx, e)
				return httpReceived(r.StatusCode, nil, r.MultiValueHeaders, r.Body, r.IsBase64Encoded, err)
			}
			_, e.QueryStringParameters, _ = parameters.headers(strings.Clone)
			_, e.Headers, _ = c.headers(strings.ToLower)
			r, err := f(ctx, e)
			return httpReceived(r.StatusCode, r.Headers, nil, r.Body, r.IsBase64Encoded, err)
		}
	}
}

func httpMiddleware(g *lambdaidem.Guard, h httpHandler, o *lambdaidem.HTTPOptions) httpClient {
	f := lambdaidem.Middleware(g, o)(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		r := h(req.Context(), string(body))
		for name, values := range r.header {
			w.Header()[name] = values
		}
		w.WriteHeader(r.status)
		_, _ = io.WriteString(w, r.body)
	}))
	return func(ctx context.Context, c httpCall) httpReply {
		method, _, _ := c.line()
		req := httptest.NewRequestWithContext(ctx, method, cmp.Or(c.target, "/pay"), strings.NewReader(c.body))
		req.Header, _, _ = c.headers(http.CanonicalHeaderKey)
		w := httptest.NewRecorder()
		f.ServeHTTP(w, req)
		return httpReceived(w.Code, nil, w.Header(), w.Body.String(), false, nil)
	}
}
