package compat_test

import (
	"fmt"
	"testing"

	"github.com/lambdaidem/toolkit/internal/compat"
)

func TestTheReleaseOfFormat1RefusesNewerRecordsAndRunsNothing(t *testing.T) {
	var writes, retries []compat.Delivery
	for _, entry := range entries {
		for _, s := range states {
			if s.name == "expired" { // the engine may have dropped it, and then it should run
				continue
			}
			key := fmt.Sprintf("%s / %s", entry, s.name)
			writes, retries = append(writes, s.write(entry, key)), append(retries, retry(entry, key, original, false))
		}
	}

	released, current := buildDrivers(t)
	for engine, newTable := range engines {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			to := newTable(t)
			current.fill(t, to, writes)
			for i, got := range released.deliver(t, to, retries) {
				if want := through(retries[i].Entry, compat.Result{Outcome: "store_error", Caller: "StoreError"}); got != want {
					t.Errorf("%s: got %+v, want %+v", retries[i].Key, got, want)
				}
			}
		})
	}
}
