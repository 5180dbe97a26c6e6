package e2e

import (
	"net/http"
	"testing"

	"github.com/soapgate/soapgate/test/harness"
)

// The tests of this file follow the table of assurance levels.

func TestBestEffortStoresNothingAndTriesOnce(t *testing.T) {
	begin(t)
	backend := harness.NewBackend(t, confirmOrder)
	g := startOrders(t, "", backend, "reply_wait: 2s")
	m := placeOrder("1")
	wantFaultOf(t, g.Post("/orders", m), 503, "EndpointUnavailable", "not processed")

	backend.Up()
	wantConfirmed(t, g.Post("/orders", m), "1")
	wantConfirmed(t, g.Post("/orders", m), "1") // a repeat is passed on

	backend.Handle(answerStatus(503))
	wantFaultOf(t, g.Post("/orders", placeOrder("busy")), 503, "Receiver", "503")
	backend.Handle(func(harness.Request) harness.Reply { return harness.Reply{HangUp: true} })
	wantFaultOf(t, g.Post("/orders", placeOrder("broken")), 502, "Receiver", "may have processed")
	silent, _ := holdUntilReleased(confirmOrder)
	backend.Handle(silent)
	wantFaultOf(t, g.Post("/orders", placeOrder("silent")), 504, "Receiver", "may have processed")

	wantArrivals(t, g, backend, "1", "1", "busy", "broken", "silent")
	wantEqual(t, "stored messages", len(g.List("/api/v1/messages")), 0)
}

func TestDurableLevelsCommitBeforeTheAnswer(t *testing.T) {
	begin(t)
	for level, arrivals := range map[string][]string{"at-most-once": {"1"}, "at-least-once": {"1", "1"}, "exactly-once": {"1"}} {
		t.Run(level, func(t *testing.T) {
			t.Parallel()
			backend := harness.NewBackend(t, nil)
			// The long pause keeps the kill away from a probe, which would leave the message in doubt.
			g := startOrders(t, "", backend, "assurance: "+level, "exchange: one-way", "retry: {interval: 1m}")
			m := submitOrders(t, g.URL+"/orders", "1")[0]
			harness.Eventually(t, "the first probe", func() bool { return eventKinds(g.Messages(m.MessageID)[0]) == "accepted postponed" })
			g.Kill()
			backend.Up()
			g.Start()
			backend.Wait(1)
			wantAccepted(t, g.Post("/orders", m))
			wantArrivals(t, g, backend, arrivals...)
		})
	}
}

func TestAtLeastOnceAndExactlyOnceRetryUntilAnswered(t *testing.T) {
	begin(t)
	for _, level := range []string{"at-least-once", "exactly-once"} {
		t.Run(level, func(t *testing.T) {
			backend := harness.StartBackend(t, func(r harness.Request) harness.Reply {
				if r.Number < 3 {
					return harness.Reply{HangUp: true}
				}
				return confirmOrder(r)
			})
			g := startOrders(t, "", backend, "assurance: "+level, quickRetry)
			wantConfirmed(t, g.Post("/orders", placeOrder("1")), "1")
			wantArrivals(t, g, backend, "1", "1", "1")
		})
	}
}

func TestAtMostOnceInDoubtIsADeadLetter(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, func(harness.Request) harness.Reply { return harness.Reply{HangUp: true} })
	g := startOrders(t, "", backend, "assurance: at-most-once", "exchange: one-way", quickRetry)
	broken := submitOrders(t, g.URL+"/orders", "broken")[0]
	wantContains(t, "the reason", waitForState(t, g, broken, "dead-letter").String("reason"), "in doubt")

	// It was marked before it was sent, so a restart knows.
	silent, _ := holdUntilReleased(confirmOrder)
	backend.Handle(silent)
	killed := submitOrders(t, g.URL+"/orders", "killed")[0]
	backend.Wait(2)
	g.Restart()
	wantContains(t, "the reason", waitForState(t, g, killed, "dead-letter").String("reason"), "in doubt")
	wantArrivals(t, g, backend, "broken", "killed")
}

func TestAtMostOnceWaitsOutAnOutage(t *testing.T) {
	begin(t)
	backend := harness.NewBackend(t, nil)
	g := startOrders(t, "", backend, "assurance: at-most-once", "exchange: one-way", quickRetry)
	submitOrders(t, g.URL+"/orders", "1")
	harness.Eventually(t, "three probes", func() bool { return metricSum(t, g, "soapgate_tries_total", "unreachable") >= 3 })
	backend.Up()
	wantArrivals(t, g, backend, "1")
}

func TestACrashRepeatsOneMessageOfALaneUnderTheSameKey(t *testing.T) {
	begin(t)
	held, release := holdUntilReleased(answerStatus(http.StatusAccepted))
	backend := harness.StartBackend(t, held)
	g := startOrders(t, "", backend, "assurance: exactly-once", "exchange: one-way", "ordered: true")
	submitOrders(t, g.URL+"/orders", "1", "2", "3")
	backend.Wait(1)
	g.Kill()
	release()
	g.Start()
	got := wantArrivals(t, g, backend, "1", "1", "2", "3")
	wantEqual(t, "the repeat's key", got[1].Header.Get("Idempotency-Key"), got[0].Header.Get("Idempotency-Key"))
}
