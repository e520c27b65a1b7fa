package idemtest_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
)

func guard(s *idemtest.Store) *lambdaidem.Guard {
	g, err := lambdaidem.New(s, lambdaidem.Config{Name: "test", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		panic(err)
	}
	return g
}

func do(ctx context.Context, s *idemtest.Store, fn func(context.Context) error) error {
	_, err := lambdaidem.Do(ctx, guard(s), "k", nil, func(ctx context.Context) (any, error) { return nil, fn(ctx) })
	return err
}

func put(table string, condition *string) types.TransactWriteItem {
	return types.TransactWriteItem{Put: &types.Put{
		TableName: &table, ConditionExpression: condition,
		Item: map[string]types.AttributeValue{"id": &types.AttributeValueMemberS{Value: "1"}},
	}}
}

func stage(ctx context.Context) error { return dynamostore.Stage(ctx, put("stock", nil)) }

func step(ctx context.Context, s *idemtest.Store, name string, keyed bool) error {
	_, err := lambdaidem.Step(ctx, name, func(ctx context.Context) (any, error) {
		var attempt lambdaidem.Attempt
		if keyed {
			attempt, _ = lambdaidem.AttemptFrom(ctx)
		}
		s.Effect(attempt.Key)
		return nil, nil
	})
	return err
}

func TestDeliverTellsSafeHandlersFromUnsafeOnes(t *testing.T) {
	guarded := func(fn func(context.Context, *idemtest.Store) error) func(context.Context, *idemtest.Store) error {
		return func(ctx context.Context, s *idemtest.Store) error {
			return do(ctx, s, func(ctx context.Context) error { return fn(ctx, s) })
		}
	}
	bare := func(_ context.Context, s *idemtest.Store) error { s.Effect(""); return nil }
	twoSteps := func(secondKeyed bool) func(context.Context, *idemtest.Store) error {
		return guarded(func(ctx context.Context, s *idemtest.Store) error {
			return errors.Join(step(ctx, s, "a", true), step(ctx, s, "b", secondKeyed))
		})
	}
	batch := func(event func() events.SQSEvent, concurrency int) func(context.Context, *idemtest.Store) error {
		return func(ctx context.Context, s *idemtest.Store) error {
			_, err := lambdaidem.SQS(guard(s), func(ctx context.Context, _ events.SQSMessage) error { return stage(ctx) },
				&lambdaidem.SQSOptions{ReportBatchItemFailures: true, Concurrency: concurrency})(ctx, event())
			return err
		}
	}
	commitThenPublish := func(onReplayToo bool) func(context.Context, *idemtest.Store) error {
		return func(ctx context.Context, s *idemtest.Store) error {
			ran := false
			err := do(ctx, s, func(ctx context.Context) error { ran = true; return stage(ctx) })
			if err == nil && (ran || onReplayToo) {
				s.Effect("event-1")
			}
			return err
		}
	}
	three := idemtest.SQSEvent("a", "b", "c")
	same := func() events.SQSEvent { return three }
	for name, c := range map[string]struct {
		invoke                          func(context.Context, *idemtest.Store) error
		once, twice, atOnce, afterCrash int
		safe                            bool
	}{
		"a staged write":              {guarded(func(ctx context.Context, _ *idemtest.Store) error { return stage(ctx) }), 1, 1, 1, 1, true},
		"steps that pass their key":   {twoSteps(true), 2, 2, 2, 2, true},
		"a later step that has none":  {twoSteps(false), 2, 2, 2, 3, false},
		"a publish after a first run": {commitThenPublish(false), 2, 2, 2, 1, false},
		"a publish after any answer":  {commitThenPublish(true), 2, 2, 2, 2, true},
		"a bare effect":               {guarded(bare), 1, 1, 1, 2, false},
		"no guard":                    {bare, 1, 2, 2, 2, false},
		"no effect":                   {guarded(func(context.Context, *idemtest.Store) error { return nil }), 0, 0, 0, 0, false},
		"a batch":                     {batch(same, 1), 3, 3, 3, 3, true},
		"a concurrent batch":          {batch(same, 3), 3, 3, 3, 3, true},
		"a bulk handler": {func(ctx context.Context, s *idemtest.Store) error {
			_, err := lambdaidem.SQSBulk(guard(s), func(ctx context.Context, _ []*lambdaidem.Entry[events.SQSMessage]) error { return stage(ctx) },
				&lambdaidem.SQSOptions{ReportBatchItemFailures: true})(ctx, three)
			return err
		}, 1, 1, 1, 1, true},
		"a bulk handler's bare effect": {func(ctx context.Context, s *idemtest.Store) error {
			_, err := lambdaidem.SQSBulk(guard(s), func(context.Context, []*lambdaidem.Entry[events.SQSMessage]) error { s.Effect(""); return nil },
				&lambdaidem.SQSOptions{ReportBatchItemFailures: true})(ctx, three)
			return err
		}, 1, 1, 1, 2, false},
		"a key that changes": {batch(func() events.SQSEvent { return idemtest.SQSEvent("a") }, 1), 1, 2, 3, 2, false},
	} {
		got, err := idemtest.Deliver(c.invoke)
		want := idemtest.Tally{Once: c.once, Twice: c.twice, AtOnce: c.atOnce, AfterCrash: c.afterCrash}
		if err != nil || got != want || got.ExactlyOnce() != c.safe {
			t.Errorf("%s: %+v, exactly once %t, %v; want %+v, %t", name, got, got.ExactlyOnce(), err, want, c.safe)
		}
	}
}

func TestCrashCommitsNothingAndLeavesTheWorkInDoubt(t *testing.T) {
	s := idemtest.NewStore()
	if !s.Crash(t.Context(), 1, func(ctx context.Context) { _ = do(ctx, s, stage) }) || len(s.Committed()) != 0 {
		t.Fatalf("no death, or a dead process committed: %v", s.Committed())
	}
	var attempt lambdaidem.Attempt
	err := do(t.Context(), s, func(ctx context.Context) error {
		attempt, _ = lambdaidem.AttemptFrom(ctx)
		return stage(ctx)
	})
	if err != nil || !attempt.InDoubt || len(s.Committed()) != 1 {
		t.Errorf("retry: %v, %+v, %d committed", err, attempt, len(s.Committed()))
	}
	if s.Crash(t.Context(), 1, func(ctx context.Context) { _ = do(ctx, s, stage) }) {
		t.Error("a replay records nothing, so it cannot die doing so")
	}
}

func TestCodeThatRunsOnAfterItsDeathHasNoEffect(t *testing.T) {
	s := idemtest.NewStore()
	s.Crash(t.Context(), 1, func(ctx context.Context) {
		_ = do(ctx, s, func(ctx context.Context) error {
			_ = step(ctx, s, "a", false)
			s.Effect("")
			return nil
		})
	})
	if s.Effects() != 1 {
		t.Errorf("%d effects; want only the one from before the death", s.Effects())
	}
	if s.Effect(""); s.Effects() != 2 {
		t.Error("the next process's effect did not count")
	}
}

func TestFailuresWriteNothingAndCanBeEnded(t *testing.T) {
	down := errors.New("down")
	for name, fail := range map[string]func(*idemtest.Store, error){"outage": (*idemtest.Store).Fail, "commit": (*idemtest.Store).FailCommits} {
		s := idemtest.NewStore()
		fail(s, down)
		if err := do(t.Context(), s, stage); !errors.Is(err, lambdaidem.ErrStore) || !errors.Is(err, down) || s.Effects() != 0 {
			t.Errorf("%s: %v, with %d effects", name, err, s.Effects())
		}
		fail(s, nil)
		if err := do(t.Context(), s, stage); err != nil || s.Effects() != 1 {
			t.Errorf("after the %s: %v, with %d effects", name, err, s.Effects())
		}
	}
}

func TestOnlyAWriteWithAConditionCanFailIt(t *testing.T) {
	soldOut := &lambdaidem.Failure{Code: "SoldOut"}
	for table, condition := range map[string]*string{"stock": aws.String("units > :none"), "orders": nil} {
		s := idemtest.NewStore()
		s.FailConditions(idemtest.OnTable(table))
		err := do(t.Context(), s, func(ctx context.Context) error {
			return errors.Join(dynamostore.StageOr(ctx, soldOut, put(table, condition)),
				dynamostore.StageAlways(ctx, put("audit", aws.String("attribute_not_exists(id)"))))
		})
		want := map[string]int{"stock": 1, "orders": 2}[table]
		if errors.Is(err, soldOut) != (condition != nil) || len(s.Committed()) != want {
			t.Errorf("%s: %v, %d committed, want %d", table, err, len(s.Committed()), want)
		}
	}
}

func TestBuiltEventsAreAcceptedByTheirAdapters(t *testing.T) {
	g, ctx := guard(idemtest.NewStore()), t.Context()
	var got string
	note := func(_ context.Context, n events.SNSEntity) error { got += n.Message; return nil }
	direct, queued := idemtest.SNSEvent("a"), idemtest.SNSViaSQSEvent("b", "c")
	for _, ctx := range []context.Context{idemtest.Context(ctx), idemtest.Context(ctx), idemtest.TenantContext(ctx, "t")} {
		_, err := lambdaidem.SNSViaSQS(g, note, nil)(ctx, queued)
		if err = errors.Join(err, lambdaidem.SNS(g, note, nil)(ctx, direct)); err != nil {
			t.Fatal(err)
		}
	}
	_, err := lambdaidem.SQS(g, func(_ context.Context, m events.SQSMessage) error { got += m.Body; return errors.New("no") },
		&lambdaidem.SQSOptions{ReportBatchItemFailures: true})(ctx, idemtest.FIFOEvent("g", "d", "held back"))
	if got != "bcabcad" || err == nil {
		t.Errorf("handled %q, %v", got, err)
	}
}

func TestStreamEventCarriesEveryAttributeType(t *testing.T) {
	const item = `{"b":{"B":"AQ=="},"bs":{"BS":["AQ=="]},"id":{"S":"1"},"l":{"L":[{"N":"12345678901234567890"},{"NULL":true}]},` +
		`"m":{"M":{"yes":{"BOOL":true}}},"ns":{"NS":["1"]},"ss":{"SS":["a"]}}`
	attributes, err := attributevalue.UnmarshalMapJSON([]byte(item))
	rig.Must(t, err)
	s := idemtest.NewStore()
	rig.Must(t, do(t.Context(), s, func(ctx context.Context) error {
		return dynamostore.Stage(ctx, put("other", nil), types.TransactWriteItem{Put: &types.Put{TableName: aws.String("outbox"), Item: attributes}})
	}))
	records := s.StreamEvent("outbox", "id").Records
	if len(records) != 1 || len(records[0].Change.Keys) != 1 {
		t.Fatalf("records: %+v", records)
	}
	if got, err := json.Marshal(records[0].Change.NewImage); string(got) != item {
		t.Errorf("the image is %s, %v", got, err)
	}
}

func TestARequestIsTheSameInEverySourcesSpelling(t *testing.T) {
	g, runs := guard(idemtest.NewStore()), 0
	rest := lambdaidem.APIGateway(g, func(context.Context, events.APIGatewayProxyRequest) (events.APIGatewayProxyResponse, error) {
		runs++
		return events.APIGatewayProxyResponse{StatusCode: 201}, nil
	}, nil)
	v2 := lambdaidem.APIGatewayV2(g, func(context.Context, events.APIGatewayV2HTTPRequest) (r events.APIGatewayV2HTTPResponse, _ error) {
		return r, nil
	}, nil)
	url := lambdaidem.FunctionURL(g, func(context.Context, events.LambdaFunctionURLRequest) (r events.LambdaFunctionURLResponse, _ error) {
		return r, nil
	}, nil)
	for _, caller := range []string{"", "buyer"} {
		r := idemtest.Request{Path: "/payments", Key: "k", Body: "{}", Caller: caller}
		a, err1 := rest(t.Context(), r.APIGateway())
		b, err2 := v2(t.Context(), r.APIGatewayV2())
		c, err3 := url(t.Context(), r.FunctionURL())
		if err := errors.Join(err1, err2, err3); err != nil || a.StatusCode != 201 || b.StatusCode != 201 || c.StatusCode != 201 {
			t.Errorf("statuses %d, %d, %d: %v", a.StatusCode, b.StatusCode, c.StatusCode, err)
		}
	}
	if runs != 2 {
		t.Errorf("%d runs for two callers", runs)
	}
}
