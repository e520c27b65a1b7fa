package lambdaidem_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
	"github.com/lambdaidem/toolkit/memstore"
)

// BenchmarkSources times each adapter on new records, with an empty handler and
// memstore. The event is decoded beforehand, as Lambda's runtime would have.
func BenchmarkSources(b *testing.B) {
	for _, k := range sourceKinds() {
		for _, size := range []int{200, 20_000} {
			for _, n := range []int{1, 100, 10_000} {
				// Lambda's events stop at 6 MB, and an S3 record has no body.
				if k.single && n > 1 || size*n > 6<<20 || strings.HasPrefix(k.name, "S3") && size > 200 {
					continue
				}
				b.Run(fmt.Sprintf("%s/bytes=%d/batch=%d", k.name, size, n), func(b *testing.B) { sourceBenchmark(b, k, size, n) })
			}
		}
	}
}

func sourceBenchmark(b *testing.B, k sourceKind, size, n int) {
	records := make([]sourceRecord, n)
	for i := range records {
		records[i] = sourceRecord{n: i, order: fmt.Sprint("order-", i), group: string(rune('a' + i%10))}
		records[i].note = strings.Repeat("x", size-len(records[i].body()))
	}
	ran, st := 0, &sourceEmptyStore{}
	call, err := k.adapter(st.guard(b), func(func() string) error { ran++; return nil }, sourceOptions{})(k.event(records))
	if err != nil {
		b.Fatal(err)
	}
	b.ReportAllocs()
	for b.Loop() {
		st.Store = memstore.New()
		if _, err := call(b.Context()); err != nil {
			b.Fatal(err)
		}
	}
	if ran != b.N*n {
		b.Fatalf("%d of %d records ran", ran, b.N*n)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(ran), "ns/record")
}

// sourceEmptyStore is a store that can be swapped for an empty one.
type sourceEmptyStore struct{ store.Store }

func (s *sourceEmptyStore) guard(b *testing.B) *lambdaidem.Guard {
	s.Store = memstore.New()
	g, err := lambdaidem.New(s, lambdaidem.Config{Name: "orders"})
	if err != nil {
		b.Fatal(err)
	}
	return g
}
