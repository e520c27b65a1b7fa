package idempowertools_test

import (
	"context"
	"fmt"
	"log"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/lambdaidem/toolkit/lambdaidem/idempowertools"
)

type Order struct {
	ID string `json:"id"`
}

// Before you deploy, look for this ID in the table, for an order that the old function has just handled.
func ExampleTable_ID() {
	client := dynamodb.New(dynamodb.Options{})

	old, err := idempowertools.New(client, "idempotency", idempowertools.Config{
		Language: idempowertools.TypeScript,
		Prefix:   "orders", // before the # in its IDs
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(old.ID("order-17"))
	// Output: orders#MH8sdXD5GFCprTRW75rXTw== <nil>
}

// cutOver returns the new function's handler, which goes inside the guard.
func cutOver(old *idempowertools.Table, charge func(context.Context, Order) error) func(context.Context, Order) (struct{}, error) {
	handle := func(ctx context.Context, order Order) error {
		if _, done, err := old.Claim(ctx, order.ID); done || err != nil {
			return err
		}
		return charge(ctx, order)
	}
	return func(ctx context.Context, order Order) (struct{}, error) { return struct{}{}, handle(ctx, order) }
}
