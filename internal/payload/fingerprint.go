// Package payload reads what users send: it derives fingerprints and finds key
// fields. Both end up in stored records, so within a record format neither may
// ever change for a payload that it accepts. docs/internals/format.md specifies them.
package payload

import (
	"bytes"
	"crypto/sha256"
	"io"
)

// Past these limits JSON is compared by its bytes. They are part of the format.
const (
	// MaxDepth is the deepest nesting.
	MaxDepth = 1000
	// MaxMembers is the most members that the objects open at any point of the
	// text may have so far. Each is held until its object can be sorted.
	MaxMembers = 100_000
)

// Digest is a fingerprint. The zero Digest stands for no payload.
type Digest = [sha256.Size]byte

// Print is all that a payload is compared by.
type Print struct {
	Whole Digest
	// Fields has one for each path, or none if the payload has none of them.
	Fields []Field
	// Format1 derives the fingerprint that a record in format 1 holds. It reads
	// the payload again, which must not have changed.
	Format1 func() (Digest, error)
}

// Field is one of the fields that are compared. Its Digest covers its path too,
// so that two fields with one value do not agree.
type Field struct {
	Name   string // the path as the user wrote it
	Digest Digest
}

// Fingerprint digests JSON by its value, and anything else by its bytes. JSON
// that readers could take in two ways (a repeated member, invalid Unicode) or
// that is past MaxDepth or MaxMembers counts as anything else.
func Fingerprint(doc []byte) Digest {
	sum, _ := format2.digest(doc)
	return sum
}

// format is a record format. In the first, a number counts as it is written,
// MaxMembers does not apply, and a path does not go into a string.
type format int

const (
	format1 format = iota + 1
	format2
)

func (f format) digest(doc []byte) (sum Digest, byValue bool) {
	c := canonicalizers.Get().(*canonicalizer)
	defer c.recycle()
	if c.document(f, TrimBOM(doc)) == nil {
		return sha256.Sum256(c.out), true
	}
	sum, _ = Bytes(bytes.NewReader(doc)) // which cannot fail
	return sum, false
}

// Bytes digests a stream as Fingerprint digests what is not JSON.
func Bytes(r io.Reader) (Digest, error) {
	h := sha256.New()
	h.Write([]byte{'B'})
	_, err := io.Copy(h, r)
	return Digest(h.Sum(nil)), err
}

// Combine digests a sequence of digests, under a label that says what they are.
func Combine(label string, parts ...Digest) Digest {
	b := appendFramed(make([]byte, 0, 256), 'C', []byte(label))
	for _, p := range parts {
		b = append(b, p[:]...)
	}
	return sha256.Sum256(b)
}

// TrimBOM drops the byte order mark that Windows tools put before UTF-8 text.
func TrimBOM(doc []byte) []byte {
	return bytes.TrimPrefix(doc, []byte("\xef\xbb\xbf"))
}
