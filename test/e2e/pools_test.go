package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/soapgate/soapgate/internal/testenv"
	"github.com/soapgate/soapgate/test/harness"
)

// poolRoute is a configuration whose one route, /orders, has the members a and b. keys and targetKeys are in flow style.
func poolRoute(a, b *harness.Backend, keys, targetKeys string) string {
	return fmt.Sprintf("routes:\n  - {name: orders, path: /orders, target: {urls: [%q, %q], %s}, %s}", a.URL+"/a", b.URL+"/b", targetKeys, keys)
}

const oneWayAt = "exchange: one-way, " + quickRetry + ", assurance: "

func hangUp(harness.Request) harness.Reply { return harness.Reply{HangUp: true} }

func errorPage(status int) harness.Handler {
	return answering(status, "text/html", "<html><h1>Error</h1></html>")
}

func memberUp(t *testing.T, g *harness.Gateway, member *harness.Backend) bool {
	return metricSum(t, g, "soapgate_target_up", `route="orders"`, `member="`+member.URL+"/") == 1
}

func TestAPoolFailsOverAndAddressesEachMemberAsItself(t *testing.T) {
	begin(t)
	for _, assurance := range []string{"best-effort", "at-most-once", "at-least-once", "exactly-once"} {
		t.Run(assurance, func(t *testing.T) {
			a, b := harness.StartBackend(t, confirmOrder), harness.StartBackend(t, confirmOrder)
			a.Down()
			g := harness.Start(t, harness.Options{Config: poolRoute(a, b, "assurance: "+assurance, "credentials: {username: gw, password: p}")})
			m := placeOrder("1")
			m.To = g.URL + "/orders"
			wantConfirmed(t, g.Post("/orders", m), "1")
			got := lastRequest(t, b)
			wantEqual(t, "wsa:To", got.Text("//To"), b.URL+"/b")
			wantEqual(t, "Security headers and tokens", len(got.FindAll("//Security"))+len(got.FindAll("//UsernameToken")), 2)
			wantEqual(t, "the members' health", [2]bool{memberUp(t, g, a), memberUp(t, g, b)}, [2]bool{false, true})
			wantLacks(t, "the log", g.Log(), "out of service")
		})
	}
}

func TestRoundRobinAndHealthChecks(t *testing.T) {
	begin(t)
	var sick atomic.Bool
	var atA atomic.Int64
	a := harness.StartBackend(t, func(r harness.Request) harness.Reply {
		switch {
		case r.Method == http.MethodPost:
			atA.Add(1)
			return confirmOrder(r)
		case sick.Load() || r.URI != "/ping?deep" || r.Header.Get("X-Api-Key") != "k":
			return harness.Reply{Status: http.StatusServiceUnavailable}
		}
		return harness.Reply{Status: http.StatusOK}
	})
	b := harness.StartBackend(t, confirmOrder)
	g := harness.Start(t, harness.Options{
		Config: poolRoute(a, b, "", `balance: round-robin, headers: {X-Api-Key: k}, health: {path: "/ping?deep", interval: 100ms}`),
	})
	shareOfA := func() int64 {
		before := atA.Load()
		for range 10 {
			wantConfirmed(t, g.Post("/orders", placeOrder("1")), "1")
		}
		return atA.Load() - before
	}
	wantEqual(t, "a's share", shareOfA(), 5)
	sick.Store(true)
	harness.Eventually(t, "a to be down", func() bool { return !memberUp(t, g, a) })
	wantEqual(t, "a's share while its check fails", shareOfA(), 0)
	sick.Store(false)
	harness.Eventually(t, "a to be up", func() bool { return memberUp(t, g, a) })
	wantEqual(t, "a's share once it is back", shareOfA(), 5)
}

func TestAMessageInDoubtMovesOnlyWhereThatIsSafe(t *testing.T) {
	begin(t)
	passedOn := map[string]int{"a hang-up": 502, "503": 503, "an error page": 500} // A best-effort caller gets these.
	for name, c := range map[string]struct{ keys, targetKeys, state string }{
		"at-least-once": {oneWayAt + "at-least-once", "", "delivered"},
		"shared state":  {oneWayAt + "exactly-once", "shared_state: true", "delivered"},
		"at-most-once":  {"exchange: one-way, assurance: at-most-once", "", "dead-letter"},
		"best-effort":   {},
	} {
		for failure, handler := range map[string]harness.Handler{"a hang-up": hangUp, "503": answerStatus(503), "an error page": errorPage(500)} {
			t.Run(name+", "+failure, func(t *testing.T) {
				a, b := harness.StartBackend(t, handler), harness.StartBackend(t, nil)
				g := harness.Start(t, harness.Options{Config: poolRoute(a, b, c.keys, c.targetKeys)})
				m := placeOrder("1")
				if response := g.Post("/orders", m); c.state != "" {
					waitForState(t, g, m, c.state)
				} else if response.Status != passedOn[failure] {
					t.Errorf("got %v", response)
				}
				submitOrders(t, g.URL+"/orders", "2")
				if c.state != "delivered" {
					wantArrivals(t, g, b, "2")
					return
				}
				moved := wantArrivals(t, g, b, "1", "2")[0]
				wantEqual(t, "the key", moved.Header.Get("Idempotency-Key"), a.Requests()[0].Header.Get("Idempotency-Key"))
			})
		}
	}
}

func TestAnErrorPageShowsAMemberDownAndAFaultDoesNot(t *testing.T) {
	t.Parallel() // It does not call begin, since one response is not well-formed.
	fault := func(r harness.Request) harness.Reply { return r.Fault(harness.Fault{Reason: "no stock"}) }
	for name, c := range map[string]struct {
		answer harness.Handler
		path   string
		up     bool
	}{
		"an undeployed service":    {errorPage(404), "/orders", false},
		"a failed service":         {errorPage(500), "/orders", false},
		"an empty 500":             {answerStatus(500), "/orders", false},
		"a caller's mistyped path": {errorPage(404), "/orders/typo", true},
		"a forbidden caller":       {errorPage(403), "/orders", true},
		"a fault":                  {fault, "/orders", true},
		"a broken fault":           {answering(500, "text/xml", brokenFault), "/orders", true},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := harness.StartBackend(t, c.answer), harness.StartBackend(t, confirmOrder)
			g := harness.Start(t, harness.Options{Config: strings.Replace(poolRoute(a, b, "", ""), "/orders", "/orders/**", 1)})
			g.Post(c.path, placeOrder("1"))
			wantEqual(t, "the requests at each member", [2]int{a.Count(), b.Count()}, [2]int{1, 0})
			wantEqual(t, "whether the first is up", memberUp(t, g, a), c.up)
		})
	}
}

func TestLargeMessagesWaitOnDiskForASlowMemberAndFailOverWhole(t *testing.T) {
	testenv.Slow(t)
	begin(t)
	const count, size = 40, 6 << 20
	order := harness.Message{Body: placeBody(strings.Repeat("x", size))}
	var stalled, whole atomic.Int64
	all := make(chan struct{})
	slow := startPlainServer(t, func(http.ResponseWriter, *http.Request) {
		if stalled.Add(1) == count {
			close(all)
		}
		select {
		case <-all:
		case <-t.Context().Done():
		}
		panic(http.ErrAbortHandler)
	})
	healthy := startPlainServer(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // A short body is not counted.
		if bytes.Contains(body, []byte(order.Body)) && bytes.Count(body, []byte("Username>gw<")) == 1 {
			whole.Add(1)
		}
		w.WriteHeader(http.StatusAccepted)
	})
	g := harness.Start(t, harness.Options{Config: fmt.Sprintf(`
		limits: {max_message_size: 8MiB}
		routes:
		  - {name: orders, path: /orders, assurance: at-least-once, exchange: one-way, retry: {max: 0, timeout: 1h},
		     target: {urls: [%q, %q], concurrency: %d, credentials: {username: gw, password: p}}}`, slow, healthy, count)})
	idle, envelope := peakMemory(t, g), order.Envelope()
	for range count {
		wantAccepted(t, readResponse(t, dialAndWrite(t, g.Address, requestHead("/orders", len(envelope))+envelope)))
	}
	harness.Eventually(t, "every message at the second member", func() bool { return whole.Load() == count })
	grown := peakMemory(t, g) - idle
	t.Logf("%d MiB of messages took %d MiB", count*size>>20, grown>>20)
	// All messages wait at once, so a gateway that kept them in memory would need more than their sum. How far
	// below that the peak stays depends on when the garbage collector gets its turn.
	if grown >= count*size && !harness.Race() {
		t.Error("that is too much")
	}
}

func TestOnExactlyOnceAMessageInDoubtWaitsForItsMember(t *testing.T) {
	begin(t)
	harness.EachDatabase(t, func(t *testing.T, database string) {
		hold, _ := holdUntilReleased(confirmOrder)
		a, b := harness.NewBackend(t, nil), harness.StartBackend(t, hold)
		g := harness.Start(t, harness.Options{Database: database, Config: poolRoute(a, b, oneWayAt+"exactly-once", "")})
		doubtful := submitOrders(t, g.URL+"/orders", "1")[0]
		b.Wait(1)
		if database == "" { // on Postgres, the next node would wait for the lease
			g.Kill()
		}
		b.Down()
		a.Up()
		if database == "" {
			g.Start()
		}

		waitForState(t, g, submitOrders(t, g.URL+"/orders", "2")[0], "delivered")
		harness.Eventually(t, "the message to wait for b", func() bool {
			return strings.Contains(g.Messages(doubtful.MessageID)[0].String("reason"), "waits for "+b.URL+"/b")
		})
		b.Handle(nil)
		b.Up()
		wantArrivals(t, g, b, "1", "1")
		wantArrivals(t, g, a, "2")
	})
}

func TestAPoolIsOutOfServiceOnlyWhenAllMembersAreDown(t *testing.T) {
	begin(t)
	a, b := harness.NewBackend(t, nil), harness.NewBackend(t, nil)
	g := harness.Start(t, harness.Options{
		Config: poolRoute(a, b, "assurance: exactly-once, exchange: one-way, ordered: true, retry: {max: 0, interval: 10ms}", ""),
	})
	submitOrders(t, g.URL+"/orders", "1", "2")
	g.Process().WaitOutput("out of service")
	b.Up()
	wantArrivals(t, g, b, "1", "2")
}

func TestUnderLoadAMemberWithSharedStateDiesAndReturns(t *testing.T) {
	begin(t)
	var mu sync.Mutex
	seen, processed := map[string]bool{}, []string{}
	service := func(r harness.Request) harness.Reply {
		mu.Lock()
		defer mu.Unlock()
		if key := r.Header.Get("Idempotency-Key"); key != "" && !seen[key] {
			seen[key], processed = true, append(processed, r.Text("//Place"))
		}
		return confirmOrder(r)
	}
	a, b := harness.StartBackend(t, service), harness.StartBackend(t, service)
	g := harness.Start(t, harness.Options{Config: fmt.Sprintf(`
		routes:
		  - {name: orders, path: /orders, assurance: exactly-once, exchange: one-way, ordered: true, target: &pool {
		      urls: [%q, %q], shared_state: true, health: {path: /ping, interval: 100ms}}}
		  - {name: quotes, path: /quotes, assurance: exactly-once, target: *pool}`, a.URL+"/a", b.URL+"/b")})

	var stop atomic.Bool
	var callers sync.WaitGroup
	finish := func() { stop.Store(true); callers.Wait() }
	defer finish()
	sent := make([]int, 5) // the first caller's messages are ordered and one-way
	for caller := range sent {
		callers.Go(func() {
			path, want := "/quotes", http.StatusOK
			if caller == 0 {
				path, want = "/orders", http.StatusAccepted
			}
			for ; !stop.Load(); sent[caller]++ {
				response, err := placeOrder(fmt.Sprint(caller, "/", sent[caller])).Post(t.Context(), g.URL+path)
				if err != nil || response.Status != want {
					t.Errorf("a caller got %v, %v", response, err)
					return
				}
			}
		})
	}
	awaitOrders := func(member *harness.Backend) {
		before := member.Count()
		harness.Eventually(t, "ordered messages at "+member.URL, func() bool {
			return len(slices.DeleteFunc(member.Requests()[before:], func(r harness.Request) bool { return !strings.Contains(r.Body, ">0/") })) > 20
		})
	}
	awaitOrders(a)
	a.Down()
	awaitOrders(b)
	a.Up()
	awaitOrders(a)
	finish()

	harness.Eventually(t, "an empty backlog", func() bool { return metricSum(t, g, "soapgate_backlog") == 0 })
	mu.Lock()
	defer mu.Unlock()
	arrived := make([]int, len(sent))
	for _, text := range processed {
		caller, _ := strconv.Atoi(text[:1])
		wantEqual(t, "the next message", text, fmt.Sprint(caller, "/", arrived[caller]))
		arrived[caller]++
	}
	wantEqual(t, "the numbers of messages", fmt.Sprint(arrived), fmt.Sprint(sent))
}

func TestASequenceStaysWithItsMember(t *testing.T) {
	begin(t)
	var members [2]*harness.Gateway // each is a WS-RM destination that knows only its own sequences
	var services [2]*harness.Backend
	for i := range members {
		services[i] = harness.StartBackend(t, nil)
		members[i] = startOrders(t, "", services[i], oneWayAt+"exactly-once", "ordered: true", "reliable_messaging: {required: true}")
	}
	g := harness.Start(t, harness.Options{Config: fmt.Sprintf(`
		routes:
		  - {name: orders, path: /orders, ordered: true, %sexactly-once,
		     target: {urls: [%q, %q], balance: round-robin, reliable_messaging: "1.1"}}`,
		oneWayAt, members[0].URL+"/orders", members[1].URL+"/orders")})
	send := func(texts ...string) {
		for _, text := range texts {
			waitForState(t, g, submitOrders(t, g.URL+"/orders", text)[0], "delivered")
		}
	}
	send("1", "2", "3")
	wantArrivals(t, members[0], services[0], "1", "2", "3")
	members[0].Stop()
	send("4", "5")
	wantArrivals(t, members[1], services[1], "4", "5")
}
