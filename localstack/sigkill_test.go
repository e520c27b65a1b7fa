package localstack_test

import (
	"flag"
	"maps"
	"testing"

	"github.com/lambdaidem/toolkit/internal/rig/crash"
	"github.com/lambdaidem/toolkit/internal/rig/orders"
)

var full = flag.Bool("full", false, "run the SIGKILL, shortage and memory tests at full size, which takes minutes")

func TestSIGKILLLeavesStagedStockExact(t *testing.T) {
	t.Parallel()
	ordered, sold := killRun(t, "examples/sqs-consumer", false)
	if !maps.Equal(sold, ordered) {
		t.Errorf("stock fell by %v, want %v", sold, ordered)
	}
}

func TestSIGKILLLeavesBulkTotalsExact(t *testing.T) {
	t.Parallel()
	if ordered, sold := killRun(t, "localstack/testdata/bulk", true); !maps.Equal(sold, ordered) {
		t.Errorf("stock fell by %v, want %v", sold, ordered)
	}
}

// The control: it shows that the runs above can tell an atomic effect from one that is not.
func TestSIGKILLMakesAnUnstagedWriteOvercount(t *testing.T) {
	t.Parallel()
	ordered, sold := killRun(t, "localstack/testdata/unstaged", false)
	if total(sold) <= total(ordered) {
		t.Error("no order was applied twice: the kills miss the gap between a write and its record")
	}
	for sku, n := range ordered {
		if sold[sku] < n {
			t.Errorf("%s fell by %d, want at least %d: an order was lost", sku, sold[sku], n)
		}
	}
}

func killRun(t *testing.T, dir string, bulk bool) (ordered, sold map[string]int) {
	distinct, kills := 200, 12
	if *full {
		distinct, kills = 2000, 100
	}
	load := orders.New(distinct, distinct*30/100)
	template := crash.Template(t)
	template.Resources["OrdersFunction"].Properties["CodeUri"] = dir
	s := newShop(t, template)
	s.restockFor(load.Units)
	s.Publish("OrdersTopic", load.Messages...)

	kills = crash.Run(t, crash.Plan{
		Function:  s.function,
		Mapping:   s.mapping,
		Database:  "AWS_ENDPOINT_URL_DYNAMODB",
		Effect:    orders.SKUPrefix,
		Processes: 4,
		Kills:     kills,
		Bulk:      bulk,
	})

	sold = s.sold()
	t.Logf("%d orders in %d messages, %d deliveries, %d kills: %d units ordered, stock fell by %d",
		distinct, len(load.Messages), s.mapping.Deliveries.Load(), kills, total(load.Units), total(sold))
	if dead := s.deadLetters(); len(dead) > 0 {
		t.Errorf("dead letters: %s", dead)
	}
	for order, account := range s.provider.Accounts() {
		if account != charged {
			t.Errorf("%s has %+v, want one charge", order, account)
		}
	}
	return load.Units, sold
}
