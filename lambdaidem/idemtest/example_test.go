package idemtest_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
)

func text(s string) types.AttributeValue { return &types.AttributeValueMemberS{Value: s} }

type order struct{ ID, SKU string }

var errSoldOut = &lambdaidem.Failure{Code: "SoldOut"}

func takeStock(ctx context.Context, o order) error {
	return dynamostore.StageOr(ctx, errSoldOut, types.TransactWriteItem{Update: &types.Update{
		TableName:                 aws.String("stock"),
		Key:                       map[string]types.AttributeValue{"sku": text(o.SKU)},
		UpdateExpression:          aws.String("SET units = units - :one"),
		ConditionExpression:       aws.String("units >= :one"),
		ExpressionAttributeValues: map[string]types.AttributeValue{":one": &types.AttributeValueMemberN{Value: "1"}},
	}})
}

// consume is one invocation of a queue's function, on the given store.
func consume(ctx context.Context, s *idemtest.Store, h func(context.Context, order) error, event events.SQSEvent) error {
	options := &lambdaidem.SQSOptions{KeyFields: []string{"id"}, ReportBatchItemFailures: true}
	_, err := lambdaidem.SQS(guard(s), lambdaidem.JSONBody(h), options)(ctx, event)
	return err
}

func ExampleDeliver() {
	event := idemtest.SQSEvent(`{"id": "order-1", "sku": "kettle"}`)
	tally, err := idemtest.Deliver(func(ctx context.Context, s *idemtest.Store) error {
		return consume(ctx, s, takeStock, event)
	})
	fmt.Printf("%+v %v %v\n", tally, tally.ExactlyOnce(), err)
	// Output: {Once:1 Twice:1 AtOnce:1 AfterCrash:1} true <nil>
}

// An effect outside the database repeats after a crash, unless the service that
// makes it is given the attempt's key.
func ExampleStore_Effect() {
	event := idemtest.SQSEvent(`{"id": "order-1"}`)
	for _, passKey := range []bool{false, true} {
		tally, err := idemtest.Deliver(func(ctx context.Context, s *idemtest.Store) error {
			return consume(ctx, s, func(ctx context.Context, _ order) error {
				var attempt lambdaidem.Attempt
				if passKey {
					attempt, _ = lambdaidem.AttemptFrom(ctx)
				}
				s.Effect(attempt.Key) // in a test, your fake of the service calls this
				return nil
			}, event)
		})
		fmt.Printf("%+v %v\n", tally, err)
	}
	// Output:
	// {Once:1 Twice:1 AtOnce:1 AfterCrash:2} <nil>
	// {Once:1 Twice:1 AtOnce:1 AfterCrash:1} <nil>
}

// A shop that charges, finds no stock and refunds, however the order is delivered.
func Example_provider() {
	tally, err := idemtest.Deliver(func(ctx context.Context, s *idemtest.Store) error {
		s.FailConditions(idemtest.OnTable("stock"))
		provider := func(ctx context.Context) (string, error) { // your fake, for charges and refunds
			attempt, _ := lambdaidem.AttemptFrom(ctx)
			s.Effect(attempt.Key)
			return "ref-1", nil
		}
		_, err := newShop(s, provider)(ctx, idemtest.SQSEvent(`{"id": "order-1", "sku": "kettle"}`))
		return err
	})
	fmt.Println(tally.ExactlyOnce(), tally.Once, errors.Is(err, errSoldOut))
	// Output: true 2 true
}

func newShop(s *idemtest.Store, provider func(context.Context) (string, error)) func(context.Context, events.SQSEvent) (events.SQSEventResponse, error) {
	return lambdaidem.SQS(guard(s), lambdaidem.JSONBody(func(ctx context.Context, o order) error {
		if _, err := lambdaidem.Step(ctx, "charge", provider); err != nil {
			return err
		}
		lambdaidem.Undo(ctx, "refund", func(ctx context.Context) error {
			_, err := provider(ctx)
			return err
		})
		return takeStock(ctx, o)
	}), &lambdaidem.SQSOptions{KeyFields: []string{"id"}})
}

func ExampleStore_FailConditions() {
	ctx, event := context.Background(), idemtest.SQSEvent(`{"id": "order-1", "sku": "kettle"}`)

	s := idemtest.NewStore()
	s.FailConditions(idemtest.OnTable("stock"))
	err := consume(ctx, s, takeStock, event)
	fmt.Println(errors.Is(err, errSoldOut), len(s.Committed()))
	// Output: true 0
}

// A saga is plain Go: when a step fails for good, its compensations run as further
// steps. A retry replays the saved steps, and so takes the same branch.
func Example_saga() {
	call := func(what string, err error) func(context.Context) (string, error) {
		return func(context.Context) (string, error) {
			fmt.Println(" ", what)
			return "ref-1", err
		}
	}
	reserveSeat := call("reserve the seat", nil)
	chargeCard := call("charge the card", &lambdaidem.Failure{Code: "CardDeclined"})
	cancelSeat := call("cancel the seat", nil)

	book := func(ctx context.Context) (string, error) {
		seat, err := lambdaidem.Step(ctx, "reserve", reserveSeat)
		if err != nil {
			return "", err
		}
		_, err = lambdaidem.Step(ctx, "charge", chargeCard)
		if _, declined := errors.AsType[*lambdaidem.Failure](err); declined {
			if _, err := lambdaidem.Step(ctx, "cancel", cancelSeat); err != nil {
				return "", err
			}
		}
		return seat, err
	}

	s := idemtest.NewStore()
	deliver := func(ctx context.Context) error {
		_, err := lambdaidem.Do(ctx, guard(s), "trip-1", nil, book)
		return err
	}
	fmt.Println("a delivery that dies before it has saved its third step:")
	s.Crash(context.Background(), 3, func(ctx context.Context) { _ = deliver(ctx) })
	// Only the unsaved step runs again, with the same Attempt.Key as before.
	fmt.Println("the retry:")
	fmt.Println(" ", deliver(context.Background()))
	fmt.Println("a duplicate:")
	fmt.Println(" ", deliver(context.Background()))
	// Output:
	// a delivery that dies before it has saved its third step:
	//   reserve the seat
	//   charge the card
	//   cancel the seat
	// the retry:
	//   cancel the seat
	//   CardDeclined
	// a duplicate:
	//   CardDeclined
}

// A transactional outbox: the order and its announcement commit together, and a
// relay on the outbox table's stream publishes the announcement.
func Example_outbox() {
	put := func(table string, item map[string]types.AttributeValue) types.TransactWriteItem {
		return types.TransactWriteItem{Put: &types.Put{TableName: &table, Item: item}}
	}
	placeOrder := func(ctx context.Context, o order) error {
		attempt, _ := lambdaidem.AttemptFrom(ctx)
		return dynamostore.Stage(ctx,
			put("orders", map[string]types.AttributeValue{"id": text(o.ID), "sku": text(o.SKU)}),
			put("outbox", map[string]types.AttributeValue{"id": text(attempt.Key), "message": text("placed " + o.ID)}))
	}

	ctx, s := context.Background(), idemtest.NewStore()
	event := idemtest.SQSEvent(`{"id": "order-1", "sku": "kettle"}`)
	s.Crash(ctx, 1, func(ctx context.Context) { _ = consume(ctx, s, placeOrder, event) })
	fmt.Println("rows after a crash:", len(s.Committed()))
	fmt.Println(consume(ctx, s, placeOrder, event), consume(ctx, s, placeOrder, event))
	fmt.Println("rows after two more deliveries:", len(s.Committed()))

	// A relay that dies after publishing will publish again, so it sends the row's
	// ID as the Idempotency-Key attribute, by which a guarded consumer drops the copy.
	publish := func(_ context.Context, idempotencyKey, message string) error {
		fmt.Printf("publish %q, keyed: %t\n", message, idempotencyKey != "")
		return nil
	}
	relayGuard, err := lambdaidem.New(s, lambdaidem.Config{Name: "relay"})
	if err != nil {
		log.Fatal(err)
	}
	relay := lambdaidem.DynamoDBStreams(relayGuard, func(ctx context.Context, r events.DynamoDBEventRecord) error {
		if r.EventName != "INSERT" {
			return nil // TTL tidying up
		}
		return publish(ctx, r.Change.NewImage["id"].String(), r.Change.NewImage["message"].String())
	}, &lambdaidem.DynamoDBStreamsOptions{ReportBatchItemFailures: true})
	for range 2 {
		if _, err := relay(ctx, s.StreamEvent("outbox", "id")); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// rows after a crash: 0
	// <nil> <nil>
	// rows after two more deliveries: 2
	// publish "placed order-1", keyed: true
}
