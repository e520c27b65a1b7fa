// Minimal is the function of the README and of docs/getting-started.md.
package main

import (
	"context"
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
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

type Order struct {
	ID, SKU string
	Units   int
}

// sell's write commits in one transaction with the record that the order is done.
func sell(ctx context.Context, o Order) error {
	return dynamostore.Stage(ctx, types.TransactWriteItem{Update: &types.Update{
		TableName:                 aws.String(os.Getenv("SALES_TABLE")),
		Key:                       map[string]types.AttributeValue{"sku": &types.AttributeValueMemberS{Value: o.SKU}},
		UpdateExpression:          aws.String("ADD sold :units"),
		ExpressionAttributeValues: map[string]types.AttributeValue{":units": &types.AttributeValueMemberN{Value: strconv.Itoa(o.Units)}},
	}})
}

func newHandler(records store.Store) func(context.Context, events.SQSEvent) (events.SQSEventResponse, error) {
	guard, err := lambdaidem.New(records, lambdaidem.Config{Name: "sell"})
	if err != nil {
		log.Fatal(err)
	}
	return lambdaidem.SQS(guard, lambdaidem.JSONBody(sell), &lambdaidem.SQSOptions{KeyFields: []string{"id"}})
}

func main() {
	cfg, err := config.LoadDefaultConfig(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	lambda.Start(newHandler(dynamostore.New(dynamodb.NewFromConfig(cfg), os.Getenv("IDEMPOTENCY_TABLE"), nil)))
}
