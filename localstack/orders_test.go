package localstack_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/lambdaidem/toolkit/internal/rig/orders"
	"github.com/lambdaidem/toolkit/internal/rig/provider"
	"github.com/lambdaidem/toolkit/internal/rig/rie"
)

// TestDemo is what `make demo` runs.
func TestDemo(t *testing.T) {
	t.Parallel()
	const distinct, twice = 200, 67
	const poison = `{"id":"order-poison","sku":"sku-1","quantity":"a few"}`
	load := orders.New(distinct, twice)
	s := newShop(t, impatient(t))
	s.restockFor(load.Units)

	s.Publish("OrdersTopic", slices.Insert(load.Messages, 100, poison)...)
	s.drain(rie.Start(t, s.function))

	sold, left, dead := s.sold(), s.Depth("OrdersQueue"), s.deadLetters()
	accounts, charges := s.provider.Accounts(), 0
	for _, account := range accounts {
		charges += account.Charges
	}
	fmt.Fprintf(t.Output(), `
published through SNS   %d orders, %d of them twice, and 1 poison message
delivered               %d messages in %d invocations
charges made            %d
units ordered           %d
stock fell by           %d
left in the queue       %d
dead-letter queue       %s

`, distinct, twice, s.mapping.Deliveries.Load(), s.mapping.Invocations.Load(), charges, total(load.Units), total(sold), left, strings.Join(dead, " "))

	if !maps.Equal(sold, load.Units) {
		t.Errorf("stock fell by %v, want %v", sold, load.Units)
	}
	if len(accounts) != distinct || charges != distinct {
		t.Errorf("%d orders were charged, want each of the %d once", len(accounts), distinct)
	}
	if left != 0 || !slices.Equal(dead, []string{poison}) {
		t.Error("want an empty queue, and only the poison message in the dead-letter queue")
	}
}

func TestAnOrderRefusedForStockIsRefundedAndStaysRefused(t *testing.T) {
	t.Parallel()
	const (
		first   = `{"id":"a","sku":"tea","quantity":3}`
		refused = `{"id":"b","sku":"tea","quantity":3}`
		unknown = `{"id":"c","sku":"no such thing","quantity":1}`
		later   = `{"id":"d","sku":"tea","quantity":4}`
	)
	s := newShop(t, impatient(t))
	f := rie.Start(t, s.function)
	deliver := func(wantSold int, messages ...string) {
		t.Helper()
		s.Publish("OrdersTopic", messages...)
		s.drain(f)
		if sold := s.sold(); !maps.Equal(sold, map[string]int{"tea": wantSold}) {
			t.Fatalf("after %s stock fell by %v, want %d of tea", messages, sold, wantSold)
		}
	}

	s.restock("tea", 5)
	deliver(3, first)
	deliver(3, refused, unknown)
	s.restock("tea", 100)
	deliver(7, refused, later)

	want := map[string]provider.Account{"a": charged, "b": refunded, "c": refunded, "d": charged}
	if got := s.provider.Accounts(); !maps.Equal(got, want) {
		t.Errorf("the provider has %+v, want %+v", got, want)
	}
	if dead := s.deadLetters(); len(dead) > 0 {
		t.Errorf("dead letters: %s", dead)
	}
	if !strings.Contains(f.Log(), "OutOfStock") {
		t.Error("the refusal was not logged")
	}
}
