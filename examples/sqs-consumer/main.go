// Command sqs-consumer is a Lambda function that takes orders from an SQS queue. It charges each
// one and takes its stock, or refunds it if there is none, once however often it is delivered.
package main

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idememf"
	"github.com/lambdaidem/toolkit/lambdaidem/idemsqs"
)

func main() {
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stdout, nil)))
	if err := run(); err != nil {
		slog.Error("cannot start", "error", err)
		os.Exit(1)
	}
}

func run() error {
	idempotencyTable, stockTable := os.Getenv("IDEMPOTENCY_TABLE"), os.Getenv("STOCK_TABLE")
	if idempotencyTable == "" || stockTable == "" {
		return errors.New("set IDEMPOTENCY_TABLE and STOCK_TABLE to the names of the two tables")
	}
	cfg, err := config.LoadDefaultConfig(context.Background())
	if err != nil {
		return err
	}
	store := dynamostore.New(dynamodb.NewFromConfig(cfg), idempotencyTable, nil)
	guard, err := lambdaidem.New(store, lambdaidem.Config{
		Name:     "reserve-stock",
		Observer: idememf.New(nil).Observe, // the metrics that the template's alarms watch
	})
	if err != nil {
		return err
	}
	s := shop{payments: provider{url: os.Getenv("PROVIDER_URL")}, stockTable: stockTable}
	lambda.Start(idemsqs.Wrap(sqs.NewFromConfig(cfg), newHandler(guard, s), nil))
	return nil
}
