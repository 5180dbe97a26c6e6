package crash

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/soapgate/soapgate/internal/testenv"
	"github.com/soapgate/soapgate/test/harness"
)

// mutant builds soapgate with some text of one file replaced, which compiles most of it again.
func mutant(t *testing.T, file string, changes ...string) string {
	testenv.Slow(t)
	dir, path := t.TempDir(), filepath.Join(harness.Root(), file)
	source, err := os.ReadFile(path)
	for i := 0; i < len(changes) && err == nil; i += 2 {
		if !bytes.Contains(source, []byte(changes[i])) {
			t.Fatalf("%s no longer has %q", file, changes[i])
		}
		source = bytes.Replace(source, []byte(changes[i]), []byte(changes[i+1]), 1)
	}
	err = errors.Join(err, os.WriteFile(dir+"/mutant.go", source, 0o600),
		os.WriteFile(dir+"/overlay", fmt.Appendf(nil, `{"Replace": {%q: %q}}`, path, dir+"/mutant.go"), 0o600))
	out, failure := exec.Command("go", "build", "-C", harness.Root(), "-buildvcs=false", "-ldflags=-w",
		"-overlay", dir+"/overlay", "-o", dir, "./cmd/soapgate").CombinedOutput()
	if err = errors.Join(err, failure); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return dir + "/soapgate"
}

func wantCaught(t *testing.T, violations []string, pattern string) {
	t.Log(violations)
	if !slices.ContainsFunc(violations, regexp.MustCompile(pattern).MatchString) {
		t.Errorf("no violation matches %q", pattern)
	}
}

func TestAcknowledgingBeforeTheCommitIsCaught(t *testing.T) {
	t.Parallel()
	binary := mutant(t, "storage/commit.go",
		"st.done <- nil", "select { case st.done <- nil: default: }",
		`st.done <- fmt.Errorf("storage: commit: %w", err)`, "select { case st.done <- err: default: }",
		"err = tx.db.commit()", `for _, st := range batch {
			if len(st.reads.Messages) > 0 && st.reads.Messages[0].Route == "lane" { select { case st.done <- nil: default: } }
		}
		err = tx.db.commit()`)
	brief := fault{"failed writes", true, func(r *run, node int) {
		r.limit(exec.Command, r.nodes[node].Process().PID(), "1")
		r.last(time.Second)
		r.limit(exec.Command, r.nodes[node].Process().PID(), "unlimited")
	}}
	wantCaught(t, start(t, setup{binary: binary}).harm([]fault{brief}, 5, 0), "lane/.* loss")
}

func TestSkippingTheFencingCheckIsCaught(t *testing.T) {
	t.Parallel()
	binary := mutant(t, "storage/settle.go", " && e.token == d.token", "")
	wantCaught(t, start(t, setup{binary: binary, cluster: true}).harm([]fault{stalePause}, 1, 0), "lane/.* out of order|dead letter")
}

// withoutLock builds soapgate with a function of lock.go returning a key that excludes nobody.
func withoutLock(t *testing.T, key string) string {
	return mutant(t, "storage/lock.go", `"maps"`, `"maps"; "math/rand/v2"`, "return "+key, "return lockKey(rand.Int64()) ^ "+key)
}

func TestDroppingTheOrderingLockIsCaught(t *testing.T) {
	t.Parallel()
	binary := withoutLock(t, `keyOf("lane"`)
	wantCaught(t, start(t, setup{binary: binary, cluster: true}).harm([]fault{distantDatabase}, 20, 0), "out of order")
}

func TestDroppingTheDuplicateLockIsCaught(t *testing.T) {
	t.Parallel()
	binary := withoutLock(t, `keyOf("id"`)
	wantCaught(t, start(t, setup{binary: binary, cluster: true}).harm([]fault{distantDatabase}, 20, 0), "twins/.* is a duplicate")
}
