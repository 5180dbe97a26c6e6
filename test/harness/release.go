package harness

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/soapgate/soapgate/internal/testenv"
)

const firstRelease = "dca804f"

// FirstRelease builds the first release from the repository's history, and returns the binary's path.
func FirstRelease(t testing.TB) string {
	testenv.Slow(t)
	dir := t.TempDir()
	archive := filepath.Join(dir, "source.tar")
	git := testenv.Program(t, "git", "git")
	out, err := exec.Command(git, "-C", Root(), "archive", "-o", archive, firstRelease).CombinedOutput()
	if err != nil {
		testenv.Missing(t, "the commit %s in the repository's history: %s", firstRelease, out)
	}
	for _, args := range [][]string{
		{"tar", "-xf", archive, "-C", dir},
		{"go", "build", "-C", dir, "-trimpath", "-buildvcs=false", "-o", "released", "./cmd/soapgate"},
	} {
		if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", args[0], err, out)
		}
	}
	return filepath.Join(dir, "released")
}
