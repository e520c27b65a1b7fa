package dynamostore_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
	"github.com/lambdaidem/toolkit/memstore"
)

// ledger is a guard and a table of counters for its handlers to stage writes to.
type ledger struct {
	*testing.T
	guard *lambdaidem.Guard
	table string
	runs  int
}

func newLedger(t *testing.T) *ledger {
	return &ledger{T: t, guard: quietGuard(t, dynamostore.New(rig.DynamoDB(t), rig.Table(t), nil), lambdaidem.Config{}), table: rig.Table(t)}
}

func (l *ledger) add(id string) types.TransactWriteItem {
	return types.TransactWriteItem{Update: &types.Update{
		TableName: &l.table, Key: attributes{"id": &types.AttributeValueMemberS{Value: id}},
		UpdateExpression: aws.String("ADD n :one"), ExpressionAttributeValues: attributes{":one": &types.AttributeValueMemberN{Value: "1"}},
	}}
}

func (l *ledger) addIfPresent(id string) types.TransactWriteItem {
	item := l.add(id)
	item.Update.ConditionExpression = aws.String("attribute_exists(id)")
	return item
}

func (l *ledger) put(id, n string) types.TransactWriteItem {
	return types.TransactWriteItem{Put: &types.Put{TableName: &l.table, Item: attributes{
		"id": &types.AttributeValueMemberS{Value: id}, "n": &types.AttributeValueMemberN{Value: n},
	}}}
}

// twice delivers one event twice, and returns the error, which must not differ.
func (l *ledger) twice(fn func(context.Context) error) error {
	l.Helper()
	var errs [2]error
	for i := range errs {
		_, errs[i] = lambdaidem.Do(l.Context(), l.guard, "k", nil, func(ctx context.Context) (int, error) { l.runs++; return 1, fn(ctx) })
	}
	if a, b := fmt.Sprint(errs[0]), fmt.Sprint(errs[1]); a != b && !errors.Is(errs[0], lambdaidem.ErrStore) {
		l.Errorf("first %s, then %s", a, b)
	}
	return errs[1]
}

func (l *ledger) want(runs int, counters string) {
	l.Helper()
	got := map[string]string{}
	for _, item := range scanAll(l.T, l.table) {
		got[item["id"].(*types.AttributeValueMemberS).Value] = item["n"].(*types.AttributeValueMemberN).Value
	}
	if l.runs != runs || fmt.Sprint(got) != "map["+counters+"]" {
		l.Errorf("%d runs left %v, want %d and [%s]", l.runs, got, runs, counters)
	}
}

var errDeclined = &lambdaidem.Failure{Code: "Declined", Status: 402}

func TestStagedWritesCommitOnceWithSuccess(t *testing.T) {
	l := newLedger(t)
	rig.Must(t, l.twice(func(ctx context.Context) error {
		return errors.Join(dynamostore.Stage(ctx, l.add("a"), l.put("b", "7")), dynamostore.StageAlways(ctx, l.add("c")), dynamostore.Stage(ctx))
	}))
	l.want(1, "a:1 b:7 c:1")
}

func TestAPlainErrorCommitsNothing(t *testing.T) {
	l, boom := newLedger(t), errors.New("boom")
	if err := l.twice(func(ctx context.Context) error {
		return errors.Join(dynamostore.Stage(ctx, l.add("a")), dynamostore.StageAlways(ctx, l.add("b")), boom)
	}); !errors.Is(err, boom) {
		t.Error(err)
	}
	l.want(2, "")
}

func TestAStoredFailureCommitsOnlyStageAlways(t *testing.T) {
	for name, fail := range map[string]func(context.Context, *ledger) error{
		"returned": func(context.Context, *ledger) error { return errDeclined },
		"StageOr": func(ctx context.Context, l *ledger) error {
			return errors.Join(dynamostore.StageOr(ctx, errDeclined, l.addIfPresent("x")), dynamostore.Stage(ctx, l.addIfPresent("y")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLedger(t)
			if err := l.twice(func(ctx context.Context) error {
				return errors.Join(dynamostore.Stage(ctx, l.add("a")), dynamostore.StageAlways(ctx, l.add("b")), fail(ctx, l))
			}); !errors.Is(err, errDeclined) {
				t.Error(err)
			}
			l.want(1, "b:1")
		})
	}
}

func TestAFailedConditionReleasesAndSaysWhichItem(t *testing.T) {
	for name, last := range map[string]func(context.Context, *ledger) error{
		"Stage": func(ctx context.Context, l *ledger) error { return dynamostore.Stage(ctx, l.addIfPresent("secret")) },
		"StageAlways with a failure": func(ctx context.Context, l *ledger) error {
			return errors.Join(dynamostore.StageAlways(ctx, l.addIfPresent("secret")), errDeclined)
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLedger(t)
			err := l.twice(func(ctx context.Context) error { return errors.Join(dynamostore.Stage(ctx, l.add("a")), last(ctx, l)) })
			if c, ok := errors.AsType[*dynamostore.ConditionError](err); !ok || c.Index != 1 || c.Table != l.table || strings.Contains(err.Error(), "secret") {
				t.Errorf("got %#v", err)
			}
			l.want(2, "")
		})
	}
}

func TestWhatCannotCommitIsAClearErrorAndWritesNothing(t *testing.T) {
	l := newLedger(t)
	var hundred []types.TransactWriteItem
	for i := range 100 {
		hundred = append(hundred, l.add(fmt.Sprint(i)))
	}
	elsewhere, incomplete := l.add("b"), l.add("b")
	elsewhere.Update.TableName, incomplete.Update.UpdateExpression = aws.String("missing-table"), nil
	var heavy []types.TransactWriteItem
	for i := range 45 {
		heavy = append(heavy, l.put(fmt.Sprint(i), "1"))
		heavy[i].Put.Item["data"] = &types.AttributeValueMemberB{Value: make([]byte, 390_000)}
	}
	for _, c := range []struct {
		tooMuch bool
		want    string
		items   []types.TransactWriteItem
	}{
		{true, "holds 99", hundred[:99]},
		{true, "same item twice", []types.TransactWriteItem{l.add("a")}},
		{true, "same item twice", []types.TransactWriteItem{l.put("a", "1")}},
		{true, "staged twice", []types.TransactWriteItem{l.put("b", "1"), l.put("b", "2")}},
		{true, "4 MB", heavy[:11]},
		{true, "4 MB", heavy},
		{false, "exactly one of", []types.TransactWriteItem{{}}},
		{false, "does not exist", []types.TransactWriteItem{elsewhere}},
		{false, "not valid", []types.TransactWriteItem{incomplete}},
	} {
		l.runs = 0
		err := l.twice(func(ctx context.Context) error {
			return errors.Join(dynamostore.Stage(ctx, l.add("a")), dynamostore.Stage(ctx, c.items...))
		})
		if err == nil || !strings.Contains(err.Error(), c.want) || errors.Is(err, store.ErrTooMuch) != c.tooMuch {
			t.Errorf("got %v, want %q and ErrTooMuch = %v", err, c.want, c.tooMuch)
		}
		l.want(2, "")
	}
	rig.Must(t, l.twice(func(ctx context.Context) error { return dynamostore.Stage(ctx, hundred[:99]...) }))
	if n := len(scanAll(t, l.table)); n != 99 {
		t.Errorf("99 items left %d", n)
	}
}

func TestStagingIsRefusedWhereItCouldBeLost(t *testing.T) {
	l := newLedger(t)
	stage := func(ctx context.Context) (int, error) { return 0, dynamostore.Stage(ctx, l.add("a")) }
	errs := map[string]error{"outside a guarded handler": dynamostore.Stage(t.Context(), l.add("a"))}
	_, errs["no transactions"] = lambdaidem.Do(t.Context(), quietGuard(t, memstore.New(), lambdaidem.Config{}), "k", nil, stage)
	var kept context.Context
	_, errs["a part of its work was refused"] = lambdaidem.Do(t.Context(), l.guard, "k", nil, func(ctx context.Context) (int, error) {
		_, errs["inside a step"] = lambdaidem.Step(ctx, "s", stage)
		_, errs["a retry would skip"] = lambdaidem.Step(ctx, "closure", func(context.Context) (int, error) { return stage(ctx) })
		errs["needs an error"], kept = dynamostore.StageOr(ctx, nil, l.add("a")), ctx
		return 0, nil
	})
	_, errs["after the handler has returned"] = stage(kept)
	for want, err := range errs {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	l.want(0, "")
}

func TestABatchStagesToOneItem(t *testing.T) {
	l := newLedger(t)
	consume := lambdaidem.SQS(l.guard, func(ctx context.Context, _ events.SQSMessage) error { return dynamostore.Stage(ctx, l.add("a")) },
		&lambdaidem.SQSOptions{KeyFields: []string{"n"}, Concurrency: 20})
	for delivery := range 2 {
		_, err := consume(t.Context(), sqsBatch("m", 40, delivery+1))
		rig.Must(t, err)
	}
	l.want(0, "a:40")
}

func TestAStagedItemIsAsItWasWhenStaged(t *testing.T) {
	l := newLedger(t)
	rig.Must(t, l.twice(func(ctx context.Context) error {
		item := l.add("a")
		first := dynamostore.Stage(ctx, item)
		item.Update.Key["id"] = &types.AttributeValueMemberS{Value: "b"}
		item.Update.ExpressionAttributeValues[":one"].(*types.AttributeValueMemberN).Value = "-5"
		return errors.Join(first, dynamostore.Stage(ctx, item))
	}))
	l.want(1, "a:1 b:-5")
}

func TestAnSDKOutputIsAResultLikeAnyOther(t *testing.T) {
	l := newLedger(t)
	for range 2 {
		out, err := lambdaidem.Do(t.Context(), l.guard, "k", nil, func(ctx context.Context) (*dynamodb.ScanOutput, error) {
			l.runs++
			return rig.DynamoDB(t).Scan(ctx, &dynamodb.ScanInput{TableName: &l.table})
		})
		if err != nil || out == nil {
			t.Errorf("got %v, %v", out, err)
		}
	}
	l.want(1, "")
}
