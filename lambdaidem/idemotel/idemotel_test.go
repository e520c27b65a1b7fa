package idemotel_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemotel"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
)

type fixture struct {
	store  *idemtest.Store
	guard  *lambdaidem.Guard
	traces *trace.TracerProvider
	spans  *tracetest.SpanRecorder
	reader *metric.ManualReader
}

func setUp(t *testing.T) fixture {
	f := fixture{store: idemtest.NewStore(), spans: tracetest.NewSpanRecorder(), reader: metric.NewManualReader()}
	f.traces = trace.NewTracerProvider(trace.WithSpanProcessor(f.spans))
	observer, err := idemotel.New(&idemotel.Options{TracerProvider: f.traces, MeterProvider: metric.NewMeterProvider(metric.WithReader(f.reader))})
	rig.Must(t, err)
	f.guard, err = lambdaidem.New(f.store, lambdaidem.Config{Name: "pay", Observer: observer, Logger: slog.New(slog.DiscardHandler)})
	rig.Must(t, err)
	return f
}

func (f fixture) do(ctx context.Context) {
	_, _ = lambdaidem.Do(ctx, f.guard, "key", nil, func(context.Context) (int, error) { return 1, nil })
}

// counts returns each counter's value and each histogram's count, by name and attributes.
func (f fixture) counts(t *testing.T) map[string]int {
	var data metricdata.ResourceMetrics
	rig.Must(t, f.reader.Collect(t.Context(), &data))
	counts := map[string]int{}
	add := func(name string, set attribute.Set, n int) {
		counts[strings.ReplaceAll(name+" "+set.Encoded(attribute.DefaultEncoder()), "lambdaidem.", "")] = n
	}
	for _, m := range data.ScopeMetrics[0].Metrics {
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, p := range data.DataPoints {
				add(m.Name, p.Attributes, int(p.Value))
			}
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				add(m.Name, p.Attributes, int(p.Count))
			}
		}
	}
	return counts
}

func TestMetricsCountOutcomesAndStoreTries(t *testing.T) {
	f := setUp(t)
	f.do(t.Context())
	f.do(t.Context())
	f.store.Fail(errors.New("down"))
	f.do(t.Context())
	want := map[string]int{
		"records failed=false,guard=pay,in_doubt=false,outcome=ran,set_aside=false":         1,
		"records failed=false,guard=pay,in_doubt=false,outcome=replayed,set_aside=false":    1,
		"records failed=false,guard=pay,in_doubt=false,outcome=store_error,set_aside=false": 1,
		"store.duration guard=pay,store.failed=false,store.op=put":                          3,
		"store.duration guard=pay,store.failed=true,store.op=put":                           1,
	}
	if diff := cmp.Diff(want, f.counts(t)); diff != "" {
		t.Error(diff)
	}
}

func TestSpansNestUnderTheCallersAndKeepTheirTimes(t *testing.T) {
	f := setUp(t)
	ctx, parent := f.traces.Tracer("test").Start(idemtest.Context(t.Context()), "invocation")
	f.do(ctx)
	spans := f.spans.Ended()
	if len(spans) != 3 {
		t.Fatalf("%d spans, want the claim, the completion and the call", len(spans))
	}
	call := spans[2]
	attributes := attribute.NewSet(call.Attributes()...)
	id, _ := lambdaidem.RecordID("pay", "", "key")
	if record, _ := attributes.Value("lambdaidem.record"); call.Name() != "lambdaidem pay" || record.AsString() != id ||
		!call.Parent().Equal(parent.SpanContext()) || call.Status().Code == codes.Error {
		t.Errorf("the call's span is %+v", tracetest.SpanStubFromReadOnlySpan(call))
	}
	for _, s := range spans[:2] {
		if !s.Parent().Equal(call.SpanContext()) || s.StartTime().Before(call.StartTime()) || s.EndTime().After(call.EndTime()) {
			t.Errorf("%s is not inside the call's span", s.Name())
		}
	}
}

func TestALargeBatchHasFewSpansAndLeaksNoPayload(t *testing.T) {
	f := setUp(t)
	bodies := make([]string, 1000)
	for i := range bodies {
		bodies[i] = "secret" + strconv.Itoa(i)
	}
	_, err := lambdaidem.SQS(f.guard, func(_ context.Context, m events.SQSMessage) error {
		if m.Body == "secret7" {
			return errors.New("cannot handle " + m.Body)
		}
		return nil
	}, &lambdaidem.SQSOptions{ReportBatchItemFailures: true})(t.Context(), idemtest.SQSEvent(bodies...))
	rig.Must(t, err)

	spans := f.spans.Ended()
	call := spans[len(spans)-1]
	if len(spans) != 101 || len(call.Events()) != 1 || call.Status().Description != "released" {
		t.Errorf("%d spans, events %v, status %v", len(spans), call.Events(), call.Status())
	}
	if strings.Contains(fmt.Sprint(tracetest.SpanStubsFromReadOnlySpans(spans)), "secret") {
		t.Error("a span quotes a payload")
	}
	if counts := f.counts(t); counts["records failed=false,guard=pay,in_doubt=false,outcome=ran,set_aside=false"] != 999 ||
		counts["store.duration guard=pay,store.failed=false,store.op=put"] < 1000 {
		t.Errorf("the metrics miss records or store calls: %v", counts)
	}
}

func TestAStoredFailureIsCountedApartAndMarksOnlyItsFirstSpan(t *testing.T) {
	f := setUp(t)
	handle := lambdaidem.SQS(f.guard, func(_ context.Context, m events.SQSMessage) error {
		if m.Body == "bad" {
			return &lambdaidem.Failure{Code: "bug"}
		}
		return nil
	}, &lambdaidem.SQSOptions{ReportBatchItemFailures: true, DeadLetter: func(context.Context, events.SQSMessage, error) error { return nil }})
	event := idemtest.SQSEvent("good", "bad")
	for _, want := range []string{"failed", ""} {
		_, err := handle(t.Context(), event)
		rig.Must(t, err)
		spans := f.spans.Ended()
		if call := spans[len(spans)-1]; call.Status().Description != want || len(call.Events()) != 1 {
			t.Errorf("status %v, want %q; events %v", call.Status(), want, call.Events())
		}
	}
	counts := f.counts(t)
	for _, outcome := range []string{"ran", "replayed"} {
		for _, failed := range []bool{false, true} {
			if name := fmt.Sprintf("records failed=%t,guard=pay,in_doubt=false,outcome=%s,set_aside=%[1]t", failed, outcome); counts[name] != 1 {
				t.Errorf("want one of %s in %v", name, counts)
			}
		}
	}
}
