package config_test

import (
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/soapgate/soapgate/internal/callback"
	"github.com/soapgate/soapgate/internal/config"
	"github.com/soapgate/soapgate/internal/config/decode"
	"github.com/soapgate/soapgate/internal/gateway"
	"github.com/soapgate/soapgate/internal/protocol/rm"
	"github.com/soapgate/soapgate/internal/resequence"
	"github.com/soapgate/soapgate/internal/typed"
	"github.com/soapgate/soapgate/internal/xpath"
	"github.com/soapgate/soapgate/notification"
	"github.com/soapgate/soapgate/storage"
)

var comparisons = cmp.Options{
	cmp.Exporter(func(reflect.Type) bool { return true }),
	cmpopts.IgnoreTypes(decode.Value{}, []config.Extension{}, decode.Files{}),
	cmpopts.IgnoreFields(config.Config{}, "Digest"),
	cmpopts.EquateEmpty(),
	cmpopts.EquateComparable(netip.Prefix{}, callback.Pattern{}, notification.Topic{}),
	cmp.Comparer(func(a, b *xpath.Expr) bool { return (a == nil) == (b == nil) }),
}

func absolute(path string) string { return filepath.Join(decode.Folder(""), path) }

func mustParse(t *testing.T, text string) *config.Config {
	t.Helper()
	c, err := gateway.ParseConfig([]byte(text), "soapgate.yaml")
	if err != nil {
		t.Fatalf("Parse(%q):\n%v", text, err)
	}
	return c
}

// route parses one route with further keys, written in flow style.
func route(t *testing.T, keys string) *config.Route {
	t.Helper()
	return mustParse(t, "routes:\n- {name: a, path: /a, target: http://127.0.0.1:9000/, "+keys+"}").Routes[0]
}

func readText(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// The store applies its rule for small disks only to its own default.
func TestTheDefaultMinFreeDiskIsTheStores(t *testing.T) {
	c, err := config.Parse([]byte("routes: [{name: orders, path: /orders, target: 'http://127.0.0.1:9000/'}]"), "soapgate.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if c.Limits.MinFreeDisk != storage.DefaultMinFreeDisk {
		t.Errorf("the default is %d, and the store's is %d", c.Limits.MinFreeDisk, storage.DefaultMinFreeDisk)
	}
}

func TestEveryKey(t *testing.T) {
	const file = "testdata/full.yaml"
	got, err := gateway.LoadConfig(file)
	if err != nil {
		t.Fatal(err)
	}
	dealers, _ := callback.ParsePattern("https://*.dealer.example/soap/")
	local, _ := callback.ParsePattern("http://127.0.0.1:*/")
	prefixes := map[string]string{"o": "urn:example:orders"}
	contract := config.WSDL{Location: absolute("testdata/contracts/orders.wsdl"), Position: decode.Position{File: file, Line: 29}}
	want := &config.Config{
		File: file, Listen: "0.0.0.0:9080", PublicURL: "https://esb.example.com/gateway",
		TrustedProxies: []netip.Prefix{
			netip.MustParsePrefix("127.0.0.1/32"), netip.MustParsePrefix("10.0.0.0/8"),
			netip.MustParsePrefix("::1/128"), netip.MustParsePrefix("192.0.2.1/32"),
		},
		DataDir: absolute("testdata/state"), Database: "postgres://soapgate@localhost/soapgate",
		Admin: config.Admin{Listen: "127.0.0.1:9081", Token: "s3cret"},
		Callbacks: config.Callbacks{
			Allow: []callback.Pattern{dealers, local}, Concurrency: 4,
			Retry: config.Retry{Max: 3, Interval: 2 * time.Second, MaxInterval: 10 * time.Second, Timeout: 5 * time.Second},
		},
		Limits:    config.Limits{MaxMessageSize: 10_000_000, MaxDepth: 100, ReadTimeout: 10 * time.Second, MaxConnections: 10_000, MinFreeDisk: 256 << 20},
		Retention: config.Retention{Duplicates: 720 * time.Hour, History: 36 * time.Hour},
		ClockSkew: time.Minute,
		Tracing:   config.Tracing{SamplePercent: 100},
		Log:       config.Log{Level: config.LogDebug, Format: config.LogJSON},
		Routes: []*config.Route{{
			Position: decode.Position{File: file, Line: 22}, Name: "orders", Path: "/orders",
			Match: config.Match{
				Action: "urn:example:orders/*", To: "urn:example:plant-7",
				XPath: new(xpath.Expr), XPathText: "/o:Place/o:Größe = 'XL'", Namespaces: prefixes,
			},
			WSDL: contract, Exchange: config.OneWay, SenderFaultStatus: 500, Assurance: config.ExactlyOnce,
			MessageID: config.MessageID{XPath: new(xpath.Expr), XPathText: "/o:Place/o:Number", Namespaces: prefixes},
			ReplyWait: 5 * time.Second, OnTimeout: config.Keep, ForwardHeaders: []string{"X-Request-Id"},
			Ordered: true, TTL: 24 * time.Hour, MaxBacklog: 5000, OnFailure: config.DeadLetter,
			Retry: config.Retry{
				Max: 0, Interval: 500 * time.Millisecond, MaxInterval: 2 * time.Minute, Timeout: 20 * time.Second,
				Faults: []string{"EndpointUnavailable", "Server.Busy"},
			},
			Target: config.Target{
				URL: "http://127.0.0.1:9000/orders", URLs: []string{"http://127.0.0.1:9000/orders"}, To: "urn:example:erp", Concurrency: 2,
				SOAP: "1.2", Addressing: "2004/08", Reliable: true,
			},
		}, {
			// The defaults, and what is inherited from the path.
			Position: decode.Position{File: file, Line: 63}, Name: "rest", Path: "/orders", WSDL: contract,
			SenderFaultStatus: 400, Assurance: config.BestEffort, ReplyWait: 25 * time.Second, OnTimeout: config.Withdraw,
			TTL: 72 * time.Hour, MaxBacklog: 1_000_000, OnFailure: config.DeadLetter,
			Retry: config.Retry{
				Max: -1, Interval: time.Second, MaxInterval: time.Minute, Timeout: 30 * time.Second,
				Faults: []string{"EndpointUnavailable"},
			},
			Target: config.Target{URL: "http://127.0.0.1:9000/rest", URLs: []string{"http://127.0.0.1:9000/rest"}, Concurrency: 16},
		}},
	}
	if diff := cmp.Diff(want, got, comparisons, cmpopts.IgnoreTypes(typed.Set{})); diff != "" {
		t.Error(diff)
	}
	// Both routes have the path's WS-RM settings, and only the first speaks it to its target.
	destination := rm.Destination{Configured: true, Required: true, Version: "1.0"}
	limits := resequence.Limits{Window: 0, MaxIdle: 10 * time.Minute, MaxSequences: 50, MaxHeldPerSequence: 1 << 20, MaxHeldPerPartner: 3 << 29}
	for i, targetVersion := range []string{"1.0", ""} {
		r := got.Routes[i]
		if *rm.Of(r) != (rm.Settings{Destination: destination, TargetVersion: targetVersion}) || resequence.LimitsOf(r) != limits {
			t.Errorf("route %s: got %+v and %+v", r.Name, rm.Of(r), resequence.LimitsOf(r))
		}
	}
}

func TestEmptyFileIsDefault(t *testing.T) {
	want, _ := gateway.ConfigKeys()
	want.File = "soapgate.yaml"
	for _, text := range []string{"", "\n", "# nothing\n", "---\n", "{}", "\uFEFF", "routes:\nadmin:\n", "routes: []\n---\n"} {
		if diff := cmp.Diff(want, mustParse(t, text), comparisons); diff != "" {
			t.Errorf("%q: %s", text, diff)
		}
	}
}

func TestMissingFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "soapgate.yaml")
	if _, err := gateway.LoadConfig(path); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v", err)
	}
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	clean := readText(t, "testdata/full.yaml")
	encode := func(e encoding.Encoding) string {
		text, err := e.NewEncoder().String(clean)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	want := mustParse(t, clean)
	for name, text := range map[string]string{
		"BOM":                 "\uFEFF" + clean,
		"UTF-16LE":            encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"UTF-16BE":            encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
		"UTF-16 without BOM":  encode(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)),
		"UTF-32":              encode(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)),
		"Latin-1":             encode(charmap.ISO8859_1),
		"CRLF":                strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                  strings.ReplaceAll(clean, "\n", "\r"),
		"trailing spaces":     strings.ReplaceAll(clean, "\n", " \t\u00a0\n"),
		"non-breaking spaces": strings.ReplaceAll(clean, " ", "\u00a0"),
		"tab after colon":     strings.ReplaceAll(clean, ": ", ":\t"),
		"space before colon":  strings.ReplaceAll(clean, ": ", " : "),
		"all indented":        "  " + strings.ReplaceAll(clean, "\n", "\n  "),
		"no last line end":    strings.TrimSpace(clean),
		"DOS end of file":     clean + "\x1a",
		"end marker":          clean + "...\n",
		"capitals":            strings.NewReplacer("exactly-once", "EXACTLY_ONCE", "keep", "Keep", "true", "Yes", "debug", "DEBUG").Replace(clean),
		"quoted":              strings.NewReplacer("1.0\n", "\"1.0\"\n", "true", "'true'", "depth: 100", "depth: ' 100 '").Replace(clean),
		"one for a list":      strings.ReplaceAll(clean, "[x-request-id]", "x-request-id"),
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(want, mustParse(t, text), comparisons); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAnchorsAndMerges(t *testing.T) {
	c := mustParse(t, `%YAML 1.2
---
routes:
  - &first
    name: a
    path: /a
    assurance: exactly-once
    ttl: &hour 1h
    retry: &quick {max: 2, timeout: 5s}
    match:
      xpath: >
        /a
        = 1
    target: !!str http://127.0.0.1:9000/
  - name: b
    <<: *first
    path: /b
    reply_wait: *hour
    retry:
      <<: [{max: 7}, *quick]
`)
	b := c.Routes[1]
	if b.Name != "b" || b.Path != "/b" || b.Assurance != config.ExactlyOnce || b.ReplyWait != time.Hour || b.Match.XPathText != "/a = 1" ||
		b.Retry.Max != 7 || b.Retry.Timeout != 5*time.Second || b.Target.URL != "http://127.0.0.1:9000/" || b.Position.Line != 15 {
		t.Errorf("got %+v", b)
	}
}

func TestEnvironment(t *testing.T) {
	t.Setenv("PORT", "9000")
	t.Setenv("PROXY", "10.0.0.1")
	t.Setenv("TOKEN", "a#b:{c}${PORT}\n")
	t.Setenv("YAML", "x\nlisten: 0.0.0.0:1")
	c := mustParse(t, `
trusted_proxies: [${PROXY}, 10.0.0.2] # ${SOAPGATE_TEST_UNSET}
admin: {token: ${TOKEN}}
data_dir: ${YAML}
routes:
  - name: a
    path: /a
    match: {action: "urn:$${PORT}", to: urn:$${PORT}:$PORT}
    target:
      url: "http://127.0.0.1:${PORT}/"
      concurrency: ${PORT}
`)
	r := c.Routes[0]
	got := []any{c.TrustedProxies[0].String(), c.Admin.Token, filepath.Base(c.DataDir), c.Listen, r.Match.Action, r.Match.To, r.Target.URL, r.Target.Concurrency}
	want := []any{"10.0.0.1/32", "a#b:{c}${PORT}", "x\nlisten: 0.0.0.0:1", "127.0.0.1:8080", "urn:${PORT}", "urn:${PORT}:$PORT", "http://127.0.0.1:9000/", 9000}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestScalarsKeepTheirText(t *testing.T) {
	for _, token := range []string{"007", "0x1F", "1e3", "1.10", "1_000", "True", "2024-01-02", "12:30:45", ".inf", "+1"} {
		if got := mustParse(t, "admin:\n  token: "+token).Admin.Token; got != token {
			t.Errorf("%s became %s", token, got)
		}
	}
}

func TestQuantities(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"7d": 168 * time.Hour, "1.5h": 90 * time.Minute, "1h 30m": 90 * time.Minute, "30 s": 30 * time.Second,
		"2H": 2 * time.Hour, "5 minutes": 5 * time.Minute, "0.3s": 300 * time.Millisecond, "0": 0,
	} {
		if got := mustParse(t, "retention: {history: "+text+"}").Retention.History; got != want {
			t.Errorf("%s: got %v", text, got)
		}
	}
	for text, want := range map[string]int64{
		"4096": 4096, "64MiB": 64 << 20, "64 mib": 64 << 20, "10 MB": 10_000_000, "1.1kB": 1100, "0.5GiB": 1 << 29, "2Mi": 2 << 20,
	} {
		if got := mustParse(t, "limits: {max_message_size: "+text+"}").Limits.MaxMessageSize; got != want {
			t.Errorf("%s: got %v", text, got)
		}
	}
}

func TestDefaultsThatDependOnOtherKeys(t *testing.T) {
	const durable = "assurance: exactly-once, "
	if r := route(t, durable+"ordered: true"); r.OnFailure != config.Hold || rm.Of(r).Configured {
		t.Errorf("ordered: %+v", r)
	}
	if r := route(t, durable+"retry: {interval: 5m}").Retry; r.MaxInterval != 5*time.Minute {
		t.Errorf("long interval: %+v", r)
	}
	if r := route(t, durable+"retry: {max_interval: 100ms}").Retry; r.Interval != 100*time.Millisecond {
		t.Errorf("short max_interval: %+v", r)
	}
	if m := resequence.LimitsOf(route(t, durable+"reliable_messaging: {max_held_per_partner: 1MiB}")); m.MaxHeldPerSequence != 1<<20 {
		t.Errorf("small max_held_per_partner: %+v", m)
	}
	c := mustParse(t, `
listen: 127.0.0.1:0
admin: {listen: "127.0.0.1:0"}
routes:
  - name: a
    path: /a
    assurance: at-least-once
    reliable_messaging:
    target: {url: "http://127.0.0.1:9000/", reliable_messaging: 1.1}
`)
	if r := c.Routes[0]; r.Target.Addressing != "1.0" || !rm.Of(r).Configured || resequence.LimitsOf(r).Window != 64 {
		t.Errorf("WS-RM: %+v", r)
	}
}

func FuzzParse(f *testing.F) {
	files, _ := filepath.Glob("testdata/errors/*.yaml")
	for _, file := range append(files, "testdata/full.yaml") {
		data, err := os.ReadFile(file)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := gateway.ParseConfig(data, filepath.Join("testdata", "fuzz.yaml"))
		if (c == nil) == (err == nil) {
			t.Fatalf("got %v and %v", c, err)
		}
		all, _ := errors.AsType[decode.Errors](err)
		for _, e := range all {
			if e.Position.Line < 1 || e.Problem == "" || e.Remedy == "" {
				t.Errorf("incomplete: %v", e)
			}
		}
	})
}
