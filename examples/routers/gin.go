package routers

import (
	"io"
	"net/http"

	"github.com/gin-gonic/gin"
)

// Gin turns what lambdaidem.Middleware returns into gin middleware.
func Gin(idempotent func(http.Handler) http.Handler) gin.HandlerFunc {
	return func(c *gin.Context) {
		if c.FullPath() == "" { // gin has no route, and will say so
			return
		}
		client, request := c.Writer, c.Request
		defer func() { c.Writer, c.Request = client, request }()
		idempotent(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if c.Request = r; w == client { // the request is not guarded, and may stream
				c.Next()
				return
			}
			c.Writer = &heldWriter{ResponseWriter: client, held: w}
			c.Next()
			if len(c.Errors) > 0 && c.Writer.Status() < http.StatusBadRequest && !c.Writer.Written() {
				c.Status(http.StatusInternalServerError) // no success, but outer middleware may yet write the error
				return
			}
			c.Writer.WriteHeaderNow()
		})).ServeHTTP(client, request)
		c.Abort() // the handlers have run, or must not
	}
}

// heldWriter sends a response to the guard. It leaves the status with gin's own writer,
// which only notes it.
type heldWriter struct {
	gin.ResponseWriter
	held    http.ResponseWriter
	written bool
}

func (w *heldWriter) Header() http.Header { return w.held.Header() }
func (w *heldWriter) Written() bool       { return w.written }
func (w *heldWriter) Flush()              { w.WriteHeaderNow() }

func (w *heldWriter) CloseNotify() <-chan bool {
	return w.held.(interface{ CloseNotify() <-chan bool }).CloseNotify()
}

func (w *heldWriter) WriteHeaderNow() {
	w.written = true
	w.held.WriteHeader(w.Status()) // only the first counts
}

func (w *heldWriter) Write(p []byte) (int, error) {
	w.WriteHeaderNow()
	return w.held.Write(p)
}

func (w *heldWriter) WriteString(s string) (int, error) {
	w.WriteHeaderNow()
	return io.WriteString(w.held, s)
}
