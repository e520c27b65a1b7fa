package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"golang.org/x/text/encoding/unicode"
)

func Example() {
	if err := run(nil, os.Stdout); err != nil {
		panic(err)
	}
	// Output:
	// The key is the order's id. The batch arrives twice.
	//
	// MESSAGE  BODY                                    FIRST DELIVERY  SECOND DELIVERY
	// m1       {"id":"o-1","sku":"mug","quantity":2}   ran             duplicate
	// m2       {"id":"o-2","sku":"pen","quantity":5}   ran             duplicate
	// m3       {"id":"o-1","sku":"mug","quantity":2}   duplicate       duplicate
	// m4       {"quantity":5,"sku":"pen","id":"o-2"}   duplicate       duplicate
	// m5       {"id":"o-1","sku":"mug","quantity":20}  mismatch        mismatch
	// m6       {"id":"o-3","sku":"lamp","quantity":1}  failed          ran
	//
	// Left on the queue, and why:
	//   m5: its key was already used with another body
	//   m6: the warehouse timed out
	//
	// STOCK  BEFORE  AFTER
	// lamp   100     99
	// mug    100     98
	// pen    100     95
}

// runOn returns the output for a file, with single spaces between its columns.
func runOn(t *testing.T, content string) (string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "event.json")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err := run([]string{path}, &out)
	return strings.Join(strings.Fields(out.String()), " "), err
}

func eventOf(queue string, bodies ...string) string {
	var event events.SQSEvent
	for i, body := range bodies {
		event.Records = append(event.Records, events.SQSMessage{MessageId: string(rune('a' + i)), Body: body, EventSourceARN: queue})
	}
	doc, _ := json.Marshal(event)
	return string(doc)
}

func TestEventFileIsDeliveredTwice(t *testing.T) {
	doc, err := os.ReadFile("testdata/text.json")
	if err != nil {
		t.Fatal(err)
	}
	text := string(doc)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	const lamp, ranOnce = `{"id":1,"sku":"lamp","quantity":3}`, "Café opens at nine ran duplicate"
	typed := func(id string) string {
		return `"messageId":"` + id + `","messageAttributes":{"type":{"stringValue":"` + id + `"}}`
	}
	for name, c := range map[string]struct{ file, want string }{
		"a body that is no order": {text, ranOnce},
		"a byte order mark":       {"\ufeff" + text, ranOnce},
		"UTF-16":                  {utf16, ranOnce},
		"a respelled order":       {eventOf("", lamp, "\ufeff{\r\n\"quantity\": 3, \"sku\": \"l\\u0061mp\", \"id\": 1}"), "duplicate duplicate STOCK BEFORE AFTER lamp 100 97"},
		"another attribute": {
			strings.NewReplacer(`"messageAttributes":null`, `"x":0`, `"messageId":"a"`, typed("a"), `"messageId":"b"`, typed("b")).Replace(eventOf("", lamp, lamp)),
			`b: its key was already used, and the label "type" differs`,
		},
		"text among orders":         {eventOf("", "hello", lamp), "a: no usable idempotency key: the payload is not JSON"},
		"nothing succeeds":          {eventOf("", `{"id":1,"sku":"mug","quantity":101}`), "failed failed Left on the queue, and why: a: only 100 in stock"},
		"a negative quantity":       {eventOf("", `{"id":1,"sku":"mug","quantity":-1}`), "a: an order needs"},
		"a FIFO queue":              {eventOf("orders.fifo", "hello", lamp), "held back held back"},
		"terminal codes in a body":  {eventOf("", "\x1b[2Jone\ttwo"), "a [2Jone two ran"},
		"a body that is very large": {eventOf("", strings.Repeat("é", 1<<19)), "a " + strings.Repeat("é", 45) + "... ran"},
	} {
		if got, err := runOn(t, c.file); err != nil || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, %v; want %q in it", name, got, err, c.want)
		}
	}
}

func TestFileThatIsNoSQSEventSaysWhy(t *testing.T) {
	for file, want := range map[string]string{
		"":                      "not JSON: line 1",
		"{\n\"Records\": [,]}":  "not JSON: line 2",
		"\"caf\xe9\"":           "not text in UTF-8",
		`[{"messageId":"a"}]`:   "a JSON array, not an object",
		`{"id":"o-1"}`:          `no messages under "Records"`,
		`{"Records":[]}`:        `no messages under "Records"`,
		`{"Records":{}}`:        "Records cannot be a JSON object",
		`{"Records":[{"a":1}]}`: `record 1 has no "messageId"`,

		`{"Records":[{"EventSource":"aws:sns"}]}`:         `record 1 is from "aws:sns"`,
		`{"Records":[{"messageId":"a","body":{"id":1}}]}`: "must be quoted",
	} {
		if out, err := runOn(t, file); err == nil || !strings.Contains(err.Error(), want) || out != "" {
			t.Errorf("%q: got %q, %v; want only an error with %q", file, out, err, want)
		}
	}
}
