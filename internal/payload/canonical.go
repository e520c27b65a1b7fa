package payload

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// An object whose canonical form is longer than this is replaced by its digest,
// so that sorting the objects around it does not move it again and again.
const foldAbove = 1024

// A canonicalizer whose buffers have grown past this many bytes is not reused.
const keepBelow = 4 << 20

var errNotByValue = errors.New("not comparable by value")

// canonicalizer turns the tokens of a JSON text into bytes that are equal
// exactly when the values are.
type canonicalizer struct {
	format  format
	in      bytes.Buffer
	dec     jsontext.Decoder
	escapes bool // the text has a backslash somewhere
	out     []byte
	scratch []byte
	open    []container
	members []member // of all the objects that are open
	room    int      // for members
}

// container is an open array or object, which begins at out[start].
type container struct {
	start, first       int // first is its place in members
	isObject, inMember bool
}

// member locates a name and its value in out.
type member struct{ start, end int }

var canonicalizers = sync.Pool{New: func() any { return new(canonicalizer) }}

func (c *canonicalizer) recycle() {
	if cap(c.out)+cap(c.scratch)+16*cap(c.members) < keepBelow {
		c.reset(nil)
		canonicalizers.Put(c)
	}
}

func (c *canonicalizer) reset(doc []byte) {
	c.in = *bytes.NewBuffer(doc)
	// Sorting finds repeated names for less than the decoder would charge.
	c.dec.Reset(&c.in, jsontext.AllowDuplicateNames(true))
}

func (c *canonicalizer) document(f format, doc []byte) error {
	c.reset(doc)
	c.format, c.room = f, MaxMembers
	c.out, c.members, c.open = append(c.out[:0], 'J'), c.members[:0], c.open[:0]
	c.escapes = bytes.IndexByte(doc, '\\') >= 0
	for from := 0; from == 0 || len(c.open) > 0; {
		token, err := c.dec.ReadToken()
		if err != nil {
			return err
		}
		// Growing by steps would allocate five times as much. "1," takes three bytes.
		if most := len(doc)*3/2 + 8; from == 0 && cap(c.out) < most {
			c.out = append(make([]byte, 0, most), c.out...)
		}
		// The decoder has checked the text; taking it from doc saves a copy.
		to := int(c.dec.InputOffset())
		if err := c.token(token.Kind(), doc[from:to]); err != nil {
			return err
		}
		from = to
	}
	if _, err := c.dec.ReadToken(); !errors.Is(err, io.EOF) {
		return errNotByValue
	}
	return nil
}

// token adds one token, whose text still has any separators before it.
func (c *canonicalizer) token(kind jsontext.Kind, text []byte) (err error) {
	for text[0] <= ' ' || text[0] == ',' || text[0] == ':' {
		text = text[1:]
	}
	start := len(c.out)
	switch kind {
	case '{', '[':
		if len(c.open) == MaxDepth {
			return errNotByValue
		}
		c.open = append(c.open, container{start: start, first: len(c.members), isObject: kind == '{'})
		c.out = append(c.out, byte(kind))
		return nil
	case '}', ']':
		closed := c.open[len(c.open)-1]
		c.open, c.out = c.open[:len(c.open)-1], append(c.out, '.')
		if closed.isObject {
			err = c.endObject(closed)
		}
	case '"':
		if !c.escapes || bytes.IndexByte(text, '\\') < 0 {
			text = text[1 : len(text)-1]
		} else {
			c.scratch, err = jsontext.AppendUnquote(c.scratch[:0], text)
			text = c.scratch
		}
		c.out = appendFramed(c.out, '"', text)
	default:
		if kind == '0' && c.format != format1 {
			c.out = appendNumber(c.out, text)
		} else {
			c.out = appendFramed(c.out, '=', text)
		}
	}

	// In an object, what has just ended is a name and a value by turns.
	if n := len(c.open); n > 0 && c.open[n-1].isObject {
		o := &c.open[n-1]
		if o.inMember = !o.inMember; o.inMember {
			if len(c.members) == c.room && !c.widen(*o) {
				return errNotByValue
			}
			c.members = append(c.members, member{start: start})
		} else {
			c.members[len(c.members)-1].end = len(c.out)
		}
	}
	return err
}

// widen makes room past MaxMembers for the rest of the text. Only format 1 needs
// that, and only if o has not repeated a name already.
func (c *canonicalizer) widen(o container) bool {
	if c.format != format1 || !c.sort(c.members[o.first:]) {
		return false
	}
	rest := c.dec.UnreadBuffer()
	c.members = slices.Grow(c.members, 1+min(bytes.Count(rest, []byte(":")), len(rest)/len(`"":0,`)))
	c.room = math.MaxInt
	return true
}

// sort orders members by their framed names, and reports whether those all differ.
func (c *canonicalizer) sort(members []member) bool {
	repeated := false
	slices.SortFunc(members, func(a, b member) int {
		// Two bytes settle most comparisons. An empty name has only one.
		x, y := c.out[a.start+1:a.start+3], c.out[b.start+1:b.start+3]
		if order := int(binary.BigEndian.Uint16(x)) - int(binary.BigEndian.Uint16(y)); order != 0 && x[0]|y[0] != 0 {
			return order
		}
		order := bytes.Compare(c.name(a), c.name(b))
		// A sort must compare neighbours, so it meets every repeated name.
		repeated = repeated || order == 0 && a != b
		return order
	})
	return !repeated
}

func (c *canonicalizer) endObject(o container) error {
	members := c.members[o.first:]
	c.members = c.members[:o.first]
	if !c.sort(members) {
		return errNotByValue
	}
	if len(c.out)-o.start > foldAbove {
		h := sha256.New()
		h.Write([]byte{'{'})
		for _, m := range members {
			h.Write(c.out[m.start:m.end])
		}
		h.Write([]byte{'.'})
		c.out = h.Sum(append(c.out[:o.start], '#'))
		return nil
	}
	c.scratch = c.scratch[:0]
	for _, m := range members {
		c.scratch = append(c.scratch, c.out[m.start:m.end]...)
	}
	copy(c.out[o.start+1:], c.scratch)
	return nil
}

// name returns a member's name with the length before it.
func (c *canonicalizer) name(m member) []byte {
	framed := c.out[m.start+1:]
	size, n := binary.Uvarint(framed)
	return framed[:n+int(size)]
}

// appendNumber writes a JSON number as a sign, a power of ten, and digits with
// no zero at either end. No tag is a digit, so the digits need no length.
func appendNumber(b, text []byte) []byte {
	sign, first, last, point, end := byte('+'), -1, -1, -1, 0
	for ; end < len(text) && text[end] != 'e' && text[end] != 'E'; end++ {
		switch text[end] {
		case '-':
			sign = '-'
		case '.':
			point = end
		case '0':
		default:
			if last = end; first < 0 {
				first = end
			}
		}
	}
	if first < 0 {
		return append(b, '+', 0)
	}
	if point < 0 {
		point = end
	}
	power := int64(point - last)
	if last < point {
		power--
	}
	if end < len(text) {
		exponent, err := strconv.ParseInt(string(text[end+1:]), 10, 60)
		if err != nil { // too large to add to, so it counts as written
			return appendFramed(b, '=', text)
		}
		power += exponent
	}
	b = binary.AppendVarint(append(b, sign), power)
	if first < point && point < last {
		b, first = append(b, text[first:point]...), point+1
	}
	return append(b, text[first:last+1]...)
}

func appendFramed(b []byte, tag byte, text []byte) []byte {
	return append(binary.AppendUvarint(append(b, tag), uint64(len(text))), text...)
}
