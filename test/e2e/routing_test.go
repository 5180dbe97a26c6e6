package e2e

import (
	"strings"
	"testing"

	"github.com/soapgate/soapgate/test/harness"
)

func TestRoutingByPathToActionAndXPath(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, confirmOrder)
	g := harness.Start(t, harness.Options{Files: contractFiles(backend.URL), Config: strings.ReplaceAll(`
		routes:
		  - {name: plant, path: /orders, match: {to: "urn:example:plant-7", action: "urn:example:orders/*"}, target: "URL/plant"}
		  - name: eu
		    path: /orders
		    match: {action: "urn:example:orders/*", xpath: "/o:Place = 'EU'", namespaces: {o: "urn:example:orders"}}
		    assurance: at-least-once
		    target: URL/eu
		  - {name: place, path: /orders, wsdl: orders.wsdl, match: {action: "urn:example:orders/Place"}, target: "URL/place?key=1"}
		  - {name: other, path: /orders/other, target: "URL/other"}`, "URL", backend.URL)})
	for name, c := range map[string]struct {
		path, want string
		m          harness.Message
	}{
		"To, and the first match wins":           {"/orders", "/plant", harness.Message{To: "urn:example:plant-7", Action: placeAction, Body: placeBody("EU")}},
		"XPath":                                  {"/orders", "/eu", harness.Message{To: "urn:example:plant-8", Action: placeAction, Body: placeBody("EU")}},
		"XPath, with a prefix from the Envelope": {"/orders", "/place?key=1", harness.Message{Action: placeAction, Body: "<s:Place>EU</s:Place>"}},
		"wsa:Action":                             {"/orders", "/place?key=1", placeOrder("US")},
		"SOAPAction":                             {"/orders", "/place?key=1", harness.Message{SOAP: harness.SOAP11, Action: placeAction}},
		"the WSDL's action":                      {"/orders", "/place?key=1", harness.Message{Body: placeBody("US")}},
		"a trailing slash":                       {"/orders/?a=2", "/place?key=1&a=2", placeOrder("US")},
		"the path":                               {"/orders/other", "/other", placeOrder("EU")},
	} {
		wantEqual(t, name+": the status", g.Post(c.path, c.m).Status, 200)
		wantEqual(t, name+": the target", lastRequest(t, backend).URI, c.want)
	}

	before := backend.Count()
	for _, version := range []string{harness.WSA10, harness.WSA200408} {
		m := harness.Message{Addressing: version, Action: "urn:example:invoices/Pay", To: "urn:example:plant-8"}
		wantFaultOf(t, g.Post("/orders", m), 400, "ActionNotSupported", m.Action)
		m.Action = "urn:example:orders/Amend"
		wantFaultOf(t, g.Post("/orders", m), 400, "DestinationUnreachable", "")
	}
	wantEqual(t, "requests at the back end", backend.Count(), before)
}

func TestTheProcessingModel(t *testing.T) {
	begin(t)
	block := func(name, attributes string) string {
		return `<h:` + name + ` xmlns:h="urn:example:headers" ` + attributes + `/>`
	}
	backend := harness.StartBackend(t, confirmOrder)
	eachPath(t, "", backend, func(t *testing.T, url string) {
		for version, c := range map[string]struct{ role, next, more, want string }{
			harness.SOAP12: {
				"s:role", `s:role="` + harness.SOAP12 + `/role/next"`,
				block("Relayed", `s:relay="true" s:role="`+harness.SOAP12+`/role/next"`) + block("None", `s:mustUnderstand="1" s:role="`+harness.SOAP12+`/role/none"`),
				"Service Other Relayed None",
			},
			harness.SOAP11: {"s:actor", `s:actor="http://schemas.xmlsoap.org/soap/actor/next"`, "", "Service Other"},
		} {
			m := harness.Message{SOAP: version, Body: placeBody("1"), Headers: block("Service", `s:mustUnderstand="1"`) +
				block("Ignored", c.next) + block("Other", `s:mustUnderstand="1" `+c.role+`="urn:example:auditor"`) + c.more}
			wantConfirmed(t, harness.Post(t, url, m), "1")
			var names []string
			for _, element := range lastRequest(t, backend).FindAll("//Header/*") {
				names = append(names, element.Tag)
			}
			wantEqual(t, "the forwarded blocks", strings.Join(names, " "), c.want)

			before := backend.Count()
			m.Headers += block("Mandatory", `s:mustUnderstand="1" `+c.next)
			fault := harness.Post(t, url, m)
			wantFaultOf(t, fault, 500, "MustUnderstand", "Mandatory")
			wantEqual(t, "a NotUnderstood block", fault.Find("//Header/NotUnderstood") != nil, version == harness.SOAP12)
			wantEqual(t, "the node", fault.Text("//Fault/Node")+fault.Text("//Fault/faultactor"), url)
			wantEqual(t, "requests at the back end", backend.Count(), before)
		}
	})
}

func TestAForwardedBodyKeepsItsBytesAndHeadersKeepTheirContext(t *testing.T) {
	begin(t)
	const payload = "\r\n<o:Place  a = 'x&#10;y'>1&#13;<![CDATA[<&]]><!-- note --><o:Empty></o:Empty></o:Place>\n"
	backend := harness.StartBackend(t, confirmOrder)
	eachPath(t, "", backend, func(t *testing.T, url string) {
		m := placeOrder("")
		m.To, m.Body, m.Headers = url, payload, `<o:Kind note="a&#10;b">k:Urgent</o:Kind>`
		envelope := strings.Replace(m.Envelope(), "<s:Envelope", `<s:Envelope xmlns:o="urn:example:orders" xmlns:k="urn:example:kinds"`, 1)
		wantEqual(t, "the status", harness.PostRaw(t, url, m.ContentType(), envelope).Status, 200)
		got := lastRequest(t, backend)
		wantContains(t, "the request", got.Body, ">"+payload+"</")
		wantContains(t, "the request", got.Body, `xmlns:k="urn:example:kinds"`)
		wantEqual(t, "the payload's namespace", got.Payload().NamespaceURI(), "urn:example:orders")
		wantLacks(t, "the request", got.Body, "a\nb")
	})
}

func TestVersionsAreConvertedForTheTargetAndBack(t *testing.T) {
	begin(t)
	soaps := map[string]string{"1.1": harness.SOAP11, "1.2": harness.SOAP12}
	addressings := map[string]string{"1.0": harness.WSA10, "2004/08": harness.WSA200408, "none": ""}
	backend := harness.StartBackend(t, func(r harness.Request) harness.Reply {
		if r.Text("//Place") == "bad" {
			return r.Fault(harness.Fault{Sender: true, Reason: "sold out", Detail: placeBody("detail")})
		}
		return confirmOrder(r)
	})
	type target struct{ path, soap, addressing string }
	var targets []target
	config := "routes:"
	for _, level := range []string{"best-effort", "at-least-once"} {
		for soap := range soaps {
			for addressing := range addressings {
				name := level + "_" + soap + "_" + strings.ReplaceAll(addressing, "/", "")
				targets = append(targets, target{"/" + name, soaps[soap], addressings[addressing]})
				config += "\n  - {name: " + name + ", path: /" + name + ", assurance: " + level +
					`, target: {url: "` + backend.URL + `", soap: ` + soap + ", addressing: " + addressing + "}}"
			}
		}
	}
	g := harness.Start(t, harness.Options{Config: config})
	for _, to := range targets {
		t.Run(to.path[1:], func(t *testing.T) {
			for _, soap := range soaps {
				for _, addressing := range addressings {
					m := harness.Message{SOAP: soap, Addressing: addressing, Action: placeAction, Body: placeBody("1")}
					m.Headers = `<h:Must xmlns:h="urn:example:headers" s:mustUnderstand="1"/>`
					if addressing != "" {
						m.MessageID, m.To = harness.NewMessageID(), g.URL+to.path
						m.ReplyTo = map[string]string{harness.WSA10: harness.Anonymous, harness.WSA200408: harness.Anonymous200408}[addressing]
					}
					reply := harness.Post(t, g.URL+to.path, m)
					wantConfirmed(t, reply, "1")
					got := lastRequest(t, backend)
					wantEqual(t, "the request's versions", got.SOAP()+" "+got.Addressing(), to.soap+" "+to.addressing)
					wantContains(t, "the HTTP action", got.Header.Get("Content-Type")+got.Header.Get("SOAPAction"), `"`+placeAction+`"`)
					wantEqual(t, "mustUnderstand's namespace", got.Find("//Must").SelectAttr("mustUnderstand").NamespaceURI(), to.soap)
					wantEqual(t, "To and MessageID being there", got.Text("//To") == backend.URL && got.MessageID() != "", to.addressing != "")
					if replyTo := got.Text("//ReplyTo/Address"); replyTo != "" || to.addressing == harness.WSA200408 {
						wantContains(t, "ReplyTo", replyTo, to.addressing)
					}

					m.Body = placeBody("bad")
					fault := harness.Post(t, g.URL+to.path, m)
					wantEqual(t, "the fault's code", strings.Join(fault.FaultCodes(), " "), map[string]string{harness.SOAP11: "Client", harness.SOAP12: "Sender"}[soap])
					wantEqual(t, "the fault", fault.FaultReason()+" "+fault.Text("//Fault//Place"), "sold out detail")
					if soap == harness.SOAP11 {
						wantEqual(t, "the fault's status", fault.Status, 500)
					}
					for _, answer := range []harness.Response{reply, fault} {
						wantEqual(t, "the answer's versions", answer.SOAP()+" "+answer.Addressing(), soap+" "+addressing)
						wantEqual(t, "RelatesTo", answer.RelatesTo(), m.MessageID)
						wantContains(t, "the answer's label", answer.Header.Get("Content-Type"), harness.Message{SOAP: soap}.ContentType())
					}
				}
			}
		})
	}
}
