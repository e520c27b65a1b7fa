package payload_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"flag"
	"fmt"
	"math/big"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/lambdaidem/toolkit/internal/payload"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func fingerprint(doc string) payload.Digest { return payload.Fingerprint([]byte(doc)) }

func nested(depth int, inner string) string {
	return strings.Repeat("[", depth) + inner + strings.Repeat("]", depth)
}

func wide(members int) string {
	doc := []byte("{")
	for i := range members {
		doc = fmt.Appendf(doc, `"%x":0,`, i)
	}
	return string(doc[:len(doc)-1]) + "}"
}

// printOf takes its paths as one text, with spaces between them.
func printOf(t *testing.T, doc, paths string) (payload.Print, error) {
	t.Helper()
	fields, err := payload.ParsePaths(strings.Fields(paths))
	if err != nil {
		t.Fatal(err)
	}
	return fields.Print([]byte(doc))
}

func format1(t *testing.T, doc, paths string) payload.Digest {
	t.Helper()
	p, _ := printOf(t, doc, paths) // format 1 may accept what this refuses
	sum, err := p.Format1()
	if err != nil {
		t.Fatal(err)
	}
	return sum
}

func TestSpellingsOfOneValueShareAFingerprintAndNothingElseDoes(t *testing.T) {
	values := [][]string{
		{`{"a":1,"b":["é😀/"]}`, "\ufeff{ \"b\" : [ \"\\u00e9\\ud83d\\ude00\\/\" ],\r\n\t\"\\u0061\": 1 }\n"},
		{`{"A":1,"b":["é😀/"]}`}, {`9007199254740992`}, {`9007199254740993`}, {`1`, ` 1`, `1.0`}, {`"1"`}, {`[1]`},
		{`[1,2]`}, {`[2,1]`}, {`[[1],2]`}, {`[[1,2]]`}, {`{}`}, {`[]`}, {`null`}, {`"null"`}, {``}, {` `}, {`""`},
		{`{"a":null}`}, {`{"a":1}`}, {`{"a":1,"a":2}`}, {`{"a":2,"a":1}`}, {`{"a":2}`}, {`{"a":1,"a":1}`}, {`{"":1,"":"a"}`}, {`{"":"a","":1}`},
		{`"\ud800"`}, {`"\ud801"`}, {`"\ufffd"`}, {"\"\xff\""}, {"\"\xfe\""}, {`1 2`}, {`1  2`}, {`{"a":1]`}, {`text`},
		{`19.9`, `19.90`, `199e-1`, `0.0199E+3`}, {`-19.9`}, {`199`}, {`100`, `1e2`, `100.00`, `1e+0000000000000000000000002`}, {`101`}, {`10`},
		{`0`, `-0`, `0.000`, `-0e99999999999999999999999`}, {`0.1`}, {`0.10000000000000000000000000000001`}, {`[12]`}, {`[0,1]`},
		{`1e999999999999`, `10e999999999998`}, {`1e-999999999999`}, {"1e" + strings.Repeat("9", 1<<20)}, {"1e" + strings.Repeat("8", 1<<20)},
		{wide(payload.MaxMembers), " " + wide(payload.MaxMembers)}, {wide(payload.MaxMembers + 1)}, {" " + wide(payload.MaxMembers+1)},
		{nested(payload.MaxDepth, "1"), nested(payload.MaxDepth, " 1")},
		{nested(payload.MaxDepth+1, "1")}, {nested(payload.MaxDepth+1, " 1")}, {strings.Repeat("[", 6<<20)},
	}
	seen := map[payload.Digest]bool{{}: true}
	for _, spellings := range values {
		first := fingerprint(spellings[0])
		if seen[first] {
			t.Errorf("%.40q shares its fingerprint with another value", spellings[0])
		}
		seen[first] = true
		for _, s := range spellings {
			if fingerprint(s) != first {
				t.Errorf("%.40q differs from %.40q", s, spellings[0])
			}
		}
	}
}

// These are stored in records. They were computed from docs/internals/format.md by a
// separate program, and must never change.
func TestGoldenFingerprintsOfFormat1(t *testing.T) {
	for want, got := range map[string]payload.Digest{
		"76f98edcd50d2af39ec44859feab8726f9ac16c45f9114d27582a19606f00762": format1(t, `{"order":{"id":"é\n"},"zz":[1.50,true,null],"aaa":{}}`, ""),
		"8214fe906265f6527fefcef940d77e06c00f8d9abe773d8159c43016c3e443be": format1(t, `[{"b":"`+strings.Repeat("x", 2000)+`","a":1}]`, ""),
		"0114130e208b653897b132e15fba1682e5a4721b9ccd133747592462e14759aa": format1(t, `not json`, ""),
		"5ac3d08b3c034573a5e6d57e265a54ea73508e88558b078be044ff6718259d54": format1(t, `{"a":1,"b":"x"}`, "b missing"),
	} {
		if hex.EncodeToString(got[:]) != want {
			t.Errorf("got %x, want %s", got, want)
		}
	}
}

// As are these.
func TestGoldenFingerprintsOfFormat2(t *testing.T) {
	selected, err := printOf(t, `{"a":1,"b":"{\"c\":2.50}"}`, "b.c missing")
	if err != nil {
		t.Fatal(err)
	}
	for want, got := range map[string]payload.Digest{
		"e479514f540c30944e0d0d8e477e6f2299d0e92df348dabaa7318152e1152301": fingerprint(`{"order":{"id":"é\n"},"zz":[1.50,true,null],"aaa":{}}`),
		"e686001f9413f102cbb19207c738b201209121d62b6572cdcfe25619f7d5f8b9": fingerprint(`[{"b":"` + strings.Repeat("x", 2000) + `","a":1}]`),
		"ba9a612a2f7ca9d1590397731fc3ad425d9ae93dfd30c0b9bed9d581e986a8c2": fingerprint(`[0,-0.0,100,-19.90,0.007,12E+300,9007199254740993,1e576460752303423487,1e576460752303423488]`),
		"0114130e208b653897b132e15fba1682e5a4721b9ccd133747592462e14759aa": fingerprint(`not json`),
		"552724e33bd9797570e19b338328978aeba2e3e5e4c16505f548fdb528460948": selected.Fields[0].Digest,
		"34645e6b18b854578eb0a1a9d56179ed8d91dffc6315bf9c025262c806b172e7": selected.Fields[1].Digest,
	} {
		if hex.EncodeToString(got[:]) != want {
			t.Errorf("got %x, want %s", got, want)
		}
	}
}

func TestFormat1KeepsItsOwnRules(t *testing.T) {
	if format1(t, `19.90`, "") == format1(t, `19.9`, "") {
		t.Error("numbers do not count as written")
	}
	if doc := wide(payload.MaxMembers + 1); format1(t, doc, "") != format1(t, " "+doc, "") {
		t.Error("a wide object does not count by value")
	}
	for _, data := range []string{`"{\"cents\":500}"`, `"text"`, `7`, `[1]`} {
		if format1(t, `{"type":"a","data":`+data+`}`, "type data.cents") != format1(t, `{"type":"a"}`, "type data.cents") {
			t.Errorf("a field behind %s does not count as missing", data)
		}
	}
}

func TestAnObjectAsAKeyIsItsFingerprintInFormat1(t *testing.T) {
	got := keyIn(`{"k":{"order":{"id":"é\n"},"zz":[1.50,true,null],"aaa":{}}}`, "k")
	if got != "=76f98edcd50d2af39ec44859feab8726f9ac16c45f9114d27582a19606f00762=" {
		t.Errorf("the key is %s", got)
	}
}

func TestNumbersShareAFingerprintExactlyWhenTheyAreEqual(t *testing.T) {
	number := rapid.StringMatching(`-?(0|1[01]{0,3})(\.[01]{1,3})?([eE][+-]?0?[0-3])?`)
	rapid.Check(t, func(t *rapid.T) {
		byValue, byDigest := map[string]payload.Digest{}, map[payload.Digest]string{}
		for _, text := range rapid.SliceOfN(number, 100, 100).Draw(t, "numbers") {
			exact, _ := new(big.Rat).SetString(text)
			value, sum := exact.String(), fingerprint(text)
			if other, ok := byValue[value]; ok && other != sum {
				t.Fatalf("%s differs from another spelling of %s", text, value)
			}
			if other, ok := byDigest[sum]; ok && other != value {
				t.Fatalf("%s shares its fingerprint with %s", text, other)
			}
			byValue[value], byDigest[sum] = sum, value
		}
	})
}

func jsonValue(depth int) *rapid.Generator[any] {
	text := rapid.OneOf(rapid.SampledFrom([]string{"", "a", "b", `"`, "é", strings.Repeat("long", 300)}), rapid.String())
	kinds := []*rapid.Generator[any]{text.AsAny(), rapid.SampledFrom([]any{nil, true, false, json.Number("1"), json.Number("-1.50e3")})}
	if depth > 0 {
		inner := jsonValue(depth - 1)
		kinds = append(kinds, rapid.SliceOfN(inner, 0, 4).AsAny(), rapid.MapOfN(text, inner, 0, 20).AsAny())
	}
	return rapid.OneOf(kinds...)
}

// respell writes a value with its members shuffled, odd spacing, and escapes.
func respell(t *rapid.T, doc []byte) string {
	var parts []string
	space := rapid.SampledFrom([]string{"", " ", "\r\n\t"}).Draw(t, "space")
	var list []json.RawMessage
	var text string
	switch {
	case doc[0] == '{':
		dec := jsontext.NewDecoder(bytes.NewReader(doc))
		for _, _ = dec.ReadToken(); dec.PeekKind() == '"'; {
			name, _ := dec.ReadValue()
			member := respell(t, name) + space + ":"
			value, _ := dec.ReadValue()
			parts = append(parts, member+respell(t, value))
		}
		return "{" + strings.Join(rapid.Permutation(parts).Draw(t, "order"), space+",") + "}"
	case doc[0] == '[' && json.Unmarshal(doc, &list) == nil:
		for _, item := range list {
			parts = append(parts, respell(t, item))
		}
		return "[" + space + strings.Join(parts, ",") + "]"
	case doc[0] == '"' && space != "" && json.Unmarshal(doc, &text) == nil:
		for _, unit := range utf16.Encode([]rune(text)) {
			parts = append(parts, fmt.Sprintf(`\u%04X`, unit))
		}
		return `"` + strings.Join(parts, "") + `"`
	}
	return space + string(doc)
}

func TestFingerprintsAreEqualExactlyWhenValuesAre(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, _ := json.Marshal(jsonValue(3).Draw(t, "a"))
		b, _ := json.Marshal(jsonValue(1).Draw(t, "b"))
		if other := respell(t, a); fingerprint(other) != payload.Fingerprint(a) {
			t.Fatalf("%s differs from %s", other, a)
		}
		if (payload.Fingerprint(a) == payload.Fingerprint(b)) != bytes.Equal(a, b) {
			t.Fatalf("%s and %s", a, b)
		}
	})
}

// valueOf is the oracle: what encoding/json makes of a strictly valid text.
func valueOf(doc []byte) any {
	text := payload.TrimBOM(doc)
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.UseNumber()
	var v any
	if !jsontext.Value(text).IsValid() || dec.Decode(&v) != nil {
		return doc
	}
	return v
}

func FuzzFingerprint(f *testing.F) {
	longExponent := regexp.MustCompile(`[eE][+-]?\d{4}`) // too much for big.Rat
	exactly := cmp.Transformer("exactly", func(n json.Number) string {
		exact, _ := new(big.Rat).SetString(string(n))
		return exact.String()
	})
	f.Add([]byte(`[19.90,1e2]`), []byte(`[19.9,100]`))
	f.Add([]byte(`{"a":[1,"\u0078"],"b":null}`), []byte(`{"b":null, "a":[1,"x"]}`))
	f.Add([]byte(`{"a":1,"a":2}`), []byte(`{"a":2}`))
	f.Add([]byte(`[[],1]`), []byte(`[[1]]`))
	f.Fuzz(func(t *testing.T, a, b []byte) {
		if bytes.Count(a, []byte("["))+bytes.Count(a, []byte("{")) > payload.MaxDepth {
			return
		}
		if longExponent.Match(a) || longExponent.Match(b) {
			return
		}
		value := valueOf(a)
		if same := bytes.Equal(a, b) || cmp.Equal(value, valueOf(b), exactly); same != (payload.Fingerprint(a) == payload.Fingerprint(b)) {
			t.Fatalf("%q and %q: equal values is %v, and the fingerprints say otherwise", a, b, same)
		}
		if _, raw := value.([]byte); !raw {
			if clean, _ := json.Marshal(value); payload.Fingerprint(clean) != payload.Fingerprint(a) {
				t.Fatalf("%q differs from %q", a, clean)
			}
		}
	})
}

func keyIn(doc, path string) string {
	paths, err := payload.ParsePaths([]string{path})
	if err != nil {
		return err.Error()
	}
	keys, err := paths.Keys([]byte(doc))
	if err != nil {
		return err.Error()
	}
	return "=" + keys[0] + "="
}

func TestKeyFields(t *testing.T) {
	for _, c := range [][3]string{
		{`{"order":{"id":"é"}}`, "order.id", "=é="},
		{"\ufeff" + ` {"ORDER": {"\u0049d": "\u00e9"}}`, "order.id", "=é="},
		{`{"a":[0,{"b.c":9007199254740993}]}`, `a.1.b\.c`, "=9007199254740993="},
		{`{"id":420.00}`, "id", "=420="}, {`{"id":420}`, "id", "=420="}, {`{"id":1.50}`, "id", "=1.5="}, {`{"@id":true}`, "@id", "=true="},
		{`{"id":4.2e2}`, "id", "exponent"}, {`{"id":"\ud800"}`, "id", "not valid Unicode"},
		{`{"id":1,"id":2}`, "id", "ambiguous"}, {`{"id":1,"ID":2}`, "id", "ambiguous"},
		{`{"id":null}`, "id", "missing or null"}, {`{"id":null}`, "id.x", "missing or null"}, {`[1]`, "x", "missing or null"},
		{`{"id":""}`, "id", "is empty"}, {`{"id":{ }}`, "id", "is empty"}, {`{"id":[]}`, "id", "is empty"},
		{`{"id":{"user":null,"order":null}}`, "id", "is empty"}, {`{"id":["",[null],{"a":{"b":""}}]}`, "id", "is empty"},
		{`{"id":{"a":null,"b":0}}`, "id", "="}, {`{"id":{"a":[false]}}`, "id", "="}, {`{"id":{"a":{},"b":"x"}}`, "id", "="}, {`{"id":[null,"x"]}`, "id", "="},
		{`{"body":"{\"id\":\"é\"}"}`, "body.id", "=é="}, {`"{\"id\":7}"`, "id", "=7="}, {`{"a":"\"[7]\""}`, "a.0", "=7="}, {`{"id":"[1.0]"}`, "id", "=[1.0]="},
		{`{"a":"[\"\ufffd\"]"}`, "a.0", "=\ufffd="}, {`{"a":"[\"\ud800\"]"}`, "a.0", "does not hold JSON"}, {`{"id":1}`, "id.x", `"id" is a number`},
		{`{"id":1`, "id", "not JSON"}, {strings.Repeat("[", 6<<20), "0", "not JSON"},
		{`{}`, "", "not a path"}, {`{}`, "a..b", "not a path"}, {`{}`, "$.id", "not a path"}, {`{}`, "a.#.b", "not a path"}, {`{}`, "a[0]", "not a path"},
	} {
		if got := keyIn(c[0], c[1]); !strings.Contains(got, c[2]) {
			t.Errorf("%q in %.40q: got %s, want %s", c[1], c[0], got, c[2])
		}
	}
	if a, b := keyIn(`{"k":{"a":1,"b":2}}`, "k"), keyIn(`{"k":{ "b":2,"a":1}}`, "k"); a != b || a[0] != '=' {
		t.Errorf("one object gave the keys %s and %s", a, b)
	}
}

// A key that is found must be the one that the handler's decoder sees.
func FuzzKeyFields(f *testing.F) {
	f.Add(`{"order":{"id":"a"}}`, "order.id")
	f.Add(`{"order":{"id":"a"},"Order":{"ID":"\u0062"}}`, `a\..0`)
	f.Fuzz(func(t *testing.T, doc, path string) {
		keyIn(doc, path)
		var seen struct{ Order struct{ ID any } }
		if got := keyIn(doc, "order.id"); got[0] == '=' && json.Unmarshal([]byte(doc), &seen) == nil {
			if id, isText := seen.Order.ID.(string); seen.Order.ID == nil || isText && got != "="+id+"=" {
				t.Fatalf("%q: the key is %s, and the handler sees %v", doc, got, seen.Order.ID)
			}
		}
	})
}

func TestAPayloadThatIsNotJSONIsReportedByPositionAlone(t *testing.T) {
	for doc, offset := range map[string]int{``: 0, `secret`: 0, `{"secret":x}`: 10, "\ufeff" + `{"secret":x}`: 13, `{"secret":1`: 11, `{"id":1} secret`: 9, `{} {}`: 3} {
		if got := keyIn(doc, "id"); !strings.Contains(got, fmt.Sprintf("at byte offset %d of", offset)) || strings.Contains(got, "secret") {
			t.Errorf("%q: got %s, want offset %d", doc, got, offset)
		}
	}
}

func TestFieldsAgreeExactlyWhenTheirValuesDo(t *testing.T) {
	for _, c := range []struct {
		paths, a, b string
		agree       bool
	}{
		{"amount", `{"amount":1,"at":1}`, `{"at":2,"Amount":1.0}`, true},
		{"amount", `{"amount":1}`, "\ufeff" + `{"amount":1,"at":1,"at":2}`, true},
		{"coupon amount", `{"amount":1,"at":1}`, `{"amount":1,"at":2}`, true},
		{"coupon amount", `{"amount":1}`, `{"amount":1,"coupon":null}`, false},
		{"type data.cents", `{"type":"a","data":"{\"cents\":500}"}`, `{"type":"a","data":"{\"cents\":90000}"}`, false},
		{"type data.cents", `{"type":"a","data":"{\"cents\":500,\"at\":1}"}`, `{"type":"a","data":{"cents":500}}`, true},
		{"type data.cents", `{"type":"a","data":null}`, `{"type":"a","data":[]}`, true},
		{"note", `{"note":"[1.0]"}`, `{"note":"[1]"}`, false}, // a handler may use it as text
	} {
		a, errA := printOf(t, c.a, c.paths)
		b, errB := printOf(t, c.b, c.paths)
		if errA != nil || errB != nil || len(a.Fields) != len(strings.Fields(c.paths)) || slices.Equal(a.Fields, b.Fields) != c.agree {
			t.Errorf("%s of %s and %s: want agreement to be %t (errors: %v, %v)", c.paths, c.a, c.b, c.agree, errA, errB)
		}
		if a.Whole != fingerprint(c.a) {
			t.Errorf("%s changed the whole of %s", c.paths, c.a)
		}
	}
}

func TestTwoFieldsWithOneValueDoNotAgree(t *testing.T) {
	p, _ := printOf(t, `{"a":1,"b":1}`, "a b")
	if p.Fields[0].Digest == p.Fields[1].Digest || p.Fields[0].Name != "a" || p.Fields[1].Name != "b" {
		t.Errorf("the fields are %x", p.Fields)
	}
}

func TestAPayloadWithNoneOfTheFieldsHasOnlyItsWhole(t *testing.T) {
	for _, doc := range []string{`{"amount":1}`, `[1]`, `12`, `"text"`, `text`, ``} {
		if p, err := printOf(t, doc, "misspelt a.b"); err != nil || p.Fields != nil || p.Whole != fingerprint(doc) {
			t.Errorf("%q has %d fields, and the error %v", doc, len(p.Fields), err)
		}
	}
}

func TestAFieldOutOfReachIsAnErrorAndNeverMissing(t *testing.T) {
	for data, want := range map[string]string{
		`"secret"`: "a string", `""`: "a string", `"{\"secret\":"`: "a string", `7`: "a number", `"7"`: "a number", `false`: "a boolean", `[{"cents":1}]`: "an array",
	} {
		_, err := printOf(t, `{"type":"a","data":`+data+`}`, "type data.cents")
		if got := fmt.Sprint(err); !strings.Contains(got, `"data.cents" cannot be reached: "data" is `+want) || strings.Contains(got, "secret") {
			t.Errorf("%s: got %s, want it called %s", data, got, want)
		}
	}
}

func TestALargePayloadLeavesNoLargeBufferBehind(t *testing.T) {
	held := func() int64 {
		var m runtime.MemStats
		runtime.GC() // a pool keeps what it has through one collection
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	held()
	before := held()
	fingerprint(`["` + strings.Repeat(`text\n`, 1<<20) + `"]`)
	if kept := held() - before; kept > 1<<20 {
		t.Errorf("%d bytes are still held", kept)
	}
}

func TestKeysOutliveTheirPayload(t *testing.T) {
	paths, _ := payload.ParsePaths([]string{"id"})
	doc := []byte(`{"id":42}`)
	keys, err := paths.Keys(doc)
	if clear(doc); err != nil || keys[0] != "42" {
		t.Errorf("got %q, %v", keys, err)
	}
}

func TestNilHasZeroDigestsInBothFormats(t *testing.T) {
	p, _ := payload.Of(nil)
	if old, err := p.Format1(); p.Whole != (payload.Digest{}) || old != p.Whole || err != nil {
		t.Errorf("got %x, and %x, %v in format 1", p.Whole, old, err)
	}
}

func TestGoValues(t *testing.T) {
	type inner struct{ N int }
	type stamped struct {
		time.Time
		Cents int
	}
	type other struct{ N int }
	type outer struct {
		*inner
		At      time.Time
		Big     *big.Int
		Skipped int `json:"-"`
		unset   []int
	}
	of := func(v any) payload.Digest {
		d, err := payload.Of(v)
		if err != nil {
			t.Errorf("%#v: %v", v, err)
		}
		return d.Whole
	}
	want := of(`{"N":1,"Big":7,"At":"0001-01-01T00:00:00Z"}`)
	if of(outer{inner: &inner{1}, Big: big.NewInt(7)}) != want || of(outer{}) == want || of("1") == of(1) || of(nil) == of([]int(nil)) || of("\xff") == of("\xfe") {
		t.Error("Go values are not compared as their JSON")
	}
	for _, hidden := range []any{
		outer{unset: []int{1}}, outer{Skipped: 1}, stamped{time.Now(), 1}, &stamped{Cents: 1}, &struct{ V any }{[]any{map[string]any{"k": struct{ n int }{1}}}}, func() {},
		map[string]int{"\xff": 1}, struct{ N big.Int }{*big.NewInt(1)}, os.ErrExist,
		struct {
			inner
			other
		}{inner{1}, other{2}},
	} {
		if _, err := payload.Of(hidden); err == nil {
			t.Errorf("%#v was accepted", hidden)
		}
	}
}
