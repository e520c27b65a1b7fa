package dynamostore_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/faultproxy"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

func itemsWith(t *testing.T, table, attribute string) (found []attributes) {
	for _, item := range scanAll(t, table) {
		if item[attribute] != nil {
			found = append(found, item)
		}
	}
	return found
}

func wantWiped(t *testing.T, table string) {
	t.Helper()
	if parts, trails := len(itemsWith(t, table, "idem_part")), len(itemsWith(t, table, "idem_trail")); parts+trails > 0 {
		t.Errorf("%d parts are still readable, and %d trails are left", parts, trails)
	}
}

func isPart(r faultproxy.Request) bool { return strings.Count(r.ID, "#") > 2 }

// erase returns the write that forgets the record of w.
func erase(w store.Write) store.Write {
	w.Expect = w.Record.Fence()
	w.Record.State, w.Record.Owner, w.Record.Version, w.Record.Steps, w.Record.Answer = store.Released, "OPERATOR", 1, nil, store.Answer{}
	return w
}

func TestForgetLeavesNoPartReadable(t *testing.T) {
	large := incompressible(900_000)
	steps := func(ctx context.Context) error {
		_, first := lambdaidem.Step(ctx, "large", answerWith(large[:400_000]))
		_, second := lambdaidem.Step(ctx, "small", answerWith(1))
		return errors.Join(first, second)
	}
	for name, use := range map[string]func(*wireCase){
		"a large result": func(c *wireCase) { c.wantDo(c.faulty, large, nil, answerWith(large)) },
		"large steps of two attempts, and a small result": func(c *wireCase) {
			c.wantDo(c.faulty, nil, errWireRetry, func(ctx context.Context) ([]byte, error) { return nil, errors.Join(steps(ctx), errWireRetry) })
			c.wantDo(c.instance(), wireAnswer, nil, func(ctx context.Context) ([]byte, error) { return wireAnswer, steps(ctx) })
		},
		"large steps and a staged commit": func(c *wireCase) {
			c.wantDo(c.faulty, wireAnswer, nil, func(ctx context.Context) ([]byte, error) {
				return wireAnswer, errors.Join(steps(ctx), dynamostore.Stage(ctx, c.increment(nil)))
			})
			c.wantCounter(1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newWireTable(t).newCase(t, nil)
			if use(c); len(itemsWith(t, c.table.name, "idem_part")) == 0 {
				t.Fatal("the record has no parts")
			}
			id := itemsWith(t, c.table.name, "idem_record")[0]["id"].(*types.AttributeValueMemberS).Value
			rig.Must(t, c.direct.ForgetID(t.Context(), id))
			wantWiped(t, c.table.name)
			c.wantDo(c.direct, large, nil, answerWith(large))
			c.wantDo(c.faulty, large, nil, mustNotRun(t))
		})
	}
}

func withLargeStep(w store.Write) store.Write {
	w.Record.Steps = []store.Step{{Name: "large", Answer: store.Answer{Data: incompressible(390_000)}}}
	return w
}

func TestThePartsOfAWriteThatNeverLandedAreWipedEvenIfTheyArriveLate(t *testing.T) {
	table := rig.Table(t)
	proxy := faultproxy.Start(t, func(r faultproxy.Request) faultproxy.Fault {
		return map[bool]faultproxy.Fault{true: faultproxy.Late}[strings.HasSuffix(r.ID, "#1")]
	})
	faulty, direct := dynamostore.New(rig.DynamoDB(t, proxy.Route), table, nil), dynamostore.New(rig.DynamoDB(t), table, nil)
	writes, _ := claims(2)
	mustApply(t, direct, writes...)
	if reply := faulty.Put(t.Context(), []store.Write{withLargeStep(next(writes[0]))})[0]; reply.Err == nil {
		t.Fatal("the large write landed")
	}
	// These go as PartiQL statements, which must not lose the trail.
	writes[0], writes[1] = next(next(writes[0])), next(writes[1])
	mustApply(t, direct, writes...)
	mustApply(t, direct, erase(writes[0]), erase(writes[1]))
	proxy.DeliverLate()
	wantWiped(t, table)
}

func TestATrailStaysShortAndLosesNoPart(t *testing.T) {
	table := rig.Table(t)
	s := dynamostore.New(rig.DynamoDB(t), table, nil)
	writes, ids := claims(1)
	w := withLargeStep(writes[0])
	mustApply(t, s, w)
	for range 34 {
		w = next(w)
		mustApply(t, s, w)
	}
	if n := strings.Count(itemsWith(t, table, "idem_trail")[0]["idem_trail"].(*types.AttributeValueMemberS).Value, "{"); n != 32 {
		t.Errorf("the trail lists %d writes, want 32", n)
	}
	rig.Must(t, s.Get(t.Context(), ids)[0].Err)
	mustApply(t, s, erase(w))
	wantWiped(t, table)
}

func TestARecordThatKeptNoTrailIsWipedWithItsOwnersEarlierParts(t *testing.T) {
	client, table := rig.DynamoDB(t), rig.Table(t)
	s := dynamostore.New(client, table, nil)
	writes, _ := claims(1)
	w := next(withLargeStep(next(writes[0])))
	for _, w := range []store.Write{writes[0], withLargeStep(next(writes[0])), w} {
		mustApply(t, s, w)
	}
	item := itemsWith(t, table, "idem_trail")[0]
	delete(item, "idem_trail")
	_, err := client.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &table, Item: item})
	rig.Must(t, err)
	mustApply(t, s, erase(w))
	wantWiped(t, table)
}

func TestAReaderThatRacesWithAWipeSeesTheNewRecord(t *testing.T) {
	var c *wireCase
	forget := sync.OnceValue(func() error { return c.direct.Forget(t.Context(), "k") })
	c = newWireTable(t).newCase(t, func(r faultproxy.Request) faultproxy.Fault {
		if isPart(r) {
			_ = forget()
		}
		return faultproxy.None
	})
	large := incompressible(400_000)
	c.wantDo(c.direct, large, nil, answerWith(large))
	if _, err := c.faulty.Lookup(t.Context(), "k"); !errors.Is(err, lambdaidem.ErrNotFound) || forget() != nil {
		t.Errorf("Lookup: %v; Forget: %v", err, forget())
	}
}

func TestAWipeThatFailsIsAnErrorUntilItIsFinished(t *testing.T) {
	var broken atomic.Bool
	c := newWireTable(t).newCase(t, func(r faultproxy.Request) faultproxy.Fault {
		return map[bool]faultproxy.Fault{true: faultproxy.Throttle}[broken.Load() && r.Op == "PutItem" && isPart(r)]
	})
	s := dynamostore.New(rig.DynamoDB(t, c.proxy.Route), c.table.name, nil)
	writes, ids := claims(1)
	mustApply(t, s, withLargeStep(writes[0]))
	broken.Store(true)
	forget := []store.Write{erase(writes[0])}
	for i, reply := range []store.Reply{s.Put(t.Context(), forget)[0], s.Put(t.Context(), forget)[0], s.Get(t.Context(), ids)[0]} {
		if reply.Record != nil || !reply.Retryable() || errors.Is(reply.Err, store.ErrThrottled) || !strings.Contains(fmt.Sprint(reply.Err), "forget it again") {
			t.Errorf("reply %d is %+v, want a passing error that does not deny the write", i, reply)
		}
	}
	rig.Must(t, c.direct.ForgetID(t.Context(), ids[0]))
	wantWiped(t, c.table.name)
}

func TestForgettingASmallRecordIsOneReadAndOneWrite(t *testing.T) {
	client, requests := metered(t, nil)
	g := quietGuard(t, dynamostore.New(client, rig.Table(t), nil), lambdaidem.Config{})
	_, err := lambdaidem.Do(t.Context(), g, "k", nil, answerWith(incompressible(5000)))
	rig.Must(t, err)
	requests.take()
	rig.Must(t, g.Forget(t.Context(), "k"))
	requests.want(t, map[string]int{"GetItem": 1, "PutItem": 1})
}
