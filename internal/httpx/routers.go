package httpx

// Routers that can answer behind a recorder's back. They are known by their shape, so
// that nothing here imports them.

import (
	"net/http"
	"reflect"
	"strings"
)

type echoWriter interface {
	http.ResponseWriter
	Before(func()) // the status is written
}

// echoIn returns echo's writer, if w is or wraps it. An echo handler returns its error,
// which is written only after every middleware has returned.
func echoIn(w http.ResponseWriter) echoWriter {
	if echo, ok := w.(echoWriter); ok && strings.HasPrefix(reflect.Indirect(reflect.ValueOf(w)).Type().PkgPath(), "github.com/labstack/echo") {
		return echo
	}
	if outer, ok := w.(interface{ Unwrap() http.ResponseWriter }); ok {
		return echoIn(outer.Unwrap())
	}
	return nil
}

// SpoilSilence is for an echo handler whose staged writes were dropped, since it wrote
// nothing. If no error follows, net/http would answer 200 as if they had committed. That
// response is now cut short, so that the client sees a failure.
func (r *Recorder) SpoilSilence() {
	if echo := echoIn(r.client); echo != nil {
		r.header.Set("Content-Length", "1")
		echo.Before(func() { echo.Header().Del("Content-Length") })
	}
}

// bypassed returns the status that was given to w itself, or 0, and whether it has been
// sent. A gin handler writes to the writer in its context, unless a bridge replaces that.
func bypassed(w http.ResponseWriter) (status int, sent bool) {
	gin, ok := w.(interface {
		Status() int
		Written() bool
	})
	if !ok || !gin.Written() && gin.Status() == http.StatusOK { // it starts at 200
		return 0, false
	}
	return gin.Status(), gin.Written()
}
