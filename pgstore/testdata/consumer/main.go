// Command consumer is the function that the SIGKILL run kills.
package main

import (
	"context"
	"log"
	"os"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambda"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/pgstore"
)

type order struct {
	ID, SKU  string
	Quantity int
}

func main() {
	pool, err := pgxpool.New(context.Background(), os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	g, err := lambdaidem.New(pgstore.New(pool, "inbox", nil), lambdaidem.Config{Name: "orders"})
	if err != nil {
		log.Fatal(err)
	}
	options := &lambdaidem.SQSOptions{KeyFields: []string{"id"}, Concurrency: 4, ReportBatchItemFailures: true}
	if os.Getenv("BULK") == "true" {
		options.BulkSize = 6 // two calls at once
		lambda.Start(lambdaidem.SQSBulk(g, sellAll, options))
	}
	lambda.Start(lambdaidem.SQS(g, lambdaidem.JSONBody(sell), options))
}

func sell(ctx context.Context, o order) error {
	tx, err := pgstore.Tx(ctx)
	if err != nil {
		return err
	}
	_, err = tx.Exec(ctx, `INSERT INTO sold VALUES ($1, $2) ON CONFLICT (sku) DO UPDATE SET units = sold.units + $2`, o.SKU, o.Quantity)
	return err
}

// sellAll locks rows in one order, so that calls cannot deadlock.
func sellAll(ctx context.Context, entries []*lambdaidem.Entry[events.SQSMessage]) error {
	var orders []string
	for _, e := range entries {
		orders = append(orders, e.Record.Body)
	}
	tx, err := pgstore.Tx(ctx)
	if err != nil {
		return err
	}
	_, err = tx.Exec(ctx, `INSERT INTO sold SELECT o->>'sku', sum((o->>'quantity')::int) FROM unnest($1::text[]::json[]) o GROUP BY 1 ORDER BY 1
		ON CONFLICT (sku) DO UPDATE SET units = sold.units + excluded.units`, orders)
	return err
}
