package lambdaidem_test

import (
	"context"
	"flag"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lambdaidem/toolkit/lambdaidem"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// Stored records and outside services hold these. They were computed from
// docs/internals/format.md by a separate program, and must never change.
func TestGoldenIDsAndAttemptKeys(t *testing.T) {
	withFixture(t, config{Name: "charge"}, func(f *fixture) {
		id, _ := lambdaidem.RecordID("charge", "tenant", lambdaidem.JoinKey("a", "b:c"))
		f.equal(id, "charge#7e0ef41f7560216acf246be693b6ea7f73a43c1333c9ef38fae1405a0cb7a7e9")
		_, err := lambdaidem.Do(f.Context(), f.guard, "order-1", nil, func(ctx context.Context) (string, error) {
			a, _ := lambdaidem.AttemptFrom(ctx)
			f.equal(a.ID, "charge#e0847a0ace689f9a80eb50028703cf0b90953218f4a3f30c64ec51b3602ccf5b")
			f.equal(a.Key, "e17da379-9fa8-8c64-ae9f-79492221129d")
			key, err := step(ctx, new(tape), "s", nil)
			f.equal(key, "c700903a-327f-89d3-86c2-c7bca67f33fc")
			return "", err
		})
		f.is(err, nil)
	})
}

func TestJoinKeyIsUnambiguous(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 3).Draw(t, "parts")
		seen := map[string][]string{}
		for _, parts := range rapid.SliceOfN(rapid.SliceOfN(rapid.StringMatching(`[1:]{1,3}`), n, n), 50, 100).Draw(t, "keys") {
			key := lambdaidem.JoinKey(parts...)
			if other, ok := seen[key]; ok && !slices.Equal(other, parts) || n == 1 && key != parts[0] {
				t.Fatalf("%q and %q both give %q", parts, other, key)
			}
			seen[key] = parts
		}
	})
}
