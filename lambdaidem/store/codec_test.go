package store_test

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

var sample = store.Record{
	ID: "id", State: store.Running, Fingerprint: [32]byte{1, 2}, Owner: "owner", Version: 300, RequestID: "request", InDoubt: true,
	UpdatedAt: time.UnixMilli(-1).UTC(), LeaseUntil: time.UnixMilli(1e12).UTC(), ExpiresAt: time.UnixMilli(1e13).UTC(),
	Answer: store.Answer{Failed: true, Encoding: store.Bytes, Data: []byte{0}},
	Steps:  []store.Step{{Name: "a"}, {Name: "b", Answer: store.Answer{Data: []byte("1"), Sealed: true, Code: "code"}}},

	Fields: []store.Mark{{Name: [4]byte{1}}, {Value: [12]byte{11: 2}}}, Labels: []store.Mark{{Name: [4]byte{3: 3}}}, Setting: []store.Mark{{Value: [12]byte{4}}},
	Reopened: true, Committed: true, Lapses: 2, Errors: 200, Undos: []store.Undo{{Name: "u"}, {Name: "v", Done: true}},
	Receipt: "receipt", Place: 9999, Done: []byte{0, 0x80}, Session: "session",
}

// This was computed from docs/internals/format.md by a separate program, and must open in every release.
func TestFormat2StillOpens(t *testing.T) {
	golden, _ := hex.DecodeString("02010701020000000000000000000000000000000000000000000000000000000000000a6f776e6572d8040e7265717565737401" +
		"80c0a8ca9a3a808095e789c60404010000000000000000000000000000000000000000000000000000000000000202000000030000000000000000000000000200000000" +
		"0400000000000000000000000490030e726563656970749e9c010400800e73657373696f6e0402750002760101010200026100000002620200023108636f64654ad3bdc1")
	if got, err := store.Decode("id", golden); err != nil || !reflect.DeepEqual(*got, sample) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestEveryFlippedBitAndEveryTruncationIsAnError(t *testing.T) {
	b := sample.Append(nil)
	if got, err := store.Decode("id", b); err != nil || !reflect.DeepEqual(*got, sample) {
		t.Fatalf("got %+v, %v", got, err)
	}
	for bit := range 8 * len(b) {
		flipped := slices.Clone(b)
		flipped[bit/8] ^= 1 << (bit % 8)
		for _, damaged := range [][]byte{flipped, b[:bit/8]} {
			if r, err := store.Decode("id", damaged); r != nil || !errors.Is(err, store.ErrUnreadable) || !store.IsPermanent(err) {
				t.Fatalf("bit %d: got %v, %v", bit, r, err)
			}
		}
	}
}

func TestANewerFormatAsksForAnUpgrade(t *testing.T) {
	if _, err := store.Decode("id", []byte{store.Format + 1}); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Error(err)
	}
}

func FuzzDecode(f *testing.F) {
	b := sample.Append(nil)
	f.Add(b[:len(b)-crc32.Size])
	f.Fuzz(func(t *testing.T, body []byte) {
		// With a right checksum, the input gets to the parser.
		r, err := store.Decode("id", binary.BigEndian.AppendUint32(slices.Clone(body), crc32.ChecksumIEEE(body)))
		if err != nil {
			if r != nil || !errors.Is(err, store.ErrUnreadable) {
				t.Fatalf("got %v, %v", r, err)
			}
			return
		}
		if again, err := store.Decode("id", r.Append(nil)); err != nil || !reflect.DeepEqual(again, r) {
			t.Fatalf("%+v came back as %+v, %v", r, again, err)
		}
	})
}
