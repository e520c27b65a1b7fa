package httpx

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Setting returns what, besides the default scope, may tell two callers or tenants
// apart. header has canonical names. The setting's names and values are part of the
// stored format.
func (c Caller) Setting(header http.Header) map[string]string {
	setting := map[string]string{"host": hosts(c.Host, header.Get("Host"), strings.Join(header["X-Forwarded-Host"], ","))}
	if c.Stage != "" && c.Stage != "$default" {
		setting["stage"] = c.Stage
	}
	flatten(setting, "authorizer", c.Context)
	for name, values := range header {
		if namesParty(name) {
			setting[member("header", name)] = strings.Join(values, ",")
		}
	}
	for name, value := range c.Claims {
		if namesParty(name) {
			setting[member("claim", name)] = value
		}
	}
	return setting
}

func member(of, name string) string { return of + "[" + strconv.QuoteToASCII(name) + "]" }

// bare spells a name without its letter case and separators.
func bare(name string) string { return separators.Replace(strings.ToLower(name)) }

var parties = []string{
	"tenant", "org", "organization", "organisation", "workspace", "account", "team", "project", "company",
	"merchant", "customer", "user", "onbehalfof", "apikey",
}

// namesParty reports whether a header or a claim seems to say for whom a request is made.
// The others cannot be compared: too many change with each try, or each new token.
func namesParty(name string) bool {
	name = bare(name)
	if name == "tid" { // Microsoft Entra's tenant
		return true
	}
	for _, suffix := range [...]string{"uuid", "id", "name", "slug", "code"} {
		if stem, ok := strings.CutSuffix(name, suffix); ok {
			name = stem
			break
		}
	}
	return slices.ContainsFunc(parties, func(party string) bool { return strings.HasSuffix(name, party) })
}

// hosts spells each name once, and in one way.
func hosts(lists ...string) string {
	names := strings.FieldsFunc(strings.ToLower(strings.Join(lists, ",")), func(r rune) bool { return r == ',' || r == ' ' })
	for i, name := range names {
		names[i] = strings.TrimSuffix(strings.TrimSuffix(strings.TrimSuffix(name, ":443"), ":80"), ".")
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), " ")
}

// passing matches the names of what an authorizer may say differently of two sends by
// one caller. A token is not among them: it may be all that tells callers apart.
var (
	passing = regexp.MustCompile(`^(token|auth|authorizer)?(exp|expires|expiresat|expiresin|expiry|expiration|iat|issuedat|nbf|jti|timestamp)$` +
		`|^(principalid|authtime|originjti|athash|nonce)$|(latency|latencyms|requestid|traceid|correlationid)$`)
	separators = strings.NewReplacer("-", "", "_", "")
)

// flatten adds each value of an authorizer's context under its path. A REST API allows
// no objects there, so authorizers pass them as strings of JSON.
func flatten(setting map[string]string, path string, object map[string]any) {
	for name, value := range object {
		if value == nil || passing.MatchString(bare(name)) {
			continue
		}
		at := member(path, name)
		text, isText := value.(string)
		if !isText {
			data, _ := json.Marshal(value) // it was decoded from JSON
			text = string(data)
		}
		if inner, ok := asObject(text); ok {
			flatten(setting, at, inner)
		} else {
			setting[at] = text
		}
	}
}

func asObject(text string) (object map[string]any, ok bool) {
	if !strings.HasPrefix(text, "{") || !json.Valid([]byte(text)) {
		return nil, false
	}
	dec := json.NewDecoder(strings.NewReader(text))
	dec.UseNumber() // a float64 would take two long IDs for one
	err := dec.Decode(&object)
	return object, err == nil
}
