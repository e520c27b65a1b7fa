// Package rie runs a function's real binary under AWS's Lambda Runtime Interface Emulator.
package rie

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/lambdaidem/toolkit/internal/rig"
)

// Config describes a function.
type Config struct {
	Binary  string        // from Build
	Env     []string      // NAME=value; nothing is inherited, and the last of a name wins
	Timeout time.Duration // in whole seconds; default 30
}

// Build compiles a main package of any module, named by its folder under [rig.Root], and returns the binary's path.
// The flags are for go build.
func Build(t rig.TB, dir string, flags ...string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "bootstrap")
	cmd := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-ldflags=-s", "-o", binary)
	cmd.Args = append(cmd.Args, flags...)
	cmd.Dir = filepath.Join(rig.Root(t), dir)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("build %s: %v\n%s", dir, err, out)
	}
	return binary
}

// Function is one execution environment. Like Lambda's, it takes one invocation at a time.
type Function struct {
	dir, url string
}

// Start starts the emulator, which starts the function's process on the first Invoke. Both are
// stopped when the test ends; if it failed, the end of their output is logged.
func Start(t rig.TB, c Config) *Function {
	t.Helper()
	if c.Timeout == 0 {
		c.Timeout = 30 * time.Second
	}
	addr := rig.FreeAddr(t)
	f := &Function{dir: t.TempDir(), url: "http://" + addr + "/2015-03-31/functions/function/invocations"}
	log, err := os.Create(filepath.Join(f.dir, "log"))
	rig.Must(t, err)
	defer log.Close()

	// The emulator does not say which process it started, so the process notes its own ID.
	launcher := filepath.Join(f.dir, "launch")
	rig.Must(t, os.WriteFile(launcher, []byte("echo $$ >pid\nexec \"$1\"\n"), 0o600))
	cmd := exec.Command(rig.Program(t, "aws-lambda-rie"), "--log-level=error",
		"--runtime-interface-emulator-address="+addr, "--runtime-api-address="+rig.FreeAddr(t),
		"/bin/sh", launcher, c.Binary)
	cmd.Dir, cmd.Stdout, cmd.Stderr = f.dir, log, log
	cmd.Env = append([]string{fmt.Sprintf("AWS_LAMBDA_FUNCTION_TIMEOUT=%.0f", c.Timeout.Seconds())}, c.Env...)
	rig.Must(t, cmd.Start())
	t.Cleanup(func() {
		// On SIGTERM the emulator ends the function's process too.
		_ = cmd.Process.Signal(syscall.SIGTERM)
		defer time.AfterFunc(5*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Wait()
		if out := f.Log(); t.Failed() {
			t.Logf("the function's output ends:\n%s", out[max(0, len(out)-4000):])
		}
	})

	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			conn.Close()
			return f
		}
		if time.Now().After(deadline) {
			t.Fatalf("the emulator did not start: %v", err)
		}
	}
}

// Error is an invocation that failed: the handler returned an error, or the process died
// (Type "Runtime.ExitError") or ran out of time ("Sandbox.Timedout").
type Error struct {
	Type    string `json:"errorType"`
	Message string `json:"errorMessage"`
}

func (e *Error) Error() string { return e.Type + ": " + e.Message }

// Invoke sends event as JSON and decodes the function's answer into out, unless that is nil.
// A failed invocation is an *Error; any other error is the rig's own.
func (f *Function) Invoke(ctx context.Context, event, out any) error {
	var payload bytes.Buffer
	encoder := json.NewEncoder(&payload)
	encoder.SetEscapeHTML(false) // which would take an event of the largest size past the limit
	if err := encoder.Encode(event); err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, f.url, &payload)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return err
	}

	// The emulator sends no X-Amz-Function-Error header, so a failure shows only in the body.
	var failure Error
	switch {
	case bytes.HasPrefix(body, []byte("Task timed out")):
		return f.died("Sandbox.Timedout", body)
	case resp.StatusCode == http.StatusBadGateway:
		return f.died("Runtime.ExitError", body)
	case json.Unmarshal(body, &failure) == nil && failure.Type != "":
		return &failure
	case resp.StatusCode != http.StatusOK:
		return fmt.Errorf("the emulator answered %s: %s", resp.Status, body)
	case out == nil:
		return nil
	}
	return json.Unmarshal(body, out)
}

// died forgets the process's ID, which the system may now give to another.
func (f *Function) died(kind string, body []byte) error {
	_ = os.Remove(filepath.Join(f.dir, "pid"))
	return &Error{Type: kind, Message: string(body)}
}

// Kill sends SIGKILL to the function's process. An invocation in flight fails, and the next one
// starts a new process, as on Lambda. It is an error if no process is running.
func (f *Function) Kill() error {
	pid, err := f.pid()
	if err != nil {
		return fmt.Errorf("no process to kill: %w", err)
	}
	return errors.Join(os.Remove(filepath.Join(f.dir, "pid")), syscall.Kill(pid, syscall.SIGKILL))
}

// PeakMemory returns the most bytes that the function's process has had resident. It needs Linux.
func (f *Function) PeakMemory() (int, error) {
	pid, err := f.pid()
	if err != nil {
		return 0, err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	var kibibytes int
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(line, &kibibytes)
	return kibibytes << 10, err
}

func (f *Function) pid() (int, error) {
	text, err := os.ReadFile(filepath.Join(f.dir, "pid"))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(text)))
}

// Log returns all that the function and the emulator have printed.
func (f *Function) Log() string {
	out, _ := os.ReadFile(filepath.Join(f.dir, "log"))
	return string(out)
}
