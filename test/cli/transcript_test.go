package cli_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/soapgate/soapgate/internal/testenv"
	"github.com/soapgate/soapgate/test/harness"
)

func TestTutorial(t *testing.T) {
	t.Parallel()
	newReader(t).follow(t, read(t, harness.Root(), "docs/tutorial.md"))
}

func TestPatterns(t *testing.T) {
	testenv.Program(t, "curl", "curl")
	followWithConfiguration(t, "docs/patterns.md")
}

func TestSecurityPage(t *testing.T) { followWithConfiguration(t, "docs/security.md") }

func TestReliableMessagingPage(t *testing.T) {
	followWithConfiguration(t, "docs/reliable-messaging.md")
}

// followWithConfiguration runs a page's console blocks, with its first YAML block as soapgate.yaml.
func followWithConfiguration(t *testing.T, name string) {
	t.Parallel()
	r, page := newReader(t), read(t, harness.Root(), name)
	r.write("soapgate.yaml", regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(page)[1])
	r.write("order.xml", read(t, harness.Root(), "examples/messages/order.xml"))
	r.follow(t, page)
}

func TestExamples(t *testing.T) {
	t.Parallel()
	examples := filepath.Join(harness.Root(), "examples")
	r := newReader(t)
	page := read(t, examples, "README.md")
	for _, pattern := range []string{"*.yaml", "messages/*"} {
		files, _ := filepath.Glob(filepath.Join(examples, pattern))
		for _, file := range files {
			name, _ := filepath.Rel(examples, file)
			if !strings.Contains(page, " "+name) {
				t.Errorf("no command in examples/README.md uses %s", name)
			}
			if err := os.MkdirAll(filepath.Join(r.dir, filepath.Dir(name)), 0o700); err != nil {
				t.Fatal(err)
			}
			r.write(name, read(t, file))
		}
	}
	plain, postgres, _ := strings.Cut(page, "\n## Postgres\n")
	r.follow(t, plain)
	t.Run("postgres", func(t *testing.T) {
		r.env = append(r.env, "DATABASE_URL="+testenv.Postgres(t), "SOAPGATE_ADMIN_TOKEN=the-token-of-this-test")
		r.follow(t, postgres)
	})
}

// reader types a page's console blocks into a shell, and compares what comes
// out. Only the ports are changed, to ones that the test has reserved.
type reader struct {
	folder
	env       []string
	ports     *strings.Replacer
	terminals map[string]*harness.Process
}

func newReader(t *testing.T) *reader {
	testenv.Program(t, "sh", "dash")
	return &reader{
		folder: newFolder(t), env: shellEnv(t), terminals: map[string]*harness.Process{},
		ports: strings.NewReplacer("127.0.0.1:8080", harness.Address(t), "127.0.0.1:8081", harness.Address(t), "127.0.0.1:9000", harness.Address(t)),
	}
}

// shellEnv has soapgate installed.
func shellEnv(t *testing.T) []string {
	return append(os.Environ(), "GORACE=atexit_sleep_ms=0", "PATH="+filepath.Dir(harness.Binary(t))+string(os.PathListSeparator)+os.Getenv("PATH"))
}

func shell(dir string, env []string, line string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-c", line)
	cmd.Dir, cmd.Env, cmd.WaitDelay = dir, env, time.Second
	out, err := cmd.CombinedOutput()
	return string(out), err
}

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	prompt       = regexp.MustCompile(`(?m)^([a-z]*)\$ (.*)\n`)
	spaces       = regexp.MustCompile(` +`)
	// looksOnly matches the commands that may be repeated until delivery catches up.
	looksOnly = regexp.MustCompile(`^soapgate (messages|dead-letters$|pull \$)`)
)

func (r *reader) follow(t *testing.T, page string) {
	blocks := consoleBlock.FindAllStringSubmatch(r.ports.Replace(page), -1)
	if len(blocks) == 0 {
		t.Fatal("the page has no console blocks")
	}
	for _, block := range blocks {
		outputs := prompt.Split(block[1], -1)[1:]
		for i, typed := range prompt.FindAllStringSubmatch(block[1], -1) {
			r.movePorts(t)
			if terminal, line := typed[1], typed[2]; terminal == "" {
				r.command(t, line, outputs[i])
			} else {
				r.inTerminal(t, terminal, line, outputs[i])
			}
		}
	}
}

// movePorts changes the ports in configurations, which init may just have written.
func (r *reader) movePorts(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(r.dir, "*.yaml"))
	for _, file := range files {
		r.write(filepath.Base(file), r.ports.Replace(read(t, file)))
	}
}

// pattern matches the text of a page, in which … is anything within a line.
func pattern(text string) string {
	text = regexp.QuoteMeta(strings.TrimSpace(text))
	return strings.ReplaceAll(spaces.ReplaceAllString(text, " +"), "…", ".*")
}

func (r *reader) command(t *testing.T, line, want string) {
	expected := regexp.MustCompile("^" + pattern(want) + "$")
	for deadline := time.Now().Add(harness.Patience); ; time.Sleep(25 * time.Millisecond) {
		got, err := shell(r.dir, r.env, line)
		if strings.HasPrefix(line, "soapgate init") { // it names the default port
			got = r.ports.Replace(got)
		}
		if err == nil && expected.MatchString(strings.TrimSpace(got)) {
			return
		}
		if err != nil || !looksOnly.MatchString(line) || time.Now().After(deadline) {
			t.Fatalf("$ %s\n%s(%v), but the page has:\n%s", line, got, err, want)
		}
	}
}

func (r *reader) inTerminal(t *testing.T, name, line, want string) {
	if line == "^C" {
		r.terminals[name].Signal(os.Interrupt)
		if code := r.terminals[name].Wait(harness.Patience); code != 0 {
			t.Fatalf("%s ended with code %d on Ctrl-C", name, code)
		}
		return
	}
	cmd := exec.Command("sh", "-c", "exec "+line)
	cmd.Dir, cmd.Env = r.dir, r.env
	p := harness.StartProcess(t, cmd)
	r.terminals[name] = p
	expected := regexp.MustCompile(pattern(want))
	harness.Eventually(t, line+" to print "+want, func() bool { return p.Exited() || expected.MatchString(p.Output()) })
	if p.Exited() {
		t.Fatalf("%s$ %s ended", name, line)
	}
}
