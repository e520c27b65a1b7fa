package store

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"time"

	"github.com/lambdaidem/toolkit/internal/wire"
)

// Format is the version of the encoding that [Record.Append] writes. [Decode] reads
// it and all before it. docs/internals/format.md lays them out.
const Format = 2

// Append appends the stored form of the record, which leaves out its ID, to b.
func (r *Record) Append(b []byte) []byte {
	size := 96 + len(r.Owner) + len(r.RequestID) + r.DataSize() + 16*(len(r.Fields)+len(r.Labels)+len(r.Setting)) + len(r.Receipt)
	for _, s := range r.Steps {
		size += 12 + len(s.Name)
	}
	start := len(b)
	b = append(slices.Grow(b, size), Format, byte(r.State), flags(r.InDoubt, r.Reopened, r.Committed, r.Format1))
	b = append(b, r.Fingerprint[:]...)
	b = appendText(b, r.Owner)
	b = binary.AppendVarint(b, r.Version)
	b = appendText(b, r.RequestID)
	for _, t := range [...]time.Time{r.UpdatedAt, r.LeaseUntil, r.ExpiresAt} {
		b = binary.AppendVarint(b, t.UnixMilli())
	}

	for _, marks := range [...][]Mark{r.Fields, r.Labels, r.Setting} {
		b = appendInt(b, len(marks))
		for _, m := range marks {
			b = append(append(b, m.Name[:]...), m.Value[:]...)
		}
	}
	b = appendInt(appendInt(b, r.Lapses), r.Errors)
	b = appendInt(appendText(b, r.Receipt), r.Place)
	b = appendText(appendText(b, r.Done), r.Session)
	b = appendInt(b, len(r.Undos))
	for _, u := range r.Undos {
		b = append(appendText(b, u.Name), flags(u.Done))
	}

	b = appendAnswer(b, r.Answer)
	for _, s := range r.Steps {
		b = appendAnswer(appendText(b, s.Name), s.Answer)
	}
	return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b[start:]))
}

func appendAnswer(b []byte, a Answer) []byte {
	b = appendText(append(b, flags(a.Failed, a.Sealed), byte(a.Encoding)), a.Data)
	if a.Sealed {
		b = appendText(b, a.Code)
	}
	return b
}

func appendText[T string | []byte](b []byte, text T) []byte {
	return append(appendInt(b, len(text)), text...)
}

func appendInt(b []byte, n int) []byte { return binary.AppendVarint(b, int64(n)) }

// flags packs its arguments from the lowest bit up.
func flags(set ...bool) (b byte) {
	for i, on := range set {
		if on {
			b |= 1 << i
		}
	}
	return b
}

// Decode reads what [Record.Append] wrote, in this release or an earlier one. The
// record shares memory with b. Anything else is an error that wraps [ErrUnreadable].
func Decode(id string, b []byte) (*Record, error) {
	if len(b) > 0 && b[0] > Format {
		return nil, fmt.Errorf("%w: %s has format %d and this version reads up to %d; upgrade lambdaidem",
			ErrUnreadable, id, b[0], Format)
	}
	end := len(b) - crc32.Size
	if end < 1 || b[0] == 0 || crc32.ChecksumIEEE(b[:end]) != binary.BigEndian.Uint32(b[end:]) {
		return nil, fmt.Errorf("%w: %s fails its checksum", ErrUnreadable, id)
	}
	d := decoder{wire.NewReader(b[1:end])}
	r := &Record{ID: id, State: State(d.UpTo(byte(Marker)))}
	d.flags(&r.InDoubt, &r.Reopened, &r.Committed, &r.Format1)
	copy(r.Fingerprint[:], d.Take(len(r.Fingerprint)))
	r.Owner, r.Version, r.RequestID = string(d.text()), d.Varint(), string(d.text())
	r.UpdatedAt, r.LeaseUntil, r.ExpiresAt = d.time(), d.time(), d.time()

	if b[0] == 1 {
		r.Format1 = true
	} else {
		r.Fields, r.Labels, r.Setting = d.marks(), d.marks(), d.marks()
		r.Lapses, r.Errors = d.int(), d.int()
		r.Receipt, r.Place, r.Done, r.Session = string(d.text()), d.int(), d.text(), string(d.text())
		for range d.count() {
			u := Undo{Name: string(d.text())}
			d.flags(&u.Done)
			r.Undos = append(r.Undos, u)
		}
	}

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

func (d decoder) int() int {
	n := d.Varint()
	d.Require(n >= 0 && n <= math.MaxInt32)
	return int(n)
}

func (d decoder) flags(into ...*bool) {
	b := d.UpTo(1<<len(into) - 1)
	for i, on := range into {
		*on = b&(1<<i) != 0
	}
}

func (d decoder) marks() (marks []Mark) {
	for n := d.count(); n > 0 && !d.Failed(); n-- {
		var m Mark
		copy(m.Name[:], d.Take(len(m.Name)))
		copy(m.Value[:], d.Take(len(m.Value)))
		marks = append(marks, m)
	}
	return marks
}

func (d decoder) answer() (a Answer) {
	d.flags(&a.Failed, &a.Sealed)
	a.Encoding, a.Data = Encoding(d.UpTo(byte(Omitted))), d.text()
	if a.Sealed {
		a.Code = string(d.text())
	}
	return a
}
