package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/soapgate/soapgate/test/harness"
)

// eachRewritingRoute runs test on a best-effort and on a durable route, both with the same keys.
func eachRewritingRoute(t *testing.T, backend *harness.Backend, keys string, test func(g *harness.Gateway, path string)) {
	t.Helper()
	g := harness.Start(t, shopOptions(t, "routes:"+routeTo("direct", backend, keys)+routeTo("durable", backend, keys, "assurance: exactly-once")))
	test(g, "/direct")
	test(g, "/durable")
}

func TestOldCallersReachANewVersionOfTheService(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, func(r harness.Request) harness.Reply {
		reply := r.ReplyAction("urn:v2:done", `<Price xmlns="urn:shop:v2">1</Price>`)
		reply.Body = strings.Replace(reply.Body, "Header>", `Header><Node xmlns="urn:debug">7</Node>`, 1)
		return reply
	})
	const keys = `wsdl: shop.wsdl, validate: {responses: reject},
      request: {namespaces: {"urn:shop": "urn:shop:v2"}, actions: {"urn:set": "urn:v2:set"},
        remove_headers: ["{urn:debug}Trace"], add_headers: [tenant.xml]},
      response: {namespaces: {"urn:shop:v2": "urn:shop"}, actions: {"urn:v2:done": "urn:done"}, remove_headers: ["{urn:debug}*"]}`
	eachRewritingRoute(t, backend, keys, func(g *harness.Gateway, path string) {
		m := setPrice("2")
		m.Headers = `<Trace xmlns="urn:debug"/><Tenant xmlns="urn:shop">8</Tenant><Note xmlns="urn:other">urn:shop</Note>`
		r := g.Post(path, m)
		wantPrice(t, r, "1")
		wantEqual(t, "the response", fmt.Sprint(r.Payload().NamespaceURI(), " ", r.Action(), r.FindAll("//Node")), "urn:shop urn:done[]")
		got := lastRequest(t, backend)
		wantEqual(t, "the request", got.Payload().NamespaceURI()+" "+got.Action()+" "+got.Text("//Note"), "urn:shop:v2 urn:v2:set urn:shop")
		wantContains(t, "the Content-Type", got.Header.Get("Content-Type"), `action="urn:v2:set"`)
		wantEqual(t, "the headers", fmt.Sprint(got.FindAll("//Trace"), len(got.FindAll("//Tenant")), " ", got.Text("//Tenant")), "[] 1 7")
	})
}

func TestARewriteThatWouldBreakASignatureIsRefused(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, nil)
	eachRewritingRoute(t, backend, `exchange: one-way, request: {namespaces: {"urn:shop": "urn:shop:v2"}}`, func(g *harness.Gateway, path string) {
		wantFaultOf(t, postEnvelope(t, g.URL+path, signedBy(t, "dealer", setPrice("2"))), 400, "Sender", "would break the signature")
	})
	wantEqual(t, "requests at the service", backend.Count(), 0)
}

func TestHiddenFaultsKeepTheirCodesAndDeclaredDetail(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, nil)
	answerWith := func(f harness.Fault) { backend.Handle(func(r harness.Request) harness.Reply { return r.Fault(f) }) }
	eachRewritingRoute(t, backend, "wsdl: shop.wsdl, response: {hide_faults: true}", func(g *harness.Gateway, path string) {
		answerWith(harness.Fault{
			Subcode: "Broken", SubcodeNamespace: "urn:shop", Reason: "NullPointerException on pg7.internal",
			Detail: `<Unknown xmlns="urn:shop">1</Unknown><stack xmlns="urn:java">at pg7.internal.Prices.get</stack>`,
		})
		for _, version := range []string{harness.SOAP12, harness.SOAP11} {
			m := getPrice()
			m.SOAP = version
			r := g.Post(path, m)
			wantFaultOf(t, r, 500, "Broken", "The service failed")
			wantLacks(t, "the fault", r.Body, "pg7")
			wantEqual(t, "the declared detail", r.Text("//Unknown"), "1")
			wantLogged(t, g, r, "at pg7.internal.Prices.get")
		}
		answerWith(harness.Fault{Sender: true, Reason: "EUR is not on offer"})
		wantFaultOf(t, g.Post(path, getPrice()), 500, "Sender", "EUR is not on offer")
	})
}

func TestTheTargetsAddressesBecomeTheGateways(t *testing.T) {
	begin(t)
	backend, inbox := harness.StartBackend(t, nil), harness.StartBackend(t, nil)
	backend.Handle(func(r harness.Request) harness.Reply {
		return r.Reply(fmt.Sprintf(`<Session xmlns="urn:shop"><Own>%[1]s/service?id=1&amp;k=2</Own><Other>%[1]s/events</Other>`+
			`<Foreign>http://elsewhere.example/service</Foreign></Session>`, backend.URL))
	})
	const keys = "response: {rewrite_addresses: true}"
	g := harness.Start(t, harness.Options{Config: allowCallbacks(inbox) + "routes:" +
		routeTo("direct", backend, keys) + routeTo("durable", backend, keys, "assurance: exactly-once") +
		fmt.Sprintf("\n  - {name: events, path: /subscriptions, target: %q}", backend.URL+"/events")})
	want := func(c harness.Content, path string) {
		t.Helper()
		wantEqual(t, "the addresses", c.Text("//Own")+" "+c.Text("//Other")+" "+c.Text("//Foreign"),
			g.URL+path+"?id=1&k=2 "+g.URL+"/subscriptions http://elsewhere.example/service")
	}
	want(g.Post("/direct", getPrice()).Content, "/direct")
	want(g.Post("/durable", getPrice()).Content, "/durable")
	m := getPrice()
	m.ReplyTo = inbox.URL + "/replies"
	wantAccepted(t, g.Post("/durable", m))
	want(inbox.Wait(1)[0].Content, "/durable")
}

func TestTheAddressOfEachMemberOfAPoolBecomesTheGateways(t *testing.T) {
	begin(t)
	first, second := harness.StartBackend(t, nil), harness.StartBackend(t, nil)
	first.Handle(func(r harness.Request) harness.Reply {
		return r.Reply(fmt.Sprintf(`<Next xmlns="urn:shop">%s/ws/7 %s/soap/8</Next>`, first.URL, second.URL))
	})
	g := harness.Start(t, harness.Options{Config: fmt.Sprintf(`
routes: [{name: pool, path: /pool/**, response: {rewrite_addresses: true}, target: {urls: ["%s/ws", "%s/soap"]}}]`, first.URL, second.URL)})
	wantEqual(t, "the addresses", g.Post("/pool/login", getPrice()).Text("//Next"), g.URL+"/pool/7 "+g.URL+"/pool/8")
}

func TestAResponseThatCannotBeParsedEscapesNoRule(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, nil)
	for _, keys := range []string{"response: {hide_faults: true}", "response: {rewrite_addresses: true}", "validate: {responses: reject}"} {
		eachRewritingRoute(t, backend, "wsdl: shop.wsdl, "+keys, func(g *harness.Gateway, path string) {
			backend.Handle(func(r harness.Request) harness.Reply {
				reply := r.Fault(harness.Fault{Reason: "failed on pg7.internal"})
				reply.Body = strings.Replace(reply.Body, "pg7.internal", "pg7.internal&#x1E;", 1)
				return reply
			})
			r := g.Post(path, getPrice())
			wantFaultOf(t, r, 500, "Receiver", "the gateway has to parse it")
			wantLacks(t, "the fault", r.Body, "pg7")
		})
	}
}
