package httpx

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"math"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/lambdaidem/toolkit/internal/payload"
)

// MaxBody is the longest body that is read from a connection, and the most that
// a compressed one is inflated to.
const MaxBody = 10 << 20

// reading is how one record format takes a request apart. Whatever is past one
// of its limits counts by its bytes, so none of them may ever change.
type reading struct {
	maxValues   int   // in a query or form
	maxHeader   int   // bytes of Content-Type, or of all the headers of one part
	maxInflated int64 // bytes; those past MaxBody are digested and not kept
	json        func([]byte) payload.Digest
}

var (
	reading2 = reading{maxValues: 10_000, maxHeader: 16 << 10, maxInflated: 64 << 20, json: payload.Fingerprint}
	reading1 = reading{maxValues: math.MaxInt, maxHeader: math.MaxInt, maxInflated: MaxBody, json: func(doc []byte) payload.Digest {
		sum, _ := payload.Paths(nil).Format1(doc) // only fields can fail
		return sum
	}}
)

// Fingerprint digests what a request asks for, however it is spelled. path and
// query are percent-encoded. The headers only say how to read the body. Whatever
// does not parse counts by its bytes, so that nothing is left out. It fails only
// if one of fields is ambiguous or out of reach, and still sets Whole and Format1.
func Fingerprint(method, path, query string, header http.Header, body []byte, fields payload.Paths) (payload.Print, error) {
	contentType, encoding := header.Get("Content-Type"), header.Get("Content-Encoding")
	target := func(r reading) []payload.Digest {
		queryDigest, _ := r.form(query, false)
		return append(make([]payload.Digest, 0, 4), texts("method", method), pathDigest(path), queryDigest)
	}

	var p payload.Print
	var err error
	if c := reading2.body(contentType, encoding, body, len(fields) > 0); c.isDocument {
		p, err = fields.Print(c.document)
	} else {
		p.Whole = c.digest
		p.Fields, err = fields.InForm(c.form)
	}
	to := target(reading2)
	if len(p.Fields) > 0 {
		p.Fields = append(p.Fields, payload.Field{Name: "the method, path or query", Digest: payload.Combine("http", to...)})
	}
	p.Whole = payload.Combine("http", append(to, p.Whole)...)
	p.Format1 = func() (_ payload.Digest, err error) {
		c := reading1.body(contentType, encoding, body, false)
		if c.isDocument {
			c.digest, err = fields.Format1(c.document)
		}
		return payload.Combine("http", append(target(reading1), c.digest)...), err
	}
	return p, err
}

// pathDigest decodes each segment by itself, since %2F is not a slash.
func pathDigest(path string) payload.Digest {
	b := appendText(append(make([]byte, 0, 256), 'T'), "path")
	for segment := range strings.SplitSeq(path, "/") {
		segment, err := url.PathUnescape(segment)
		if err != nil {
			return texts("raw", path)
		}
		b = appendText(b, segment)
	}
	return sha256.Sum256(b)
}

var emptyForm = pairs("form", nil) // most queries

// form ignores the order of names, but not that of one name's values.
func (r reading) form(text string, withValues bool) (_ payload.Digest, form []payload.FormValue) {
	if text == "" {
		return emptyForm, nil
	}
	if strings.Count(text, "&") >= r.maxValues {
		return texts("raw", text), nil
	}
	values, err := url.ParseQuery(text)
	if err != nil {
		return texts("raw", text), nil
	}
	if withValues {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			for _, value := range values[name] {
				form = append(form, payload.FormValue{Name: name, Text: value, Digest: texts("value", value)})
			}
		}
	}
	return pairs("form", values), form
}

// bodyContent is either a document, for package payload to read, or a digest.
type bodyContent struct {
	isDocument bool
	document   []byte
	digest     payload.Digest
	form       []payload.FormValue // if it is a form, and they were asked for
}

func (r reading) body(contentType, encoding string, body []byte, withValues bool) bodyContent {
	c := r.inflate(encoding, body)
	if body = c.document; len(body) == 0 || len(contentType) > r.maxHeader || contentType == "application/json" {
		return c
	}
	mediaType, params, _ := mime.ParseMediaType(contentType) // one that is unreadable selects nothing
	switch {
	case mediaType == "application/x-www-form-urlencoded" && !opensAsJSON(body):
		digest, form := r.form(string(body), withValues)
		return bodyContent{digest: digest, form: form}
	case strings.HasPrefix(mediaType, "multipart/"):
		if parts, ok := r.multipart(mediaType, params["boundary"], body, withValues); ok {
			return parts
		}
	}
	return c
}

// opensAsJSON finds JSON that is labelled as a form, as curl labels it unless
// told otherwise. Read as a form, its "a+b" would equal "a b".
func opensAsJSON(body []byte) bool {
	body = bytes.TrimLeft(payload.TrimBOM(body), " \t\r\n")
	return len(body) > 0 && (body[0] == '{' || body[0] == '[' || body[0] == '"')
}

// inflate undoes compression, whose output varies with its level and the time.
// A body that does not inflate stays as it is: a gateway may have done it.
func (r reading) inflate(encoding string, body []byte) bodyContent {
	asSent := bodyContent{isDocument: true, document: body}
	if encoding == "" {
		return asSent
	}
	rest := bytes.NewReader(body)
	stream, err := inflater(encoding, rest)
	if err != nil {
		return asSent
	}
	limited := &io.LimitedReader{R: stream, N: r.maxInflated + 1}
	plain, err := readHead(limited)
	c := bodyContent{isDocument: true, document: plain}
	if err == nil && len(plain) > MaxBody {
		c = bodyContent{}
		c.digest, err = payload.Bytes(io.MultiReader(bytes.NewReader(plain), limited))
	}
	if err != nil || limited.N == 0 || rest.Len() > 0 {
		return asSent
	}
	return c
}

var errCoding = errors.New("neither gzip nor deflate")

func inflater(coding string, r io.Reader) (io.Reader, error) {
	switch strings.ToLower(strings.TrimSpace(coding)) {
	case "gzip", "x-gzip":
		return gzip.NewReader(r)
	case "deflate":
		return zlib.NewReader(r)
	}
	return nil, errCoding
}

// readHead reads one byte more than MaxBody, or all there is. A long stream gets
// its room at once, where io.ReadAll would hold it twice.
func readHead(r io.Reader) ([]byte, error) {
	const short = 2 << 20
	start, err := io.ReadAll(io.LimitReader(r, short))
	if err != nil || len(start) < short {
		return start, err
	}
	head := bytes.NewBuffer(append(make([]byte, 0, MaxBody+1+bytes.MinRead), start...))
	_, err = head.ReadFrom(io.LimitReader(r, MaxBody+1-short))
	return head.Bytes(), err
}

// texts digests a list of texts, under a label that says what they are.
func texts(label string, list ...string) payload.Digest {
	b := appendText(append(make([]byte, 0, 256), 'T'), label)
	for _, text := range list {
		b = appendText(b, text)
	}
	return sha256.Sum256(b)
}

// pairs digests names, in sorted order, each with its list of values.
func pairs(label string, values map[string][]string) payload.Digest {
	const piece = 4 << 10 // of a long value, which is not copied whole
	h := sha256.New()
	b := appendText(append(make([]byte, 0, 256), 'P'), label)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		b = binary.AppendUvarint(appendText(b, name), uint64(len(values[name])))
		for _, value := range values[name] {
			b = binary.AppendUvarint(b, uint64(len(value)))
			for ; len(value) > piece; value, b = value[piece:], b[:0] {
				b = append(b, value[:piece]...)
				h.Write(b)
			}
			b = append(b, value...)
			h.Write(b)
			b = b[:0]
		}
	}
	h.Write(b)
	return payload.Digest(h.Sum(nil))
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

func appendTexts(b []byte, list []string) []byte {
	b = binary.AppendUvarint(b, uint64(len(list)))
	for _, text := range list {
		b = appendText(b, text)
	}
	return b
}
