package main

import (
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/lambdaidem/toolkit/internal/rig"
)

// onStack points the command at the local stack, with dummy credentials.
func onStack(t testing.TB) {
	t.Helper()
	isolate(t)
	for _, pair := range rig.Environ(t) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

// isolate hides the developer's own AWS settings.
func isolate(t testing.TB) {
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_SESSION_TOKEN": "", "AWS_PROFILE": "", "AWS_REGION": rig.Region,
		"AWS_CONFIG_FILE": t.TempDir() + "/none", "AWS_SHARED_CREDENTIALS_FILE": t.TempDir() + "/none", "AWS_EC2_METADATA_DISABLED": "true",
		"IDEMPOTENCY_TABLE": "", "LAMBDAIDEM_BEARER": "",
	} {
		t.Setenv(name, value)
	}
}

type outcome struct {
	t              testing.TB
	stdout, stderr string
}

// command runs the program with nobody at the keyboard, and checks its exit code.
func command(t testing.TB, want int, args ...string) outcome {
	t.Helper()
	return interactive(t, strings.NewReader(""), want, args...)
}

func interactive(t testing.TB, stdin io.Reader, want int, args ...string) outcome {
	t.Helper()
	var stdout, stderr strings.Builder
	if got := run(&app{ctx: t.Context(), stdin: stdin, stdout: &stdout, stderr: &stderr}, args); got != want {
		t.Fatalf("%q exited with %d, want %d\n%s%s", args, got, want, &stdout, &stderr)
	}
	return outcome{t, stdout.String(), stderr.String()}
}

func (o outcome) says(texts ...string) {
	o.t.Helper()
	for _, text := range texts {
		if !strings.Contains(o.stdout+o.stderr, text) {
			o.t.Errorf("want %q in\n%s%s", text, o.stdout, o.stderr)
		}
	}
}

func decode[T any](o outcome) (value T) {
	o.t.Helper()
	rig.Must(o.t, json.Unmarshal([]byte(o.stdout), &value))
	return value
}

func TestEveryCommandHasHelp(t *testing.T) {
	command(t, exitYes).says("Exit codes")
	for _, name := range []string{"list", "inspect", "retry", "forget", "id", "doctor", "canary"} {
		command(t, exitYes, name, "--help").says("Usage: lambdaidem "+name, "--json")
	}
}

func TestWrongUsageNamesTheCause(t *testing.T) {
	isolate(t)
	t.Setenv("AWS_ENDPOINT_URL", "http://"+rig.FreeAddr(t))
	id, url := "g#"+strings.Repeat("0", 64), "http://"+rig.FreeAddr(t)
	for cause, args := range map[string][]string{
		"unexpected argument":    {"frobnicate"},
		"--guard and --key":      {"inspect", "-t", "table", "--key", "k"},
		"64 hex digits":          {"forget", "-t", "table", "order-17"},
		"not both":               {"inspect", "-t", "table", id, "--tenant", "t"},
		"the key is empty":       {"inspect", "-t", "table", "-g", "g", "-k", ""},
		"--table":                {"inspect", id},
		"two attributes":         {"list", "-t", "table", "--sort-key", "id"},
		"--limit":                {"list", "-t", "table", "--limit=-1"},
		"with its zone":          {"list", "-t", "table", "--since", "2026-01-31 09:00"},
		"name a record":          {"retry", "-t", "table", "-g", "g", "--yes"},
		"a filter needs --guard": {"retry", "-t", "table", "-g", "", "--code", "bug"},
		"and --code or --status": {"retry", "-t", "table", "-g", "g", "--since", "1h"},
		"record or a filter":     {"retry", "-t", "table", id, "--code", "bug"},
		"failed or in-doubt":     {"retry", "-t", "table", "-g", "g", "--status", "any"},
		"must be one of":         {"list", "-t", "table", "--status", "broken"},
		"--function":             {"doctor"},
		"https://":               {"canary", "example/payments"},
		"Name: value":            {"canary", url, "-H", "nonsense"},
		"canary makes new":       {"canary", url, "-H", "idempotency-key: k"},
		"--changed-data":         {"canary", url, "-d", "plain text"},
		"must differ":            {"canary", url, "-d", "a", "--changed-data", "a"},
		"no such file":           {"canary", url, "-d", "@" + t.TempDir() + "/none"},
		"only one of":            {"canary", url, "--sigv4", "--bearer", "b"},
		"--concurrency must":     {"canary", url, "--concurrency", "1"},
	} {
		command(t, exitUsage, args...).says(cause)
	}
}
