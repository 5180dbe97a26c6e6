package wsdl

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/testenv"
	"github.com/soapgate/soapgate/internal/xmlscan"
)

// outline writes the assertions below el, with ? for an optional one.
func outline(el *etree.Element) string {
	var parts []string
	for _, child := range el.ChildElements() {
		part := outline(child)
		if !isPolicy(child, child.Tag) {
			name := map[string]string{nsRMP11: "rm11:", nsRMP10: "rm10:", nsNetRMP: "net:", nsWSAM: "wsam:", nsWSAW: "wsaw:", nsWSAP04: "wsa04:"}[xmlscan.Namespace(child)]
			name += child.Tag + attr(child, "Milliseconds")
			if isOptional(child) {
				name += "?"
			}
			part = strings.TrimSuffix(name+"("+part+")", "()")
		}
		parts = append(parts, part)
	}
	return strings.TrimSpace(strings.Join(parts, " "))
}

// effective outlines, for each SOAP binding, the policies that it refers to.
func effective(t *testing.T, c *Contract, opts ServeOptions) (outlines []string) {
	t.Helper()
	roots := []*etree.Element{must(xmlscan.Parse([]byte(crawl(t, c, opts)["wsdl"]), xmlscan.Options{})).Root()}
	policies := indexPolicies(roots)
	for _, binding := range collect(roots).soapBindings() {
		var parts []string
		for _, reference := range xmlscan.Children(binding, policies.namespace, "PolicyReference") {
			parts = append(parts, outline(policies.byID[strings.TrimPrefix(attr(reference, "URI"), "#")]))
		}
		outlines = append(outlines, strings.TrimSpace(strings.Join(parts, " ")))
	}
	return outlines
}

func TestPolicyOnEveryBinding(t *testing.T) {
	c := load(t, orders)
	for policy, want := range map[RMPolicy]string{
		{}: "rm11:RMAssertion wsam:Addressing",
		{Assurance: ExactlyOnce, InOrder: true, InactivityTimeout: time.Hour}:   "rm11:RMAssertion(rm11:DeliveryAssurance(rm11:ExactlyOnce rm11:InOrder)) net:InactivityTimeout3600000? wsam:Addressing",
		{Assurance: AtMostOnce, Optional: true}:                                 "rm11:RMAssertion?(rm11:DeliveryAssurance(rm11:AtMostOnce)) wsam:Addressing?",
		{Version: RM10, Assurance: AtLeastOnce, InactivityTimeout: time.Second}: "rm10:RMAssertion(rm10:InactivityTimeout1000) wsam:Addressing",
	} {
		if got := effective(t, c, ServeOptions{ReliableMessaging: &policy}); len(got) != 2 || got[0] != want || got[1] != want {
			t.Errorf("%+v: got %q, want twice %q", policy, got, want)
		}
	}
	if got := effective(t, c, ServeOptions{}); got[0] != "" {
		t.Errorf("without a policy, after serving some: %q", got)
	}
}

func TestBackEndsOwnPolicy(t *testing.T) {
	const (
		rm     = `<rm:RMAssertion><rm:InactivityTimeout Milliseconds="5"/></rm:RMAssertion><Mtom xmlns="urn:m"/>`
		wsaw   = `<a:UsingAddressing xmlns:a="` + nsWSAW + `"/>`
		maybe  = `<a:Addressing xmlns:a="` + nsWSAM + `" p:Optional="true"/>`
		wsa04  = `<a:UsingAddressing xmlns:a="` + nsWSAP04 + `"/>`
		theirs = "rm10:RMAssertion(rm10:InactivityTimeout5) Mtom"
	)
	attach := func(p RMPolicy) ServeOptions { return ServeOptions{ReliableMessaging: &p} }
	for _, c := range []struct {
		assertions string
		opts       ServeOptions
		want       string
	}{
		{rm + wsaw, ServeOptions{}, theirs + " wsaw:UsingAddressing"},
		{rm + wsaw, ServeOptions{StripReliableMessaging: true}, "Mtom wsaw:UsingAddressing"},
		{rm + wsaw, attach(RMPolicy{}), "rm11:RMAssertion Mtom wsaw:UsingAddressing"},
		{maybe, attach(RMPolicy{Optional: true}), "rm11:RMAssertion? wsam:Addressing?"},
		{maybe, attach(RMPolicy{}), "rm11:RMAssertion wsam:Addressing"},
		{wsa04, attach(RMPolicy{Version: RM10}), "rm10:RMAssertion wsa04:UsingAddressing"},
		{wsa04, attach(RMPolicy{Optional: true}), "rm11:RMAssertion? wsam:Addressing"},
	} {
		contract := load(t, writeFiles(t, map[string]string{"a.wsdl": definitions(`
			<p:Policy xmlns:p="` + nsPolicy12 + `" xmlns:rm="` + nsRMP10 + `" xmlns:u="` + nsWSU + `" u:Id="B_ReliableMessaging">
				<p:ExactlyOne><p:All>` + c.assertions + `</p:All></p:ExactlyOne>
			</p:Policy>
			<portType name="P"/>
			<binding name="B" type="tns:P"><PolicyReference xmlns="` + nsPolicy12 + `" URI="a.wsdl#B_ReliableMessaging"/><soap:binding/></binding>`)}))
		if got := effective(t, contract, c.opts)[0]; got != c.want {
			t.Errorf("%s: got %q, want %q", c.assertions, got, c.want)
		}
		text := crawl(t, contract, c.opts)["wsdl"]
		if strings.Contains(text, nsPolicy15) || strings.Contains(text, nsRMP10) != strings.Contains(c.want, "rm10") {
			t.Errorf("a stray namespace in\n%s", text)
		}
	}
}

// publish serves the orders contract, and returns the URL of its root.
func publish(t *testing.T, policy RMPolicy) string {
	c := load(t, orders)
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		text, ok := c.Document(r.URL.RawQuery, ServeOptions{Address: "http://" + r.Host + "/orders", ReliableMessaging: &policy})
		if !ok {
			t.Errorf("the generator asked for %s", r.URL)
		}
		_, _ = w.Write(text)
	}) + "/orders?wsdl"
}

// generate runs a generator in a new folder, and returns one of its files.
func generate(t *testing.T, file, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = t.TempDir()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return string(must(os.ReadFile(filepath.Join(cmd.Dir, file))))
}

func TestGSOAPReadsThePolicy(t *testing.T) {
	wsdl2h := testenv.Program(t, "wsdl2h", "gsoap")
	for _, version := range []RMVersion{RM11, RM10} {
		url := publish(t, RMPolicy{Version: version, Assurance: ExactlyOnce, InOrder: true, InactivityTimeout: time.Hour})
		header := generate(t, "orders.h", wsdl2h, "-c", "-o", "orders.h", url)
		for _, want := range []string{`#import "wsrm`, `#import "wsa5.h"`, "__Line", "__Cancel("} {
			if !strings.Contains(header, want) {
				t.Errorf("version %d: the header lacks %s", version, want)
			}
		}
	}
}

func TestWsimportNeedsOnlyTheGateway(t *testing.T) {
	wsimport := testenv.Program(t, "wsimport", "jaxws")
	url := publish(t, RMPolicy{Optional: true, Assurance: ExactlyOnce, InactivityTimeout: time.Hour})
	source := generate(t, "orders/Orders.java", wsimport, "-extension", "-Xnocompile", "-p", "orders", "-d", ".", url)
	if !strings.Contains(source, "@Oneway") || !strings.Contains(source, " place(") {
		t.Errorf("got\n%s", source)
	}
}
