package httpx

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/url"
)

// Guardable reports whether a method, in upper case, is guarded when it has a key.
func Guardable(method string) bool {
	return NeedsKey(method) || method == http.MethodPut || method == http.MethodDelete
}

// NeedsKey reports whether a request with no key is refused, unless keys are optional.
func NeedsKey(method string) bool { return method == http.MethodPost || method == http.MethodPatch }

// SentPath looks behind [http.StripPrefix], which gives two routes one path.
func SentPath(r *http.Request) string {
	path := r.URL.EscapedPath()
	if path == r.RequestURI {
		return path
	}
	if sent, err := url.ParseRequestURI(r.RequestURI); err == nil {
		return sent.EscapedPath()
	}
	return path
}

// trustedLength is the most room that a Content-Length reserves before its bytes arrive.
const trustedLength = 1 << 20

// ReadBody reads all of a request's body. Its error is a [*Problem] if the client is
// at fault.
func ReadBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if r.ContentLength > MaxBody {
		return nil, BodyTooLarge
	}
	var body bytes.Buffer
	var err error
	if r.Body != nil {
		body.Grow(int(min(max(r.ContentLength, 0), trustedLength)) + bytes.MinRead)
		_, err = body.ReadFrom(http.MaxBytesReader(w, r.Body, MaxBody))
	}
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return nil, BodyTooLarge
	case errors.Is(err, http.ErrBodyReadAfterClose),
		err == nil && body.Len() == 0 && (r.ContentLength > 0 || len(r.PostForm) > 0 || r.MultipartForm != nil):
		// All requests would look alike.
		return nil, errors.New("the request's body has already been read: install Middleware before whatever reads it or parses its form")
	case err != nil:
		return nil, fmt.Errorf("%w: %w", BodyBroken, err)
	}
	return body.Bytes(), nil
}
