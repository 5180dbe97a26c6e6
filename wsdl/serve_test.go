package wsdl

import (
	"fmt"
	"strings"
	"testing"

	"github.com/soapgate/soapgate/internal/xmlscan"
)

func TestNoBackEndAddressIsServed(t *testing.T) {
	served := crawl(t, load(t, orders), ServeOptions{})
	if len(served) != 4 {
		t.Fatalf("%d documents", len(served))
	}
	all := fmt.Sprint(served)
	for _, kept := range []string{
		`targetNamespace="http://erp.internal/orders/service"`, `xmlns:tns="http://erp.internal/orders/service"`,
		`targetNamespace="http://erp.internal/orders/"`, `xmlns:tns="http://erp.internal/orders/"`,
		`xmlns:abstract="http://erp.internal/orders/"`, ` namespace="http://erp.internal/orders/"`, `(namespace http://erp.internal/orders/)`,
		`soapAction="http://erp.internal/place12"`, `soapAction="http://erp.internal/place11"`,
		`wsam:Action="http://erp.internal/actions/Place"`, `default="http://erp.internal/units/piece"`,
		`read https://docs.example/orders.`, `for Müller & Söhne`, `<xs:import namespace="urn:example:faults"/>`,
		`<soap12:address location="` + gateway + `"/>`, `<soap:address location="` + gateway + `"/>`, `<wsa:Address>` + gateway + `<`,
	} {
		if !strings.Contains(all, kept) {
			t.Errorf("%s is missing", kept)
		}
		all = strings.ReplaceAll(all, kept, "")
	}
	for _, gone := range []string{".internal", "9000", "node2", "DOCTYPE"} {
		if strings.Contains(all, gone) {
			t.Errorf("%s is left in\n%s", gone, all)
		}
	}
	if text := crawl(t, load(t, "testdata/styles.wsdl"), ServeOptions{})["wsdl"]; strings.Count(text, gateway) != 2 {
		t.Errorf("the SOAP and HTTP ports were not both rewritten:\n%s", text)
	}
}

func TestMentions(t *testing.T) {
	for text, want := range map[string]string{
		"the orders service":                        "the orders service",
		"on orders:9000, or http://orders/x?y=1.":   "on @, or @.",
		"(https://me:pw@orders:443/)":               "(@)",
		"http://orders.example/ and reorders:9000":  "http://orders.example/ and reorders:9000",
		"http://docs.example/?url=http://orders/x":  "http://docs.example/?url=@",
		"10.0.0.7, not 10.0.0.70":                   "@, not 10.0.0.70",
		"http://[2001:db8::7]:9000/x":               "@",
		"{http://orders/ns}Place in http://orders/": "{http://orders/ns}Place in @",
	} {
		path := writeFiles(t, map[string]string{"a.wsdl": definitions(`<documentation xmlns:o="http://orders/ns">` + text + `</documentation>`)})
		c := must(Load(t.Context(), path, LoadOptions{Hide: []string{"http://orders:9000/", "http://10.0.0.7/", "http://[2001:db8::7]/"}}))
		want = ">" + strings.ReplaceAll(want, "@", removed) + "<"
		if got := crawl(t, c, ServeOptions{})["wsdl"]; !strings.Contains(got, want) {
			t.Errorf("%q: want %q in\n%s", text, want, got)
		}
	}
}

func TestQueries(t *testing.T) {
	c := load(t, orders)
	for query, want := range map[string]string{
		"wsdl": "<service", "WSDL": "<service", "Wsdl=": "<service", "t=1&wsdl": "<service",
		"wsdl=2": "<w:portType", "XSD=1": `name="Order"`, "xsd=2": `name="Unit"`,
		"": "", "wsdl=3": "", "xsd": "", "xsd=0": "", "xsd=../orders.wsdl": "", "nowsdl": "",
	} {
		if text, ok := c.Document(query, ServeOptions{Address: gateway}); ok != (want != "") || !strings.Contains(string(text), want) {
			t.Errorf("%q: got %v, %s", query, ok, text)
		}
	}
}

func TestAddressStaysText(t *testing.T) {
	c := load(t, orders)
	for address, imported := range map[string]string{
		`http://xn--a.example/"'<b>&]]>-->`: `http://xn--a.example/"'<b>&]]>-->?wsdl=2`,
		"http://a.example/?tenant=1":        "http://a.example/?tenant=1&wsdl=2",
	} {
		text, _ := c.Document("wsdl", ServeOptions{Address: address})
		tree := must(xmlscan.Parse(text, xmlscan.Options{}))
		got := [3]string{attr(tree.FindElement("//address"), "location"), tree.FindElement("//Address").Text(), attr(tree.FindElement("//import"), "location")}
		if want := [3]string{address, address, imported}; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func BenchmarkDocument(b *testing.B) {
	c := load(b, orders)
	opts := ServeOptions{Address: gateway, ReliableMessaging: &RMPolicy{Assurance: ExactlyOnce}}
	for b.Loop() {
		c.Document("wsdl", opts)
	}
}
