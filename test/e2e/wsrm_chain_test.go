package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/soapgate/soapgate/test/harness"
)

// The second gateway is at-least-once, so only WS-RM's numbers keep repeats out
// of its store.
func TestGatewayToGatewayStoresEachMessageOnce(t *testing.T) {
	const total, requestEvery = 300, 10
	const routes = `
routes:
  - {name: quotes, path: /in, match: {action: "urn:test:quote"}, %[1]s}
  - {name: orders, path: /in, exchange: one-way, %[1]s}
`
	for _, version := range []string{"1.1", "1.0"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			harness.EachDatabase(t, func(t *testing.T, database string) {
				backend := harness.StartBackend(t, func(r harness.Request) harness.Reply {
					if r.Action() == "urn:test:quote" {
						return r.Reply("<Offer>" + r.Payload().Text() + "</Offer>")
					}
					return harness.Reply{}
				})
				second := harness.Start(t, harness.Options{Config: fmt.Sprintf(routes,
					`assurance: at-least-once, ordered: true, reliable_messaging: {required: true}, target: "`+backend.URL+`"`)})
				link := harness.StartProxy(t, second.URL, harness.Lossy(3, 0.04))
				first := harness.Start(t, harness.Options{Database: database, Config: fmt.Sprintf(routes, fmt.Sprintf(
					`assurance: exactly-once, ordered: true, retry: {interval: 10ms, max_interval: 50ms}, target: {url: "%s/in", reliable_messaging: "%s"}`,
					link.URL, version))})

				ids := make([]string, total)
				for i := range ids {
					ids[i] = harness.NewMessageID()
					m := harness.Message{Action: "urn:test:order", MessageID: ids[i], Body: fmt.Sprintf("<N>%d</N>", i)}
					if i%requestEvery == 0 {
						m.Action = "urn:test:quote"
					}
					switch response := first.Post("/in", m); {
					case i%requestEvery == 0 && response.Text("//Offer") != fmt.Sprint(i):
						t.Fatalf("request %d: %v", i, response)
					case i%requestEvery != 0 && response.Status != http.StatusAccepted:
						t.Fatalf("message %d: %v", i, response)
					}
					// On Postgres each kill costs a lease's time.
					if i == 155 || i%100 == 25 && database == "" {
						first.Restart()
					} else if i%100 == 75 {
						second.Restart()
					}
				}

				harness.Eventually(t, "the last order to be delivered", func() bool {
					found := second.Messages(ids[total-1])
					return len(found) > 0 && found[0].String("state") == "delivered"
				})
				for i, id := range ids {
					if n := len(second.Messages(id)); n != 1 {
						t.Errorf("message %d is stored %d times", i, n)
					}
				}
				var got, want []string
				for _, r := range backend.Requests() {
					if n := r.Payload().Text(); r.Action() == "urn:test:order" && (len(got) == 0 || got[len(got)-1] != n) {
						got = append(got, n)
					}
				}
				for i := range total {
					if i%requestEvery != 0 {
						want = append(want, fmt.Sprint(i))
					}
				}
				if strings.Join(got, " ") != strings.Join(want, " ") {
					t.Errorf("the back end got %v", got)
				}
				if stats := link.Stats(); stats.DroppedRequests == 0 || stats.DroppedResponses == 0 || stats.RepeatedRequests == 0 {
					t.Errorf("the link did too little harm: %+v", stats)
				}
				if dead := append(first.DeadLetters(), second.DeadLetters()...); len(dead) > 0 {
					t.Errorf("dead letters: %v", dead)
				}
			})
		})
	}
}
