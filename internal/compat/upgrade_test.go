package compat_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/google/go-cmp/cmp"

	"github.com/lambdaidem/toolkit/internal/compat"
	"github.com/lambdaidem/toolkit/internal/rig"
)

var entries = []compat.Entry{compat.DoJSON, compat.DoBytes, compat.Wrap, compat.SQS, compat.HTTP}

// standing is what a record means for a copy of its payload.
type standing int

const (
	absent standing = iota
	free
	doubtful
	running
	answered
)

// state is a record, as the delivery that leaves it behind.
type state struct {
	name     string
	standing standing
	by       compat.Delivery
	caller   string // what a duplicate gets, if it is answered
}

var (
	small = compat.Answer{Text: "first"}
	large = compat.Answer{Text: "first", Padding: 900 << 10}

	states = []state{
		{"running", running, compat.Delivery{Ending: compat.Hang}, ""},
		{"lapsed", doubtful, compat.Delivery{Ending: compat.Hang, Ago: 2 * compat.Lease, Step: "first"}, ""},
		{"released empty", absent, compat.Delivery{Ending: compat.Fail}, ""},
		{"released with steps", free, compat.Delivery{Ending: compat.Fail, Step: "first"}, ""},
		{"released in doubt", doubtful, compat.Delivery{Ending: compat.Doubt}, ""},
		{"completed", answered, compat.Delivery{Ending: compat.Succeed, Answer: small}, "first"},
		{"completed large", answered, compat.Delivery{Ending: compat.Succeed, Answer: large}, compat.Brief(large.String())},
		{"completed omitted", answered, compat.Delivery{Ending: compat.Succeed, Answer: compat.Answer{Padding: 8<<20 + 2}}, "ResultOmittedError"},
		{"stored failure", answered, compat.Delivery{Ending: compat.Decline, Step: "first"}, "declined"},
		{"forgotten", absent, compat.Delivery{Ending: compat.Forget, Answer: small}, ""},
		{"expired", absent, compat.Delivery{Ending: compat.Succeed, Answer: small, Ago: 15 * 24 * time.Hour}, ""},
	}
)

const original = `{"ref":{"id":%q,"v":1.0},"price":19.90,"sentAt":1}`

// copies says of each payload whether format 1 takes it for the original: as a
// whole, and by its price alone.
var copies = []struct {
	name, payload  string
	whole, byPrice bool
}{
	{"identical", original, true, true},
	{"reordered", `{"sentAt":1, "price":19.90, "ref":{"v":1.0, "id":%q}}`, true, true},
	{"19.9 for 19.90", `{"ref":{"id":%q,"v":1.0},"price":19.9,"sentAt":1}`, false, false},
	{"sent later", `{"ref":{"id":%q,"v":1.0},"price":19.90,"sentAt":2}`, false, true},
	{"another price", `{"ref":{"id":%q,"v":1.0},"price":25,"sentAt":1}`, false, false},
}

func (s state) write(entry compat.Entry, key string) compat.Delivery {
	d := s.by
	d.Entry, d.Key, d.Payload = entry, key, fmt.Sprintf(original, key)
	return d
}

func retry(entry compat.Entry, key, payload string, hold bool) compat.Delivery {
	return compat.Delivery{
		Entry: entry, Key: key, Payload: fmt.Sprintf(payload, key), HoldInDoubt: hold,
		Step: "second", Ending: compat.Succeed, Answer: compat.Answer{Text: "second"},
	}
}

// want is format 1's verdict on a retry, without its keys.
func (s state) want(same, hold bool) compat.Result {
	switch {
	case s.standing != absent && !same:
		return compat.Result{Outcome: "mismatch", Caller: "MismatchError"}
	case s.standing == answered:
		return compat.Result{Outcome: "replayed", Caller: s.caller}
	case s.standing == running:
		return compat.Result{Outcome: "in_progress", Caller: "InProgressError"}
	case s.standing == doubtful && hold:
		return compat.Result{Outcome: "in_doubt", Caller: "InDoubtError"}
	}
	r := compat.Result{Outcome: "ran", Caller: "second", Ran: true, InDoubt: s.standing == doubtful, Step: "second"}
	if s.by.Step != "" {
		r.Step = s.by.Step
	}
	return r
}

// through rewords what a caller of Do gets as what the entry's caller does.
func through(entry compat.Entry, r compat.Result) compat.Result {
	problem, isProblem := map[string]string{
		"MismatchError":      "422 idempotency_key_reused",
		"InProgressError":    "409 request_in_progress",
		"InDoubtError":       "409 request_in_doubt",
		"ResultOmittedError": "409 response_unavailable",
		"StoreError":         "503 unavailable",
		"declined":           "402 declined",
	}[r.Caller]
	switch {
	case entry == compat.HTTP && isProblem:
		r.Caller = problem
	case entry == compat.SQS && isProblem && r.Caller != "ResultOmittedError": // a message has no result
		r.Caller = "not acknowledged"
	case entry == compat.SQS:
		r.Caller = "acknowledged"
	}
	return r
}

// fill makes the deliveries that write records, and returns the keys that each was given.
func (d driver) fill(t *testing.T, to table, writes []compat.Delivery) map[string]compat.Keys {
	t.Helper()
	keys := map[string]compat.Keys{}
	for i, r := range d.deliver(t, to, writes) {
		if !r.Ran || r.Keys.Attempt == "" {
			t.Fatalf("%s: the first delivery ended in %+v", writes[i].Key, r)
		}
		keys[writes[i].Key] = r.Keys
	}
	if to.engine == "dynamodb" {
		parts, err := rig.DynamoDB(t).Scan(t.Context(), &dynamodb.ScanInput{TableName: &to.name, FilterExpression: new("attribute_exists(idem_part)"), Select: "COUNT"})
		if rig.Must(t, err); parts.Count == 0 {
			t.Fatal("no answer was large enough to be spread over several items")
		}
	}
	return keys
}

func TestRecordsOfFormat1AreJudgedAsTheirReleaseJudgedThem(t *testing.T) {
	var writes, retries []compat.Delivery
	var names []string
	var wants []compat.Result
	for _, entry := range entries {
		for _, s := range states {
			key := ""
			for _, c := range copies {
				for _, hold := range []bool{false, true} {
					name := fmt.Sprintf("%s / %s / %s / HoldInDoubt %t", entry, s.name, c.name, hold)
					want := s.want(c.whole || entry == compat.SQS && c.byPrice, hold)
					// Retries that leave a record as it is can share it.
					if key == "" || want.Ran || wants[len(wants)-1].Ran {
						key = name
						writes = append(writes, s.write(entry, key))
					}
					names, retries, wants = append(names, name), append(retries, retry(entry, key, c.payload, hold)), append(wants, through(entry, want))
				}
			}
		}
	}

	released, current := buildDrivers(t)
	for engine, newTable := range engines {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			judge := func(version string, d driver) []compat.Result {
				to := newTable(t)
				first := released.fill(t, to, writes)
				results := d.deliver(t, to, retries)
				var takeovers []compat.Delivery
				for i, got := range results {
					want := wants[i]
					if want.Ran {
						want.Keys, takeovers = first[retries[i].Key], append(takeovers, retries[i])
					}
					want.Keys.Step = got.Keys.Step // compared between the versions, below
					if diff := cmp.Diff(want, got); diff != "" {
						t.Errorf("%s: the %s code (-want +got):\n%s", names[i], version, diff)
					}
				}
				for i, got := range d.deliver(t, to, takeovers) {
					if got != through(takeovers[i].Entry, compat.Result{Outcome: "replayed", Caller: "second"}) {
						t.Errorf("%s: the %s code did not replay what it had taken over: %+v", takeovers[i].Key, version, got)
					}
				}
				return results
			}
			before, after := judge("released", released), judge("current", current)
			for i, name := range names {
				if diff := cmp.Diff(before[i], after[i]); diff != "" {
					t.Errorf("%s (-released +current):\n%s", name, diff)
				}
			}
		})
	}
}
