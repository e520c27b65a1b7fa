package protocol

import (
	"context"
	"time"
)

// Deadline returns that of the running handler to which ctx belongs. ctx's own may
// be sooner, if the handler derived it.
func Deadline(ctx context.Context) (time.Time, bool) {
	if s, ok := ScopeOf(ctx); ok {
		return s.ctx.Deadline()
	}
	return time.Time{}, false
}
