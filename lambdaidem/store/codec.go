package store

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/lambdaidem/toolkit/internal/wire"
)

// Format is the version of the encoding that [Record.Append] writes.
// docs/format.md lays it out.
const Format = 1

// Append appends the stored form of the record, which leaves out its ID, to b.
func (r *Record) Append(b []byte) []byte {
	size := 80 + len(r.Owner) + len(r.RequestID) + len(r.Answer.Data)
	for _, s := range r.Steps {
		size += 12 + len(s.Name) + len(s.Answer.Data)
	}
	start := len(b)
	b = append(slices.Grow(b, size), Format, byte(r.State), flag(r.InDoubt))
	b = append(b, r.Fingerprint[:]...)
	b = appendText(b, r.Owner)
	b = binary.AppendVarint(b, r.Version)
	b = appendText(b, r.RequestID)
	for _, t := range [...]time.Time{r.UpdatedAt, r.LeaseUntil, r.ExpiresAt} {
		b = binary.AppendVarint(b, t.UnixMilli())
	}
	b = appendAnswer(b, r.Answer)
	for _, s := range r.Steps {
		b = appendAnswer(appendText(b, s.Name), s.Answer)
	}
	return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b[start:]))
}

func appendAnswer(b []byte, a Answer) []byte {
	return appendText(append(b, flag(a.Failed), byte(a.Encoding)), a.Data)
}

func appendText[T string | []byte](b []byte, text T) []byte {
	return append(binary.AppendVarint(b, int64(len(text))), text...)
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// Decode reads what [Record.Append] wrote. The record shares memory with b.
// Anything else is an error that wraps [ErrUnreadable].
func Decode(id string, b []byte) (*Record, error) {
	if len(b) > 0 && b[0] > Format {
		return nil, fmt.Errorf("%w: %s has format %d and this version reads up to %d; upgrade lambdaidem",
			ErrUnreadable, id, b[0], Format)
	}
	end := len(b) - crc32.Size
	if end < 1 || b[0] != Format || crc32.ChecksumIEEE(b[:end]) != binary.BigEndian.Uint32(b[end:]) {
		return nil, fmt.Errorf("%w: %s fails its checksum", ErrUnreadable, id)
	}
	d := decoder{wire.NewReader(b[1:end])}
	r := &Record{ID: id, State: State(d.UpTo(byte(Completed))), InDoubt: d.UpTo(1) == 1}
	copy(r.Fingerprint[:], d.Take(len(r.Fingerprint)))
	r.Owner, r.Version, r.RequestID = string(d.text()), d.Varint(), string(d.text())
	r.UpdatedAt, r.LeaseUntil, r.ExpiresAt = d.time(), d.time(), d.time()
	r.Answer = d.answer()
	for len(d.Rest()) > 0 {
		r.Steps = append(r.Steps, Step{Name: string(d.text()), Answer: d.answer()})
	}
	if d.Failed() || r.State < Running || r.Owner == "" || r.Version < 1 {
		return nil, fmt.Errorf("%w: %s is malformed", ErrUnreadable, id)
	}
	return r, nil
}

type decoder struct{ *wire.Reader }

func (d decoder) count() int      { return d.Count(uint64(d.Varint())) }
func (d decoder) text() []byte    { return d.Take(d.count()) }
func (d decoder) time() time.Time { return time.UnixMilli(d.Varint()).UTC() }

func (d decoder) answer() Answer {
	return Answer{Failed: d.UpTo(1) == 1, Encoding: Encoding(d.UpTo(byte(Omitted))), Data: d.text()}
}
