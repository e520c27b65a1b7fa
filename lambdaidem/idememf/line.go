package idememf

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lambdaidem/toolkit/lambdaidem"
)

// maxValues is the most that the format allows in one metric's array.
const maxValues = 100

// tally sums reports. Its counts are keyed as outcomes are spelled, and only
// those above zero are written, since CloudWatch bills each metric that it sees.
type tally struct {
	requestID string
	guards    []string
	counts    map[string]int
	latencies []float64 // in milliseconds
}

func (t *tally) add(r lambdaidem.Report) {
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.requestID = cmp.Or(t.requestID, r.RequestID)
	if !slices.Contains(t.guards, r.Name) {
		t.guards = append(t.guards, r.Name)
	}
	for _, record := range r.Records {
		switch {
		case record.Failed && record.Outcome == lambdaidem.OutcomeRan:
			t.counts["failed"]++
		case record.Failed && record.Outcome == lambdaidem.OutcomeReplayed:
			t.counts["failure_replayed"]++
		default:
			t.counts[string(record.Outcome)]++
		}
		if record.SetAside {
			t.counts["set_aside"]++
		}
		if record.InDoubt {
			t.counts["ran_in_doubt"]++
		}
	}
	for _, call := range r.StoreCalls {
		t.latencies = append(t.latencies, float64(call.Duration.Microseconds())/1000)
		if call.Err != nil {
			t.counts["store_try_failed"]++
		}
	}
}

// metricName turns "lease_lost" into "LeaseLost".
func metricName(outcome string) (name string) {
	for word := range strings.FieldsFuncSeq(outcome, func(r rune) bool { return r == '_' }) {
		name += strings.ToUpper(word[:1]) + word[1:]
	}
	return name
}

type (
	metadata struct {
		Timestamp         int64
		CloudWatchMetrics []directive
	}
	directive struct {
		Namespace  string
		Dimensions [][]string
		Metrics    []definition
	}
	definition struct{ Name, Unit string }
)

var dimensions = [][]string{{"Service"}}

func (m *Metrics) write(t *tally) {
	for counts, latencies := t.counts, t.latencies; len(counts)+len(latencies) > 0; counts = nil {
		line := map[string]any{"Service": m.options.Service, "guards": t.guards}
		if t.requestID != "" {
			line["requestId"] = t.requestID
		}
		now := time.Now()
		if m.level != "" { // Lambda heeds a level only beside a valid timestamp
			line["level"], line["timestamp"] = m.level, now.UTC().Format(time.RFC3339Nano)
		}
		var defined []definition
		define := func(name, unit string, value any) {
			line[name], defined = value, append(defined, definition{name, unit})
		}
		for _, outcome := range slices.Sorted(maps.Keys(counts)) {
			define(metricName(outcome), "Count", counts[outcome])
		}
		if n := min(len(latencies), maxValues); n > 0 {
			define("StoreLatency", "Milliseconds", latencies[:n])
			latencies = latencies[n:]
		}
		line["_aws"] = metadata{now.UnixMilli(), []directive{{m.options.Namespace, dimensions, defined}}}

		m.mu.Lock()
		_ = json.NewEncoder(m.options.Writer).Encode(line) // metrics must never fail the work
		m.mu.Unlock()
	}
}
