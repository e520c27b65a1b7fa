package httpx

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/lambdaidem/toolkit/internal/wire"
)

const version = 1

// How the body is stored.
const (
	plain     = 0
	decoded   = 1 // it was base64, which takes a third more room
	undecoded = 2 // it was said to be base64, but is not
)

// Encode returns the stored form of the response, which has no cookies.
func (r *Response) Encode() []byte {
	b := append(make([]byte, 0, 256), version, byte(r.Layout))
	b = appendText(binary.AppendVarint(b, int64(r.Status)), r.Description)
	b = appendHeaders(b, r.Single, appendText)
	b = appendHeaders(b, r.Multi, appendTexts)
	if !r.Base64 {
		return append(append(b, plain), r.Body...)
	}
	if whole, err := base64.StdEncoding.AppendDecode(append(b, decoded), []byte(r.Body)); err == nil {
		return whole
	}
	return append(append(b, undecoded), r.Body...)
}

func appendHeaders[V any](b []byte, headers map[string]V, appendValue func([]byte, V) []byte) []byte {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(headers)), neverStored)
	b = binary.AppendUvarint(b, uint64(len(names)))
	for _, name := range names {
		b = appendValue(appendText(b, name), headers[name])
	}
	return b
}

// A cookie is a credential, which must neither rest in the store nor be issued
// again.
func neverStored(name string) bool {
	name = strings.TrimPrefix(strings.TrimSpace(name), http.TrailerPrefix)
	return slices.ContainsFunc([]string{"Set-Cookie", "Set-Cookie2", "Cookie", ReplayedHeader},
		func(banned string) bool { return strings.EqualFold(name, banned) })
}

var errNotResponse = errors.New("the stored answer is not an HTTP response that this version can read")

// Decode undoes Encode. The response shares no memory with data.
func Decode(data []byte) (*Response, error) {
	d := decoder{wire.NewReader(data)}
	if d.Uvarint() != version {
		return nil, errNotResponse
	}
	r := &Response{Layout: Layout(d.Uvarint()), Status: int(d.Varint()), Description: d.text()}
	r.Single = decodeHeaders(d, d.text)
	r.Multi = decodeHeaders(d, d.texts)
	form := d.Uvarint()
	if d.Failed() || form > undecoded || !slices.Contains([]Layout{Single, Multi, Both, Wire}, r.Layout) {
		return nil, errNotResponse
	}
	if r.Base64 = form != plain; form == decoded {
		r.Body = base64.StdEncoding.EncodeToString(d.Rest())
	} else {
		r.Body = string(d.Rest())
	}
	return r, nil
}

func decodeHeaders[V any](d decoder, value func() V) (headers map[string]V) {
	for range d.length() {
		headers = with(headers, d.text(), value())
	}
	return headers
}

type decoder struct{ *wire.Reader }

func (d decoder) length() int  { return d.Count(d.Uvarint()) }
func (d decoder) text() string { return string(d.Take(d.length())) }

func (d decoder) texts() (list []string) {
	for range d.length() {
		list = append(list, d.text())
	}
	return list
}
