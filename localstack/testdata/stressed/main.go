// Command stressed is the function of the tests of progress and of memory. ADAPTER picks SQS,
// SQSBulk or APIGatewayV2. Its handlers do nothing, but a message with "fatal" in it ends the process.
package main

import (
	"context"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/lambdaidem"
)

func main() {
	cfg, err := config.LoadDefaultConfig(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	lease, _ := time.ParseDuration(os.Getenv("LEASE")) // unset, it is the default
	store := dynamostore.New(dynamodb.NewFromConfig(cfg), os.Getenv("IDEMPOTENCY_TABLE"), nil)
	guard, err := lambdaidem.New(store, lambdaidem.Config{Name: "stressed", Lease: lease})
	if err != nil {
		log.Fatal(err)
	}
	options := &lambdaidem.SQSOptions{KeyFields: []string{"id"}, ReportBatchItemFailures: true}
	if os.Getenv("AT_ONCE") != "" {
		options.Concurrency = 100
	}
	lambda.Start(map[string]any{
		"SQS":          lambdaidem.SQS(guard, one, options),
		"SQSBulk":      lambdaidem.SQSBulk(guard, many, options),
		"APIGatewayV2": lambdaidem.APIGatewayV2(guard, request, nil),
	}[os.Getenv("ADAPTER")])
}

func one(_ context.Context, m events.SQSMessage) error {
	if strings.Contains(m.Body, "fatal") {
		os.Exit(1)
	}
	return nil
}

func many(ctx context.Context, entries []*lambdaidem.Entry[events.SQSMessage]) error {
	for _, e := range entries {
		e.Fail(one(ctx, e.Record))
	}
	return nil
}

func request(context.Context, events.APIGatewayV2HTTPRequest) (events.APIGatewayV2HTTPResponse, error) {
	return events.APIGatewayV2HTTPResponse{StatusCode: http.StatusCreated}, nil
}
