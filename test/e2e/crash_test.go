package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/soapgate/soapgate/internal/testenv"
	"github.com/soapgate/soapgate/test/harness"
)

// With the back end down, 1,000 messages are accepted, the gateway is killed,
// and all are sent again. Each then arrives once, in order.
func TestAcknowledgedMessagesSurviveAKill(t *testing.T) {
	t.Parallel()
	harness.EachDatabase(t, func(t *testing.T, database string) { surviveKill(t, database, 1) })
	t.Run("two nodes", func(t *testing.T) { surviveKill(t, testenv.Postgres(t), 2) })
}

func surviveKill(t *testing.T, database string, count int) {
	const total = 1000
	backend := harness.NewBackend(t, nil)
	nodes := []*harness.Gateway{harness.Start(t, harness.Options{Database: database, Config: `
		routes:
		  - {name: orders, path: /orders, assurance: exactly-once, ordered: true, exchange: one-way, target: "` + backend.URL + `"}`})}
	if count == 2 {
		nodes = append(nodes, nodes[0].StartNode())
	}
	send := func(i, node int) {
		response := nodes[node%count].Post("/orders", harness.Message{
			Action: "urn:example:orders/Place", MessageID: fmt.Sprint("urn:example:", i), Body: fmt.Sprintf(`<Place xmlns="urn:example:orders">%d</Place>`, i),
		})
		if response.Status != http.StatusAccepted || response.Body != "" {
			t.Fatalf("message %d: %s", i, response)
		}
	}
	for i := range total {
		send(i, i)
	}
	for _, node := range nodes {
		node.Kill()
	}
	for _, node := range nodes {
		node.Start()
	}
	for i := range total {
		send(i, i+1)
	}
	send(total, 0) // a repeat would come before this one

	backend.Up()
	keys := map[string]bool{}
	for i, request := range backend.Wait(total + 1) {
		if got := request.Text("//Place"); got != fmt.Sprint(i) {
			t.Fatalf("arrival %d is message %s", i, got)
		}
		keys[request.Header.Get("Idempotency-Key")] = true
	}
	if len(keys) != total+1 {
		t.Errorf("%d distinct keys, want %d", len(keys), total+1)
	}
}
