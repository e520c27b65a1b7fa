// Command bare is the baseline: Go and the SDK with no library, making the requests that
// Powertools makes. It is not safe to copy: it has no leases, fingerprints or retries.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"os"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"golang.org/x/sync/errgroup"

	"github.com/lambdaidem/toolkit/bench/contender"
)

type item = map[string]types.AttributeValue

const result = `{"id":"` + contender.Done + `"}`

var db *dynamodb.Client

func main() {
	cfg, err := config.LoadDefaultConfig(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	db = dynamodb.NewFromConfig(cfg)
	if os.Getenv("AWS_LAMBDA_RUNTIME_API") != "" {
		lambda.Start(function(contender.Function{Kind: contender.Event}))
	}
	contender.Serve(function)
}

func function(f contender.Function) any {
	switch f.Kind {
	case contender.Event:
		return func(ctx context.Context, o contender.Order) (contender.Order, error) {
			return contender.Order{ID: contender.Done}, once(ctx, f, o.ID)
		}
	case contender.HTTP:
		return func(ctx context.Context, r events.APIGatewayProxyRequest) (events.APIGatewayProxyResponse, error) {
			return events.APIGatewayProxyResponse{StatusCode: http.StatusCreated, Body: result}, once(ctx, f, r.Headers["idempotency-key"])
		}
	default:
		return func(ctx context.Context, e events.SQSEvent) (events.SQSEventResponse, error) {
			return events.SQSEventResponse{}, batch(ctx, f, e.Records)
		}
	}
}

func batch(ctx context.Context, f contender.Function, records []events.SQSMessage) error {
	var g errgroup.Group
	g.SetLimit(f.Concurrency)
	for _, m := range records {
		g.Go(func() error {
			var key struct{ ID string }
			if err := json.Unmarshal([]byte(m.Body), &key); err != nil {
				return err
			}
			return once(ctx, f, key.ID)
		})
	}
	return g.Wait()
}

func once(ctx context.Context, f contender.Function, id string) error {
	_, err := db.PutItem(ctx, &dynamodb.PutItemInput{
		TableName:                           &contender.Table,
		Item:                                item{"id": text(id), "phase": text("running")},
		ConditionExpression:                 aws.String("attribute_not_exists(id)"),
		ReturnValuesOnConditionCheckFailure: types.ReturnValuesOnConditionCheckFailureAllOld,
	})
	if refusal, ok := errors.AsType[*types.ConditionalCheckFailedException](err); ok && isDone(refusal.Item) {
		return nil
	} else if err != nil {
		return err
	}
	contender.Runs.Add(1)
	if err := f.Write.Send(ctx, db); err != nil {
		return err
	}
	_, err = db.PutItem(ctx, &dynamodb.PutItemInput{
		TableName:                 &contender.Table,
		Item:                      item{"id": text(id), "phase": text(contender.Done)},
		ConditionExpression:       aws.String("phase = :running"),
		ExpressionAttributeValues: item{":running": text("running")},
	})
	return err
}

func isDone(it item) bool {
	phase, ok := it["phase"].(*types.AttributeValueMemberS)
	return ok && phase.Value == contender.Done
}

func text(s string) types.AttributeValue { return &types.AttributeValueMemberS{Value: s} }
