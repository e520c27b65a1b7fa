package lambdaidem_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"testing"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
	"github.com/lambdaidem/toolkit/memstore"
)

// A new key makes every event new, so work that is done would run again. To change the
// key while events flow, put a guard with a new name around the old one. The old and the
// new version of the function then share the old record, with its steps and its
// Attempt.Key, whichever of them gets an event first.
//
// Under a batch adapter, the adapter takes the new guard, and its handler calls Do with
// the old guard, the old key and the record's payload. Do compares all of the payload, so
// a copy that only FingerprintFields had let pass is now refused as a mismatch.
//
// The new key covers only events that the new version has seen. Until the old guard is
// removed, two events that share the old key are still duplicates, and a stored failure
// needs a retry under both names. Its steps are only in the old record, so retry it before
// the old guard goes. Remove that once its Retention has passed. Work that is
// unfinished at that moment loses its steps, so pick a time when "lambdaidem list" shows
// none for the old guard with the status released, in-doubt or in-progress.
func Example_changeOfKey() {
	type Payment struct {
		Request string `json:"request"` // the old key
		Order   string `json:"order"`   // the new one
	}
	store := memstore.New()
	oldGuard, err1 := lambdaidem.New(store, lambdaidem.Config{Name: "pay"})
	newGuard, err2 := lambdaidem.New(store, lambdaidem.Config{Name: "pay-by-order"})
	if err := errors.Join(err1, err2); err != nil {
		log.Fatal(err)
	}
	var outage error
	pay := func(ctx context.Context, p Payment) (string, error) {
		receipt, err := lambdaidem.Step(ctx, "charge", func(context.Context) (string, error) {
			fmt.Println("charging", p.Order)
			return "receipt for " + p.Order, nil
		})
		return receipt, errors.Join(err, outage)
	}
	byRequest := &lambdaidem.WrapOptions[Payment]{KeyFields: []string{"request"}}
	byOrder := &lambdaidem.WrapOptions[json.RawMessage]{KeyFields: []string{"order"}, KeyOnly: true}

	before := lambdaidem.Wrap(oldGuard, pay, byRequest)
	during := lambdaidem.Wrap(newGuard, before, byOrder)
	after := lambdaidem.Wrap(newGuard, pay, &lambdaidem.WrapOptions[Payment]{KeyFields: []string{"order"}, KeyOnly: true})

	event := func(request, order string) json.RawMessage {
		return fmt.Appendf(nil, `{"request": %q, "order": %q}`, request, order)
	}
	ctx := context.Background()
	fmt.Println("The old version is first:")
	fmt.Println(before(ctx, event("r1", "A")))
	fmt.Println(during(ctx, event("r1", "A")))

	fmt.Println("The new version is first:")
	fmt.Println(during(ctx, event("r2", "B")))
	fmt.Println(before(ctx, event("r2", "B")))

	fmt.Println("The old version fails after its charge:")
	outage = errors.New("no mail server")
	_, err := before(ctx, event("r3", "C"))
	fmt.Println(err)
	outage = nil
	fmt.Println(during(ctx, event("r3", "C")))

	fmt.Println("The new key works, with the old guard and without:")
	fmt.Println(during(ctx, event("r4", "B")))
	fmt.Println(after(ctx, event("r5", "C")))
	// Output:
	// The old version is first:
	// charging A
	// receipt for A <nil>
	// receipt for A <nil>
	// The new version is first:
	// charging B
	// receipt for B <nil>
	// receipt for B <nil>
	// The old version fails after its charge:
	// charging C
	// no mail server
	// receipt for C <nil>
	// The new key works, with the old guard and without:
	// receipt for B <nil>
	// receipt for C <nil>
}

func TestAChangeOfKeyUnderABatchAdapterRunsNothingTwice(t *testing.T) {
	store := memstore.New()
	oldGuard, err1 := lambdaidem.New(store, lambdaidem.Config{Name: "old"})
	newGuard, err2 := lambdaidem.New(store, lambdaidem.Config{Name: "new"})
	if err := errors.Join(err1, err2); err != nil {
		t.Fatal(err)
	}
	runs := 0
	before := lambdaidem.SQS(oldGuard, func(context.Context, events.SQSMessage) error { runs++; return nil }, &lambdaidem.SQSOptions{KeyFields: []string{"request"}})
	during := lambdaidem.SQS(newGuard, func(ctx context.Context, m events.SQSMessage) error {
		var p struct{ Request string }
		if err := json.Unmarshal([]byte(m.Body), &p); err != nil {
			return err
		}
		_, err := lambdaidem.Do(ctx, oldGuard, p.Request, json.RawMessage(m.Body), func(context.Context) (any, error) { runs++; return nil, nil })
		return err
	}, &lambdaidem.SQSOptions{KeyFields: []string{"order"}})

	a, b := idemtest.SQSEvent(`{"request": "r1", "order": "A"}`), idemtest.SQSEvent(`{"request": "r2", "order": "B"}`)
	_, oldFirst := before(t.Context(), a)
	_, newSecond := during(t.Context(), a)
	_, newFirst := during(t.Context(), b)
	_, oldSecond := before(t.Context(), b)
	if err := errors.Join(oldFirst, newSecond, newFirst, oldSecond); err != nil || runs != 2 {
		t.Errorf("two orders ran %d times: %v", runs, err)
	}
}

func TestAChangeOfKeyKeepsAFailure(t *testing.T) {
	store := memstore.New()
	oldGuard, _ := lambdaidem.New(store, lambdaidem.Config{Name: "pay"})
	newGuard, _ := lambdaidem.New(store, lambdaidem.Config{Name: "pay-by-order"})
	type P struct{ Request, Order string }
	charges := 0
	pay := func(ctx context.Context, _ P) (string, error) {
		_, _ = lambdaidem.Step(ctx, "charge", func(context.Context) (int, error) { charges++; return 1, nil })
		return "", &lambdaidem.Failure{Code: "BadAddress"}
	}
	before := lambdaidem.Wrap(oldGuard, pay, &lambdaidem.WrapOptions[P]{KeyFields: []string{"request"}})
	during := lambdaidem.Wrap(newGuard, before, &lambdaidem.WrapOptions[json.RawMessage]{KeyFields: []string{"order"}, KeyOnly: true})
	after := lambdaidem.Wrap(newGuard, pay, &lambdaidem.WrapOptions[P]{KeyFields: []string{"order"}, KeyOnly: true})
	_, _ = during(t.Context(), json.RawMessage(`{"request":"r1","order":"A"}`))
	_, _ = during(t.Context(), json.RawMessage(`{"request":"r2","order":"A"}`))
	if charges != 1 {
		t.Errorf("during: %d charges", charges)
	}
	charges = 0
	_, _ = during(t.Context(), json.RawMessage(`{"request":"r3","order":"B"}`))
	_, _ = after(t.Context(), json.RawMessage(`{"request":"r3","order":"B"}`))
	if charges != 1 {
		t.Errorf("after: %d charges", charges)
	}
}
