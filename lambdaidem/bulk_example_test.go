package lambdaidem_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"slices"
	"strconv"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
)

func countViews(ctx context.Context, entries []*lambdaidem.Entry[events.KinesisEventRecord]) error {
	views := map[string]int{}
	for _, e := range entries {
		var view struct{ Page string }
		if err := json.Unmarshal(e.Payload, &view); err != nil {
			e.Fail(lambdaidem.Final(err))
			continue
		}
		views[view.Page]++
	}
	for _, page := range slices.Sorted(maps.Keys(views)) {
		if err := dynamostore.Stage(ctx, addViews(page, views[page])); err != nil {
			return err
		}
	}
	return nil
}

func addViews(page string, n int) types.TransactWriteItem {
	return types.TransactWriteItem{Update: &types.Update{
		TableName:                 aws.String("counters"),
		Key:                       map[string]types.AttributeValue{"page": &types.AttributeValueMemberS{Value: page}},
		UpdateExpression:          aws.String("ADD seen :n"),
		ExpressionAttributeValues: map[string]types.AttributeValue{":n": &types.AttributeValueMemberN{Value: strconv.Itoa(n)}},
	}}
}

// A stream is added up into counters, with one transaction for the whole batch. When
// Lambda sends some of the records again, only the new one counts.
func ExampleKinesisBulk() {
	records := idemtest.NewStore()
	guard, err := lambdaidem.New(records, lambdaidem.Config{Name: "count-views"})
	if err != nil {
		log.Fatal(err)
	}
	handler := lambdaidem.KinesisBulk(guard, countViews, nil)

	var stream []events.KinesisEventRecord
	for i, page := range []string{"home", "cart", "home", "home", "cart"} {
		stream = append(stream, events.KinesisEventRecord{
			EventSource: "aws:kinesis", EventSourceArn: "arn:aws:kinesis:eu-west-1:111122223333:stream/views", EventID: fmt.Sprint("shard:", i),
			Kinesis: events.KinesisRecord{PartitionKey: page, SequenceNumber: strconv.Itoa(i), Data: fmt.Appendf(nil, `{"page": %q}`, page)},
		})
	}
	for _, batch := range [][]events.KinesisEventRecord{stream[:4], stream[2:]} {
		if _, err := handler(context.Background(), events.KinesisEvent{Records: batch}); err != nil {
			log.Fatal(err)
		}
	}
	for _, w := range records.Committed() {
		page, n := w.Update.Key["page"], w.Update.ExpressionAttributeValues[":n"]
		fmt.Println(page.(*types.AttributeValueMemberS).Value, "+"+n.(*types.AttributeValueMemberN).Value)
	}
	// Output:
	// cart +1
	// home +3
	// cart +1
}
