// Package harness runs the real soapgate binary for tests, and supplies what
// stands around it: a recording back end, a lossy link and a raw SOAP caller.
//
// It imports nothing of the product, so a test sees the gateway as a user does.
// A package that uses it hands over its TestMain:
//
//	func TestMain(m *testing.M) { harness.Main(m) }
package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/soapgate/soapgate/internal/testenv"
)

// Patience is how long a wait lasts before it fails the test. It is generous,
// since it only costs time when a test fails anyway.
const Patience = 60 * time.Second

// raceReport opens the race detector's report in a process's standard error.
const raceReport = "WARNING: DATA RACE"

// scratch is set once by Main, before any test runs.
var scratch string

// Main runs the tests, then removes the binary that was built for them.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "soapgate-test-")
	if err != nil {
		fmt.Fprintln(os.Stderr, "harness:", err)
		os.Exit(1)
	}
	scratch = dir
	if coverageDir != "" {
		_ = os.Setenv("GOCOVERDIR", coverageDir) // Every soapgate that a test starts inherits it.
	}
	code := m.Run()
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

// Scratch returns a folder that lasts as long as the test process, for what
// several tests share.
func Scratch(t testing.TB) string {
	t.Helper()
	if scratch == "" {
		t.Fatal("harness: TestMain must call harness.Main")
	}
	return scratch
}

// Race reports whether the tests, and so the binary, have the race detector.
func Race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

var build = sync.OnceValues(func() (string, error) {
	path := filepath.Join(scratch, "soapgate")
	args := []string{"build", "-buildvcs=false", "-ldflags=-w", "-o", path} // Without a debugger's tables, linking is quicker.
	if Race() {
		args = append(args, "-race")
	}
	if coverageDir != "" {
		args = append(args, "-cover", "-tags", "coverage")
	}
	cmd := exec.Command("go", append(args, "github.com/soapgate/soapgate/cmd/soapgate")...)
	cmd.Dir = Root()
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	return path, statSources()
})

// statSources tells go test's result cache that the test depends on the
// binary's sources: the cache follows the files that a test looks at, but not
// those that its child processes read.
func statSources() error {
	const format = `{{if and .Module .Module.Main}}{{$d := .Dir}}{{$d}}
{{range .GoFiles}}{{$d}}/{{.}}
{{end}}{{range .EmbedFiles}}{{$d}}/{{.}}
{{end}}{{.Module.GoMod}}{{end}}`
	cmd := exec.Command("go", "list", "-buildvcs=false", "-deps", "-f", format, "./cmd/soapgate")
	cmd.Dir = Root()
	out, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("go list: %w", err)
	}
	for line := range strings.Lines(string(out)) {
		_, _ = os.Stat(strings.TrimSpace(line))
	}
	return nil
}

// Root returns the folder of the repository.
func Root() string { return testenv.Root }

// Binary returns the path of soapgate. It is built once per test process, with
// the race detector if the tests have it.
func Binary(t testing.TB) string {
	t.Helper()
	Scratch(t)
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// A Command is one run of soapgate that ends by itself.
type Command struct {
	Args  []string
	Dir   string   // default: a new, empty folder
	Env   []string // KEY=value, added to the test's environment
	Stdin string
}

// A Result is what a Command left behind.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// Run runs soapgate with args. An exit code other than 0 does not fail the test.
func Run(t testing.TB, args ...string) Result {
	t.Helper()
	return Command{Args: args}.Run(t)
}

// Run runs the command. An exit code other than 0 does not fail the test.
func (c Command) Run(t testing.TB) Result {
	t.Helper()
	binary := Binary(t)
	ctx, cancel := context.WithTimeout(context.Background(), 3*Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, binary, c.Args...)
	if cmd.Dir = c.Dir; c.Dir == "" {
		cmd.Dir = t.TempDir()
	}
	var stdout, stderr bytes.Buffer
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = environment(c.Env), strings.NewReader(c.Stdin), &stdout, &stderr
	dieWithParent(cmd)
	var exit *exec.ExitError
	if err := cmd.Run(); ctx.Err() != nil || err != nil && !errors.As(err, &exit) {
		t.Fatalf("soapgate %s: %v\n%s%s", strings.Join(c.Args, " "), errors.Join(err, ctx.Err()), &stdout, &stderr)
	}
	if strings.Contains(stderr.String(), raceReport) {
		t.Errorf("soapgate %s:\n%s", strings.Join(c.Args, " "), &stderr)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: cmd.ProcessState.ExitCode()}
}

func environment(extra []string) []string {
	// By default the race detector sleeps for a second at exit.
	return slices.Concat(os.Environ(), []string{"GORACE=atexit_sleep_ms=0"}, extra)
}

// EachDatabase runs test as the subtests "sqlite" and "postgres". The database
// that it gets goes into Options.Database.
func EachDatabase(t *testing.T, test func(t *testing.T, database string)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, "") })
	t.Run("postgres", func(t *testing.T) { test(t, testenv.Postgres(t)) })
}

// Eventually waits until condition holds, and fails the test after Patience.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	EventuallyWithin(t, Patience, what, condition)
}

// EventuallyWithin is Eventually for what may need longer than Patience.
func EventuallyWithin(t testing.TB, limit time.Duration, what string, condition func() bool) {
	t.Helper()
	if !poll(limit, condition) {
		t.Fatalf("waited %v for %s", limit, what)
	}
}

func poll(limit time.Duration, condition func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; !condition(); pause = min(2*pause, 25*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
