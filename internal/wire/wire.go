// Package wire reads the binary forms that are stored: records and HTTP responses.
package wire

import "encoding/binary"

// Reader takes fields off the front of some bytes. Once it has met bad input it
// yields zero values, so its caller checks Failed once, at the end.
type Reader struct {
	rest   []byte
	failed bool
}

// NewReader returns a reader of b. What it yields shares memory with b.
func NewReader(b []byte) *Reader { return &Reader{rest: b} }

// Failed reports whether any field was bad or cut short.
func (r *Reader) Failed() bool { return r.failed }

// Rest returns the bytes that have not been read, and none after a failure.
func (r *Reader) Rest() []byte { return r.rest }

// Require fails the reader unless ok, and reports whether it is still sound.
func (r *Reader) Require(ok bool) bool {
	if !ok {
		*r = Reader{failed: true}
	}
	return !r.failed
}

// Take reads n bytes. It returns nil for none.
func (r *Reader) Take(n int) []byte {
	if !r.Require(n >= 0 && n <= len(r.rest)) || n == 0 {
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// UpTo reads a byte that must not be above limit.
func (r *Reader) UpTo(limit byte) byte {
	if b := r.Take(1); r.Require(b != nil && b[0] <= limit) {
		return b[0]
	}
	return 0
}

// Varint reads a signed number.
func (r *Reader) Varint() int64 { return number(r, binary.Varint) }

// Uvarint reads an unsigned number.
func (r *Reader) Uvarint() uint64 { return number(r, binary.Uvarint) }

func number[N any](r *Reader, read func([]byte) (N, int)) N {
	n, size := read(r.rest)
	r.Require(size > 0)
	r.Take(size)
	return n
}

// Count checks a count of things that each take a byte or more, so that a damaged
// one cannot make its reader loop or allocate.
func (r *Reader) Count(n uint64) int {
	if !r.Require(n <= uint64(len(r.rest))) {
		return 0
	}
	return int(n)
}
