package lambdaidem_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambda"

	"github.com/lambdaidem/toolkit/lambdaidem"
)

// unpack stands for your deaggregator, such as awslabs/kinesis-aggregation. Here
// an aggregate is lines of a partition key and data.
func unpack(aggregate events.KinesisRecord) (inner []events.KinesisRecord, err error) {
	for line := range strings.SplitSeq(string(aggregate.Data), "\n") {
		key, data, ok := strings.Cut(line, " ")
		if !ok {
			return nil, errors.New("a damaged aggregate")
		}
		inner = append(inner, events.KinesisRecord{PartitionKey: key, Data: []byte(data)})
	}
	return inner, nil
}

// Each record inside a Kinesis aggregate is guarded by itself. One that fails for
// good does not take the rest with it, and one that fails for now holds back only
// its own partition key.
func ExampleBatch_kinesisAggregates() {
	guard := sourceGuard(nil) // lambdaidem.New, on memstore
	locked := "seller"
	post := func(_ context.Context, r events.KinesisRecord) error {
		switch {
		case string(r.Data) == "-900":
			return lambdaidem.Final(errors.New("overdrawn"))
		case r.PartitionKey == locked:
			return errors.New("the account is locked")
		}
		fmt.Println(r.PartitionKey, string(r.Data))
		return nil
	}
	run := lambdaidem.Batch(guard, post, &lambdaidem.BatchOptions[events.KinesisRecord]{
		OnFinal: func(context.Context, events.KinesisRecord, error) error { return nil },
	})

	handler := func(ctx context.Context, event events.KinesisEvent) error {
		var messages []lambdaidem.Message[events.KinesisRecord]
		for _, outer := range event.Records {
			inner, err := unpack(outer.Kinesis)
			if err != nil {
				return err
			}
			stream, _, _ := strings.Cut(outer.EventSourceArn, "/consumer/")
			for i, r := range inner {
				messages = append(messages, lambdaidem.Message[events.KinesisRecord]{
					Record: r, ID: outer.EventID, Payload: r.Data, Group: r.PartitionKey,
					Key: lambdaidem.JoinKey(stream, outer.EventID, strconv.Itoa(i)),
				})
			}
		}
		return errors.Join(run(ctx, messages)...)
	}

	event := events.KinesisEvent{Records: []events.KinesisEventRecord{{
		EventSourceArn: "arn:aws:kinesis:eu-west-1:111122223333:stream/ledger", EventID: "shardId-000000000000:1",
		Kinesis: events.KinesisRecord{Data: []byte("buyer +10\nbuyer -900\nseller +5\nbuyer +10")},
	}}}
	for range 2 {
		fmt.Println("error:", handler(context.Background(), event))
		locked = ""
	}
	// Output:
	// buyer +10
	// buyer +10
	// error: the account is locked
	// seller +5
	// error: <nil>
}

// EventBridge Pipes sends a bare array, of whatever its source, enrichment or
// input transformer makes.
func ExampleBatch_pipes() {
	guard := sourceGuard(nil) // lambdaidem.New, on memstore
	ship := func(_ context.Context, order json.RawMessage) error {
		fmt.Println("shipping", string(order))
		return nil
	}

	run := lambdaidem.Batch(guard, ship, &lambdaidem.BatchOptions[json.RawMessage]{KeyFields: []string{"id"}})
	target := func(ctx context.Context, records []json.RawMessage) error {
		messages := make([]lambdaidem.Message[json.RawMessage], len(records))
		for i, r := range records {
			messages[i] = lambdaidem.Message[json.RawMessage]{Record: r, Payload: r, Group: "in order"}
		}
		return errors.Join(run(ctx, messages)...)
	}

	for _, event := range []string{`[{"id":"o-1"}, {"id":"o-1"}]`, `[{"id":"o-1"}, {"id":"o-2"}, {}]`} {
		_, err := lambda.NewHandler(target).Invoke(context.Background(), []byte(event))
		fmt.Println("send again:", err != nil)
	}
	// Output:
	// shipping {"id":"o-1"}
	// send again: false
	// shipping {"id":"o-2"}
	// send again: true
}
