package e2e

import (
	"strings"
	"testing"

	"github.com/soapgate/soapgate/test/harness"
)

const ticket = `<t:Ticket xmlns:t="urn:example:tickets">`

// endpointHeader is a ReplyTo or FaultTo with one reference parameter.
func endpointHeader(name, address, parameter string) string {
	return "<wsa:" + name + "><wsa:Address>" + address + "</wsa:Address><wsa:ReferenceParameters>" + parameter + "</wsa:ReferenceParameters></wsa:" + name + ">"
}

func TestToIsReplacedNeverAppended(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, confirmOrder)
	g := harness.Start(t, harness.Options{Config: "routes:" + routeTo("direct", backend) + routeTo("durable", backend, "assurance: exactly-once") +
		"\n  - {name: named, path: /named, target: {url: \"" + backend.URL + "\", to: \"urn:example:erp\"}}"})
	for path, want := range map[string]string{"/direct": backend.URL + "/service", "/durable": backend.URL + "/service", "/named": "urn:example:erp"} {
		m := placeOrder("1")
		m.Headers = `<wsa:To s:mustUnderstand="1">` + "\n  " + g.URL + path + "\n</wsa:To>"
		wantConfirmed(t, g.Post(path, m), "1")
		got := lastRequest(t, backend)
		wantEqual(t, "To headers", len(got.FindAll("//Header/To")), 1)
		wantEqual(t, "To", got.Text("//Header/To"), want)
	}
}

func TestAnswersGoToReplyToAndFaultToWithTheirReferenceParameters(t *testing.T) {
	begin(t)
	inbox := harness.StartBackend(t, nil)
	backend := harness.StartBackend(t, func(r harness.Request) harness.Reply {
		if r.Text("//Place") == "bad" {
			return r.Fault(harness.Fault{Reason: "sold out"})
		}
		return confirmOrder(r)
	})
	eachPath(t, allowCallbacks(inbox), backend, func(t *testing.T, url string) {
		for version, anonymous := range map[string]string{harness.WSA10: harness.Anonymous, harness.WSA200408: harness.Anonymous200408} {
			replies, faults := inbox.URL+"/replies", inbox.URL+"/faults"
			for name, c := range map[string]struct{ text, replyTo, faultTo, at, ticket string }{
				"a reply to ReplyTo":            {"1", replies, faults, replies, "reply"},
				"a fault to FaultTo":            {"bad", replies, faults, faults, "fault"},
				"a fault to ReplyTo":            {"bad", replies, "", replies, "reply"},
				"only the fault goes elsewhere": {"bad", anonymous, faults, faults, "fault"},
				"an anonymous reply":            {"1", anonymous, faults, "", "reply"},
				"an anonymous fault":            {"bad", anonymous, anonymous, "", "fault"},
			} {
				t.Run(name, func(t *testing.T) {
					m := placeOrder(c.text)
					m.Addressing, m.Headers = version, endpointHeader("ReplyTo", c.replyTo, ticket+"reply</t:Ticket>")
					if c.faultTo != "" {
						m.Headers += endpointHeader("FaultTo", c.faultTo, ticket+"fault</t:Ticket>")
					}
					before := inbox.Count()
					response := harness.Post(t, url, m)
					answer := response.Content
					if c.at != "" {
						wantAccepted(t, response)
						call := inbox.Wait(before + 1)[before]
						answer = call.Content
						wantEqual(t, "the address called", inbox.URL+call.URI, c.at)
						wantEqual(t, "To", answer.Text("//Header/To"), c.at)
						wantContains(t, "the HTTP action", call.Header.Get("Content-Type"), `action="`+answer.Action()+`"`)
					}
					wantEqual(t, "being a fault", answer.FaultCodes() != nil, c.text == "bad")
					wantEqual(t, "the addressing version", answer.Addressing(), version)
					wantEqual(t, "RelatesTo", answer.RelatesTo(), m.MessageID)
					parameters := answer.FindAll("/Envelope/Header/Ticket")
					if len(parameters) != 1 || parameters[0].Text() != c.ticket {
						t.Fatalf("want the one ticket %q in %s", c.ticket, answer.Body)
					}
					wantEqual(t, "IsReferenceParameter", parameters[0].SelectAttr("IsReferenceParameter") != nil, version == harness.WSA10)
					wantLacks(t, "the back end's request", lastRequest(t, backend).Body, inbox.URL)
				})
			}
		}
	})
}

func TestOnlyAddressesInCallbacksAllowAreCalled(t *testing.T) {
	begin(t)
	backend, refused := harness.StartBackend(t, confirmOrder), harness.StartBackend(t, nil)
	allowed := harness.StartBackend(t, func(r harness.Request) harness.Reply {
		if r.Number == 1 {
			return harness.Reply{Status: 307, Header: headerOf("Location", refused.URL)}
		}
		return harness.Reply{}
	})
	eachPath(t, `callbacks: {allow: ["`+allowed.URL+`/soap/"], `+quickRetry+"}\n", backend, func(t *testing.T, url string) {
		for _, address := range []string{refused.URL + "/soap/", allowed.URL + "/other"} {
			replyTo, faultTo := placeOrder("refused"), placeOrder("refused")
			replyTo.ReplyTo, faultTo.FaultTo = address, address
			wantFaultOf(t, harness.Post(t, url, replyTo), 400, "InvalidAddress", "callbacks.allow")
			wantFaultOf(t, harness.Post(t, url, faultTo), 400, "InvalidAddress", "callbacks.allow")
		}
		m := placeOrder("1")
		m.ReplyTo = allowed.URL + "/soap/replies"
		wantAccepted(t, harness.Post(t, url, m))
		allowed.Wait(backend.Count() + 1) // the redirected one is tried again
	})
	allowed.Wait(3)
	wantEqual(t, "requests at the back end", backend.Count(), 2)
	wantEqual(t, "requests at the other server", refused.Count(), 0)
}

func TestCallbacksAreOffByDefaultAndNeverReachATargetOrTheAdminListener(t *testing.T) {
	begin(t)
	backend, inbox := harness.StartBackend(t, confirmOrder), harness.StartBackend(t, nil)
	g := startOrders(t, "", backend)
	m := placeOrder("1")
	m.ReplyTo = inbox.URL
	wantFaultOf(t, g.Post("/orders", m), 400, "InvalidAddress", "callbacks.allow")

	g.Configure(`callbacks: {allow: ["http://127.0.0.1:*/"]}` + "\nroutes:" + routeTo("orders", backend))
	g.Restart()
	for _, m.ReplyTo = range []string{backend.URL + "/other", g.AdminURL + "/healthz"} {
		wantFaultOf(t, g.Post("/orders", m), 400, "InvalidAddress", "ReplyTo")
	}
	wantEqual(t, "requests", backend.Count()+inbox.Count(), 0)
}

func TestAStoredReplyIsNotSentToAnAddressThatIsNoLongerAllowed(t *testing.T) {
	begin(t)
	backend, inbox := harness.StartBackend(t, confirmOrder), harness.NewBackend(t, nil)
	routes := "routes:" + routeTo("orders", backend, "assurance: exactly-once")
	g := harness.Start(t, harness.Options{Config: allowCallbacks(inbox) + routes})
	m := placeOrder("1")
	m.ReplyTo = inbox.URL + "/replies"
	wantAccepted(t, g.Post("/orders", m))
	waitForState(t, g, m, "delivered")
	g.Kill()
	inbox.Up()
	g.Configure(routes)
	g.Start()
	wantContains(t, "the reason", g.WaitDeadLetters(1)[0].String("reason"), "callbacks.allow")
	wantEqual(t, "requests", inbox.Count(), 0)
}

func TestBadAddressingHeadersAreNamed(t *testing.T) {
	begin(t)
	backend, inbox := harness.StartBackend(t, confirmOrder), harness.StartBackend(t, nil)
	const action, id = "<wsa:Action>" + placeAction + "</wsa:Action>", "<wsa:MessageID>urn:example:1</wsa:MessageID>"
	eachPath(t, allowCallbacks(inbox), backend, func(t *testing.T, url string) {
		for name, c := range map[string]struct{ headers, code, reason string }{
			"two To":                {action + id + strings.Repeat("<wsa:To>urn:example:a</wsa:To>", 2), "InvalidCardinality", "wsa:To header; the likely cause"},
			"two MessageID":         {action + id + id, "InvalidCardinality", "wsa:MessageID header; the likely cause"},
			"no Action":             {id, "MessageAddressingHeaderRequired", "wsa:Action"},
			"another Action":        {"<wsa:Action>urn:example:other</wsa:Action>" + id, "ActionMismatch", "urn:example:other"},
			"ReplyTo without an id": {action + endpointHeader("ReplyTo", inbox.URL+"/", ""), "MessageAddressingHeaderRequired", "MessageID"},
			"no Address":            {action + id + "<wsa:ReplyTo/>", "MissingAddressInEPR", "ReplyTo"},
			"Action as a parameter": {action + id + endpointHeader("ReplyTo", inbox.URL+"/", action), "InvalidEPR", "Action"},
		} {
			t.Run(name, func(t *testing.T) {
				for soap, status := range map[string]int{harness.SOAP12: 400, harness.SOAP11: 500} {
					m := harness.Message{SOAP: soap, Action: placeAction, Headers: c.headers, Body: placeBody("1")}
					post := func(version string) harness.Response {
						envelope := strings.Replace(m.Envelope(), "<s:Header>", `<s:Header xmlns:wsa="`+version+`">`, 1)
						fault := postBytes(t, url, envelope, "Content-Type", m.ContentType(), "SOAPAction", placeAction)
						wantEqual(t, "the fault's action", fault.Action(), version+"/fault")
						return fault
					}
					wantFaultOf(t, post(harness.WSA10), status, c.code, c.reason)
					wantContains(t, "the 2004/08 fault", post(harness.WSA200408).FaultReason(), c.reason)
				}
			})
		}
	})
	wantEqual(t, "requests", backend.Count()+inbox.Count(), 0)
}
