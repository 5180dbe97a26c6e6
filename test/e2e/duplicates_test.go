package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/soapgate/soapgate/test/harness"
)

func TestARepeatedRequestGetsTheStoredReply(t *testing.T) {
	begin(t)
	harness.EachDatabase(t, func(t *testing.T, database string) {
		backend := harness.StartBackend(t, confirmOrder)
		g := startOrders(t, database, backend, "assurance: exactly-once")
		small, large, refused := placeOrder("1"), placeOrder(strings.Repeat("large ", 300_000)), placeOrder("3")
		first := []harness.Response{g.Post("/orders", small), g.Post("/orders", large)}
		wantConfirmed(t, first[1], strings.Repeat("large ", 300_000))
		backend.Handle(func(r harness.Request) harness.Reply { return r.Fault(harness.Fault{Reason: "sold out"}) })
		first = append(first, g.Post("/orders", refused))
		wantFaultOf(t, first[2], 500, "Receiver", "sold out")

		g.Restart()
		for i, m := range []harness.Message{small, large, refused} {
			again := g.Post("/orders", m)
			wantEqual(t, "the status", again.Status, first[i].Status)
			wantEqual(t, "the reply", again.Body, first[i].Body)
		}
		wantEqual(t, "deliveries", backend.Count(), 3)
	})
}

func TestRepeatsAtTheSameTimeShareOneDelivery(t *testing.T) {
	begin(t)
	harness.EachDatabase(t, func(t *testing.T, database string) {
		held, release := holdUntilReleased(confirmOrder)
		backend := harness.StartBackend(t, held)
		nodes := []*harness.Gateway{startOrders(t, database, backend, "assurance: exactly-once")}
		if database != "" {
			nodes = append(nodes, nodes[0].StartNode())
		}
		m := placeOrder("1")
		var answers []func() harness.Response
		for i := range 16 {
			answers = append(answers, postAside(t, nodes[i%len(nodes)].URL+"/orders", m))
		}
		backend.Wait(1)
		release()
		for _, answer := range answers {
			wantConfirmed(t, answer(), "1")
		}
		wantArrivals(t, nodes[0], backend, "1")
	})
}

func TestDuplicatesAreJudgedPerRoute(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, confirmOrder)
	g := harness.Start(t, harness.Options{Config: "routes:" +
		routeTo("a", backend, "assurance: exactly-once") + routeTo("b", backend, "assurance: at-most-once")})
	m := placeOrder("1")
	for _, path := range []string{"/a", "/b", "/a", "/b"} {
		wantConfirmed(t, g.Post(path, m), "1")
	}
	wantArrivals(t, g, backend, "1", "1")
}

func TestAMessageWithoutAnIDIsRefusedWhereDuplicatesAreEliminated(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, confirmOrder)
	g := harness.Start(t, harness.Options{Config: "routes:" + routeTo("exactly", backend, "assurance: exactly-once") +
		routeTo("most", backend, "assurance: at-most-once") + routeTo("least", backend, "assurance: at-least-once")})
	for _, m := range []harness.Message{{}, {Addressing: harness.WSA10}, {SOAP: harness.SOAP11}} {
		m.Action, m.Body = placeAction, placeBody("1")
		status := map[string]int{"": 400, harness.SOAP11: 500}[m.SOAP]
		wantFaultOf(t, g.Post("/exactly", m), status, "MessageAddressingHeaderRequired", "wsa:MessageID")
		wantFaultOf(t, g.Post("/most", m), status, "MessageAddressingHeaderRequired", "wsa:MessageID")
		wantConfirmed(t, g.Post("/least", m), "1")
	}
	wantArrivals(t, g, backend, "1", "1", "1")
}

func TestTheRoutesMessageIDStandsInForWSAMessageID(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, confirmOrder)
	g := harness.Start(t, harness.Options{Config: "routes:" +
		routeTo("payload", backend, "assurance: exactly-once", `message_id: {xpath: "/o:Place", namespaces: {o: "urn:example:orders"}}`) +
		routeTo("header", backend, "assurance: exactly-once", "message_id: {http_header: x-order}")})
	wantFaultOf(t, g.Post("/payload", placeOrder("")), 400, "MessageAddressingHeaderRequired", "/o:Place")
	wantFaultOf(t, g.Post("/header", placeOrder("2")), 400, "MessageAddressingHeaderRequired", "X-Order")
	for range 2 { // each time under a new wsa:MessageID
		m := placeOrder("1")
		reply := g.Post("/payload", m)
		wantConfirmed(t, reply, "1")
		wantEqual(t, "RelatesTo", reply.RelatesTo(), m.MessageID)
		m = placeOrder("2")
		m.HTTPHeader = http.Header{"X-Order": {"two"}}
		wantConfirmed(t, g.Post("/header", m), "2")
	}
	wantArrivals(t, g, backend, "1", "2")
}

func TestAKnownIDWithOtherContentIsRefused(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, nil)
	g := startOrders(t, "", backend, "assurance: exactly-once", "exchange: one-way", "ordered: true")
	m := submitOrders(t, g.URL+"/orders", "1")[0]
	otherBody, otherAction := m, m
	otherBody.Body, otherAction.Action = placeBody("2"), placeAction+"Again"
	wantFaultOf(t, g.Post("/orders", otherBody), 400, "DuplicateMessageID", m.MessageID)
	wantFaultOf(t, g.Post("/orders", otherAction), 400, "DuplicateMessageID", m.MessageID)

	m = placeOrder("photo")
	wantAccepted(t, mtom(m, "first", photo).post(t, g.URL+"/orders"))
	wantFaultOf(t, mtom(m, "first", photo+"!").post(t, g.URL+"/orders"), 400, "DuplicateMessageID", m.MessageID)
	wantArrivals(t, g, backend, "1", "photo")
}

func TestAnHonestResendMayDifferInHeadersAndMIMEIDs(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, nil)
	g := startOrders(t, "", backend, "assurance: exactly-once", "exchange: one-way", "ordered: true")
	m := submitOrders(t, g.URL+"/orders", "1")[0]
	m.Headers = `<t:Trace xmlns:t="urn:example:trace">second try</t:Trace>`
	const wsu = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-utility-1.0.xsd"
	resend := strings.Replace(m.Envelope(), "<s:Body>", `<s:Body xmlns:wsu="`+wsu+`" wsu:Id="body-2">`, 1)
	wantAccepted(t, harness.PostRaw(t, g.URL+"/orders", m.ContentType(), resend))

	m = placeOrder("photo")
	wantAccepted(t, mtom(m, "first", photo).post(t, g.URL+"/orders"))
	wantAccepted(t, mtom(m, "second", photo).post(t, g.URL+"/orders"))
	wantArrivals(t, g, backend, "1", "photo")
}

func TestAnIDIsRememberedUntilExpiryOrRetentionWhicheverIsLater(t *testing.T) {
	begin(t)
	harness.EachDatabase(t, func(t *testing.T, database string) {
		backend := harness.StartBackend(t, confirmOrder)
		g := harness.Start(t, harness.Options{Database: database, Config: "retention: {duplicates: 10ms, history: 10ms}\nroutes:" +
			routeTo("short", backend, "assurance: exactly-once", "ttl: 2s") + routeTo("long", backend, "assurance: exactly-once", "ttl: 1h")})
		kept, forgotten := placeOrder("kept"), placeOrder("forgotten")
		wantConfirmed(t, g.Post("/long", kept), "kept")
		harness.Eventually(t, "the id to be forgotten", func() bool {
			wantConfirmed(t, g.Post("/short", forgotten), "forgotten")
			return backend.Count() > 2
		})
		harness.Eventually(t, "the history to go", func() bool { return len(g.Messages(kept.MessageID)) == 0 })
		wantConfirmed(t, g.Post("/long", kept), "kept")
		wantArrivals(t, g, backend, "kept", "forgotten", "forgotten")

		// Now retention is the later of the two.
		g.Configure("retention: {duplicates: 1h}\nroutes:" + routeTo("short", backend, "assurance: exactly-once", "ttl: 1ms", "exchange: one-way"))
		g.Restart()
		m := submitOrders(t, g.URL+"/short", "late")[0]
		harness.Eventually(t, "the message to end", func() bool { return metricSum(t, g, "soapgate_backlog") == 0 })
		m.Body = placeBody("other")
		wantFaultOf(t, g.Post("/short", m), 400, "DuplicateMessageID", "")
	})
}

func TestRetentionSparesWhatWaitsAndDeadLetters(t *testing.T) {
	begin(t)
	down, up := harness.NewBackend(t, nil), harness.StartBackend(t, answerStatus(400))
	g := harness.Start(t, harness.Options{Config: "retention: {duplicates: 0, history: 0}\nroutes:" +
		routeTo("down", down, "assurance: at-least-once", "exchange: one-way", quickRetry) +
		routeTo("up", up, "assurance: at-least-once", "exchange: one-way")})
	submitOrders(t, g.URL+"/down", "waiting")
	submitOrders(t, g.URL+"/up", "dead")
	g.WaitDeadLetters(1)
	up.Handle(nil)
	done := submitOrders(t, g.URL+"/up", "done")[0]
	harness.Eventually(t, "the history to go", func() bool { return len(g.Messages(done.MessageID)) == 0 })

	g.RetryDeadLetter(g.WaitDeadLetters(1)[0].String("id"))
	down.Up()
	wantArrivals(t, g, down, "waiting")
	wantArrivals(t, g, up, "dead", "done", "dead")
}
