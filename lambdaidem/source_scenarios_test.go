package lambdaidem_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/memstore"
)

var errSourceDown = errors.New("the warehouse is down")

// sourceRun is one function: an adapter, its guard, and what its handler saw.
type sourceRun struct {
	*testing.T
	sourceKind
	store  *memstore.Store
	guard  *lambdaidem.Guard
	invoke sourceInvoke
	during func(order string) error // the handler's work; nil succeeds

	mu     sync.Mutex
	ran    []string
	causes []error // of every record that the guard reported
}

func sourceStart(t *testing.T, k sourceKind, o sourceOptions) *sourceRun {
	r := &sourceRun{T: t, sourceKind: k, store: memstore.New()}
	r.guard = sourceGuardOn(r.store, func(_ context.Context, report lambdaidem.Report) {
		for _, record := range report.Records {
			r.causes = append(r.causes, record.Err)
		}
	})
	r.redeploy(o)
	return r
}

// send returns the failure list as Lambda would read it, and the invocation's error.
func (r *sourceRun) send(event string) (listed []string, err error) {
	r.Helper()
	call, err := r.invoke(event)
	if err != nil {
		r.Fatalf("the event does not decode: %v\n%s", err, event)
	}
	response, failure := call(r.Context())
	text, err := json.Marshal(response)
	var members map[string][]map[string]json.RawMessage // a map, since Lambda minds letter case
	if err = errors.Join(err, json.Unmarshal(text, &members)); err != nil {
		r.Fatal(err)
	}
	for _, item := range members["batchItemFailures"] {
		listed = append(listed, strings.Trim(string(item["itemIdentifier"]), `"`))
	}
	return listed, failure
}

// deliver sends records, and checks that Lambda is told to keep exactly the
// failed ones, or all if the source has no list or nothing succeeded.
func (r *sourceRun) deliver(records []sourceRecord, failed ...int) {
	r.Helper()
	if r.single && len(records) > 1 {
		for i := range records {
			if slices.Contains(failed, i) {
				r.deliver(records[i:i+1], 0)
			} else {
				r.deliver(records[i : i+1])
			}
		}
		return
	}
	listed, err := r.send(r.event(records))
	if mustFail := len(failed) > 0 && (r.listAs == nil || len(failed) == len(records)); mustFail != (err != nil) {
		r.Fatalf("the invocation returned %v; want it to fail: %t", err, mustFail)
	}
	if err != nil {
		return
	}
	var want []string
	for _, i := range failed {
		want = append(want, r.listAs(records[i]))
	}
	slices.Sort(want)
	if slices.Sort(listed); !slices.Equal(listed, want) {
		r.Fatalf("the failure list is %q, want %q", listed, want)
	}
}

// wantRan checks the handler's calls since the last check.
func (r *sourceRun) wantRan(orders ...string) {
	r.Helper()
	if !slices.Equal(r.ran, orders) {
		r.Fatalf("the handler ran for %q, want %q", r.ran, orders)
	}
	r.ran = nil
}

func (r *sourceRun) wantCause(target error) {
	r.Helper()
	if err := errors.Join(r.causes...); !errors.Is(err, target) {
		r.Fatalf("the records ended in %v, want %v", err, target)
	}
}

// wantRefusal checks that the last record failed with an error that has each text.
func (r *sourceRun) wantRefusal(target error, texts ...string) {
	r.Helper()
	err := r.causes[len(r.causes)-1]
	if !errors.Is(err, target) {
		r.Fatalf("the record ended in %v, want %v", err, target)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			r.Errorf("%q does not say %q", err, text)
		}
	}
	if strings.Contains(err.Error(), sourceSecret) {
		r.Errorf("%q gives a value away", err)
	}
}

// sourceSecret is a value that no error may show.
const sourceSecret = "Cancelled"

// redeploy gives the function new options, and the same store.
func (r *sourceRun) redeploy(o sourceOptions) {
	r.invoke = r.adapter(r.guard, func(order func() string) error {
		r.mu.Lock()
		r.ran = append(r.ran, order())
		r.mu.Unlock()
		if r.during == nil {
			return nil
		}
		return r.during(order())
	}, o)
}

func (r *sourceRun) failOn(order string, err error) {
	r.during = func(got string) error {
		if got == order {
			return err
		}
		return nil
	}
}

// sourceOrders makes a record of each name, in the group of its first letter.
func sourceOrders(names ...string) []sourceRecord {
	records := make([]sourceRecord, len(names))
	for i, name := range names {
		records[i] = sourceRecord{n: i + 1, order: name, units: 1, group: name[:1]}
	}
	return records
}

func sourceAgain(records []sourceRecord) []sourceRecord {
	records = slices.Clone(records)
	for i := range records {
		records[i].again++
	}
	return records
}

func TestEverySource(t *testing.T) {
	byOrder := func(k sourceKind) sourceOptions { return sourceOptions{keyFields: k.orderPath()} }
	ordered := func(k sourceKind) bool { return k.ordered }
	keyed := func(k sourceKind) bool { return k.keyed }
	bodied := func(k sourceKind) bool { return k.path == "" || k.path == "detail.order" }
	scenarios := []struct {
		name    string
		only    func(sourceKind) bool
		options func(sourceKind) sourceOptions
		run     func(*sourceRun)
	}{
		{name: "a redelivery does not run again", run: func(r *sourceRun) {
			records := sourceOrders("a1", "a2", "b1")
			r.deliver(records)
			r.deliver(sourceAgain(records))
			r.wantRan("a1", "a2", "b1")
		}},
		{name: "two copies in a batch run once", run: func(r *sourceRun) {
			records := sourceOrders("a1")
			r.deliver(append(records, sourceAgain(records)...))
			r.wantRan("a1")
		}},
		{name: "one payload under two IDs runs twice", run: func(r *sourceRun) {
			r.deliver(sourceOrders("a1", "a1"))
			r.wantRan("a1", "a1")
		}},
		{name: "key fields see through a producer's retry", options: byOrder, run: func(r *sourceRun) {
			records := sourceOrders("a1", "a1", "a2")
			r.deliver(records[:1])
			r.deliver(sourceAgain(records[1:]))
			r.wantRan("a1", "a2")
			if _, err := r.guard.Lookup(r.Context(), "a1"); err != nil {
				r.Errorf("the key is not the field's own text: %v", err)
			}
		}},
		{name: "the producer's key comes before the ID", only: keyed, run: func(r *sourceRun) {
			records := sourceOrders("a1", "a1")
			records[0].key, records[1].key = "clé-1", "clé-1"
			r.deliver(records)
			r.wantRan("a1")
			if _, err := r.guard.Lookup(r.Context(), "clé-1"); err != nil {
				r.Errorf("the key is not the attribute's own text: %v", err)
			}
		}},
		{name: "a blank producer's key is refused", only: keyed, run: func(r *sourceRun) {
			r.deliver([]sourceRecord{{n: 1, order: "a1", key: " "}}, 0)
			r.wantCause(lambdaidem.ErrNoKey)
			r.wantRan()
		}},
		{name: "a missing key field is refused", options: byOrder, run: func(r *sourceRun) {
			r.deliver([]sourceRecord{{n: 1, group: "a"}, {n: 2, order: "b1", group: "b"}}, 0)
			r.wantCause(lambdaidem.ErrNoKey)
			r.wantRan("b1")
		}},
		{name: "an overlapping delivery is kept and does not run", run: func(r *sourceRun) {
			records := sourceOrders("a1", "b1")
			r.during = func(string) error {
				r.during = nil
				r.deliver(sourceAgain(records), 0)
				return nil
			}
			r.deliver(records[:1])
			r.wantCause(lambdaidem.ErrInProgress)
			r.deliver(sourceAgain(records))
			r.wantRan("a1", "b1")
		}},
		{name: "another payload is a mismatch", run: func(r *sourceRun) {
			records := sourceOrders("a1", "b1")
			r.deliver(records[:1])
			records[0].units++
			r.deliver(records, 0)
			r.wantCause(lambdaidem.ErrMismatch)
			r.wantRan("a1", "b1")
		}},
		{
			name:    "fingerprint fields leave the rest out",
			options: func(k sourceKind) sourceOptions { return sourceOptions{fingerprintFields: k.orderPath()} },
			run: func(r *sourceRun) {
				r.deliver([]sourceRecord{{n: 1, order: "a1", units: 1}})
				r.deliver([]sourceRecord{{n: 1, order: "a1", units: 2}})
				r.wantRan("a1")
			},
		},
		{name: "a mismatch of the payload names the options that apply", run: func(r *sourceRun) {
			r.deliver([]sourceRecord{{n: 1, order: "a1", units: 1}})
			r.deliver([]sourceRecord{{n: 1, order: "a1", units: 2, note: sourceSecret}}, 0)
			r.wantRefusal(lambdaidem.ErrMismatch, "the payload differs", "FingerprintFields", "KeyOnly")
		}},
		{name: "a mismatch of a field names it", only: bodied, run: func(r *sourceRun) {
			note := strings.Replace(r.orderPath()[0], "order", "note", 1)
			r.redeploy(sourceOptions{fingerprintFields: append(r.orderPath(), note)})
			r.deliver([]sourceRecord{{n: 1, order: "a1"}})
			r.deliver([]sourceRecord{{n: 1, order: "a1", note: sourceSecret}}, 0)
			r.wantRefusal(lambdaidem.ErrMismatch, `the field "`+note+`" differs`, "FingerprintFields")
		}},
		{name: "another attribute is a mismatch that names it", only: keyed, options: byOrder, run: func(r *sourceRun) {
			r.deliver([]sourceRecord{{n: 1, order: "a1", kind: "Placed"}})
			r.deliver([]sourceRecord{{n: 2, order: "a1", kind: sourceSecret}}, 0)
			r.wantRefusal(lambdaidem.ErrMismatch, `the label "type" differs`, "IgnoreLabels")
			r.deliver([]sourceRecord{{n: 3, order: "a1", kind: "Placed"}})
			r.wantRan("a1")
		}},
		{name: "another attribute in the same batch is a mismatch", only: keyed, options: byOrder, run: func(r *sourceRun) {
			r.deliver([]sourceRecord{{n: 1, order: "a1", kind: "Placed"}, {n: 2, order: "a1", kind: "Cancelled"}}, 1)
			r.wantCause(lambdaidem.ErrMismatch)
			r.wantRan("a1")
		}},
		{name: "an attribute that one copy lacks does not count", only: keyed, options: byOrder, run: func(r *sourceRun) {
			r.deliver([]sourceRecord{{n: 1, order: "a1"}, {n: 2, order: "b1", kind: "Placed"}})
			r.deliver([]sourceRecord{{n: 3, order: "a1", kind: "Placed"}, {n: 4, order: "b1"}})
			r.wantRan("a1", "b1")
		}},
		{name: "IgnoreLabels lets an attribute differ", only: keyed, run: func(r *sourceRun) {
			r.deliver([]sourceRecord{{n: 1, order: "a1", kind: "Placed"}})
			r.redeploy(sourceOptions{ignoreLabels: []string{"TYPE"}})
			r.deliver([]sourceRecord{{n: 1, order: "a1", kind: "Cancelled"}})
			r.deliver([]sourceRecord{{n: 1, order: "a1", kind: "Cancelled", units: 2}}, 0)
			r.wantRan("a1")
		}},
		{name: "KeyOnly compares nothing else, until it is taken away", run: func(r *sourceRun) {
			first, other := []sourceRecord{{n: 1, order: "a1", kind: "Placed"}}, []sourceRecord{{n: 1, order: "a1", kind: "Cancelled", units: 2}}
			r.redeploy(sourceOptions{keyOnly: true})
			r.deliver(first)
			r.deliver(other)
			r.redeploy(sourceOptions{})
			r.deliver(first)
			r.deliver(other, 0)
			r.wantRan("a1")
		}},
		{name: "new options keep identical copies duplicates", run: func(r *sourceRun) {
			records := sourceOrders("a1")
			r.deliver(records)
			own := func(string) ([]byte, error) { return []byte(`{"mine":1}`), nil }
			for _, o := range []sourceOptions{{fingerprintFields: r.orderPath()}, {payload: own}, {payload: own, fingerprintFields: []string{"mine"}}} {
				r.redeploy(o)
				r.deliver(sourceAgain(records))
			}
			r.wantRan("a1")
		}},
		{name: "Payload is what the fields look into and what is compared", run: func(r *sourceRun) {
			cents := "500"
			r.redeploy(sourceOptions{keyFields: []string{"ref"}, payload: func(order string) ([]byte, error) {
				return []byte(`{"ref":"` + order[:1] + `","cents":` + cents + `}`), nil
			}})
			r.deliver(sourceOrders("a1", "a2"))
			cents = "900"
			r.deliver(sourceOrders("a3"), 0)
			r.wantCause(lambdaidem.ErrMismatch)
			r.wantRan("a1")
		}},
		{name: "an error from Payload fails its record alone, as one to try again", run: func(r *sourceRun) {
			r.redeploy(sourceOptions{payload: func(order string) ([]byte, error) {
				return nil, map[string]error{"b1": errSourceDown}[order]
			}})
			r.deliver(sourceOrders("a1", "b1"), 1)
			r.wantRefusal(errSourceDown, "Payload")
			if verdict.IsUnreadable(errors.Join(r.causes...)) {
				r.Error("the record counts as unreadable for good")
			}
			r.wantRan("a1")
		}},
		{name: "a number counts by its value", only: bodied, run: func(r *sourceRun) {
			r.deliver([]sourceRecord{{n: 1, order: "a1", text: `{"order":"a1","price":19.90}`}})
			r.deliver([]sourceRecord{{n: 1, order: "a1", text: `{"order":"a1","price":19.9}`}})
			r.deliver([]sourceRecord{{n: 1, order: "a1", text: `{"order":"a1","price":19.91}`}}, 0)
			r.wantRan("a1")
		}},
		{name: "a fingerprint field is found in a string of JSON", only: bodied, run: func(r *sourceRun) {
			r.redeploy(sourceOptions{fingerprintFields: append(r.orderPath(), strings.Replace(r.orderPath()[0], "order", "note.cents", 1))})
			r.deliver([]sourceRecord{{n: 1, order: "a1", note: `{"cents":500,"try":1}`}})
			r.deliver([]sourceRecord{{n: 1, order: "a1", note: `{"cents":500,"try":2}`}})
			r.deliver([]sourceRecord{{n: 1, order: "a1", note: `{"cents":90000}`}}, 0)
			r.wantRefusal(lambdaidem.ErrMismatch, "note.cents")
			r.deliver([]sourceRecord{{n: 2, order: "a2", note: "plain text"}}, 0)
			if !verdict.IsUnreadable(r.causes[len(r.causes)-1]) {
				r.Error("a field that cannot be reached did not make the record unreadable")
			}
			r.wantRan("a1")
		}},
		{name: "a key of nulls is no key", only: bodied, options: byOrder, run: func(r *sourceRun) {
			r.deliver([]sourceRecord{{n: 1, text: `{"order":{"user":null,"id":null}}`}}, 0)
			r.wantRefusal(lambdaidem.ErrNoKey, "is empty")
			r.wantRan()
		}},
		{name: "a body that is not JSON is reported with its position", only: func(k sourceKind) bool { return k.path == "" }, options: byOrder, run: func(r *sourceRun) {
			r.deliver([]sourceRecord{{n: 1, text: `{"order":` + sourceSecret + `}`}}, 0)
			r.wantRefusal(lambdaidem.ErrNoKey, "not JSON", "offset 9")
		}},
		{name: "only the failed record runs again", run: func(r *sourceRun) {
			records := sourceOrders("a1", "b1", "c1")
			r.failOn("b1", errSourceDown)
			r.deliver(records, 1)
			r.wantRan("a1", "b1", "c1")
			r.during = nil
			r.deliver(sourceAgain(records))
			r.wantRan("b1")
		}},
		{name: "a panic fails its record alone", run: func(r *sourceRun) {
			r.during = func(order string) error {
				if order == "a1" {
					panic("a bug")
				}
				return nil
			}
			r.deliver(sourceOrders("a1", "b1"), 0)
			r.wantRan("a1", "b1")
		}},
		{
			name:    "with no failure list a failure fails the invocation",
			options: func(k sourceKind) sourceOptions { return sourceOptions{keyFields: k.orderPath(), noList: true} },
			run: func(r *sourceRun) {
				r.failOn("a1", errSourceDown)
				if _, err := r.send(r.event(sourceOrders("a1", "b1"))); !errors.Is(err, errSourceDown) {
					r.Errorf("the invocation returned %v", err)
				}
			},
		},
		{name: "a final failure is kept and does not run again", run: func(r *sourceRun) {
			records := sourceOrders("a1", "b1")
			r.failOn("a1", lambdaidem.Final(errSourceDown))
			r.deliver(records, 0)
			r.deliver(sourceAgain(records), 0)
			r.wantRan("a1", "b1")
		}},
		{
			name:    "OnFinal lets the group go on",
			options: func(sourceKind) sourceOptions { return sourceOptions{onFinal: func(string) error { return nil }} },
			run: func(r *sourceRun) {
				r.failOn("a1", lambdaidem.Final(errSourceDown))
				r.deliver(sourceOrders("a1", "a2"))
				r.wantRan("a1", "a2")
			},
		},
		{name: "a failure holds back its group only", only: ordered, run: func(r *sourceRun) {
			records := sourceOrders("a1", "a2", "b1", "a3", "b2")
			r.failOn("a2", errSourceDown)
			r.deliver(records, 1, 3)
			r.wantRan("a1", "a2", "b1", "b2")
			r.during = nil
			r.deliver(sourceAgain(records))
			r.wantRan("a2", "a3")
		}},
		{name: "a record that runs elsewhere holds back its group", only: ordered, run: func(r *sourceRun) {
			records := sourceOrders("a1", "a2", "b1")
			r.during = func(string) error {
				r.during = nil
				r.deliver(sourceAgain(records), 0, 1)
				return nil
			}
			r.deliver(records[:1])
			r.wantRan("a1", "b1")
		}},
		{name: "with no order a failure holds back nothing", only: func(k sourceKind) bool { return !k.ordered }, run: func(r *sourceRun) {
			r.failOn("a1", errSourceDown)
			r.deliver(sourceOrders("a1", "a2"), 0)
			r.wantRan("a1", "a2")
		}},
		{
			name:    "groups run at once and each in order",
			only:    func(k sourceKind) bool { return k.ordered && k.name != "RabbitMQ" },
			options: func(sourceKind) sourceOptions { return sourceOptions{concurrency: 4} },
			run: func(r *sourceRun) {
				// a1 cannot end until the other group has, so a2 would overtake it if it could.
				otherDone := make(chan struct{})
				r.during = func(order string) error {
					switch order {
					case "a1":
						<-otherDone
						return errSourceDown
					case "b2":
						close(otherDone)
					}
					return nil
				}
				r.deliver(sourceOrders("a1", "a2", "b1", "b2"), 0, 1)
				slices.Sort(r.ran)
				r.wantRan("a1", "b1", "b2")
			},
		},
	}
	for _, k := range sourceKinds() {
		for _, s := range scenarios {
			if s.only != nil && !s.only(k) {
				continue
			}
			t.Run(k.name+"/"+s.name, func(t *testing.T) {
				var o sourceOptions
				if s.options != nil {
					o = s.options(k)
				}
				s.run(sourceStart(t, k, o))
			})
		}
	}
}
