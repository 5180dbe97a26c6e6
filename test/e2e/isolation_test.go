package e2e

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/soapgate/soapgate/internal/testenv"
	"github.com/soapgate/soapgate/test/harness"
)

// Each budget is 16 MiB, and three of them are all that the routes and hosts share.
const smallBudgets = "limits: {max_message_size: 4MiB, read_timeout: 1h}\n"

func largeOrder() harness.Message { return placeOrder(strings.Repeat("x", 3_500_000)) }

// hangingService takes connections and reads nothing from them. It counts them.
func hangingService(t *testing.T) (url string, connections *atomic.Int64) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	connections = new(atomic.Int64)
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			defer conn.Close()
			connections.Add(1)
		}
	}()
	return "http://" + l.Addr().String() + "/", connections
}

func TestHangingServicesHoldNoMemoryThatOthersNeed(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	hanging, connections := hangingService(t)
	healthy := harness.StartBackend(t, nil)
	g := harness.Start(t, harness.Options{Config: smallBudgets + `
routes:
  - &hung {name: h0, path: /h0, assurance: at-least-once, exchange: one-way, retry: {timeout: 1h}, target: "` + hanging + `"}
  - {<<: *hung, name: h1, path: /h1}
  - {<<: *hung, name: h2, path: /h2}
  - {<<: *hung, name: stored, path: /stored, target: "` + healthy.URL + `"}
  - {name: slow, path: /shared, match: {action: "urn:slow"}, reply_wait: 1h, retry: {timeout: 1h}, target: "` + hanging + `"}
  - {name: quick, path: /shared, target: "` + healthy.URL + `"}`})
	defer g.Kill()

	// Only four of these fit a budget, so the fifth is sent only if the others have left memory.
	const each = 5
	for range each {
		for _, path := range []string{"/h0", "/h1", "/h2"} {
			wantAccepted(t, g.Post(path, largeOrder()))
		}
		slow := largeOrder()
		slow.Action = "urn:slow"
		go slow.Post(t.Context(), g.URL+"/shared") //nolint:errcheck // It is never answered.
	}
	harness.Eventually(t, "every message to be under way", func() bool { return connections.Load() == 4*each })
	wantAccepted(t, g.Post("/stored", largeOrder()))
	wantAccepted(t, g.Post("/shared", largeOrder()))
	healthy.Wait(2)
}

func TestASlowServiceGetsTheWholeMessage(t *testing.T) {
	t.Parallel()
	// The service reads only when a second large message has got memory, which the first must have given up.
	var waiting atomic.Int64
	both := make(chan struct{})
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if waiting.Add(1) == 2 {
			close(both)
		}
		<-both
		body, _ := io.ReadAll(r.Body)
		if strings.Count(string(body), "y") < 12<<20 || !strings.HasSuffix(string(body), "Envelope>") {
			w.WriteHeader(http.StatusBadRequest)
		}
	}))
	defer service.Close()
	g := harness.Start(t, harness.Options{Config: `
limits: {max_message_size: 16MiB}
routes: [{name: a, path: /a, target: "` + service.URL + `"}]`})
	first := postAside(t, g.URL+"/a", placeOrder(strings.Repeat("y", 12<<20)))
	wantEqual(t, "the second's status", g.Post("/a", placeOrder(strings.Repeat("y", 12<<20))).Status, 200)
	wantEqual(t, "the first's status", first().Status, 200)
}

func TestMaxConnections(t *testing.T) {
	t.Parallel()
	backend := harness.StartBackend(t, confirmOrder)
	g := harness.Start(t, harness.Options{Config: "limits: {max_connections: 2, read_timeout: 1h}\nroutes:" + routeTo("orders", backend)})
	dial := func(request string) net.Conn {
		conn, err := net.Dial("tcp", g.Address)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		_, _ = io.WriteString(conn, request)
		return conn
	}
	// Idle connections give way to new callers.
	for range 5 {
		response, err := http.ReadResponse(bufio.NewReader(dial("GET /orders HTTP/1.1\r\nHost: x\r\n\r\n")), nil)
		if err != nil || response.StatusCode != http.StatusMethodNotAllowed {
			t.Fatalf("got %v, %v", response, err)
		}
	}
	// Busy ones do not, and the admin listener still answers.
	const stalled = "POST /orders HTTP/1.1\r\nHost: x\r\nContent-Length: 100\r\nExpect: 100-continue\r\n\r\n"
	var busy net.Conn
	for range 2 {
		busy = dial(stalled)
		if line, _ := bufio.NewReader(busy).ReadString('\n'); !strings.Contains(line, "100 Continue") {
			t.Fatalf("got %q", line)
		}
	}
	waiting := postAside(t, g.URL+"/orders", placeOrder("1"))
	harness.Eventually(t, "the warning", func() bool { return strings.Contains(g.Log(), "limits.max_connections is reached") })
	wantEqual(t, "the node is ready", g.Ready(), true)
	wantEqual(t, "messages that got through", backend.Count(), 0)
	_ = busy.Close()
	wantConfirmed(t, waiting(), "1")
}
