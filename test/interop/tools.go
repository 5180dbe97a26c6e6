package interop

import (
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/soapgate/soapgate/internal/testenv"
	"github.com/soapgate/soapgate/test/harness"
)

const gsoapHome = "/usr/share/gsoap"

// Require ends a test unless interop tests were asked for.
func Require(t testing.TB) {
	t.Helper()
	if os.Getenv("SOAPGATE_TEST_INTEROP") != "1" {
		testenv.Missing(t, "third-party peers: run .ci/install and set SOAPGATE_TEST_INTEROP=1")
	}
}

// requireFile returns path, which a Debian package installs.
func requireFile(t testing.TB, path, debianPackage string) string {
	t.Helper()
	if _, err := os.Stat(path); err != nil {
		testenv.Missing(t, "%s (Debian: %s)", path, debianPackage)
	}
	return path
}

// installed returns a path in the folder where .ci/install keeps what it got
// from Maven and npm.
func installed(t testing.TB, name string) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(cache, "soapgate-ci", name)
	if _, err := os.Stat(path); err != nil {
		testenv.Missing(t, "%s: run .ci/install", path)
	}
	return path
}

// mavenClasspath returns the jars that testdata/project/pom.xml names.
func mavenClasspath(t testing.TB, project string) string {
	t.Helper()
	classpath, err := os.ReadFile(installed(t, project+"/classpath"))
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(classpath))
}

// workDir returns a new folder with copies of some testdata files. It lasts as
// long as the test process, so that tests can share what is built there.
func workDir(t testing.TB, sources ...string) string {
	t.Helper()
	Require(t)
	dir, err := os.MkdirTemp(harness.Scratch(t), "peer-")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range sources {
		writeFile(t, filepath.Join(dir, path.Base(name)), source(t, name))
	}
	return dir
}

var builds sync.Map // of *build, by key

type build struct {
	mu     sync.Mutex
	result string
}

// shared runs a build once for all tests. If it fails, the next test tries again.
func shared(key string, run func() string) string {
	entry, _ := builds.LoadOrStore(key, new(build))
	b := entry.(*build)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.result == "" {
		b.result = run()
	}
	return b.result
}

var loopbackURL = regexp.MustCompile(`http://127\.0\.0\.1:\d+/[^"'?<]*`)

// generated is shared for what a stack makes from the WSDL at a URL.
func generated(t testing.TB, stack, wsdl string, run func() string) string {
	t.Helper()
	return shared(stack+loopbackURL.ReplaceAllString(harness.Get(t, wsdl).Body, ""), run)
}

// run runs a program in dir, and returns its standard output.
func run(t testing.TB, dir string, argv ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 3*harness.Patience)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "WSIMPORT_OPTS="+strings.Join(jvmFlags(), " ")), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%.2000s%.4000s", filepath.Base(argv[0]), err, out, &stderr)
	}
	return string(out)
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// jvmFlags favour a quick start over top speed.
func jvmFlags() []string {
	return []string{
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xms128m", "-Xshare:auto", "-XX:-UsePerfData", "-Dfile.encoding=UTF-8",
		"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote", "-XX:-PrintWarnings",
	}
}

func java(t testing.TB, classpath string, args ...string) []string {
	t.Helper()
	return slices.Concat([]string{testenv.Program(t, "java", "default-jdk-headless")}, jvmFlags(), []string{"-cp", classpath}, args)
}

// javac compiles the drivers in dir, and the generated classes that they use.
func javac(t testing.TB, dir, classpath string) {
	t.Helper()
	argv := []string{testenv.Program(t, "javac", "default-jdk-headless"), "-encoding", "UTF-8", "-proc:none", "-cp", classpath}
	for _, flag := range jvmFlags() {
		argv = append(argv, "-J"+flag)
	}
	_ = filepath.WalkDir(dir, func(file string, _ fs.DirEntry, _ error) error { // javac reports what is missing
		if strings.HasSuffix(file, ".java") {
			argv = append(argv, file)
		}
		return nil
	})
	run(t, dir, argv...)
}

// buildCXF generates stubs with WSDLToJava, compiles sources against them, and
// returns the classpath.
func buildCXF(t testing.TB, wsdl string, sources ...string) string {
	t.Helper()
	dir := workDir(t, sources...)
	jars := mavenClasspath(t, "cxf")
	run(t, dir, java(t, jars, "org.apache.cxf.tools.wsdlto.WSDLToJava", "-p", "orders", "-encoding", "UTF-8", "-d", ".", wsdl)...)
	javac(t, dir, jars)
	return dir + string(os.PathListSeparator) + jars
}

// buildWsimport is buildCXF with wsimport, for the runtime in jars.
func buildWsimport(t testing.TB, wsdl, jars string, sources ...string) string {
	t.Helper()
	dir := workDir(t, sources...)
	run(t, dir, testenv.Program(t, "wsimport", "jaxws"), "-extension", "-Xnocompile", "-encoding", "UTF-8", "-p", "orders", "-d", ".", wsdl)
	javac(t, dir, jars)
	return dir + string(os.PathListSeparator) + jars
}

// buildGSOAP generates stubs with wsdl2h and soapcpp2, compiles "client" or
// "service" against them, and returns the program.
func buildGSOAP(t testing.TB, wsdl, role string) string {
	t.Helper()
	dir := workDir(t, "gsoap/"+role+".c")
	requireFile(t, "/usr/include/stdsoap2.h", "libgsoap-dev")
	read := func(path string) string { return readFile(t, path) }
	writeFile(t, filepath.Join(dir, "typemap.dat"), read(requireFile(t, gsoapHome+"/WS/typemap.dat", "gsoap"))+source(t, "gsoap/typemap.dat"))
	run(t, dir, testenv.Program(t, "wsdl2h", "gsoap"), "-c", "-t", "typemap.dat", "-o", "orders.h", wsdl)
	// The drivers always link the WS-RM plugin; wsdl2h imports it only for a policy.
	if header := read(filepath.Join(dir, "orders.h")); !strings.Contains(header, "\n#import \"wsrm") {
		writeFile(t, filepath.Join(dir, "orders.h"), header+"\n#import \"wsrm.h\"\n")
	}
	run(t, dir, testenv.Program(t, "soapcpp2", "gsoap"), "-c", "-a", "-L", "-w", "-x", "-I"+gsoapHome+"/import:"+gsoapHome, "orders.h")
	// soapcpp2 names the namespace table after each binding; they are all alike.
	tables, _ := filepath.Glob(filepath.Join(dir, "Soap*.nsmap")) // fails only on a bad pattern
	if len(tables) == 0 {
		t.Fatalf("gSOAP found no binding in %s", wsdl)
	}
	writeFile(t, filepath.Join(dir, "orders.nsmap"), read(tables[0]))

	// For February 2005, the header of gSOAP 2.8.124's plugin contradicts its code.
	writeFile(t, filepath.Join(dir, "wsrmapi.c"), read(gsoapHome+"/plugin/wsrmapi.c"))
	writeFile(t, filepath.Join(dir, "wsrmapi.h"),
		strings.Replace(read(gsoapHome+"/plugin/wsrmapi.h"), "TerminateSequenceType *res", "TerminateSequenceResponseType *res", 1))

	// The -D flags must match those that libgsoap was built with.
	argv := []string{
		testenv.Program(t, "gcc", "gcc"), "-DWITH_IPV6", "-DWITH_DOM", "-I.", "-I" + gsoapHome + "/plugin", "-o", role,
		role + ".c", "soapC.c", "soapClient.c",
		gsoapHome + "/plugin/wsaapi.c", "wsrmapi.c", gsoapHome + "/custom/duration.c",
	}
	if role == "service" {
		argv = append(argv, "soapServer.c")
	}
	run(t, dir, append(argv, "-lgsoap", "-lpthread", "-lm")...)
	return filepath.Join(dir, role)
}
