package httpx

import (
	"bytes"
	"crypto/sha256"
	"io"
	"mime"
	"mime/multipart"
	"slices"
	"strings"

	"github.com/lambdaidem/toolkit/internal/payload"
)

const maxParts = 10_000

// multipart ignores the boundary, which is new on each try, and in a form
// the order of names. It reports false unless all of body parses.
func (r reading) multipart(mediaType, boundary string, body []byte, withValues bool) (bodyContent, bool) {
	// The reader takes a body that stops inside a part's headers for a whole one.
	if !bytes.HasSuffix(bytes.TrimRight(body, " \t\r\n"), []byte("\n--"+boundary+"--")) {
		return bodyContent{}, false
	}
	parts := map[string][]string{}
	var form []payload.FormValue
	reader := multipart.NewReader(bytes.NewReader(body), boundary)
	var content bytes.Buffer
	content.Grow(len(body) + bytes.MinRead)
	for range maxParts + 1 {
		part, err := reader.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF means that the body is cut short
			slices.SortStableFunc(form, func(a, b payload.FormValue) int { return strings.Compare(a.Name, b.Name) })
			return bodyContent{digest: pairs(mediaType, parts), form: form}, true
		}
		if content.Reset(); err == nil {
			_, err = content.ReadFrom(part)
		}
		if err != nil || headerSize(part.Header) > r.maxHeader {
			break
		}
		name := ""
		if mediaType == "multipart/form-data" {
			// A part keeps the parameters that it parses, and a copy lets them go.
			name = (&multipart.Part{Header: part.Header}).FormName()
		}
		digest := r.partDigest(part.Header, content.Bytes())
		parts[name] = append(parts[name], string(digest[:]))
		if withValues {
			form = append(form, payload.FormValue{Name: name, Text: content.String(), Digest: digest})
		}
	}
	return bodyContent{}, false
}

func headerSize(header map[string][]string) (size int) {
	for name, values := range header {
		for _, value := range values {
			size += len(name) + len(": \r\n") + len(value)
		}
	}
	return size
}

// partDigest drops the headers that say nothing, as libraries differ in which of
// them they send. It changes header.
func (r reading) partDigest(header map[string][]string, content []byte) payload.Digest {
	delete(header, "Content-Length")
	if slices.Contains([]string{"binary", "8bit", "7bit"}, strings.ToLower(strings.Join(header["Content-Transfer-Encoding"], ","))) {
		delete(header, "Content-Transfer-Encoding")
	}
	_, disposition := respell(header, "Content-Disposition")
	_, isFile := disposition["filename"]
	mediaType, _ := respell(header, "Content-Type")
	implied := "text/plain"
	if isFile {
		implied = "application/octet-stream"
	}
	if slices.Equal(header["content-type"], []string{implied}) {
		delete(header, "content-type")
	}
	if !isFile && (mediaType == "application/json" || strings.HasSuffix(mediaType, "+json")) {
		return payload.Combine("json part", pairs("headers", header), r.json(content))
	}
	return payload.Combine("bytes part", pairs("headers", header), sha256.Sum256(content))
}

// respell replaces a header by its value and its parameters as sorted name=value,
// under its name in lower case, which the reader gives to no header. One that is
// repeated or does not parse stays as it is.
func respell(header map[string][]string, name string) (value string, params map[string]string) {
	if len(header[name]) != 1 {
		return "", nil
	}
	value, params, err := mime.ParseMediaType(header[name][0])
	if err != nil {
		return "", nil
	}
	spelled := append(make([]string, 0, 1+len(params)), value)
	for k, v := range params {
		if k != "charset" || !strings.EqualFold(v, "utf-8") && !strings.EqualFold(v, "us-ascii") {
			spelled = append(spelled, k+"="+v)
		}
	}
	slices.Sort(spelled[1:])
	delete(header, name)
	header[strings.ToLower(name)] = spelled
	return value, params
}
