package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/soapgate/soapgate/test/harness"
)

// contractFiles is a WSDL with nested imports and two inline schemas that
// import each other. Place has a reply, and Cancel is one-way.
func contractFiles(address string) map[string]string {
	const schema = `<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema" elementFormDefault="qualified" targetNamespace=`
	return map[string]string{
		"orders.wsdl": `<definitions xmlns="http://schemas.xmlsoap.org/wsdl/" xmlns:soap="http://schemas.xmlsoap.org/wsdl/soap12/"
    xmlns:o="urn:example:orders" targetNamespace="urn:example:orders">
  <documentation>Zoë's orders</documentation>
  <types>
    ` + schema + `"urn:example:orders"><xs:include schemaLocation="types/orders.xsd"/><xs:import namespace="urn:example:parts"/></xs:schema>
    ` + schema + `"urn:example:parts"><xs:import namespace="urn:example:orders"/></xs:schema>
  </types>
  <message name="Place"><part name="body" element="o:Place"/></message>
  <message name="Placed"><part name="body" element="o:Placed"/></message>
  <message name="Cancel"><part name="body" element="o:Cancel"/></message>
  <portType name="Orders">
    <operation name="Place"><input message="o:Place"/><output message="o:Placed"/></operation>
    <operation name="Cancel"><input message="o:Cancel"/></operation>
  </portType>
  <binding name="Orders" type="o:Orders">
    <soap:binding style="document" transport="http://schemas.xmlsoap.org/soap/http"/>
    <operation name="Place"><soap:operation soapAction="urn:example:orders/Place"/>
      <input><soap:body use="literal"/></input><output><soap:body use="literal"/></output></operation>
    <operation name="Cancel"><soap:operation soapAction="urn:example:orders/Cancel"/><input><soap:body use="literal"/></input></operation>
  </binding>
  <service name="Orders"><port name="Orders" binding="o:Orders"><soap:address location="` + address + `"/></port></service>
</definitions>`,
		"types/orders.xsd": schema + `"urn:example:orders">
  <xs:include schemaLocation="../common/cancel.xsd"/>
  <xs:element name="Place" type="xs:string"/><xs:element name="Placed" type="xs:string"/>
</xs:schema>`,
		"common/cancel.xsd": schema + `"urn:example:orders"><xs:element name="Cancel" type="xs:string"/></xs:schema>`,
	}
}

func serviceAddress(t *testing.T, r harness.Response) string {
	t.Helper()
	address := r.Find("//service/port/address")
	if address == nil {
		t.Fatalf("no WSDL: %v", r)
	}
	return address.SelectAttrValue("location", "")
}

// wantWholeContract follows every reference from ?wsdl, as a generator does.
func wantWholeContract(t *testing.T, url, hidden string) {
	t.Helper()
	document := harness.Get(t, url+"?wsdl")
	wantEqual(t, "the address", serviceAddress(t, document), url)
	wantEqual(t, "the documentation", document.Text("//documentation"), "Zoë's orders")
	for range 2 {
		wantLacks(t, "a document", document.Body, hidden)
		reference := document.Find("//*[@schemaLocation]")
		if reference == nil || !strings.HasPrefix(reference.SelectAttrValue("schemaLocation", ""), url+"?") {
			t.Fatalf("no reference to the gateway in %v", document)
		}
		document = harness.Get(t, reference.SelectAttrValue("schemaLocation", ""))
	}
	wantContains(t, "the innermost schema", document.Body, `name="Cancel"`)
}

func TestAWSDLIsServedHoweverItWasSaved(t *testing.T) {
	begin(t)
	backend := harness.NewBackend(t, nil)
	saved := map[string]func(string) string{
		"clean":    func(s string) string { return s },
		"bom":      func(s string) string { return "\ufeff" + s },
		"crlf":     func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"one-line": func(s string) string { return strings.ReplaceAll(s, "\n", " ") },
		"spaces":   func(s string) string { return "\n  <?xml version='1.0'?>\n" + s + "\n\n " },
		"utf-16":   func(s string) string { return utf16LE("\ufeff<?xml version='1.0' encoding='UTF-16'?>" + s) },
		"latin-1":  func(s string) string { return latin1("<?xml version='1.0' encoding='ISO-8859-1'?>" + s) },
	}
	options := harness.Options{Config: "routes:", Files: map[string]string{}}
	for name, save := range saved {
		options.Config += routeTo(name, backend, "wsdl: "+name+"/orders.wsdl")
		for file, content := range contractFiles(backend.URL + "/service") {
			options.Files[name+"/"+file] = save(content)
		}
	}
	options.Config += routeTo("none", backend)
	g := harness.Start(t, options)
	for name := range saved {
		t.Run(name, func(t *testing.T) { wantWholeContract(t, g.URL+"/"+name, backend.URL) })
	}
	for _, query := range []string{"?WSDL", "/?wsdl"} {
		wantEqual(t, "the address at "+query, serviceAddress(t, harness.Get(t, g.URL+"/clean"+query)), g.URL+"/clean")
	}
	for _, path := range []string{"/none?wsdl", "/clean?xsd=missing", "/clean?xsd=../soapgate.yaml"} {
		wantEqual(t, path, harness.Get(t, g.URL+path).Status, http.StatusNotFound)
	}
}

func TestAWSDLFromTheBackEndOutlastsItsOutages(t *testing.T) {
	begin(t)
	backend := harness.NewBackend(t, nil)
	files := contractFiles(backend.URL + "/service")
	backend.Handle(func(r harness.Request) harness.Reply {
		return harness.Reply{Header: headerOf("Content-Type", "text/xml", "Content-Encoding", "gzip"), Body: gzipped(files[r.URI[1:]])}
	})
	g := startOrders(t, "", backend, "assurance: at-least-once", `wsdl: "`+backend.URL+`/orders.wsdl"`)
	wantEqual(t, "the status without a WSDL", harness.Get(t, g.URL+"/orders?wsdl").Status, http.StatusServiceUnavailable)

	backend.Up()
	harness.Eventually(t, "the WSDL", func() bool { return harness.Get(t, g.URL+"/orders?wsdl").Status == http.StatusOK })
	wantWholeContract(t, g.URL+"/orders", backend.URL)

	backend.Down()
	g.Restart()
	wantWholeContract(t, g.URL+"/orders", backend.URL)
	wantAccepted(t, g.Post("/orders", harness.Message{Body: `<Cancel xmlns="urn:example:orders">1</Cancel>`}))
}

func TestTheAddressHandedOut(t *testing.T) {
	begin(t)
	forwarded := headerOf("Forwarded", `for=192.0.2.1;proto=https;host="esb.example:8443"`)
	xForwarded := headerOf("X-Forwarded-Proto", "https", "X-Forwarded-Host", "esb.example", "X-Forwarded-Port", "443", "X-Forwarded-Prefix", "/soap")
	for name, c := range map[string]struct {
		config string
		want   [3]string // for no header, forwarded and xForwarded
	}{
		"from the request": {"trusted_proxies: [192.0.2.0/24]", [3]string{"http://gate.example", "http://gate.example", "http://gate.example"}},
		"a trusted proxy":  {"trusted_proxies: [127.0.0.1]", [3]string{"http://gate.example", "https://esb.example:8443", "https://esb.example/soap"}},
		"public_url": {
			"trusted_proxies: [127.0.0.1]\npublic_url: https://b2b.example/gate/",
			[3]string{"https://b2b.example/gate", "https://b2b.example/gate", "https://b2b.example/gate"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			backend := harness.StartBackend(t, confirmOrder)
			g := harness.Start(t, harness.Options{
				Files: contractFiles(backend.URL), Config: c.config + "\nroutes:" + routeTo("orders", backend, "wsdl: orders.wsdl"),
			})
			for i, header := range []http.Header{{}, forwarded, xForwarded} {
				request, err := http.NewRequest(http.MethodGet, g.URL+"/orders?wsdl", nil)
				if err != nil {
					t.Fatal(err)
				}
				request.Host, request.Header = "gate.example", header
				wantEqual(t, "the address", serviceAddress(t, harness.Do(t, request)), c.want[i]+"/orders")
			}

			m := placeOrder("1")
			m.HTTPHeader = xForwarded
			wantConfirmed(t, g.Post("/orders", m), "1")
			passed := lastRequest(t, backend).Header.Get("X-Forwarded-Host") != ""
			wantEqual(t, "X-Forwarded-Host being passed on", passed, strings.Contains(c.config, "127.0.0.1"))
		})
	}
}
