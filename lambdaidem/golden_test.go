package lambdaidem_test

import (
	"context"
	"flag"
	"fmt"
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

func TestGoldenDigestsOfFormat2(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		run := lambdaidem.Batch(f.guard, func(context.Context, int) error { return nil }, &lambdaidem.BatchOptions[int]{FingerprintFields: []string{"price"}})
		f.is(run(f.Context(), []lambdaidem.Message[int]{{
			Key: "o-1", Payload: []byte(`{"price": 19.90, "id": "o-1"}`), Labels: map[string]string{"Type": "Placed", "@queue": "orders", "b3": "1"},
		}})[0], nil)
		r, err := f.guard.Lookup(f.Context(), "o-1")
		f.is(err, nil)
		f.equal(fmt.Sprintf("%x", r.Fingerprint), "3a85ade39cecbe4a49120f0db0e3b653f9bd23bb46f89294077817f02a3bd869")
		f.equal(fmt.Sprintf("%x", r.Fields), "[{45a2ec36 b75bb789baa0e1f5121ef9b8}]")
		f.equal(fmt.Sprintf("%x", r.Labels), "[{1ca0d779 186f65a3cd315f0be5866158} {17ceabf1 562c04452db91042db4e1afc}]")
	})
}

// showing is a cipher that keeps all that it is given.
type showing struct{ lambdaidem.Cipher }

func (showing) Encrypt(text, associated []byte) ([]byte, error) {
	return slices.Concat(associated, []byte("|"), text), nil
}

func TestGoldenSealAndUndoKey(t *testing.T) {
	withFixture(t, config{Name: "charge", Cipher: showing{}}, func(f *fixture) {
		id, _ := lambdaidem.RecordID("charge", "", "order-1")
		_, _ = lambdaidem.Do(f.Context(), f.guard, "order-1", nil, func(ctx context.Context) (string, error) {
			_, err := lambdaidem.Step(ctx, "s", func(context.Context) (string, error) { return "paid", nil })
			f.is(err, nil)
			lambdaidem.Undo(ctx, "refund", func(ctx context.Context) error {
				a, _ := lambdaidem.AttemptFrom(ctx)
				f.equal(a.Key, "4e4d36ff-0440-8593-b7ba-fabab97c5398")
				return nil
			})
			return "", &lambdaidem.Failure{Code: "No"}
		})
		r := f.Store.Get(f.Context(), []string{id})[0].Record
		f.equal(r.Undos[0].Done, true)
		f.equal(string(r.Steps[0].Answer.Data), "\x01\x00\x47"+id+"s|\x00paid")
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
