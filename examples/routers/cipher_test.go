package routers_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/klauspost/compress/zstd"
	"github.com/tink-crypto/tink-go/v2/aead"
	"github.com/tink-crypto/tink-go/v2/keyset"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

const card = "4242-4242-4242-4242 of a cardholder"

// rotate gives a keyset a new primary key, and returns its ID and the whole set's cipher.
func rotate(t testing.TB, keys *keyset.Manager) (uint32, lambdaidem.Cipher) {
	id, err := keys.Add(aead.AES256GCMKeyTemplate())
	rig.Must(t, err)
	rig.Must(t, keys.SetPrimary(id))
	return id, cipherOf(t, keys)
}

func cipherOf(t testing.TB, keys *keyset.Manager) lambdaidem.Cipher {
	handle, err := keys.Handle()
	rig.Must(t, err)
	cipher, err := aead.New(handle)
	rig.Must(t, err)
	return cipher
}

func newCipher(t testing.TB) lambdaidem.Cipher {
	_, cipher := rotate(t, keyset.NewManager())
	return cipher
}

func (s *shop) serving() *shop {
	serveDirectly(s, func(idempotent wrap) http.Handler { return setups["around chi"](idempotent, s.charge) })
	return s
}

// storedBytes returns every attribute of every item in a table, and whatever in them
// unpacks as Zstandard.
func storedBytes(t *testing.T, table string) (all []byte, items int) {
	for pages := dynamodb.NewScanPaginator(rig.DynamoDB(t), &dynamodb.ScanInput{TableName: &table, ConsistentRead: new(true)}); pages.HasMorePages(); {
		page, err := pages.NextPage(t.Context())
		rig.Must(t, err)
		for _, item := range page.Items {
			items++
			for _, value := range item {
				b, isBytes := value.(*types.AttributeValueMemberB)
				if !isBytes {
					all = fmt.Appendf(all, "%+v", value)
					continue
				}
				all = append(all, b.Value...)
				if at := bytes.Index(b.Value, []byte("\x28\xb5\x2f\xfd")); at >= 0 {
					frame, err := zstd.NewReader(bytes.NewReader(b.Value[at:]), zstd.WithDecoderConcurrency(1))
					rig.Must(t, err)
					plain, _ := io.ReadAll(frame) // a part holds only the start of its frame
					all = append(all, plain...)
				}
			}
		}
	}
	return all, items
}

// noisy is text of that many random bytes, which does not fit one item, with the card all through it.
func noisy(n int) string {
	var text strings.Builder
	dice, piece := rand.NewChaCha8([32]byte{}), make([]byte, 3000)
	for range n / len(piece) {
		_, _ = dice.Read(piece)
		text.WriteString(card + base64.StdEncoding.EncodeToString(piece))
	}
	return text.String()
}

// Each case runs without a cipher too, to show that the search would find the card.
func TestNoStoredByteShowsThePlaintext(t *testing.T) {
	responds := func(staged bool, status int, text string, leastItems int) func(*shop) int {
		return func(s *shop) int {
			s.does(func(context.Context) (int, string) { return status, text })
			work := *s.answer.Load()
			if staged {
				work = s.charge
			}
			serveDirectly(s, func(idempotent wrap) http.Handler { return setups["around chi"](idempotent, work) })
			s.gets(request{}, status, text, first)
			s.gets(request{}, status, text, replay)
			return leastItems
		}
	}
	steps := func(result string, fails, ending error) func(*shop) int {
		return func(s *shop) int {
			for range 2 {
				_, err := lambdaidem.Do(s.Context(), s.guard, "k", card, func(ctx context.Context) (string, error) {
					got, err := lambdaidem.Step(ctx, "tokenize", func(context.Context) (string, error) { s.runs.Add(1); return result, fails })
					if got != result || !errors.Is(err, fails) {
						s.Errorf("the step gave %d bytes and %v", len(got), err)
					}
					return "", ending
				})
				if !errors.Is(err, ending) {
					s.Errorf("got %v, want %v", err, ending)
				}
			}
			s.did(1, 0)
			return 1
		}
	}
	declined := &lambdaidem.Failure{Message: card, Status: 402}
	for name, run := range map[string]func(*shop) (leastItems int){
		"a response":                 responds(false, 201, card, 1),
		"a staged response":          responds(true, 201, card, 2),
		"a response that compresses": responds(true, 201, strings.Repeat(card, 1000), 2),
		"a spread response":          responds(false, 201, noisy(900_000), 4),
		"a staged, spread response":  responds(true, 201, noisy(900_000), 5),
		"a refusal":                  responds(true, 402, card, 1),
		"a failure":                  steps("", nil, declined),
		"a step":                     steps(card, nil, errors.New("retry")),
		"a spread step":              steps(noisy(900_000), nil, errors.New("retry")),
		"a step's failure":           steps("", declined, errors.New("retry")),
		"a step that a failure kept": steps(card, nil, &lambdaidem.Failure{Code: "sold_out"}),
	} {
		for _, cipher := range []lambdaidem.Cipher{nil, newCipher(t)} {
			t.Run(fmt.Sprintf("%s/sealed=%t", name, cipher != nil), func(t *testing.T) {
				table := rig.Table(t)
				least := run(newShop(t, table, lambdaidem.Config{Cipher: cipher}))
				if all, items := storedBytes(t, table); bytes.Contains(all, []byte(card)) != (cipher == nil) || items < least {
					t.Errorf("%d items, of at least %d, show the card: %t", items, least, cipher != nil)
				}
			})
		}
	}
}

func TestResponseReplaysAfterItsKeyIsRotatedUntilThatIsDeleted(t *testing.T) {
	table, keys := rig.Table(t), keyset.NewManager()
	deploy := func(cipher lambdaidem.Cipher) *shop {
		return newShop(t, table, lambdaidem.Config{Name: "shop", Cipher: cipher}).serving()
	}
	unsealed, early, late := request{caller: "clear"}, request{caller: "early"}, request{caller: "late"}
	deploy(nil).gets(unsealed, 201, "run 1", first)
	oldKey, old := rotate(t, keys)
	deploy(old).gets(early, 201, "run 1", first)

	_, both := rotate(t, keys)
	s := deploy(both)
	s.gets(unsealed, 201, "run 1", replay)
	s.gets(early, 201, "run 1", replay)
	s.gets(late, 201, "run 1", first)

	rig.Must(t, keys.Delete(oldKey))
	s = deploy(cipherOf(t, keys))
	s.gets(late, 201, "run 1", replay)
	s.gets(early, 503, "unavailable", first)
	s.did(0, 3)
}

func TestGuardWithoutTheKeyGetsAnErrorAndRunsNothing(t *testing.T) {
	table := rig.Table(t)
	owner := newShop(t, table, lambdaidem.Config{Name: "shop", Cipher: newCipher(t)}).serving()
	owner.gets(request{}, 201, "run 1", first)
	tokenize := func(s *shop) error {
		_, err := lambdaidem.Do(t.Context(), s.guard, "step", nil, func(ctx context.Context) (string, error) {
			_, err := lambdaidem.Step(ctx, "tokenize", func(context.Context) (string, error) { s.runs.Add(1); return card, nil })
			return "", errors.Join(err, errors.New("retry"))
		})
		return err
	}
	_ = tokenize(owner)

	for _, cipher := range []lambdaidem.Cipher{nil, newCipher(t)} {
		var log bytes.Buffer
		s := newShop(t, table, lambdaidem.Config{Name: "shop", Cipher: cipher, Logger: slog.New(slog.NewTextHandler(&log, nil))}).serving()
		s.gets(request{}, 503, "unavailable", first)
		if err := tokenize(s); !errors.Is(err, lambdaidem.ErrStore) || !strings.Contains(log.String(), "Config.Cipher") {
			t.Errorf("the step gave %v, and the log has %s", err, &log)
		}
		s.did(0, 1)
	}
	// Nothing was lost by that.
	owner.gets(request{}, 201, "run 1", replay)
	_ = tokenize(owner)
	owner.did(2, 1)
}

func TestCiphertextThatWasMovedOrChangedIsRefused(t *testing.T) {
	table := rig.Table(t)
	s := newShop(t, table, lambdaidem.Config{Cipher: newCipher(t)}).serving()
	records := dynamostore.New(s.db, table, nil)
	stored := func(caller string) store.Record {
		s.gets(request{caller: caller}, 201, "", first)
		opened, err := s.guard.Lookup(t.Context(), lambdaidem.JoinKey(caller, "k"))
		rig.Must(t, err)
		return *records.Get(t.Context(), []string{opened.ID})[0].Record
	}
	other := stored("other")
	for caller, change := range map[string]func(*store.Answer){
		"moved":             func(a *store.Answer) { *a = other.Answer },
		"marked as failed":  func(a *store.Answer) { a.Failed = true },
		"with a bit turned": func(a *store.Answer) { a.Data[len(a.Data)/2] ^= 1 },
	} {
		w := store.Write{Record: stored(caller)}
		w.Expect = w.Record.Fence()
		w.Record.Version++
		change(&w.Record.Answer)
		if r := records.Put(t.Context(), []store.Write{w})[0]; !r.Applied {
			t.Fatal(r.Err)
		}
		s.gets(request{caller: caller}, 503, "unavailable", first)
	}
	s.did(4, 4)
}

type brokenCipher struct{ lambdaidem.Cipher }

func (brokenCipher) Encrypt(plaintext, _ []byte) ([]byte, error) {
	return plaintext, errors.New("the key service is down")
}

func TestResponseThatCannotBeSealedIsSentOnceAndNotStoredInClear(t *testing.T) {
	table := rig.Table(t)
	s := newShop(t, table, lambdaidem.Config{Cipher: brokenCipher{}}).serving()
	s.does(func(context.Context) (int, string) { return 201, card })
	s.gets(request{}, 201, card, first)
	s.gets(request{}, 409, "response_unavailable", first)
	s.did(1, 1)
	if all, _ := storedBytes(t, table); bytes.Contains(all, []byte(card)) {
		t.Error("the table shows the card")
	}
}
