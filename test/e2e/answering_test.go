package e2e

import (
	"context"
	"strings"
	"testing"

	"github.com/soapgate/soapgate/test/harness"
)

func TestOneWayIsKnownByWSDLByExchangeOrByReplyToNone(t *testing.T) {
	begin(t)
	backend := harness.NewBackend(t, confirmOrder)
	g := harness.Start(t, harness.Options{Files: contractFiles("http://backend.example/service"), Config: "routes:" +
		routeTo("wsdl", backend, "assurance: at-least-once", "wsdl: orders.wsdl", quickRetry) +
		routeTo("exchange", backend, "assurance: at-least-once", "exchange: one-way", quickRetry) +
		routeTo("plain", backend, "assurance: at-least-once", quickRetry)})

	// With the back end down, only a one-way message can get an answer.
	const cancel = `<Cancel xmlns="urn:example:orders">1</Cancel>`
	wantAccepted(t, g.Post("/wsdl", harness.Message{Action: "urn:example:orders/Cancel", Body: cancel}))
	wantAccepted(t, g.Post("/wsdl", harness.Message{SOAP: harness.SOAP11, Body: cancel}))
	wantAccepted(t, g.Post("/exchange", placeOrder("2")))
	none := placeOrder("3")
	none.ReplyTo = harness.None
	wantAccepted(t, g.Post("/plain", none))

	backend.Up()
	backend.Wait(4)
	wantConfirmed(t, g.Post("/wsdl", placeOrder("4")), "4")
}

func TestARequestWaitsForTheReply(t *testing.T) {
	begin(t)
	harness.EachDatabase(t, func(t *testing.T, database string) {
		backend := harness.NewBackend(t, confirmOrder)
		g := startOrders(t, database, backend, "assurance: exactly-once", quickRetry)
		m := placeOrder("1")
		answer := postAside(t, g.URL+"/orders", m)
		waitForState(t, g, m, "waiting")
		backend.Up()
		reply := answer()
		wantConfirmed(t, reply, "1")
		wantEqual(t, "RelatesTo", reply.RelatesTo(), m.MessageID)
		wantEqual(t, "Action", reply.Action(), placeAction+"Response")
	})
}

func TestARequestWithReplyToGets202AndItsReplyThroughALane(t *testing.T) {
	begin(t)
	backend, inbox := harness.NewBackend(t, confirmOrder), harness.NewBackend(t, nil)
	g := harness.Start(t, harness.Options{
		Config: allowCallbacks(inbox) + "routes:" + routeTo("orders", backend, "assurance: exactly-once", quickRetry),
	})
	m := placeOrder("1")
	m.ReplyTo = inbox.URL + "/replies?for=me"
	wantAccepted(t, g.Post("/orders", m))
	backend.Up()
	waitForState(t, g, m, "delivered")

	g.Kill()
	inbox.Up()
	g.Start()
	reply := inbox.Wait(1)[0]
	wantEqual(t, "the payload", reply.Text("//Placed"), "1")
	wantEqual(t, "the URI", reply.URI, "/replies?for=me")
	wantEqual(t, "To", reply.Text("//Header/To"), m.ReplyTo)
	wantEqual(t, "RelatesTo", reply.RelatesTo(), m.MessageID)
	wantLacks(t, "the back end's request", wantArrivals(t, g, backend, "1")[0].Body, inbox.URL)

	// A repeat gets the stored reply, by the same way.
	wantAccepted(t, g.Post("/orders", m))
	wantEqual(t, "the second reply", inbox.Wait(2)[1].Body, reply.Body)
	wantArrivals(t, g, backend, "1")
}

func TestAnUnsentRequestIsWithdrawnAfterReplyWait(t *testing.T) {
	begin(t)
	harness.EachDatabase(t, func(t *testing.T, database string) {
		backend := harness.NewBackend(t, confirmOrder)
		g := startOrders(t, database, backend, "assurance: exactly-once", "reply_wait: 1s", "retry: {interval: 2s}")
		m := placeOrder("1")
		fault := g.Post("/orders", m)
		wantFaultOf(t, fault, 503, "EndpointUnavailable", "not processed")
		wantEqual(t, "RelatesTo", fault.RelatesTo(), m.MessageID)
		waitForState(t, g, m, "withdrawn")

		// Its id is free again, even for other content.
		backend.Up()
		m.Body = placeBody("2")
		harness.Eventually(t, "the reply", func() bool { return g.Post("/orders", m).Text("//Placed") == "2" })
		wantArrivals(t, g, backend, "2")
	})
}

// A probe that finds no connection sends nothing, however often it is made.
func TestARequestIsWithdrawnEvenWhileItServesAsTheProbe(t *testing.T) {
	begin(t)
	backend := harness.NewBackend(t, confirmOrder)
	g := startOrders(t, "", backend, "assurance: exactly-once", "reply_wait: 40ms", "retry: {interval: 1ms, max_interval: 1ms}")
	for range 25 {
		wantFaultOf(t, g.Post("/orders", placeOrder("1")), 503, "EndpointUnavailable", "not processed")
	}
	backend.Up()
	wantArrivals(t, g, backend)
}

func TestAnUnsentRequestIsWithdrawnWhenItsCallerHangsUp(t *testing.T) {
	begin(t)
	held, release := holdUntilReleased(confirmOrder)
	backend := harness.StartBackend(t, held)
	g := startOrders(t, "", backend, "assurance: exactly-once", "ordered: true")
	first := postAside(t, g.URL+"/orders", placeOrder("1"))
	backend.Wait(1)

	m := placeOrder("2")
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	go func() { _, _ = m.Post(ctx, g.URL+"/orders") }()
	waitForState(t, g, m, "waiting")
	hangUp()
	waitForState(t, g, m, "withdrawn")
	release()
	wantConfirmed(t, first(), "1")
	wantArrivals(t, g, backend, "1")
}

func TestASentRequestStaysAfterReplyWait(t *testing.T) {
	begin(t)
	held, release := holdUntilReleased(confirmOrder)
	backend := harness.StartBackend(t, held)
	g := startOrders(t, "", backend, "assurance: exactly-once", "reply_wait: 1s")
	m := placeOrder("1")
	wantFaultOf(t, g.Post("/orders", m), 503, "EndpointUnavailable", "stays for delivery")
	release()
	waitForState(t, g, m, "delivered")
	wantConfirmed(t, g.Post("/orders", m), "1")
	wantArrivals(t, g, backend, "1")
}

func TestOnTimeoutKeepDeliversAnUnsentRequest(t *testing.T) {
	begin(t)
	backend := harness.NewBackend(t, confirmOrder)
	g := startOrders(t, "", backend, "assurance: at-least-once", "reply_wait: 50ms", "on_timeout: keep", quickRetry)
	fault := g.Post("/orders", placeOrder("1"))
	wantFaultOf(t, fault, 503, "EndpointUnavailable", "stays for delivery")
	backend.Up()
	key := wantArrivals(t, g, backend, "1")[0].Header.Get("Idempotency-Key")
	if key == "" || !strings.Contains(fault.FaultReason(), key) {
		t.Errorf("the fault does not name the message, %q: %s", key, fault.FaultReason())
	}
}
