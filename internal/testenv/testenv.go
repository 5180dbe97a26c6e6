// Package testenv finds what tests need beyond Go: programs, Postgres and the
// official schemas. A test that lacks one skips and says why; where
// SOAPGATE_TEST_STRICT is set, as in CI, it fails instead.
package testenv

import (
	"os"
	"os/exec"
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

// Program returns the path of a program, which Debian ships in debianPackage.
func Program(t testing.TB, name, debianPackage string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "%s on PATH (Debian: %s)", name, debianPackage)
	}
	return path
}
