package lambdaidem

import (
	"context"
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"

	"github.com/lambdaidem/toolkit/internal/httpx"
)

// httpEvent is what every Lambda source says of a request.
type httpEvent struct {
	path, rawQuery string
	header         http.Header
	base64         bool
	caller         func() httpx.Caller
	layout         httpx.Layout // of the response that the source expects
}

// httpSource converts one source's events E and responses R.
type httpSource[E, R any] struct {
	name  string
	line  func(*E) (method, body string)
	event func(*E) httpEvent
	from  func(R) httpx.Response
	to    func(*httpx.Response) R
}

func (s httpSource[E, R]) wrap(g *Guard, handle func(context.Context, E) (R, error), o *HTTPOptions) func(context.Context, E) (R, error) {
	h := newHTTPGuard(s.name, g, handle != nil, o)
	return func(ctx context.Context, event E) (R, error) {
		method, body := s.line(&event)
		if method = strings.ToUpper(method); h.ignores(method, body != "") {
			return handle(ctx, event)
		}
		e := s.event(&event)
		req := &httpRequest{
			Request:  Request{Method: method, Path: e.path, Header: e.header, Event: event, caller: e.caller},
			rawQuery: e.rawQuery, read: func() ([]byte, error) { return httpBody(body, e.base64) },
		}
		key, err := h.key(ctx, req)
		if key == "" && err == nil {
			return handle(ctx, event)
		}
		var first, none R
		own, err := h.serve(ctx, req, key, err, func(ctx context.Context) (_ *httpx.Response, err error) {
			first, err = handle(ctx, event)
			response := s.from(first)
			response.Layout = e.layout
			return &response, err
		})
		switch {
		case err != nil:
			return none, err
		case own != nil:
			return s.to(own.In(e.layout)), nil
		}
		return first, nil
	}
}

func httpBody(text string, encoded bool) ([]byte, error) {
	if !encoded {
		return []byte(text), nil
	}
	body, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, httpx.BodyBroken
	}
	return body, nil
}

// httpQuery returns an event's parameters from whichever map has them.
func httpQuery(single map[string]string, multi map[string][]string) url.Values {
	query := make(url.Values, len(single))
	for name, value := range single {
		query[name] = []string{value}
	}
	for name, values := range multi {
		query[name] = values
	}
	return query
}

// httpHeaderV2 puts back the cookies, which payload format 2.0 keeps apart.
func httpHeaderV2(headers map[string]string, cookies []string) http.Header {
	header := httpx.Header(headers, nil)
	if len(cookies) > 0 {
		header.Set("Cookie", strings.Join(cookies, "; "))
	}
	return header
}

// httpQueryV2 prefers the raw query, as the map joins repeated values with
// commas. An event made in a test may have only the map.
func httpQueryV2(raw string, parameters map[string]string) string {
	if raw != "" {
		return raw
	}
	return httpQuery(parameters, nil).Encode()
}
