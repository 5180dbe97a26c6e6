package e2e

import (
	"net"
	"net/http"
	"syscall"
	"testing"

	"github.com/soapgate/soapgate/internal/testenv"
	"github.com/soapgate/soapgate/test/harness"
)

func TestAFullBacklogMeans503(t *testing.T) {
	begin(t)
	harness.EachDatabase(t, func(t *testing.T, database string) {
		backend := harness.NewBackend(t, nil)
		g := startOrders(t, database, backend, "assurance: exactly-once", "exchange: one-way", "ordered: true", "max_backlog: 2", quickRetry)
		sent, third := submitOrders(t, g.URL+"/orders", "1", "2"), placeOrder("3")
		full := g.Post("/orders", third)
		wantFaultOf(t, full, 503, "EndpointUnavailable", "max_backlog")
		wantEqual(t, "Retry-After", full.Header.Get("Retry-After"), "5")
		wantAccepted(t, g.Post("/orders", sent[0])) // a duplicate takes no room

		backend.Up()
		wantArrivals(t, g, backend, "1", "2")
		wantAccepted(t, g.Post("/orders", third))
		wantArrivals(t, g, backend, "1", "2", "3")
	})
}

func TestALostDatabaseMeans503AndTheNodeRecovers(t *testing.T) {
	begin(t)
	for name, lose := range map[string]func(*harness.DatabaseLink){"closed": (*harness.DatabaseLink).Cut, "silent": (*harness.DatabaseLink).Freeze} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			link := harness.StartDatabaseLink(t, testenv.Postgres(t))
			backend, direct := harness.StartBackend(t, nil), harness.StartBackend(t, confirmOrder)
			g := harness.Start(t, harness.Options{Database: link.URL, Config: "routes:" + routeTo("direct", direct) +
				routeTo("orders", backend, "assurance: exactly-once", "exchange: one-way", "ordered: true")})
			submitOrders(t, g.URL+"/orders", "1")
			wantArrivals(t, g, backend, "1")

			lose(link)
			m := placeOrder("2")
			answer := postAside(t, g.URL+"/orders", m)
			wantConfirmed(t, g.Post("/direct", placeOrder("direct")), "direct")
			wantEqual(t, "/healthz", harness.Get(t, g.AdminURL+"/healthz").Status, http.StatusOK)
			wantEqual(t, "/readyz", harness.Get(t, g.AdminURL+"/readyz").Status, http.StatusServiceUnavailable)
			wantContains(t, "/metrics", harness.Get(t, g.AdminURL+"/metrics").Body, "soapgate_store_up 0")
			wantFaultOf(t, answer(), 503, "EndpointUnavailable", "store")

			link.Mend()
			harness.Eventually(t, "a 202", func() bool { return g.Post("/orders", m).Status == http.StatusAccepted })
			backend.Wait(2)
			wantArrivals(t, g, backend, "1", "2")
		})
	}
}

func TestAReplyThatComesWhileTheDatabaseIsLostIsKept(t *testing.T) {
	begin(t)
	link := harness.StartDatabaseLink(t, testenv.Postgres(t))
	held, release := holdUntilReleased(confirmOrder)
	backend := harness.StartBackend(t, held)
	g := startOrders(t, link.URL, backend, "assurance: exactly-once")
	answer := postAside(t, g.URL+"/orders", placeOrder("1"))
	backend.Wait(1)
	link.Cut()
	release()
	harness.Eventually(t, "the try to end", func() bool { return metricSum(t, g, "soapgate_tries_total", "delivered") == 1 })
	link.Mend()
	wantConfirmed(t, answer(), "1")
	wantArrivals(t, g, backend, "1")
}

func TestACallerIsWokenByAnotherNodesDelivery(t *testing.T) {
	begin(t)
	database := testenv.Postgres(t)
	// Only the second node can reach the service.
	backend := harness.StartBackend(t, confirmOrder)
	front := startOrders(t, database, harness.NewBackend(t, nil), "assurance: exactly-once", "reply_wait: 1h")
	startOrders(t, database, backend, "assurance: exactly-once")
	wantConfirmed(t, front.Post("/orders", placeOrder("1")), "1")
	wantArrivals(t, front, backend, "1")
}

func TestADeadNodesWorkIsTakenOver(t *testing.T) {
	begin(t)
	held, release := holdUntilReleased(answerStatus(202))
	backend := harness.StartBackend(t, held)
	first := startOrders(t, testenv.Postgres(t), backend, "assurance: exactly-once", "exchange: one-way", "ordered: true")
	submitOrders(t, first.URL+"/orders", "1", "2")
	backend.Wait(1)
	second := first.StartNode()
	first.Kill()
	release()
	got := wantArrivals(t, second, backend, "1", "1", "2")
	wantEqual(t, "the repeat's key", got[1].Header.Get("Idempotency-Key"), got[0].Header.Get("Idempotency-Key"))
}

func TestAGracefulStopFinishesWhatIsUnderWayAndRepeatsNothing(t *testing.T) {
	begin(t)
	harness.EachDatabase(t, func(t *testing.T, database string) {
		held, release := holdUntilReleased(confirmOrder)
		lane, service := harness.StartBackend(t, held), harness.StartBackend(t, held)
		g := harness.Start(t, harness.Options{Database: database, Config: "routes:" +
			routeTo("lane", lane, "assurance: at-most-once", "exchange: one-way", "ordered: true") +
			routeTo("durable", service, "assurance: exactly-once") + routeTo("direct", service)})
		submitOrders(t, g.URL+"/lane", "1", "2", "3")
		durable, direct := postAside(t, g.URL+"/durable", placeOrder("a")), postAside(t, g.URL+"/direct", placeOrder("a"))
		lane.Wait(1)
		service.Wait(2)

		g.Process().Signal(syscall.SIGTERM)
		harness.Eventually(t, "the listener to close", func() bool {
			c, err := net.Dial("tcp", g.Address)
			return err != nil || c.Close() != nil
		})
		wantEqual(t, "/readyz", harness.Get(t, g.AdminURL+"/readyz").Status, http.StatusServiceUnavailable)
		release()
		wantConfirmed(t, durable(), "a")
		wantConfirmed(t, direct(), "a")
		wantEqual(t, "the exit code", g.Process().Wait(harness.Patience), 0)

		g.Start()
		wantArrivals(t, g, lane, "1", "2", "3")
		wantArrivals(t, g, service, "a", "a")
	})
}

func TestWhatWaitsFollowsAChangedTarget(t *testing.T) {
	begin(t)
	moved := harness.StartBackend(t, nil)
	keys := []string{"assurance: exactly-once", "exchange: one-way"}
	g := startOrders(t, "", harness.NewBackend(t, nil), keys...)
	m := placeOrder("1")
	m.To = g.URL + "/orders"
	wantAccepted(t, g.Post("/orders", m))
	wantEqual(t, "the exit code", g.Stop(), 0)
	g.Configure("routes:" + routeTo("orders", moved, keys...))
	g.Start()
	wantEqual(t, "To", wantArrivals(t, g, moved, "1")[0].Text("//Header/To"), moved.URL+"/service")
}
