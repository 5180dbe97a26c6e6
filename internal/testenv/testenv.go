// Package testenv finds what tests need beyond Go: programs, Postgres and the
// official schemas. A test that lacks one skips and says why; where
// SOAPGATE_TEST_STRICT is set, as in CI, it fails instead.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Missing ends a test that lacks something, described by format and args.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("SOAPGATE_TEST_STRICT") != "" {
		t.Fatalf("needs "+format, args...)
	}
	t.Skipf("needs "+format, args...)
}

// Slow skips a test that takes much time or memory, unless such tests are asked for.
func Slow(t testing.TB) {
	t.Helper()
	if os.Getenv("SOAPGATE_TEST_SLOW") == "" {
		Missing(t, "SOAPGATE_TEST_SLOW=1, since it is slow")
	}
}

// Program returns the path of a program, which Debian ships in debianPackage.
func Program(t testing.TB, name, debianPackage string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "%s on PATH (Debian: %s)", name, debianPackage)
	}
	return path
}

// Root is the repository's folder. It is found at start, since a test may change
// the working directory.
var Root = moduleRoot()

func moduleRoot() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}
