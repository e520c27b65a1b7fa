// Package rig connects tests to the local stack that localstack/stack.sh starts.
//
// Tests learn of the stack only through environment variables, so the same tests run on
// LocalStack and on the native stand-ins. The subpackages deploy template.yaml (stack), run a
// function's real binary (rie), feed it from a queue (poller) and kill it while it works (crash).
package rig

import (
	"context"
	"crypto/rand"
	"net"
	"os"
	"os/exec"
	"strings"
)

// Module is the path of the root module.
const Module = "github.com/lambdaidem/toolkit"

// TB is the part of testing.TB that the rig uses, so that a benchmark program can use it too.
type TB interface {
	Helper()
	Context() context.Context
	Cleanup(func())
	TempDir() string
	Failed() bool
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
}

// Need returns an environment variable that the stack exports. If it is empty the test is
// skipped, except in CI and under `make test`, where it fails.
func Need(t TB, name string) string {
	t.Helper()
	value := os.Getenv(name)
	if value == "" {
		stop := t.Skipf
		if os.Getenv("CI") != "" || os.Getenv("LAMBDAIDEM_REQUIRE_STACK") != "" {
			stop = t.Fatalf
		}
		stop("%s is not set: run `make test`, or see docs/internals/local-stack.md", name)
	}
	return value
}

// Program returns the path of a program that the stack puts on PATH, such as redis-server.
// If it is missing the test is skipped, except in CI, where it fails. (A stack on Docker has the
// server programs only if micromamba is installed too.)
func Program(t TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		stop := t.Skipf
		if os.Getenv("CI") != "" {
			stop = t.Fatalf
		}
		stop("%v: install micromamba and run `make test`", err)
	}
	return path
}

// Name returns prefix with a random lower-case suffix, so that tests can share one stack.
func Name(prefix string) string {
	return prefix + "_" + strings.ToLower(rand.Text()[:12])
}

// FreeAddr returns a loopback host:port that was free a moment ago.
func FreeAddr(t TB) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatalf("find a free port: %v", err)
	}
	defer l.Close()
	return l.Addr().String()
}

// Root returns the folder of the root module, from whichever of the project's modules it is called.
func Root(t TB) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", Module).Output()
	if err != nil {
		t.Fatalf("find the root module: %v", err)
	}
	return strings.TrimSpace(string(out))
}

// Must stops the test if err is not nil.
func Must(t TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
