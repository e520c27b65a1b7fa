// Package idememf publishes a guard's outcomes and store latency as CloudWatch
// metrics. It writes the embedded metric format to the function's log, so it
// makes no API call and needs no permission. docs/operating.md lists the metrics.
//
// A count of zero is not written, so treat missing data as zero. Each line also holds
// "guards" and "requestId", for Logs Insights. A process that is killed writes nothing;
// its work shows later as RanInDoubt or InDoubt.
//
// With JSON logs at the level WARN or above, Lambda drops a line that has no level,
// and its metrics with it. So there each line takes the function's own level, from
// AWS_LAMBDA_LOG_LEVEL. A query that counts errors by level should leave out the lines
// that have "_aws".
package idememf

import (
	"cmp"
	"context"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"

	"github.com/lambdaidem/toolkit/lambdaidem"
)

// Options sets up [Metrics]. Nil means all the defaults.
type Options struct {
	// Namespace is the metrics' namespace. The default is "lambdaidem".
	Namespace string
	// Service is the value of their one dimension, "Service"; functions that share
	// it share alarms. The default is the environment's LAMBDAIDEM_SERVICE, or
	// else the function's name, or outside Lambda "local".
	Service string
	// Writer gets each line in one Write, whose error is dropped. The default is
	// standard output.
	Writer io.Writer
}

// Metrics writes reports as log lines. It is safe for concurrent use, and any
// number of guards may share one.
type Metrics struct {
	options Options
	level   string     // that a line needs to pass Lambda's filter, if any
	mu      sync.Mutex // keeps lines whole
}

// CloudWatch drops a metric with any other name, and tells nobody.
var (
	validNamespace = regexp.MustCompile(`^[\w./#-][\w./#: -]{0,254}$`)
	validService   = regexp.MustCompile(`^[!-~][ -~]{0,254}$`)
)

// New returns Metrics for Config.Observer. It panics on a namespace or a service
// that CloudWatch would not accept.
func New(o *Options) *Metrics {
	options := *cmp.Or(o, &Options{})
	options.Namespace = cmp.Or(options.Namespace, "lambdaidem")
	options.Service = cmp.Or(options.Service, os.Getenv("LAMBDAIDEM_SERVICE"), os.Getenv("AWS_LAMBDA_FUNCTION_NAME"), "local")
	if options.Writer == nil {
		options.Writer = os.Stdout
	}
	if !validNamespace.MatchString(options.Namespace) {
		panic("idememf.New: Namespace must be at most 255 ASCII letters, digits, spaces and . - _ / # :, and not begin with a space or a colon")
	}
	if !validService.MatchString(options.Service) {
		panic("idememf.New: Service (or LAMBDAIDEM_SERVICE) must be at most 255 printable ASCII characters, and not begin with a space")
	}
	m := &Metrics{options: options}
	if level := strings.ToUpper(os.Getenv("AWS_LAMBDA_LOG_LEVEL")); level == "WARN" || level == "ERROR" || level == "FATAL" {
		m.level = level
	}
	return m
}

// Observe is a [lambdaidem.Observer]. It writes one line for the report, unless
// ctx is from [Metrics.Collect]. The format holds 100 latencies to a line, so
// each further 100 store calls add a line; a sample would skew the percentiles.
func (m *Metrics) Observe(ctx context.Context, r lambdaidem.Report) {
	if c, ok := ctx.Value(collectorKey{m}).(*collector); ok && c.add(r) {
		return
	}
	var t tally
	t.add(r)
	m.write(&t)
}

// Collect is for an invocation that makes several guarded calls. Those made with
// the context that it returns share one line, which flush writes: defer it at
// the top of the handler. A call that ends after flush gets a line of its own.
func (m *Metrics) Collect(ctx context.Context) (_ context.Context, flush func()) {
	c := &collector{tally: new(tally)}
	return context.WithValue(ctx, collectorKey{m}, c), func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.tally != nil {
			m.write(c.tally)
		}
		c.tally = nil
	}
}

type collectorKey struct{ *Metrics }

type collector struct {
	mu    sync.Mutex
	tally *tally // nil once flushed
}

func (c *collector) add(r lambdaidem.Report) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tally != nil {
		c.tally.add(r)
	}
	return c.tally != nil
}
