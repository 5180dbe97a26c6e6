package harness

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/soapgate/soapgate/internal/testenv"
)

// A Postgres is a server of the test's own, which it may crash.
type Postgres struct {
	URL string // goes into Options.Database

	t        testing.TB
	dir      string
	settings []string
	process  *Process
}

// PostgresProgram finds one of Postgres's programs, which Debian keeps off PATH.
func PostgresProgram(t testing.TB, name string) string {
	t.Helper()
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name); len(found) > 0 {
		return found[len(found)-1]
	}
	return testenv.Program(t, name, "postgresql")
}

// StartPostgres makes a cluster and starts it. A setting is NAME=value.
func StartPostgres(t testing.TB, settings ...string) *Postgres {
	t.Helper()
	testenv.Slow(t)
	p := newPostgres(t, settings)
	initdb := Unprivileged(t, p.dir, PostgresProgram(t, "initdb"), "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
	if out, err := initdb.CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	p.Start()
	return p
}

func newPostgres(t testing.TB, settings []string) *Postgres {
	address := Address(t)
	_, port, _ := net.SplitHostPort(address)
	return &Postgres{
		URL: "postgres://postgres@" + address + "/postgres", t: t, dir: OpenDir(t),
		settings: append([]string{"listen_addresses=127.0.0.1", "port=" + port, "unix_socket_directories="}, settings...),
	}
}

// StartStandby starts a synchronous standby of p: no commit succeeds without it,
// on p, or on the standby after its promotion until another follows that.
func (p *Postgres) StartStandby() *Postgres {
	p.t.Helper()
	testenv.Execute(p.t, p.URL, "ALTER SYSTEM SET synchronous_standby_names = '*'")
	testenv.Execute(p.t, p.URL, "SELECT pg_reload_conf()")
	standby := newPostgres(p.t, nil)
	standby.Follow(p)
	return standby
}

// Follow makes p, which is not running, a new standby of primary.
func (p *Postgres) Follow(primary *Postgres) {
	p.t.Helper()
	if err := os.RemoveAll(filepath.Join(p.dir, "data")); err != nil {
		p.t.Fatal(err)
	}
	backup := Unprivileged(p.t, p.dir, PostgresProgram(p.t, "pg_basebackup"),
		"-d", primary.URL, "-D", "data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
	if out, err := backup.CombinedOutput(); err != nil {
		p.t.Fatalf("pg_basebackup: %v\n%s", err, out)
	}
	p.launch()
	p.process.WaitOutput("started streaming WAL")
	p.process.WaitOutput("ready to accept read")
}

// Promote makes a standby the primary.
func (p *Postgres) Promote() {
	p.t.Helper()
	testenv.Execute(p.t, p.URL, "SELECT pg_promote()")
}

// Start waits until the server has recovered.
func (p *Postgres) Start() {
	p.t.Helper()
	p.launch()
	p.process.WaitOutput("ready to accept connections")
}

func (p *Postgres) launch() {
	args := []string{"-D", "data"}
	for _, setting := range p.settings {
		args = append(args, "-c", setting)
	}
	p.process = StartProcess(p.t, Unprivileged(p.t, p.dir, PostgresProgram(p.t, "postgres"), args...))
	p.t.Cleanup(p.Crash) // SIGKILL would leave its shared memory behind
}

// Crash is Postgres's immediate stop, with no checkpoint.
func (p *Postgres) Crash() {
	if !p.process.Exited() {
		p.process.Signal(syscall.SIGQUIT)
		p.process.Wait(Patience)
	}
}

// Process returns the server's first process.
func (p *Postgres) Process() *Process { return p.process }

// OpenDir is t.TempDir for a program that runs as another user.
func OpenDir(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	if err := errors.Join(os.Chmod(filepath.Dir(dir), 0o755), os.Chmod(dir, 0o777)); err != nil {
		t.Fatal(err)
	}
	return dir
}

// Unprivileged returns a command that runs in dir, and not as root.
func Unprivileged(t testing.TB, dir, program string, args ...string) *exec.Cmd {
	t.Helper()
	if os.Geteuid() == 0 {
		args = append([]string{"--reuid=65534", "--regid=65534", "--clear-groups", "--pdeathsig=keep", program}, args...)
		program = testenv.Program(t, "setpriv", "util-linux")
	}
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	return cmd
}
