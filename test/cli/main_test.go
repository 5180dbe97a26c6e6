// Package cli_test drives the commands of the real binary, and follows the
// tutorial, the examples and the demo as they are written.
package cli_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/soapgate/soapgate/test/harness"
)

func TestMain(m *testing.M) {
	for _, name := range []string{"SOAPGATE_CONFIG", "SOAPGATE_ADMIN_URL", "SOAPGATE_ADMIN_TOKEN"} {
		_ = os.Unsetenv(name) // they may lead to the developer's own gateway
	}
	harness.Main(m)
}

// expect checks a command's exit code, and that its output has each text.
func expect(t *testing.T, r harness.Result, code int, texts ...string) harness.Result {
	t.Helper()
	output := r.Stdout + r.Stderr
	if r.ExitCode != code {
		t.Fatalf("exit code %d, want %d:\n%s", r.ExitCode, code, output)
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("the output lacks %q:\n%s", text, output)
		}
	}
	return r
}

// folder is a working directory for commands.
type folder struct {
	t   *testing.T
	dir string
}

func newFolder(t *testing.T) folder { return folder{t, t.TempDir()} }

func (f folder) run(args ...string) harness.Result {
	f.t.Helper()
	return harness.Command{Dir: f.dir, Args: args}.Run(f.t)
}

func (f folder) write(name, content string) {
	f.t.Helper()
	if err := os.WriteFile(filepath.Join(f.dir, name), []byte(content), 0o600); err != nil {
		f.t.Fatal(err)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func sampleWSDL(t *testing.T) string {
	return read(t, harness.Root(), "internal/demo/files/orders.wsdl")
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}
