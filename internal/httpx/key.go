package httpx

import "strings"

// The names of the request's and the replay's header.
const (
	KeyHeader      = "Idempotency-Key"
	ReplayedHeader = "Idempotent-Replayed"
)

const (
	maxKey = 255
	blanks = " \t"
)

// ParseKey returns the key in the values of the Idempotency-Key header, or "" if
// there are none. Gateways join repeated headers with commas, so a comma outside
// quotes parts two keys, which must agree. aws-lambda-go-api-proxy splits a header at
// every comma, so the values are read as one. Its errors are a [*Problem].
func ParseKey(values []string) (string, error) {
	key := ""
	for rest, more := strings.Join(values, ","), len(values) > 0; more; {
		var item string
		item, rest, more = cutItem(rest)
		item = strings.Trim(item, blanks)
		if item == "" || len(item) > maxKey || strings.ContainsFunc(item, func(r rune) bool { return r < ' ' || r > '~' }) {
			return "", KeyMalformed
		}
		if key != "" && key != item {
			return "", KeyAmbiguous
		}
		key = item
	}
	return key, nil
}

// cutItem takes a bare key, or a string as RFC 9651 has it, off the front of a
// list. A malformed item is empty.
func cutItem(list string) (item, rest string, more bool) {
	list, quoted := strings.CutPrefix(strings.TrimLeft(list, blanks), `"`)
	if !quoted {
		return strings.Cut(list, ",")
	}
	var text []byte
	for i := 0; i < len(list); i++ {
		switch list[i] {
		case '"':
			after, rest, more := strings.Cut(list[i+1:], ",")
			if strings.Trim(after, blanks) != "" {
				return "", "", false
			}
			return string(text), rest, more
		case '\\':
			if i++; i == len(list) || list[i] != '"' && list[i] != '\\' {
				return "", "", false
			}
		}
		text = append(text, list[i])
	}
	return "", "", false
}
