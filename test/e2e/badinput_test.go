package e2e

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/soapgate/soapgate/test/harness"
)

func TestBadInputGetsAFaultThatNamesTheCauseAndReachesNoBackEnd(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, confirmOrder)
	eachPath(t, "limits: {max_message_size: 1MiB, max_depth: 20}\n", backend, func(t *testing.T, url string) {
		for _, version := range []string{harness.SOAP12, harness.SOAP11} {
			good := harness.Message{SOAP: version, Body: placeBody("1")}
			with := func(body string) string { return harness.Message{SOAP: version, Body: body}.Envelope() }
			envelope, tooLarge := good.Envelope(), with(placeBody(strings.Repeat("x", 1<<20)))
			packed := mtom(good, "a", photo)
			for name, c := range map[string]struct {
				body   string
				header []string
				status int
				cause  string
			}{
				"nothing":              {"", nil, 400, "empty"},
				"JSON":                 {`{"order": 1}`, nil, 400, "XML"},
				"cut short":            {envelope[:len(envelope)-5], nil, 400, "XML"},
				"crossed tags":         {with("<a><b></a></b>"), nil, 400, "line 1"},
				"a bare ampersand":     {with(placeBody("R & D")), nil, 400, "&"},
				"an unknown entity":    {with(placeBody("&nbsp;")), nil, 400, "nbsp"},
				"an undeclared prefix": {with("<order:Place/>"), nil, 400, "order"},
				"a repeated attribute": {with(`<a size="1" size="2"/>`), nil, 400, "size"},
				"a control character":  {with(placeBody("\x01")), nil, 400, "U+0001"},
				"Latin-1 as UTF-8":     {with(placeBody("Zo\xeb")), nil, 400, "UTF-8"},
				"two envelopes":        {envelope + envelope, nil, 400, "second element"},
				"a DTD":                {`<!DOCTYPE Envelope [<!ENTITY one "1">]>` + with(placeBody("&one;")), nil, 400, "DTD"},
				"no Body":              {`<s:Envelope xmlns:s="` + version + `"/>`, nil, 400, "Body"},
				"too deep":             {with(strings.Repeat("<a>", 19) + strings.Repeat("</a>", 19)), nil, 400, "20"},
				"too large":            {tooLarge, nil, 413, "max_message_size"},
				"too large inflated":   {gzipped(tooLarge), []string{"Content-Encoding", "gzip"}, 413, "max_message_size"},
				"too large a Header": {
					harness.Message{SOAP: version, Headers: placeBody(strings.Repeat("x", 300_000))}.Envelope(), nil, 413, "Header",
				},
				"not gzip":            {envelope, []string{"Content-Encoding", "gzip"}, 400, "gzip"},
				"gzip cut short":      {gzipped(envelope)[:40], []string{"Content-Encoding", "gzip"}, 400, "gzip"},
				"an unknown encoding": {envelope, []string{"Content-Encoding", "br"}, 415, "br"},
				"an unknown charset":  {envelope, []string{"Content-Type", strings.Replace(good.ContentType(), "utf-8", "klingon", 1)}, 415, "klingon"},
				"a form's media type": {envelope, []string{"Content-Type", "application/x-www-form-urlencoded"}, 415, "x-www-form-urlencoded"},
				"no media type":       {envelope, []string{"Content-Type", ""}, 415, "Content-Type"},
				"a missing part":      {packed.with("cid:photo", "cid:other").body, []string{"Content-Type", packed.contentType}, 400, "other@a"},
				"MIME cut short":      {packed.body[:len(packed.body)-25], []string{"Content-Type", packed.contentType}, 400, "boundary"},
			} {
				t.Run(name, func(t *testing.T) {
					header, code := append(c.header, "Content-Type", good.ContentType()), "Sender"
					if version == harness.SOAP11 {
						header, code = append(header, "SOAPAction", `""`), "Client"
					}
					fault := postBytes(t, url, c.body, header...)
					wantFaultOf(t, fault, c.status, code, c.cause)
					wantEqual(t, "the fault's version", fault.SOAP(), version)
				})
			}
		}
	})
	wantEqual(t, "requests at the back end", backend.Count(), 0)
}

func TestAWrongPathMethodOrEnvelopeIsNamed(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, confirmOrder)
	g := startOrders(t, "", backend)
	m := placeOrder("1")
	fault := g.Post("/orders/%3Cold%3E%00", m)
	wantFaultOf(t, fault, 404, "DestinationUnreachable", "/orders/<old>")
	wantEqual(t, "RelatesTo", fault.RelatesTo(), m.MessageID)

	fault = harness.Get(t, g.URL+"/orders")
	wantFaultOf(t, fault, http.StatusMethodNotAllowed, "Sender", "?wsdl")
	wantContains(t, "Allow", fault.Header.Get("Allow"), "POST")

	fault = harness.PostRaw(t, g.URL+"/orders", m.ContentType(), m.Body)
	wantFaultOf(t, fault, 500, "VersionMismatch", "Place")
	wantEqual(t, "supported envelopes", len(fault.FindAll("//Upgrade/SupportedEnvelope")), 2)
	wantEqual(t, "requests at the back end", backend.Count(), 0)
}

func TestSenderFaultStatus(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, faultUnder(400, ""))
	g := startOrders(t, "", backend, "sender_fault_status: 500")
	wantFaultOf(t, g.Post("/orders", harness.Message{Body: "<"}), 500, "Sender", "XML")
	wantFaultOf(t, g.Post("/orders", placeOrder("1")), 500, "Receiver", "sold out")
}

func TestFaultsCarryALogReferenceAndLogsCarryNoBodiesOrSecrets(t *testing.T) {
	begin(t)
	backend := harness.NewBackend(t, answerStatus(400))
	g := harness.Start(t, harness.Options{Config: "log: {level: debug}\nroutes:" +
		routeTo("direct", backend) + routeTo("durable", backend, "assurance: exactly-once")})
	m := placeOrder("a-secret-order")
	m.HTTPHeader = headerOf("Authorization", "Bearer a-secret-token")
	fault := g.Post("/direct", m)
	wantLacks(t, "the fault", fault.Body, strings.TrimPrefix(backend.URL, "http://"))
	reference := regexp.MustCompile(`log reference (\w+)`).FindStringSubmatch(fault.FaultReason())
	if reference == nil {
		t.Fatalf("no log reference in %v", fault)
	}
	g.Process().WaitOutput(reference[1])

	backend.Up()
	wantFaultOf(t, g.Post("/durable", m), 500, "Receiver", "dead letter")
	g.DiscardDeadLetter(g.WaitDeadLetters(1)[0].String("id"))
	g.Stop()
	wantLacks(t, "the log", g.Log(), "a-secret")
	wantLacks(t, "the log", g.Log(), g.AdminToken)
}

func TestABackEndsFaultIsRelayedWhole(t *testing.T) {
	begin(t)
	const detail = `<e:Stock xmlns:e="urn:example:errors" code="7"><e:Line><e:Left>0</e:Left></e:Line></e:Stock>`
	backend := harness.StartBackend(t, nil)
	eachPath(t, "", backend, func(t *testing.T, url string) {
		for _, version := range []string{harness.SOAP12, harness.SOAP11} {
			for status, want := range map[int]int{200: 500, 400: 400, 500: 500} {
				backend.Handle(func(r harness.Request) harness.Reply {
					reply := r.Fault(harness.Fault{Subcode: "SoldOut", SubcodeNamespace: "urn:example:errors", Reason: "sold <out>", Detail: detail})
					reply.Status = status
					reply.Body = strings.Replace(reply.Body, "</s:Header>", `<t:Trace xmlns:t="urn:example:trace">9</t:Trace></s:Header>`, 1)
					return reply
				})
				m := placeOrder("1")
				m.SOAP = version
				fault := harness.Post(t, url, m)
				wantFaultOf(t, fault, want, "SoldOut", "sold <out>")
				wantContains(t, "the fault", fault.Body, detail)
				wantEqual(t, "the header", fault.Text("//Header/Trace"), "9")
			}
		}
	})
}

func TestAnAnswerThatIsNotSOAPBecomesAGatewayFault(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, nil)
	g := harness.Start(t, harness.Options{Config: "limits: {max_message_size: 4KiB}\nroutes:" +
		routeTo("direct", backend) + routeTo("durable", backend, "assurance: exactly-once", oneRetry)})
	html, soap := headerOf("Content-Type", "text/html"), headerOf("Content-Type", "application/soap+xml")
	large := harness.Message{Body: placeBody(strings.Repeat("trace ", 1000))}.Envelope()
	for name, reply := range map[string]harness.Reply{
		"a page under 500":   {Status: 500, Header: html, Body: "<html><p>a stack trace"},
		"a page under 200":   {Status: 200, Header: html, Body: "<html><p>a stack trace"},
		"ill-formed":         {Status: 200, Header: soap, Body: "<trace>"},
		"too large":          {Status: 200, Header: soap, Body: large},
		"too large inflated": {Status: 200, Header: headerOf("Content-Type", "application/soap+xml", "Content-Encoding", "gzip"), Body: gzipped(large)},
	} {
		t.Run(name, func(t *testing.T) {
			backend.Handle(func(harness.Request) harness.Reply { return reply })
			for _, path := range []string{"/direct", "/durable"} {
				m := placeOrder("1")
				fault := harness.Post(t, g.URL+path, m)
				wantFaultOf(t, fault, 500, "Receiver", "service")
				wantLacks(t, "the fault", fault.XML(), "trace")
				wantEqual(t, "RelatesTo", fault.RelatesTo(), m.MessageID)
				wantEqual(t, "Action", fault.Action(), harness.WSA10+"/soap/fault")
			}
		})
	}
}

func TestAConfigurationErrorNamesFileLineAndRemedy(t *testing.T) {
	begin(t)
	g := harness.New(t, harness.Options{Config: `
		routes:
		  - name: orders
		    path: /orders
		    asurance: exactly-once
		    target: ` + harness.NewBackend(t, nil).URL})
	result := g.Run("serve")
	if result.ExitCode == 0 {
		t.Error("the exit code is 0")
	}
	wantContains(t, "the error", result.Stderr, "soapgate.yaml:4")
	wantContains(t, "the error", result.Stderr, `did you mean "assurance"`)
}
