package lambdaidem_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os/exec"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"go.uber.org/goleak"

	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/memstore"
)

// fullBatch is n messages that make 6 MB of event when n is 10,000.
func fullBatch(tb testing.TB, n int) []byte {
	event := batchOf(numbered(n)...)
	for i := range event.Records {
		event.Records[i].Body = fmt.Sprintf(`{"id":"order-%d","note":"%s"}`, i, strings.Repeat("x", 340))
	}
	raw, err := json.Marshal(event)
	if err != nil {
		tb.Fatal(err)
	}
	return raw
}

// consumeRaw does what Lambda would with an event, on a new store.
func consumeRaw(tb testing.TB, raw []byte, concurrency int) {
	g, err := lambdaidem.New(memstore.New(), lambdaidem.Config{Name: "op", Logger: slog.New(slog.DiscardHandler)})
	var event events.SQSEvent
	if err == nil {
		err = json.Unmarshal(raw, &event)
	}
	if err == nil {
		_, err = lambdaidem.SQS(g, func(context.Context, events.SQSMessage) error { return nil },
			&lambdaidem.SQSOptions{KeyFields: []string{"id"}, Concurrency: concurrency})(tb.Context(), event)
	}
	if err != nil {
		tb.Fatal(err)
	}
}

// With the collector off, the bytes allocated bound the memory held at any moment.
func TestTheLargestBatchFitsTheSmallestFunctionAndGrowsLinearly(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	allocated := func(n, concurrency int) float64 {
		raw := fullBatch(t, n)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		consumeRaw(t, raw, concurrency)
		runtime.ReadMemStats(&after)
		mib := float64(after.TotalAlloc-before.TotalAlloc+uint64(len(raw))) / (1 << 20)
		t.Logf("%d messages, %d bytes, Concurrency %d: %.1f MiB", n, len(raw), concurrency, mib)
		return mib
	}
	for _, concurrency := range []int{1, 100} {
		if small, large := allocated(1000, concurrency), allocated(10_000, concurrency); large > 128 || large > 12*small {
			t.Errorf("Concurrency %d: want at most 128 MiB, and about ten times that of a tenth", concurrency)
		}
	}
}

func BenchmarkBatchGrowth(b *testing.B) {
	for _, n := range []int{100, 1000, 10_000} {
		raw := fullBatch(b, n)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				consumeRaw(b, raw, 1)
			}
		})
	}
}

func TestImportsPointOneWay(t *testing.T) {
	const drivers = "github.com/redis github.com/jackc google.golang.org go.opentelemetry.io"
	for packages, banned := range map[string]string{
		".":              drivers + " github.com/aws/aws-sdk-go github.com/aws/smithy-go",
		"../dynamostore": drivers,
		"./store":        "github.com golang.org",
	} {
		out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{join .Deps "\n"}}`, packages).Output()
		if err != nil || len(out) == 0 {
			t.Fatalf("go list %s: %v", packages, err)
		}
		others := strings.ReplaceAll(string(out), "github.com/lambdaidem/toolkit/", "")
		for prefix := range strings.FieldsSeq(banned) {
			if strings.Contains(others, "\n"+prefix) {
				t.Errorf("%s links %s", packages, prefix)
			}
		}
	}
}

// Every other record of one group is set aside, so each call has one entry.
func BenchmarkBulkWithManyRefusedRecords(b *testing.B) {
	for _, n := range []int{2500, 10_000} {
		messages := make([]lambdaidem.Message[int], n)
		for i := range messages {
			if messages[i].Group = "shard"; i%2 == 0 {
				messages[i].Key = strconv.Itoa(i)
			}
		}
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			for b.Loop() {
				g, _ := lambdaidem.New(memstore.New(), lambdaidem.Config{Name: "op", Logger: slog.New(slog.DiscardHandler)})
				lambdaidem.Bulk(g, func(context.Context, []*lambdaidem.Entry[int]) error { return nil },
					&lambdaidem.BatchOptions[int]{DeadLetter: func(context.Context, int, error) error { return nil }})(b.Context(), messages)
			}
		})
	}
}
