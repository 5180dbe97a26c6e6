package wsdl

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

const (
	orders  = "testdata/orders/orders.wsdl"
	gateway = "https://gateway.example/orders"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func load(t testing.TB, location string) *Contract {
	t.Helper()
	c, err := Load(t.Context(), location, LoadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func definitions(content string) string {
	return `<definitions xmlns="` + nsWSDL + `" xmlns:xs="` + nsXSD + `" xmlns:soap="` + nsSOAP11 +
		`" xmlns:tns="urn:t" targetNamespace="urn:t">` + content + `</definitions>`
}

func schema(content string) string { return `<schema xmlns="` + nsXSD + `">` + content + `</schema>` }

func importing(location string) string {
	return definitions(`<types><xs:schema><xs:import schemaLocation="` + location + `"/></xs:schema></types>`)
}

// writeFiles returns the path of a.wsdl among the files.
func writeFiles(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, "a.wsdl")
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func gzipped(s string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	must(io.WriteString(w, s))
	must(0, w.Close())
	return b.String()
}

var locationAttribute = regexp.MustCompile(`[lL]ocation="([^"?]*)\?([^"]*)"`)

// crawl fetches what a generator would, by query.
func crawl(t *testing.T, c *Contract, opts ServeOptions) map[string]string {
	t.Helper()
	opts.Address = gateway
	served := map[string]string{}
	for queue := []string{"wsdl"}; len(queue) > 0; queue = queue[1:] {
		text, ok := c.Document(queue[0], opts)
		if !ok {
			t.Fatalf("%q is imported, but not served", queue[0])
		}
		if _, seen := served[queue[0]]; seen {
			continue
		}
		served[queue[0]] = string(text)
		for _, m := range locationAttribute.FindAllStringSubmatch(string(text), -1) {
			if m[1] != gateway {
				t.Errorf("%s imports from %s", queue[0], m[1])
			}
			queue = append(queue, m[2])
		}
	}
	return served
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	encode := func(e encoding.Encoding, label string) func(string) string {
		return func(s string) string { return must(e.NewEncoder().String(strings.Replace(s, "UTF-8", label, 1))) }
	}
	squeeze := func(docs map[string]string) string {
		return strings.Join(strings.Fields(fmt.Sprint(docs)), " ")
	}
	clean := load(t, orders)
	for name, change := range map[string]func(string) string{
		"BOM":                 func(s string) string { return "\uFEFF" + s },
		"CRLF":                func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"one line":            func(s string) string { return strings.ReplaceAll(s, "\n", " ") },
		"blank lines first":   func(s string) string { return "\n\n  " + s },
		"backslashes":         func(s string) string { return strings.ReplaceAll(s, "../types/", `..\types\`) },
		"padded locations":    func(s string) string { return strings.ReplaceAll(s, `ocation="`, `ocation=" `) },
		"gzip":                gzipped,
		"UTF-16":              encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "UTF-16"),
		"UTF-16 called UTF-8": encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), "UTF-8"),
		"Latin-1":             encode(charmap.ISO8859_1, "ISO-8859-1"),
		"ANSI called UTF-8":   encode(charmap.Windows1252, "UTF-8"),
	} {
		t.Run(name, func(t *testing.T) {
			files := map[string]string{"a.wsdl": change(string(must(os.ReadFile(orders))))}
			for _, name := range []string{"parts/abstract.wsdl", "types/order.xsd", "types/line.xsd"} {
				files[name] = change(string(must(os.ReadFile("testdata/orders/" + name))))
			}
			c := load(t, writeFiles(t, files))
			if diff := cmp.Diff(squeeze(crawl(t, clean, ServeOptions{})), squeeze(crawl(t, c, ServeOptions{}))); diff != "" {
				t.Error(diff)
			}
			if diff := cmp.Diff(clean.Ports(), c.Ports()); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAwkwardFileNames(t *testing.T) {
	for reference, file := range map[string]string{
		"my types/a b.xsd": "my types/a b.xsd", "my%20types/b.xsd#top": "my types/b.xsd",
		"100%.xsd": "100%.xsd", "Service?xsd=1": "Service?xsd=1", "file:b.xsd": "b.xsd",
	} {
		c := load(t, writeFiles(t, map[string]string{"a.wsdl": importing(reference), file: schema("")}))
		if served := crawl(t, c, ServeOptions{}); len(served) != 2 {
			t.Errorf("%s: got %v", reference, served)
		}
	}
}

func TestFromURL(t *testing.T) {
	var backend string
	backend = serve(t, func(w http.ResponseWriter, r *http.Request) {
		var body string
		switch strings.ToLower(r.URL.RequestURI()) {
		case "/old?wsdl":
			http.Redirect(w, r, "/v2/service?wsdl", http.StatusFound)
		case "/v2/service?wsdl":
			w.Header().Set("Content-Encoding", "gzip")
			body = gzipped(definitions(`<!-- at ` + backend + ` --><import location="` + backend + `/v2/service?wsdl=1"/>`))
		case "/v2/service?wsdl=1":
			body = definitions(`<import location="?WSDL"/><types><xs:schema><xs:redefine schemaLocation="types/a.xsd"/></xs:schema></types>`)
		case "/v2/types/a.xsd":
			w.Header().Set("Content-Type", "text/xml;charset=iso-8859-15;")
			body = schema("<!-- \xa4 --><import xml:base='/other/' schemaLocation='b.xsd'/>")
		case "/other/b.xsd":
			body = schema("")
		default:
			http.NotFound(w, r)
		}
		_, _ = io.WriteString(w, body)
	})
	served := crawl(t, load(t, backend+"/old?wsdl"), ServeOptions{})
	if len(served) != 4 || !strings.Contains(served["xsd=1"], "€") || !strings.Contains(served["wsdl=2"], gateway+`?wsdl"`) {
		t.Errorf("got %v", served)
	}
	if all := fmt.Sprint(served); strings.Contains(all, "127.0.0.1") || strings.Contains(all, "xml:base") {
		t.Errorf("the back end shows in %s", all)
	}
}

func TestURLCannotImportFile(t *testing.T) {
	local := "file://" + filepath.ToSlash(writeFiles(t, map[string]string{"a.wsdl": schema("")}))
	backend := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/import":
			_, _ = io.WriteString(w, importing(local))
		case "/base":
			_, _ = io.WriteString(w, definitions(`<import xml:base="`+local+`" location="a.wsdl"/>`))
		case "/redirect":
			http.Redirect(w, r, local, http.StatusFound)
		}
	})
	for location, want := range map[string]string{
		backend + "/import":   "names a local file",
		backend + "/base":     "names a local file",
		backend + "/redirect": "unsupported protocol",
		writeFiles(t, map[string]string{"a.wsdl": importing(backend + "/import")}): "names a local file",
	} {
		if _, err := Load(t.Context(), location, LoadOptions{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", location, err, want)
		}
	}
}

func TestErrorsNameDocumentAndCause(t *testing.T) {
	for _, c := range []struct{ content, want string }{
		{"", "a.wsdl: it is empty"},
		{"<!DOCTYPE html>\n<html><br></html>", "a.wsdl: it is an HTML page"},
		{"<HTML><P>Log in", "a.wsdl: it is an HTML page"},
		{`<description xmlns="` + nsWSDL20 + `"/>`, "a.wsdl: it is WSDL 2.0"},
		{`<Envelope xmlns="http://www.w3.org/2003/05/soap-envelope"/>`, "a.wsdl: it is a SOAP message"},
		{`<definitions/>`, "its root element is {}definitions"},
		{schema(""), "a.wsdl: it is an XML schema, not a WSDL"},
		{"\n\n" + definitions("<types>"), "a.wsdl: it is not well-formed XML: line 3"},
		{`<?xml version="1.0" encoding="klingon"?><a/>`, "a.wsdl: its encoding cannot be read"},
		{gzipped(definitions(""))[:40], "a.wsdl: inflating it"},
		{`<!DOCTYPE a [<!ENTITY e SYSTEM "b.xsd">]>` + definitions("&e;"), "if it uses entities"},
		{`<!DOCTYPE a [<!ATTLIST a b CDATA "c">]>` + definitions(""), "gives attributes default values"},
		{importing("none.xsd"), "none.xsd, imported by "},
		{importing("."), "it is not a regular file"},
		{importing("classpath:b.xsd"), `a.wsdl: its import of "classpath:b.xsd" is neither`},
		{definitions(`<binding name="B" type="tns:P"><soap:binding/></binding>`), `a.wsdl: the binding "B" refers to the portType {urn:t}P, which no`},
		{definitions(`<portType><operation name="O"><input message="x:M"/></operation></portType>`), `a.wsdl: the input of the operation "O" has the message "x:M"`},
		{importing("big.xsd"), "larger than 4000 bytes"},
		{importing("big.xsd.gz"), "larger than 4000 bytes"},
	} {
		big := schema(strings.Repeat(" ", 3900))
		path := writeFiles(t, map[string]string{"a.wsdl": c.content, "big.xsd": big, "big.xsd.gz": gzipped(big)})
		if _, err := Load(t.Context(), path, LoadOptions{MaxSize: 4000}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.content, err, c.want)
		}
	}
}

func TestServerErrors(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	backend := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/endless":
			_, _ = io.WriteString(w, definitions(`<import location="?`+r.URL.RawQuery+`x"/>`))
		case "/stalled":
			cancel()
			<-r.Context().Done()
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	if _, err := Load(ctx, backend+"/endless", LoadOptions{MaxDocuments: 5}); err == nil || !strings.Contains(err.Error(), "more than 5 documents") {
		t.Errorf("endless: %v", err)
	}
	_, err := Load(ctx, strings.Replace(backend, "//", "//me:hunter2@", 1), LoadOptions{})
	if err == nil || !strings.Contains(err.Error(), "401 Unauthorized") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("refused: %v", err)
	}
	if _, err := Load(ctx, backend+"/stalled", LoadOptions{}); !errors.Is(err, context.Canceled) {
		t.Errorf("stalled: %v", err)
	}
}
