// Package idemotel turns a guard's reports into OpenTelemetry spans and metrics,
// and so, through OpenTelemetry's exporter, into Prometheus metrics too.
// Every name below, of an attribute too, begins with "lambdaidem.".
//
//   - The counter "records" has guard, outcome, in_doubt, failed and set_aside. New
//     stored failures are those with outcome "ran" and failed true.
//   - The histogram "store.duration", in seconds, has guard, store.op and store.failed.
//   - A call or batch is a span "lambdaidem NAME" with guard and records. For one record it
//     also has record and the counter's attributes. A batch has an event with those for
//     each record that did not simply succeed. A new stored failure marks the span as an
//     error, and so does work left undone, unless it is in progress elsewhere.
//   - Each of a call's first 100 tries at the store is a span "lambdaidem.store OP", with
//     store.op and records.
package idemotel

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/lambdaidem/toolkit/lambdaidem"
)

const (
	scope = "github.com/lambdaidem/toolkit/lambdaidem/idemotel"

	// A large batch would otherwise fill the SDK's queue, which holds 2,048 spans,
	// and push out the function's own.
	maxStoreSpans = 100

	guardKey   = attribute.Key("lambdaidem.guard")
	outcomeKey = attribute.Key("lambdaidem.outcome")
	doubtKey   = attribute.Key("lambdaidem.in_doubt")
	failureKey = attribute.Key("lambdaidem.failed")
	asideKey   = attribute.Key("lambdaidem.set_aside")
	recordKey  = attribute.Key("lambdaidem.record")
	countKey   = attribute.Key("lambdaidem.records")
	opKey      = attribute.Key("lambdaidem.store.op")
	failedKey  = attribute.Key("lambdaidem.store.failed")
)

// Options says where telemetry goes. Nil means all the defaults.
type Options struct {
	// TracerProvider and MeterProvider default to OpenTelemetry's global ones.
	// Flush them before an invocation returns, because Lambda then freezes the
	// process.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
}

type observer struct {
	tracer  trace.Tracer
	records metric.Int64Counter
	latency metric.Float64Histogram
}

// New returns an observer for Config.Observer. It fails if the meter provider
// refuses an instrument.
//
// Spans are made when a call ends, under the span in its context, so a handler's
// own spans stand beside the guard's and not below it. No error's message is
// exported, since a handler's may quote its payload.
func New(o *Options) (lambdaidem.Observer, error) {
	o = cmp.Or(o, &Options{})
	meter := cmp.Or(o.MeterProvider, otel.GetMeterProvider()).Meter(scope)
	records, err1 := meter.Int64Counter("lambdaidem.records", metric.WithUnit("{record}"),
		metric.WithDescription("Events and records, by what the guard did with them."))
	latency, err2 := meter.Float64Histogram("lambdaidem.store.duration", metric.WithUnit("s"),
		metric.WithDescription("The time that each try at the store took."),
		metric.WithExplicitBucketBoundaries(.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5))
	if err := errors.Join(err1, err2); err != nil {
		return nil, fmt.Errorf("idemotel: %w", err)
	}
	return observer{cmp.Or(o.TracerProvider, otel.GetTracerProvider()).Tracer(scope), records, latency}.observe, nil
}

func (o observer) observe(ctx context.Context, r lambdaidem.Report) {
	ctx, span := o.tracer.Start(ctx, "lambdaidem "+r.Name, trace.WithTimestamp(r.Start),
		trace.WithAttributes(guardKey.String(r.Name), countKey.Int(len(r.Records))))
	defer span.End(trace.WithTimestamp(r.Start.Add(r.Duration)))
	o.measure(ctx, r)
	if span.IsRecording() {
		o.describe(ctx, span, r)
	}
}

// measure builds each set of attributes once, however large the batch.
func (o observer) measure(ctx context.Context, r lambdaidem.Report) {
	counts := map[lambdaidem.RecordReport]int64{}
	for _, record := range r.Records {
		counts[lambdaidem.RecordReport{Outcome: record.Outcome, InDoubt: record.InDoubt, Failed: record.Failed, SetAside: record.SetAside}]++
	}
	for kind, n := range counts {
		o.records.Add(ctx, n, metric.WithAttributes(fate(kind, guardKey.String(r.Name))...))
	}

	type kind struct {
		op     string
		failed bool
	}
	sets := map[kind][]metric.RecordOption{}
	for _, call := range r.StoreCalls {
		k := kind{call.Op, call.Err != nil}
		if sets[k] == nil {
			sets[k] = append(sets[k], metric.WithAttributes(guardKey.String(r.Name), opKey.String(k.op), failedKey.Bool(k.failed)))
		}
		o.latency.Record(ctx, call.Duration.Seconds(), sets[k]...)
	}
}

// fate returns the attributes that say what became of a record, and one more.
func fate(r lambdaidem.RecordReport, more attribute.KeyValue) []attribute.KeyValue {
	return []attribute.KeyValue{more, outcomeKey.String(string(r.Outcome)), doubtKey.Bool(r.InDoubt), failureKey.Bool(r.Failed), asideKey.Bool(r.SetAside)}
}

func (o observer) describe(ctx context.Context, span trace.Span, r lambdaidem.Report) {
	if r.RequestID != "" {
		span.SetAttributes(attribute.String("faas.invocation_id", r.RequestID))
	}
	for _, record := range r.Records {
		answered := record.Outcome == lambdaidem.OutcomeRan || record.Outcome == lambdaidem.OutcomeReplayed
		if len(r.Records) == 1 {
			span.SetAttributes(fate(record, recordKey.String(record.ID))...)
		} else if !answered || record.InDoubt || record.Failed {
			span.AddEvent("lambdaidem.record", trace.WithTimestamp(r.Start.Add(r.Duration)), trace.WithAttributes(fate(record, recordKey.String(record.ID))...))
		}
		// A duplicate that is turned away is the guard at work, not a fault.
		if !answered && record.Outcome != lambdaidem.OutcomeInProgress {
			span.SetStatus(codes.Error, string(record.Outcome))
		} else if record.Failed && record.Outcome == lambdaidem.OutcomeRan {
			span.SetStatus(codes.Error, "failed")
		}
	}
	for _, call := range r.StoreCalls[:min(len(r.StoreCalls), maxStoreSpans)] {
		_, child := o.tracer.Start(ctx, "lambdaidem.store "+call.Op, trace.WithTimestamp(call.Start),
			trace.WithAttributes(opKey.String(call.Op), countKey.Int(call.Records)))
		if call.Err != nil {
			child.SetStatus(codes.Error, "")
		}
		child.End(trace.WithTimestamp(call.Start.Add(call.Duration)))
	}
}
