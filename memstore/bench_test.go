package memstore_test

import (
	"context"
	"testing"

	"github.com/lambdaidem/toolkit/internal/rig/storebench"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
	"github.com/lambdaidem/toolkit/memstore"
)

func BenchmarkBulk(b *testing.B) {
	storebench.Bulk(b, func(*testing.B) (store.Store, func(context.Context, int) error) { return memstore.New(), nil })
}
