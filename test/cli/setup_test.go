package cli_test

import (
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/soapgate/soapgate/test/harness"
)

func TestInit(t *testing.T) {
	t.Parallel()
	const port11 = `<soap11:address location="http://127.0.0.1:9000/orders"/>`
	for name, c := range map[string]struct {
		old, replacement, flags string
		want                    []string
	}{
		"plain":            {want: []string{"name: orders\n", "path: /orders\n", "wsdl: o.wsdl\n", "url: http://127.0.0.1:9000/orders\n"}},
		"flags":            {flags: "--name n --path p --target http://erp.example/in --assurance At-Least-Once", want: []string{"name: n\n", "path: /p\n", "at-least-once\n", "url: http://erp.example/in\n"}},
		"the default port": {"127.0.0.1:9000", "localhost:8080", "", []string{"listen: 127.0.0.1:8090"}},
		"no path":          {"9000/orders", "9000", "", []string{"path: /orders\n"}},
		"odd text":         {"9000/orders", "9000/a%20b?x=${HOME}&amp;y=&quot;", "", []string{`path: "/a%20b"`, `?x=$${HOME}&y=\""`}},
		"a port a version": {port11, strings.Replace(port11, "orders", "orders11", 1), "", []string{`soap: "1.2"`}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFolder(t)
			f.write("o.wsdl", strings.ReplaceAll(sampleWSDL(t), c.old, c.replacement))
			expect(t, f.run(append([]string{"init", "--wsdl", "o.wsdl"}, strings.Fields(c.flags)...)...), 0, "Wrote soapgate.yaml")
			expect(t, harness.Result{Stdout: read(t, f.dir, "soapgate.yaml")}, 0, c.want...)
			expect(t, f.run("check"), 0, "valid, with 1 route")
		})
	}
}

func TestInitRefuses(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.write("o.wsdl", strings.ReplaceAll(sampleWSDL(t), "http://127.0.0.1:9000/orders", "REPLACE_WITH_ACTUAL_URL"))
	f.write("page.html", "<html/>")
	expect(t, f.run("init"), 2, "--wsdl")
	expect(t, f.run("init", "--wsdl", "o.wsdl"), 1, "--target")
	expect(t, f.run("init", "--wsdl", "missing.wsdl"), 1, "missing.wsdl")
	expect(t, f.run("init", "--wsdl", "page.html"), 1, "page.html")
	expect(t, f.run("init", "--target", "http://erp.example/", "--name", "two words"), 1, "nothing was written")
	if _, err := os.Stat(filepath.Join(f.dir, "soapgate.yaml")); err == nil {
		t.Fatal("a failed init wrote a configuration")
	}

	f.write("soapgate.yaml", "# mine")
	args := []string{"init", "--wsdl", "o.wsdl", "--target", "http://erp.example/"}
	expect(t, f.run(args...), 1, "--force")
	if got := read(t, f.dir, "soapgate.yaml"); got != "# mine" {
		t.Fatalf("init replaced the configuration with %s", got)
	}
	expect(t, f.run(append(args, "--force")...), 0)
	expect(t, f.run("check"), 0, "http://erp.example/")
	expect(t, f.run(append(args, "-c", "etc/other.yaml")...), 0, "soapgate serve --config etc/other.yaml")
	expect(t, f.run("check", "-c", "etc/other.yaml"), 0)
}

func TestInitReadsWSDLsAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.write("order.xml", order)
	_, wsdl, _ := strings.Cut(sampleWSDL(t), "?>")
	for _, text := range savedForms(wsdl) {
		f.write("o.wsdl", text)
		expect(t, f.run("init", "--wsdl", "o.wsdl", "--force"), 0, "http://127.0.0.1:9000/orders")
		expect(t, f.run("check", "--message", "order.xml"), 0, "PlaceOrder", "one-way")
	}
}

func TestCheck(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	expect(t, f.run("check"), 1, "soapgate init")
	f.write("bad.yaml", "routes:\n  - name: a\n    path: /a\n    target: http://erp.example/\n    asurance: exactly-once\n")
	expect(t, f.run("check", "-c", "bad.yaml"), 1, "bad.yaml:5:", `"assurance"`)
	expect(t, harness.Command{Dir: f.dir, Args: []string{"serve"}, Env: []string{"SOAPGATE_CONFIG=bad.yaml"}}.Run(t), 1, "bad.yaml:5:")

	f.write("soapgate.yaml", `routes:
  - {name: plant, path: /orders, wsdl: o.wsdl, match: {to: "urn:plant:*"}, target: "http://plant.example/"}
  - {name: place, path: /orders, match: {action: "urn:example:orders/Place*"}, target: "http://erp.example/"}
  - {name: other, path: /other, target: "http://other.example/"}
`)
	expect(t, f.run("check"), 1, "soapgate.yaml:2:", "o.wsdl")
	f.write("o.wsdl", sampleWSDL(t))
	expect(t, f.run("check"), 0, "3 routes")

	f.write("order.xml", order)
	f.write("addressed.xml", harness.Message{Action: "urn:a", To: "http://gateway.example/other", Body: order}.Envelope())
	expect(t, f.run("check", "-m", "order.xml"), 2, "--path", "/orders, /other")
	expect(t, f.run("check", "-m", "addressed.xml"), 0, "other (soapgate.yaml:4)", "request-reply")
	expect(t, f.run("check", "-m", "order.xml", "--path", "/orders"), 0, `plant: wsa:To ""`, "place (soapgate.yaml:3)", "the action matches")
	expect(t, f.run("check", "-m", "order.xml", "--path", "/orders", "--to", "urn:plant:7"), 0, "plant (soapgate.yaml:2)", "one-way")
	expect(t, f.run("check", "-m", "order.xml", "--path", "/orders", "--action", "urn:b"), 3, `the action "urn:b" is not`, "DestinationUnreachable")
	expect(t, f.run("check", "-m", "order.xml", "--path", "/none"), 3, "No route has the path")
	expect(t, f.run("check", "--path", "/orders"), 2, "--message")
	if _, err := os.Stat(filepath.Join(f.dir, "soapgate-data")); err == nil {
		t.Error("check made the data folder")
	}
}

func TestMigrate(t *testing.T) {
	t.Parallel()
	harness.EachDatabase(t, func(t *testing.T, database string) {
		g := harness.New(t, harness.Options{Database: database})
		first := expect(t, g.Run("migrate"), 0, "is at schema version")
		expect(t, g.Run("migrate"), 0, first.Stdout)
		g.Start()
		if database == "" {
			expect(t, g.Run("migrate"), 1, "stop it first")
		} else {
			expect(t, g.Run("migrate"), 0, first.Stdout)
		}
		expect(t, g.Run("serve"), 1, g.Address, "`listen`")
		if got := g.Admin(http.MethodGet, "/api/v1/messages"); got.Status != http.StatusOK {
			t.Errorf("the running gateway answers %v", got)
		}
	})
}

func TestCommandLine(t *testing.T) {
	t.Parallel()
	expect(t, harness.Run(t), 0, "Exit codes", "dead-letters")
	expect(t, harness.Run(t, "sned"), 2, "send")
	expect(t, harness.Run(t, "serve", "--confg", "x"), 2, "--confg", "soapgate serve --help")
	expect(t, harness.Run(t, "send"), 2, "takes a URL")
	expect(t, harness.Run(t, "send", "order.xml"), 2, "not a URL")
	expect(t, harness.Run(t, "completion", "bash"), 0, "__start_soapgate")
	expect(t, harness.Run(t, "__complete", "init", "--assurance", ""), 0, "exactly-once\n")
	version := decode[map[string]string](t, expect(t, harness.Run(t, "version", "--json"), 0).Stdout)
	expect(t, harness.Run(t, "version"), 0, "soapgate "+version["version"], runtime.GOOS)
}
