package dynamostore_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/storebench"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

func TestABulkCallCostsOneWriteUnitForEachMessageAndOneMore(t *testing.T) {
	table := newWireTable(t)
	for _, want := range []struct {
		messages        int
		stage           bool
		units, requests int
	}{
		{1, false, 2, 2},
		{10, false, 11, 2},
		{100, false, 101, 5},
		{130, false, 131, 7},
		{100, true, 104, 5}, // a transaction of the receipt and one counter costs double
	} {
		t.Run(fmt.Sprint(want.messages, " messages, staging ", want.stage), func(t *testing.T) {
			c := table.newCase(t, nil)
			ran := 0
			handler := lambdaidem.SQSBulk(c.faulty, func(ctx context.Context, entries []*lambdaidem.Entry[events.SQSMessage]) error {
				if ran += len(entries); want.stage {
					return dynamostore.Stage(ctx, c.increment(nil))
				}
				return nil
			}, &lambdaidem.SQSOptions{ReportBatchItemFailures: true})
			// The second delivery only reads.
			for receive := 1; receive <= 2; receive++ {
				c.invoke(func(ctx context.Context) {
					_, err := handler(ctx, sqsBatch("m", want.messages, receive))
					rig.Must(t, err)
				})
				units, writing := 0, 0
				for _, r := range c.proxy.Requests() {
					units, writing = units+r.WriteUnits, writing+min(r.WriteUnits, 1)
				}
				if ran != want.messages || units != want.units || writing != want.requests {
					t.Errorf("after delivery %d, %d ran for %d write units in %d requests; want %d, %d and %d",
						receive, ran, units, writing, want.messages, want.units, want.requests)
				}
			}
		})
	}
}

func BenchmarkBulk(b *testing.B) {
	storebench.Bulk(b, func(b *testing.B) (store.Store, func(context.Context, int) error) {
		c := &wireCase{table: wireTable{name: rig.Table(b)}, operation: "bench"}
		return dynamostore.New(rig.DynamoDB(b), c.table.name, nil), func(ctx context.Context, _ int) error {
			return dynamostore.Stage(ctx, c.increment(nil))
		}
	})
}
