// The driver makes the deliveries on its standard input, and prints their results.
// It must build against every release that the tests compare.
//
//	driver dynamodb|redis|postgres TABLE
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/internal/compat"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
	"github.com/lambdaidem/toolkit/pgstore"
	"github.com/lambdaidem/toolkit/redisstore"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: driver dynamodb|redis|postgres TABLE")
	}
	if err := run(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, engine, table string) error {
	var deliveries []compat.Delivery
	if err := json.NewDecoder(os.Stdin).Decode(&deliveries); err != nil {
		return err
	}
	s, err := open(ctx, engine, table)
	if err != nil {
		return err
	}
	results := make([]compat.Result, len(deliveries))
	var group errgroup.Group
	group.SetLimit(4)
	for i, d := range deliveries {
		group.Go(func() (err error) {
			results[i], err = deliver(ctx, s, d)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(results)
}

func open(ctx context.Context, engine, table string) (store.Store, error) {
	switch engine {
	case "dynamodb":
		cfg, err := config.LoadDefaultConfig(ctx)
		if err != nil {
			return nil, err
		}
		return dynamostore.New(dynamodb.NewFromConfig(cfg), table, nil), nil
	case "redis":
		options, err := redis.ParseURL(os.Getenv("REDIS_URL"))
		if err != nil {
			return nil, err
		}
		options.ContextTimeoutEnabled = true
		return redisstore.New(ctx, redis.NewClient(options), &redisstore.Options{Prefix: table + ":"})
	case "postgres":
		pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
		if err != nil {
			return nil, err
		}
		s := pgstore.New(pool, table, nil)
		// Only the first to come makes the table, as a deploy runs no migration.
		var exists bool
		if err := pool.QueryRow(ctx, "SELECT to_regclass($1) IS NOT NULL", table).Scan(&exists); err != nil || exists {
			return s, err
		}
		return s, s.CreateTable(ctx)
	}
	return nil, fmt.Errorf("no engine is called %q", engine)
}
