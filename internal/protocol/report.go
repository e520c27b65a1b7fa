package protocol

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/lambdaidem/toolkit/internal/storeio"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
)

// Report says what one call did.
type Report struct {
	RequestID string
	Start     time.Time
	Records   int
	Record    func(int) (id string, r verdict.Result)
	Tries     []storeio.Try
}

// Report hands the observer the call's n records.
func (c *Call) Report(n int, record func(int) (id string, r verdict.Result)) {
	if observe := c.guard.config.Observer; observe != nil {
		observe(c.detached, Report{c.requestID, c.io.Began, n, record, c.io.Tries()})
	}
}

// Log is [Guard.Log] for this call.
func (c *Call) Log(level slog.Level, msg, id string, err error, more ...slog.Attr) {
	c.guard.Log(c.detached, level, msg, id, err, more...)
}

// Log writes one line, about the record id unless that is empty.
func (g *Guard) Log(ctx context.Context, level slog.Level, msg, id string, err error, more ...slog.Attr) {
	attrs := append([]slog.Attr{slog.String("guard", g.config.Name)}, more...)
	if requestID, _ := Invocation(ctx); requestID != "" {
		attrs = append(attrs, slog.String("requestId", requestID))
	}
	if id != "" {
		attrs = append(attrs, slog.String("record", id))
	}
	if err != nil {
		attrs = append(attrs, slog.String("error", fmt.Sprint(err))) // fmt survives a nil pointer
	}
	// The default is looked up late, as programs often set it after making a guard.
	cmp.Or(g.config.Logger, slog.Default()).LogAttrs(ctx, level, "lambdaidem: "+msg, attrs...)
}
