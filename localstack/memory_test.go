//go:build linux

package localstack_test

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/internal/httpx"
	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/rie"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
)

// room is what an event of Lambda's largest size has beside its envelope.
const room = 6<<20 - 2000

// wantFits invokes a new process, and checks its peak against Lambda's smallest function. It sends
// three events, since garbage from one is still there for the next.
func wantFits(t *testing.T, c rie.Config, invoke func(*rie.Function)) {
	c.Timeout, c.Env = 5*time.Minute, append(slices.Clip(c.Env), "AWS_LAMBDA_FUNCTION_MEMORY_SIZE=128")
	f := rie.Start(t, c)
	for range 3 {
		invoke(f)
	}
	peak, err := f.PeakMemory()
	rig.Must(t, err)
	if t.Logf("peak resident memory: %d MiB", peak>>20); peak >= 128<<20 {
		t.Error("that does not fit a 128 MB function")
	}
}

// acceptEveryWrite answers as DynamoDB does when every key is new. DynamoDB Local makes one write
// at a time, and would keep 10,000 waiting past the guard's patience.
func acceptEveryWrite(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // the client hears of a broken request
	reply := "{}"
	if n := bytes.Count(body, []byte(`"Statement":`)); n > 0 {
		time.Sleep(10 * time.Millisecond) // so that requests overlap
		reply = `{"Responses":[{}` + strings.Repeat(",{}", n-1) + "]}"
	}
	_, _ = io.WriteString(w, reply)
}

func TestTheLargestBatchFitsIn128MB(t *testing.T) {
	t.Parallel()
	binary := rie.Build(t, "localstack/testdata/stressed")
	table := httptest.NewServer(http.HandlerFunc(acceptEveryWrite))
	defer table.Close()
	settings := [][]string{{"SQSBulk"}}
	if *full {
		settings = append(settings, []string{"SQSBulk", "AT_ONCE=100"}, []string{"SQS"}, []string{"SQS", "AT_ONCE=100"})
	}
	for _, setting := range settings {
		t.Run(strings.Join(setting, " "), func(t *testing.T) {
			env := append(rig.Environ(t), "IDEMPOTENCY_TABLE=any", "AWS_ENDPOINT_URL_DYNAMODB="+table.URL, "ADAPTER="+setting[0])
			wantFits(t, rie.Config{Binary: binary, Env: append(env, setting[1:]...)}, func(f *rie.Function) {
				bodies := make([]string, 10_000)
				for i := range bodies { // 625 bytes each, with their envelopes
					bodies[i] = fmt.Sprintf(`{"id":%q,"note":"%0258d"}`, rand.Text(), i)
				}
				var response events.SQSEventResponse
				rig.Must(t, f.Invoke(t.Context(), idemtest.SQSEvent(bodies...), &response))
				if failed := len(response.BatchItemFailures); failed > 0 {
					t.Errorf("%d messages failed", failed)
				}
			})
		})
	}
}

// series makes about size bytes from a format that takes a new word each time.
func series(format string, size int) string {
	var text []byte
	for i := int64(0); len(text) < size-100; i++ {
		text = fmt.Appendf(text, format, strconv.FormatInt(i, 36))
	}
	return string(text)
}

func TestTheLargestRequestsFitIn128MB(t *testing.T) {
	t.Parallel()
	const json, form = "application/json", "application/x-www-form-urlencoded"
	type event = events.APIGatewayV2HTTPRequest
	requests := map[string]func(*event){
		"long target":  func(e *event) { e.RawPath, e.RawQueryString = strings.Repeat("/", room/2), series("%s&", room/2) },
		"content type": func(e *event) { e.Headers["content-type"], e.Body = form+series(";p%s=1", room), "a=1" },
		"part header": func(e *event) {
			e.Headers["content-type"] = "multipart/form-data; boundary=b"
			e.Body = "--b\r\nContent-Disposition: form-data; name=a" + series(";p%s=1", room) + "\r\n\r\n1\r\n--b--\r\n"
		},
	}
	for name, b := range map[string]struct {
		contentType string
		plain       int // the size that fills an event, once its quotes are escaped
		build       func(size int) string
	}{
		"one member repeated": {json, room * 5 / 7, func(n int) string { return "{" + strings.Repeat(`"":0,`, n/5-2) + `"":0}` }},
		"wide object":         {json, room * 4 / 5, func(n int) string { return `{"a":{` + series(`"%s":0,`, n) + `"":0}}` }},
		"long array":          {json, room, func(n int) string { return "[" + strings.Repeat("1,", n/2-2) + "1]" }},
		"long string":         {json, room, func(n int) string { return `{"a":"{\"b\":\"` + strings.Repeat("x", n-20) + `\"}"}` }},
		"many values":         {form, room, func(n int) string { return series("%s=&", n) }},
		"long value":          {form, room, func(n int) string { return "a[b]=" + strings.Repeat("+", n-5) }},
	} {
		requests[name] = func(e *event) { e.Headers["content-type"], e.Body = b.contentType, b.build(b.plain) }
		requests[name+" in gzip"] = func(e *event) {
			var zipped bytes.Buffer
			w := gzip.NewWriter(&zipped)
			_, _ = w.Write([]byte(b.build(httpx.MaxBody))) // a buffer takes it all
			w.Close()
			e.Headers["content-type"], e.Headers["content-encoding"] = b.contentType, "gzip"
			e.Body, e.IsBase64Encoded = base64.StdEncoding.EncodeToString(zipped.Bytes()), true
		}
	}

	c := newStressed(t, rie.Build(t, "localstack/testdata/stressed"), "APIGatewayV2").function
	for name, build := range requests {
		if !*full && name != "wide object" && name != "one member repeated in gzip" && name != "part header" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			e := idemtest.Request{}.APIGatewayV2()
			build(&e)
			wantFits(t, c, func(f *rie.Function) {
				e.Headers["idempotency-key"] = rand.Text()
				var response events.APIGatewayV2HTTPResponse
				if rig.Must(t, f.Invoke(t.Context(), e, &response)); response.StatusCode != http.StatusCreated {
					t.Errorf("got %d %s, want the handler's answer", response.StatusCode, response.Body)
				}
			})
		})
	}
}
