package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/soapgate/soapgate/test/harness"
)

const (
	placeAction = "urn:example:orders/Place"
	// quickRetry is a route's retry key, with pauses that no test notices.
	quickRetry = "retry: {interval: 10ms, max_interval: 20ms}"
)

// begin starts a test that runs beside the others, and has every envelope that
// it gets from a gateway validated against the official schemas.
func begin(t *testing.T) {
	t.Parallel()
	harness.CheckSchemas(t)
}

// routeTo is an item of routes, at the path /NAME, with further keys in YAML's
// flow style.
func routeTo(name string, backend *harness.Backend, keys ...string) string {
	target := []string{fmt.Sprintf("target: %q", backend.URL+"/service")}
	return fmt.Sprintf("\n  - {name: %s, path: /%s, %s}", name, name, strings.Join(slices.Concat(keys, target), ", "))
}

// allowCallbacks is the line of a configuration that lets replies go to inbox.
func allowCallbacks(inbox *harness.Backend) string {
	return fmt.Sprintf("callbacks: {allow: [%q], %s}\n", inbox.URL+"/", quickRetry)
}

// startOrders runs a gateway whose one route is /orders.
func startOrders(t *testing.T, database string, backend *harness.Backend, keys ...string) *harness.Gateway {
	t.Helper()
	return harness.Start(t, harness.Options{Database: database, Config: "routes:" + routeTo("orders", backend, keys...)})
}

func placeBody(text string) string { return `<Place xmlns="urn:example:orders">` + text + `</Place>` }

// placeOrder is a SOAP 1.2 message with a new MessageID.
func placeOrder(text string) harness.Message {
	return harness.Message{Action: placeAction, MessageID: harness.NewMessageID(), Body: placeBody(text)}
}

// confirmOrder is a back end that answers an order with its text.
func confirmOrder(r harness.Request) harness.Reply {
	return r.Reply(`<Placed xmlns="urn:example:orders">` + harness.Escape(r.Text("//Place")) + `</Placed>`)
}

// answerStatus is a back end that answers with a bare status.
func answerStatus(status int) harness.Handler {
	return func(harness.Request) harness.Reply { return harness.Reply{Status: status} }
}

// holdUntilReleased keeps requests from next until release is called.
func holdUntilReleased(next harness.Handler) (_ harness.Handler, release func()) {
	released := make(chan struct{})
	return func(r harness.Request) harness.Reply {
		select {
		case <-released:
			return next(r)
		case <-r.Gone():
			return harness.Reply{HangUp: true}
		}
	}, sync.OnceFunc(func() { close(released) })
}

// postAside sends m in the background. Its result waits for the response.
func postAside(t *testing.T, url string, m harness.Message) func() harness.Response {
	var response harness.Response
	done := make(chan error, 1)
	go func() {
		var err error
		response, err = m.Post(context.Background(), url)
		done <- err
	}()
	return func() harness.Response {
		t.Helper()
		if err := <-done; err != nil {
			t.Fatal(err)
		}
		harness.Witness(t, response.Content)
		return response
	}
}

// submitOrders posts an order for each text, and wants each acknowledged.
func submitOrders(t *testing.T, url string, texts ...string) (sent []harness.Message) {
	t.Helper()
	for _, text := range texts {
		sent = append(sent, placeOrder(text))
		wantAccepted(t, harness.Post(t, url, sent[len(sent)-1]))
	}
	return sent
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %.2000v, want %.2000v", what, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

func wantContains(t *testing.T, what, got, part string) {
	t.Helper()
	if !strings.Contains(got, part) {
		t.Errorf("%s lacks %q: %.2000s", what, part, got)
	}
}

func wantLacks(t *testing.T, what, got, part string) {
	t.Helper()
	if strings.Contains(got, part) {
		t.Errorf("%s has %q: %.2000s", what, part, got)
	}
}

func wantAccepted(t *testing.T, r harness.Response) {
	t.Helper()
	if r.Status != http.StatusAccepted || r.Body != "" || r.Header.Get("Content-Length") != "0" {
		t.Fatalf("got %v with %v, want an empty 202 with a length", r, r.Header)
	}
}

// wantConfirmed wants the reply of confirmOrder.
func wantConfirmed(t *testing.T, r harness.Response, text string) {
	t.Helper()
	if r.Status != http.StatusOK || r.Text("//Placed") != text {
		t.Fatalf("got %v, want the reply to %.100q", r, text)
	}
}

// wantFaultOf wants a fault with code among its codes, and reason in its reason.
func wantFaultOf(t *testing.T, r harness.Response, status int, code, reason string) {
	t.Helper()
	if r.Status != status || !slices.Contains(r.FaultCodes(), code) || !strings.Contains(r.FaultReason(), reason) {
		t.Fatalf("got %v\nwant HTTP %d with the fault %s and %q", r, status, code, reason)
	}
}

// wantArrivals waits until the gateway has nothing left to send, and wants the
// back end to have got just these orders, in this order.
func wantArrivals(t *testing.T, g *harness.Gateway, backend *harness.Backend, texts ...string) []harness.Request {
	t.Helper()
	harness.Eventually(t, "an empty backlog", func() bool { return metricSum(t, g, "soapgate_backlog") == 0 })
	requests := backend.Requests()
	var got []string
	for _, r := range requests {
		got = append(got, r.Text("//Place"))
	}
	if !slices.Equal(got, texts) {
		t.Fatalf("the back end got %.100q, want %.100q", got, texts)
	}
	return requests
}

// waitForState waits until the newest message with m's id is in a state.
func waitForState(t *testing.T, g *harness.Gateway, m harness.Message, state string) harness.Item {
	t.Helper()
	var items []harness.Item
	harness.Eventually(t, "the message to be "+state, func() bool {
		items = g.Messages(m.MessageID)
		return len(items) > 0 && items[0].String("state") == state
	})
	return items[0]
}

// eventKinds names the steps of a message's history.
func eventKinds(item harness.Item) string {
	var kinds []string
	events, _ := item["events"].([]any)
	for _, event := range events {
		fields, _ := event.(map[string]any)
		kinds = append(kinds, harness.Item(fields).String("kind"))
	}
	return strings.Join(kinds, " ")
}

// metricSum adds up the samples of a metric that have all of labels, such as
// `status="202"`.
func metricSum(t *testing.T, g *harness.Gateway, name string, labels ...string) (sum float64) {
	t.Helper()
	for line := range strings.Lines(harness.Get(t, g.AdminURL+"/metrics").Body) {
		lacks := func(label string) bool { return !strings.Contains(line, label) }
		if !strings.HasPrefix(line, name+"{") && !strings.HasPrefix(line, name+" ") || slices.ContainsFunc(labels, lacks) {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		if err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		sum += value
	}
	return sum
}

// postBytes posts any body, with HTTP headers given as names and values.
func postBytes(t *testing.T, url, body string, header ...string) harness.Response {
	t.Helper()
	request, err := http.NewRequest(http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header = headerOf(header...)
	return harness.Do(t, request)
}

func headerOf(namesAndValues ...string) http.Header {
	header := http.Header{}
	for pair := range slices.Chunk(namesAndValues, 2) {
		header.Add(pair[0], pair[1])
	}
	return header
}

func lastRequest(t *testing.T, backend *harness.Backend) harness.Request {
	t.Helper()
	requests := backend.Requests()
	if len(requests) == 0 {
		t.Fatal("the back end got nothing")
	}
	return requests[len(requests)-1]
}

// eachPath runs test on a best-effort and on a durable route of one gateway,
// since the two share little of a message's way. top is further configuration.
func eachPath(t *testing.T, top string, backend *harness.Backend, test func(t *testing.T, url string)) {
	t.Helper()
	g := harness.Start(t, harness.Options{
		Config: top + "routes:" + routeTo("best-effort", backend) + routeTo("durable", backend, "assurance: at-least-once", quickRetry),
	})
	for _, name := range []string{"best-effort", "durable"} {
		t.Run(name, func(t *testing.T) { test(t, g.URL+"/"+name) })
	}
}
