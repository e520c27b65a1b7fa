// Command bulk is examples/sqs-consumer as a bulk handler, for the SIGKILL run.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"strconv"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/lambdaidem"
)

func main() {
	cfg, err := config.LoadDefaultConfig(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	guard, err := lambdaidem.New(dynamostore.New(dynamodb.NewFromConfig(cfg), os.Getenv("IDEMPOTENCY_TABLE"), nil), lambdaidem.Config{Name: "reserve-stock"})
	if err != nil {
		log.Fatal(err)
	}
	// A batch takes two calls, so that a kill can also fall between them.
	lambda.Start(lambdaidem.SQSBulk(guard, reserve, &lambdaidem.SQSOptions{KeyFields: []string{"id"}, BulkSize: 6, ReportBatchItemFailures: true}))
}

func reserve(ctx context.Context, entries []*lambdaidem.Entry[events.SQSMessage]) error {
	units := map[string]int{}
	for _, e := range entries {
		var order struct {
			SKU      string
			Quantity int
		}
		if err := json.Unmarshal(e.Payload, &order); err != nil {
			return err
		}
		units[order.SKU] += order.Quantity
	}
	var writes []types.TransactWriteItem
	for sku, n := range units {
		writes = append(writes, types.TransactWriteItem{Update: &types.Update{
			TableName:                 aws.String(os.Getenv("STOCK_TABLE")),
			Key:                       map[string]types.AttributeValue{"sku": &types.AttributeValueMemberS{Value: sku}},
			UpdateExpression:          aws.String("SET available = available - :n"),
			ExpressionAttributeValues: map[string]types.AttributeValue{":n": &types.AttributeValueMemberN{Value: strconv.Itoa(n)}},
		}})
	}
	return dynamostore.Stage(ctx, writes...)
}
