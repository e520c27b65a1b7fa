package idememf_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idememf"
	"github.com/lambdaidem/toolkit/memstore"
)

var bug = &lambdaidem.Failure{Code: "bug"}

// watched is a guard with its metrics and its log.
type watched struct {
	t            *testing.T
	guard        *lambdaidem.Guard
	metrics, log bytes.Buffer
}

func watch(t *testing.T) *watched {
	w := &watched{t: t}
	var err error
	w.guard, err = lambdaidem.New(memstore.New(), lambdaidem.Config{
		Name: "g", Observer: idememf.New(&idememf.Options{Writer: &w.metrics}).Observe, Logger: slog.New(slog.NewTextHandler(&w.log, nil)),
	})
	rig.Must(t, err)
	return w
}

// saw checks what was counted since it was last called. Each new failure must have one line in the log.
func (w *watched) saw(want map[string]float64) {
	w.t.Helper()
	got := map[string]float64{}
	for s, values := range extract(w.t, w.metrics.String()) {
		if s.name != "StoreLatency" {
			got[s.name] = values[0]
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		w.t.Error(diff)
	}
	if n := strings.Count(w.log.String(), "failure stored"); n != int(want["Failed"]) {
		w.t.Errorf("%d failures in the log:\n%s", n, &w.log)
	}
	w.metrics.Reset()
	w.log.Reset()
}

func messages(keys ...string) (all []lambdaidem.Message[string]) {
	for _, key := range keys {
		all = append(all, lambdaidem.Message[string]{Record: key, Key: key})
	}
	return all
}

var setAside = &lambdaidem.BatchOptions[string]{DeadLetter: func(context.Context, string, error) error { return nil }}

func TestAStoredFailureIsCountedApartAndLoggedOnce(t *testing.T) {
	w := watch(t)
	handle := lambdaidem.Batch(w.guard, func(_ context.Context, key string) error { return map[string]error{"bad": bug}[key] }, setAside)
	batch := messages("good", "bad", "bad", "")
	handle(t.Context(), batch)
	w.saw(map[string]float64{"Ran": 1, "Failed": 1, "FailureReplayed": 1, "Refused": 1, "SetAside": 3})
	handle(t.Context(), batch)
	w.saw(map[string]float64{"Replayed": 1, "FailureReplayed": 2, "Refused": 1, "SetAside": 3})
}

func TestARecordThatDeadLetterDidNotTakeIsNotSetAside(t *testing.T) {
	w := watch(t)
	options := &lambdaidem.BatchOptions[string]{DeadLetter: func(context.Context, string, error) error { return io.EOF }}
	lambdaidem.Batch(w.guard, func(context.Context, string) error { return bug }, options)(t.Context(), messages("bad"))
	w.saw(map[string]float64{"Failed": 1})
}

func TestAFailureWhoseUndoTookTwoAttemptsIsCountedOnce(t *testing.T) {
	w, refund := watch(t), io.EOF
	handle := lambdaidem.Batch(w.guard, func(ctx context.Context, _ string) error {
		lambdaidem.Undo(ctx, "refund", func(context.Context) error { return refund })
		return bug
	}, nil)
	handle(t.Context(), messages("k"))
	w.saw(map[string]float64{"Released": 1})
	refund = nil
	handle(t.Context(), messages("k", "k"))
	w.saw(map[string]float64{"Failed": 1, "FailureReplayed": 1})
}

func TestABulkCallCountsEachRecordOnceHoweverOftenItIsSplit(t *testing.T) {
	w := watch(t)
	handle := lambdaidem.Bulk(w.guard, func(_ context.Context, entries []*lambdaidem.Entry[string]) error {
		for _, e := range entries {
			if e.Record == "bad" {
				return bug
			}
		}
		return nil
	}, setAside)
	batch := messages("a", "b", "bad", "c", "a")
	handle(t.Context(), batch)
	w.saw(map[string]float64{"Ran": 3, "Replayed": 1, "Failed": 1, "SetAside": 1, "RanInDoubt": 4})
	handle(t.Context(), batch)
	w.saw(map[string]float64{"Replayed": 4, "FailureReplayed": 1, "SetAside": 1})
}

func TestEveryLineHasTheLevelThatLambdasFilterAsksFor(t *testing.T) {
	for filter, want := range map[string]string{"": "", "DEBUG": "", "INFO": "", "WARN": "WARN", "error": "ERROR", "FATAL": "FATAL"} {
		t.Setenv("AWS_LAMBDA_LOG_LEVEL", filter)
		var log bytes.Buffer
		idememf.New(&idememf.Options{Writer: &log}).Observe(t.Context(), report("g", 101, lambdaidem.OutcomeRan))
		if len(extract(t, log.String())) != 2 {
			t.Errorf("under %q the metrics are %s", filter, &log)
		}
		for text := range strings.Lines(log.String()) {
			var line struct {
				Level     string
				Timestamp time.Time // which must be RFC 3339
			}
			if rig.Must(t, json.Unmarshal([]byte(text), &line)); line.Level != want || line.Timestamp.IsZero() != (want == "") {
				t.Errorf("under %q a line has %+v", filter, line)
			}
		}
	}
}
