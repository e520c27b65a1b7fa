// Command ours is lambdaidem in the benchmark, with default settings throughout.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/lambdaidem/toolkit/bench/contender"
	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/lambdaidem"
)

type order = contender.Order

var db *dynamodb.Client

func main() {
	cfg, err := config.LoadDefaultConfig(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	db = dynamodb.NewFromConfig(cfg)
	store := dynamostore.New(db, contender.Table, nil)
	contender.Serve(func(f contender.Function) any {
		c := lambdaidem.Config{Name: "orders", Logger: slog.New(slog.DiscardHandler)} // a record may fail on purpose
		if f.Cache {
			c.CacheSize = 10_000
		}
		guard, err := lambdaidem.New(store, c)
		if err != nil {
			log.Fatal(err)
		}
		return function(guard, f)
	})
}

func function(guard *lambdaidem.Guard, f contender.Function) any {
	result := contender.NewOrder(contender.Done, f.Result)
	handle := func(ctx context.Context, o order) (order, error) { return result, work(ctx, f, o.Sleep) }
	switch f.Kind {
	case contender.Do:
		return func(ctx context.Context, o order) (order, error) {
			return lambdaidem.Do(ctx, guard, o.ID, o, func(ctx context.Context) (order, error) { return handle(ctx, o) })
		}
	case contender.Event:
		return lambdaidem.Wrap(guard, handle, &lambdaidem.WrapOptions[order]{KeyFields: []string{"id"}})
	case contender.HTTP:
		body, _ := json.Marshal(result) // strings and numbers always encode
		response := events.APIGatewayProxyResponse{StatusCode: http.StatusCreated, Body: string(body)}
		return lambdaidem.APIGateway(guard, func(ctx context.Context, r events.APIGatewayProxyRequest) (events.APIGatewayProxyResponse, error) {
			return response, work(ctx, f, nanoseconds(r.StageVariables["Sleep"]))
		}, nil)
	}
	options := &lambdaidem.SQSOptions{KeyFields: []string{"id"}, ReportBatchItemFailures: true}
	if f.Bulk {
		return lambdaidem.SQSBulk(guard, func(ctx context.Context, entries []*lambdaidem.Entry[events.SQSMessage]) error {
			return workInBulk(ctx, f, entries)
		}, options)
	}
	options.Concurrency = f.Concurrency
	return lambdaidem.SQS(guard, func(ctx context.Context, m events.SQSMessage) error {
		return work(ctx, f, nanoseconds(m.Attributes["Sleep"]))
	}, options)
}

// nanoseconds takes an absent value as zero.
func nanoseconds(text string) time.Duration {
	n, _ := strconv.Atoi(text)
	return time.Duration(n)
}

func work(ctx context.Context, f contender.Function, sleep time.Duration) error {
	contender.Runs.Add(1)
	time.Sleep(sleep)
	for i := range f.Steps {
		if _, err := lambdaidem.Step(ctx, strconv.Itoa(i), func(context.Context) (int, error) { return i, nil }); err != nil {
			return err
		}
	}
	if f.Stage {
		return dynamostore.Stage(ctx, f.Write.For(1)...)
	}
	return f.Write.Send(ctx, db)
}

func workInBulk(ctx context.Context, f contender.Function, entries []*lambdaidem.Entry[events.SQSMessage]) error {
	contender.Runs.Add(int64(len(entries)))
	for _, e := range entries {
		if e.Record.Attributes["Fail"] != "" {
			e.Fail(errors.New("it was asked to"))
		}
	}
	if f.Write == "" {
		return nil
	}
	return dynamostore.Stage(ctx, f.Write.For(len(entries))...)
}
