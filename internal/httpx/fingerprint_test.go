package httpx

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/hex"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lambdaidem/toolkit/internal/payload"
)

const form = "application/x-www-form-urlencoded"

type request struct{ path, query, contentType, encoding, body string }

func (r request) print(paths ...string) (payload.Print, error) {
	fields, err := payload.ParsePaths(paths)
	if err != nil {
		return payload.Print{}, err
	}
	header := http.Header{"Content-Type": {r.contentType}, "Content-Encoding": {r.encoding}}
	return Fingerprint("POST", r.path, r.query, header, []byte(r.body), fields)
}

func (r request) fingerprint() string {
	p, _ := r.print() // only fields can fail
	return hex.EncodeToString(p.Whole[:])
}

func (r request) format1() string {
	p, _ := r.print()
	sum, _ := p.Format1()
	return hex.EncodeToString(sum[:])
}

// parts spells each part as its header lines, a blank line and its content.
func parts(subtype, boundary string, each ...string) request {
	body := ""
	for _, p := range each {
		body += "--" + boundary + "\r\n" + strings.ReplaceAll(p, "\n", "\r\n") + "\r\n"
	}
	return request{contentType: "multipart/" + subtype + "; boundary=" + boundary, body: body + "--" + boundary + "--\r\n"}
}

func formData(each ...string) request { return parts("form-data", "b", each...) }

func field(name, rest string) string { return "Content-Disposition: form-data; name=" + name + rest }

func compressed[W io.WriteCloser](newWriter func(io.Writer) W, text string) string {
	var b bytes.Buffer
	w := newWriter(&b)
	_, _ = io.WriteString(w, text)
	w.Close()
	return b.String()
}

func (r request) withBody(body string) request {
	r.body = body
	return r
}

// Each row is one request in several spellings, and no two rows are the same request.
var requests = [][]request{
	{{}, {contentType: form}, {contentType: "application/json"}, {query: "&"}, {encoding: "gzip"}},
	{{path: "/"}}, {{path: "/a/b"}, {path: "/%61/b"}}, {{path: "/a%2Fb"}, {path: "/a%2fb"}}, {{path: "/a/b/"}}, {{path: "/A/b"}},
	{{path: "/%"}}, {{path: "/%25"}}, {{path: "/a+b"}}, {{path: "/a%20b"}},
	{{query: "a=1&b=2"}, {query: "b=2&a=%31&"}}, {{query: "a=1&a=2"}}, {{query: "a=2&a=1"}}, {{query: "a=1,2"}}, {{query: "a=1%26b%3D2"}},
	{{query: "a=1"}}, {{query: "a=1&a=1"}}, {{query: "a=1&b=%"}}, {{query: "a=1&b=%%"}}, {{query: "a=1&b=2;c"}}, {{query: "a"}, {query: "a="}},
	{{contentType: form, body: "a=1&b=2"}, {contentType: "Application/X-WWW-Form-URLEncoded; charset=UTF-8", body: "b=2&a=1"}, {contentType: form + "; charset", body: "b=2&a=1"}},
	{{contentType: form, body: "a=1&b=%"}}, {{contentType: form, body: "a=1&b=%%"}}, {{body: "a=1&b=2"}}, {{body: "b=2&a=1"}},
	{
		{body: `{"a":"x+y"}`}, {contentType: form, body: ` {"a": "x+y"}`}, {contentType: "application/json", body: "\ufeff{\"a\":\"x\\u002by\"}"},
		{encoding: "gzip", body: `{"a":"x+y"}`}, {encoding: "GZip", body: compressed(gzip.NewWriter, `{"a":"x+y"}`)},
		{encoding: "deflate", body: compressed(zlib.NewWriter, `{"a":"x+y"}`)},
		{encoding: "gzip", body: compressed(gzip.NewWriter, `{"a":`) + compressed(gzip.NewWriter, `"x+y"}`)},
	},
	{{contentType: form, body: `{"a":"x y"}`}},
	{{query: "a=1" + strings.Repeat("x", 9000)}}, {{query: "a=2" + strings.Repeat("x", 9000)}}, {{query: "a=1" + strings.Repeat("x", 8999) + "y"}},
	{{body: `{"price":19.90}`}, {body: `{"price":19.9}`}}, {{contentType: form, body: "price=19.90"}}, {{contentType: form, body: "price=19.9"}},
	{{body: compressed(gzip.NewWriter, `{"a":"x+y"}`)}},
	{{encoding: "gzip", body: compressed(gzip.NewWriter, `{"a":"x+y"}`) + "more"}},
	{{encoding: "deflate", body: compressed(zlib.NewWriter, `{"a":"x+y"}`) + "more"}},
	{
		formData(field("a", "\n\n1"), field("b", "\n\n2")), parts("form-data", "other", field(`"b"`, "\n\n2"), field(`"a"`, "\n\n1")),
		formData(field("a", "\nContent-Length: 1\n\n1"), field("b", "\ncontent-type: text/plain; charset=UTF-8\nContent-Transfer-Encoding: 8bit\n\n2")),
	},
	{formData(field("a", "\n\n1"), field("a", "\n\n2"))}, {formData(field("a", "\n\n2"), field("a", "\n\n1"))},
	{formData(field("a", "\n\n1"))}, {formData(field("a", "\nContent-Transfer-Encoding: base64\n\n1"))},
	{formData(field("a", "\nContent-Type: text/plain; charset=utf-16\n\n1"))}, {formData(field("a", "\nContent-ID: x\n\n1"))},
	{formData(field("a", "; filename=f\n\n1")), formData(field("a", "; filename*=UTF-8''f\nContent-Type: application/octet-stream\n\n1"))},
	{formData(field("a", "; filename=\"d/f\"\n\n1"))}, {formData(field("a", "; filename=f\nContent-Type: image/png\n\n1"))},
	{formData(field("a", "; filename=f\nContent-Type: application/json\n\n[1]"))}, {formData(field("a", "; filename=f\nContent-Type: application/json\n\n[ 1]"))},
	{formData(field("a", "\nContent-Type: application/json\n\n[1]")), formData(field("a", "\nContent-Type: application/json;charset=utf-8\n\n[ 1.0]"))},
	{formData(field("a", "; name=b\n\n1"))}, {formData(field("a", "; name=c\n\n1"))},
	{formData(field("a", "\n\n1")).withBody(formData(field("a", "\n\n1")).body + "epilogue")},
	{formData().withBody("--b\r\n" + field("a", "\r\n\r\n1\r\n--b\r\nCut: short"))}, {formData().withBody("--b\r\n" + field("a", "\r\n\r\n1\r\n--b\r\nCut: off"))},
	{formData().withBody("no parts")}, {formData().withBody("none at all")},
	{parts("mixed", "b", field("a", "\n\n1"), field("b", "\n\n2")), parts("mixed", "c", field("a", "\n\n1"), field("b", "\n\n2"))},
	{parts("mixed", "b", field("b", "\n\n2"), field("a", "\n\n1"))},
}

func TestFingerprintIsEqualExactlyForSpellingsOfOneRequest(t *testing.T) {
	seen := map[string]request{}
	for _, spellings := range requests {
		want := spellings[0].fingerprint()
		if other, ok := seen[want]; ok {
			t.Errorf("%q and %q share a fingerprint", other, spellings[0])
		}
		seen[want] = spellings[0]
		for _, r := range spellings[1:] {
			if r.fingerprint() != want {
				t.Errorf("%q differs from %q", r, spellings[0])
			}
		}
	}
}

// If one of these changes, every retry across that deploy is refused.
func TestFingerprintIsFrozen(t *testing.T) {
	for want, r := range map[string]request{
		"157409fb1dfd9387aeb6b5f2d721d42d83cba8cfdac18b6a71718f3f4f9923a9": {path: "/a%2Fb/c", query: "b=2&a=1&a=0", body: "text"},
		"71b6a3996e85076a7c001e72c7da39c23beeaed3de5bda0649699491d2c785ae": {path: "/%", query: "a;b", contentType: form, body: "x=1+2"},
		"54b7e5cfa0b9d9636b6dabd3b5f676f6757ea3775dda930914864f0c5f04c053": formData(field("f", "; filename=n\nContent-Type: image/png\nX-Y: z\n\nbytes"), field("a", "\nContent-Type: application/json\n\n[]")),
	} {
		if r.format1() != want || r.fingerprint() != want {
			t.Errorf("%q: got %s in format 1 and %s in format 2, want %s", r, r.format1(), r.fingerprint(), want)
		}
	}
}

// These were computed from docs/internals/format.md by a separate program.
func TestFingerprintOfFormat2IsFrozen(t *testing.T) {
	document, _ := request{path: "/pay", query: "q=1", body: `{"a":19.90}`}.print("a")
	encoded, _ := request{contentType: form, body: `data[b]=x+y&data[a]=1&json={"n":1.0}&other=1`}.print("data", "json.n")
	multi, _ := formData(field("a", "\nContent-Type: application/json\n\n[1.50]")).print("a")
	for want, got := range map[string]payload.Digest{
		"425cae2134824e9cf625c32e8cf038a46496a2578c004a343f7286f73738a3b6": document.Whole,
		"8cfe6caf76e019262e3ce2f7171941ef41b530ed767138a329ab09956a5b1d10": document.Fields[1].Digest,
		"adeda1227b1bf03aa15ae125016527333c0c3aecec05aff9e9d3fe9d8f9d44d5": encoded.Fields[0].Digest,
		"636e202dff81126c3b13ba905ecf0f5cbc963c34775faa47f632ac1e2cc851a7": encoded.Fields[1].Digest,
		"f4be743169bff8dae9b38c51009ed93d130f3f10158376d480a8254e903584b5": multi.Whole,
		"230b1bff284b3e1f862f0c92705b62eb8b293bb5e64721a348cb83f0493cc0d2": multi.Fields[0].Digest,
	} {
		if hex.EncodeToString(got[:]) != want {
			t.Errorf("got %x, want %s", got, want)
		}
	}
}

func TestFieldsLookIntoForms(t *testing.T) {
	encoded := func(body string) request { return request{contentType: form, body: body} }
	multi := func(body string) request {
		var each []string
		for pair := range strings.SplitSeq(body, "&") {
			name, value, _ := strings.Cut(pair, "=")
			each = append(each, field(`"`+name+`"`, "\n\n"+value))
		}
		return formData(each...)
	}
	for _, c := range []struct{ path, first, same, other string }{
		{"id", "id=1&attempt=1", "attempt=2&id=1&idea=2", "id=2&attempt=1"},
		{"id", "ID=1", "ID=1&attempt=2", "ID=1&id=2"},
		{"tag", "tag=a&tag=b", "tag=a&x=1&tag=b", "tag=b&tag=a"},
		{"data.id", "data[id]=1&data[at]=1", "data[id]=1&data[idea]=2&dataxid=1", "data[id]=2"},
		{"data.id", "data.id=1", "data.id=1&data.at=2", "data.id=2"},
		{`data\[id\]`, "data[id]=1", "data[id]=1&data[at]=2", "data[id]=2"},
		{"data", "data[a]=1&data[b]=2", "data[b]=2&data[a]=1&at=2", "data[a]=2&data[b]=1"},
		{"items.0.sku", "items[0][sku]=a", "items[0][sku]=a&items[01][sku]=b", "items[0][sku]=b"},
		{"items.0.sku", "items[0].sku=a", "items[0].sku=a&items[0].at=2", "items[0].sku=b"},
		{"items.0.sku", "items[][sku]=a", "items[][sku]=a&at=2", "items[][sku]=b"},
		{"payload.cents", `payload={"cents":5,"at":1}`, `payload={"at":2,"cents":5.0}`, `payload={"cents":9,"at":1}`},
		{"a.b.c", `a[b]={"c":1}`, `a[b]={"c":1,"d":2}`, `a[b]={"c":2}`},
	} {
		for kind, as := range map[string]func(string) request{"urlencoded": encoded, "multipart": multi} {
			fields := func(body string) []payload.Field {
				p, err := as(body).print(c.path)
				if err != nil || len(p.Fields) != 2 {
					t.Fatalf("%s %s: %s gave %d fields, and the error %v", kind, body, c.path, len(p.Fields), err)
				}
				return p.Fields
			}
			if !slices.Equal(fields(c.first), fields(c.same)) {
				t.Errorf("%s: %s differs between %s and %s", kind, c.path, c.first, c.same)
			}
			if slices.Equal(fields(c.first), fields(c.other)) {
				t.Errorf("%s: %s is the same in %s and %s", kind, c.path, c.first, c.other)
			}
		}
	}
	if _, err := encoded("id=1&data=text").print("id", "data.cents"); !strings.Contains(fmt.Sprint(err), "cannot be reached") {
		t.Errorf("a path into plain text gave the error %v", err)
	}
}

func TestMethodPathAndQueryCountBesideTheFields(t *testing.T) {
	paths, _ := payload.ParsePaths([]string{"id"})
	seen := map[payload.Digest]bool{}
	for _, to := range [][3]string{{"POST", "/a", ""}, {"PUT", "/a", ""}, {"POST", "/b", ""}, {"POST", "/a", "q=1"}} {
		p, _ := Fingerprint(to[0], to[1], to[2], nil, []byte(`{"id":1}`), paths)
		if last := p.Fields[1]; seen[last.Digest] || last.Name != "the method, path or query" {
			t.Errorf("%q is not told apart by the field %q", to, last.Name)
		}
		seen[p.Fields[1].Digest] = true
	}
}

// The method, path and query alone must never pass for agreeing fields.
func TestABodyWithNoneOfTheFieldsHasOnlyItsWhole(t *testing.T) {
	for _, r := range []request{{}, {body: `{"a":1}`}, {contentType: form, body: "a=1"}, {contentType: form, body: "id=1&%"}, formData(field("a", "\n\n1"))} {
		if p, err := r.print("id"); p.Fields != nil || err != nil {
			t.Errorf("%q has %d fields, and the error %v", r, len(p.Fields), err)
		}
	}
}

func TestBodyPastALimitCountsByItsBytes(t *testing.T) {
	mebibyte := compressed(gzip.NewWriter, strings.Repeat("0", 1<<20))
	withHeader := func(size int) request { return formData("X: " + strings.Repeat("x", size-len("X: \r\n")) + "\n\n1") }
	withType := func(size int) request { return request{contentType: fmt.Sprintf("%*s", size, form), body: "a=1"} }
	withParts := func(n int) request { return formData().withBody(strings.Repeat("--b\r\n\r\nx\r\n", n) + "--b--") }
	inflating := func(more string) request {
		return request{encoding: "gzip", body: strings.Repeat(mebibyte, 64) + compressed(gzip.NewWriter, more)}
	}
	for limit, c := range map[string]struct{ at, past request }{
		"inflation":    {inflating(""), inflating("0")},
		"parts":        {withParts(10_000), withParts(10_001)},
		"part header":  {withHeader(16 << 10), withHeader(16<<10 + 1)},
		"content type": {withType(16 << 10), withType(16<<10 + 1)},
	} {
		if c.at.fingerprint() == (request{body: c.at.body}).fingerprint() {
			t.Errorf("%s: a body at the limit was not taken apart", limit)
		}
		if c.past.fingerprint() != (request{body: c.past.body}).fingerprint() {
			t.Errorf("%s: a body past the limit was taken apart", limit)
		}
	}
	for values, want := range map[int]bool{10_000: true, 10_001: false} {
		rest := strings.Repeat("&a", values-1)
		if same := (request{query: "b" + rest}).fingerprint() == (request{query: "%62" + rest}).fingerprint(); same != want {
			t.Errorf("a query of %d values is taken apart: %t", values, same)
		}
	}
	if r := withHeader(16<<10 + 1); r.format1() == (request{body: r.body}).format1() {
		t.Error("format 1 has gained a limit on headers")
	}
}

func TestABodyTooLongToKeepCountsByItsInflatedBytes(t *testing.T) {
	text := strings.Repeat("0", MaxBody+1)
	if kept := compressed(gzip.NewWriter, "[]"+strings.Repeat(" ", MaxBody-2)); (request{encoding: "gzip", body: kept}).fingerprint() != (request{body: "[]"}).fingerprint() {
		t.Error("a body that just fits was not compared by value")
	}
	zipped := request{encoding: "gzip", body: compressed(gzip.NewWriter, text)}
	if zipped.fingerprint() != (request{body: text}).fingerprint() {
		t.Error("format 2 did not compare the inflated bytes")
	}
	if zipped.format1() != (request{body: zipped.body}).format1() {
		t.Error("format 1 did not compare the compressed bytes")
	}
}

// numbered repeats a pattern, with a new number each time, up to about size bytes.
func numbered(pattern string, size int) string {
	before, after, _ := strings.Cut(pattern, "#")
	text := make([]byte, 0, size)
	for i := int64(0); len(text) < size-100; i++ {
		text = append(strconv.AppendInt(append(text, before...), i, 36), after...)
	}
	return string(text)
}

// largest are the requests that cost the most memory for their size.
var largest = map[string]func() request{
	"gzip of one member repeated": func() request {
		return request{encoding: "gzip", body: compressed(gzip.NewWriter, "{"+strings.Repeat(`"":0,`, MaxBody/5-2)+`"":0}`)}
	},
	"wide object":  func() request { return request{body: `{"a":{` + numbered(`"#":0,`, MaxBody) + `"":0}}`} },
	"long array":   func() request { return request{body: "[" + strings.Repeat("1,", MaxBody/2-2) + "1]"} },
	"long string":  func() request { return request{body: `{"a":"{\"b\":\"` + strings.Repeat("x", MaxBody-20) + `\"}"}`} },
	"many values":  func() request { return request{contentType: form, body: numbered("#=&", MaxBody)} },
	"long value":   func() request { return request{contentType: form, body: "a[b]=" + strings.Repeat("+", MaxBody-5)} },
	"long target":  func() request { return request{path: strings.Repeat("/", 3<<20), query: numbered("#&", 3<<20)} },
	"part header":  func() request { return formData(field("a", numbered(";p#=1", 4_800_000)+"\n\n1")) },
	"content type": func() request { return request{contentType: form + numbered(";p#=1", 4_800_000), body: "a=1"} },
}

func TestTheLargestRequestsAllocateUnder64MiB(t *testing.T) {
	for name, build := range largest {
		r := build()
		header, body := http.Header{"Content-Type": {r.contentType}, "Content-Encoding": {r.encoding}}, []byte(r.body)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Fingerprint("POST", r.path, r.query, header, body, nil)
		runtime.ReadMemStats(&after)
		if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated >= 64 || err != nil {
			t.Errorf("%s: allocated %d MiB, with the error %v", name, allocated, err)
		}
	}
}

func FuzzQueriesShareAFingerprintExactlyWhenTheirValuesAreEqual(f *testing.F) {
	f.Add("a=1&b=2", "b=2&a=%31")
	f.Add("a=1&a=2", "a=2&a=1")
	f.Add("a=1&%", "a=1")
	f.Fuzz(func(t *testing.T, a, b string) {
		x, errX := url.ParseQuery(a)
		y, errY := url.ParseQuery(b)
		equal := a == b || errX == nil && errY == nil && reflect.DeepEqual(x, y)
		if same := (request{query: a}).fingerprint() == (request{query: b}).fingerprint(); same != equal {
			t.Errorf("same fingerprint: %t, equal values: %t", same, equal)
		}
	})
}

// A handler that reads a form must find the same in any two that share a fingerprint.
func FuzzMultipartFingerprintCoversWhatAHandlerReads(f *testing.F) {
	for _, spellings := range requests {
		if strings.HasPrefix(spellings[0].contentType, "multipart/") {
			f.Add(spellings[0].body, uint(60), byte('x'))
		}
	}
	read := func(body string) string {
		got, err := multipart.NewReader(strings.NewReader(body), "b").ReadForm(MaxBody)
		if err != nil {
			return "error"
		}
		for name, files := range got.File {
			for _, file := range files {
				content, _ := file.Open() // it is in memory
				text, _ := io.ReadAll(content)
				got.Value[name] = append(got.Value[name], file.Filename, string(text))
			}
		}
		return fmt.Sprintf("%q", got.Value)
	}
	f.Fuzz(func(t *testing.T, body string, at uint, with byte) {
		if body == "" || strings.Contains(strings.ToLower(body), "json") { // which is compared by value
			return
		}
		changed := []byte(body)
		changed[at%uint(len(body))] = with
		a, b := formData().withBody(body), formData().withBody(string(changed))
		if a.fingerprint() == b.fingerprint() && read(a.body) != read(b.body) {
			t.Errorf("%q and %q share a fingerprint", a.body, b.body)
		}
	})
}

func BenchmarkFingerprint(b *testing.B) {
	for _, size := range []int{200, 20_000, 1_000_000} {
		text := strings.Repeat("0123456789", size/10)
		for _, c := range []struct {
			name string
			request
		}{
			{"bytes", request{body: "x" + text}}, {"form", request{contentType: form, body: "a=1&b=" + text}},
			{"multipart", formData(field("a", "\n\n1"), field("f", "; filename=f\n\n"+text))},
			{"gzip", request{encoding: "gzip", body: compressed(gzip.NewWriter, "x"+text)}},
		} {
			b.Run(fmt.Sprintf("%d/%s", size, c.name), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					c.fingerprint()
				}
			})
		}
	}
}
