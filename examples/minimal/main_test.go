package main

import (
	"context"
	"testing"

	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
)

func TestAnOrderSellsOnce(t *testing.T) {
	t.Setenv("SALES_TABLE", "sales")
	tally, err := idemtest.Deliver(func(ctx context.Context, s *idemtest.Store) error {
		_, err := newHandler(s)(ctx, idemtest.SQSEvent(`{"id": "o-1", "sku": "mug", "units": 2}`))
		return err
	})
	if err != nil || !tally.ExactlyOnce() {
		t.Errorf("%+v, %v", tally, err)
	}
}
