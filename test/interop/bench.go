package interop

import (
	"os/exec"
	"testing"
)

// BenchmarkPeer returns the command that runs testdata/bench/Peer.java. Unlike
// the tests' peers it has the optimising compiler, and the collector with the
// best throughput.
func BenchmarkPeer(t testing.TB, heap string, args ...string) *exec.Cmd {
	t.Helper()
	classpath := shared("bench", func() string {
		dir, jars := workDir(t, "bench/Peer.java", "bench/orders.wsdl", "cxf/Keys.java"), mavenClasspath(t, "bench")
		javac(t, dir, jars)
		return dir + ":" + jars
	})
	cmd := exec.Command("java", append([]string{"-XX:+UseParallelGC", "-Xmx" + heap, "-Dfile.encoding=UTF-8", "-cp", classpath, "Peer"}, args...)...)
	cmd.Dir = t.TempDir()
	return cmd
}
