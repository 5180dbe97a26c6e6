package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/soapgate/soapgate/test/harness"
)

func TestTheAdminAPIWantsItsToken(t *testing.T) {
	begin(t)
	g := startOrders(t, "", harness.StartBackend(t, answerStatus(400)), "assurance: at-least-once", "exchange: one-way")
	submitOrders(t, g.URL+"/orders", "1")
	id := g.WaitDeadLetters(1)[0].String("id")
	for _, route := range []string{"GET messages", "GET messages/ID", "GET messages/ID/body", "GET dead-letters", "POST dead-letters/ID/retry", "DELETE dead-letters/ID"} {
		method, path, _ := strings.Cut(strings.Replace(route, "ID", id, 1), " ")
		for _, authorization := range []string{"", "Bearer ", "Bearer wrong", "Basic " + g.AdminToken} {
			request, err := http.NewRequest(method, g.AdminURL+"/api/v1/"+path, nil)
			if err != nil {
				t.Fatal(err)
			}
			request.Header.Set("Authorization", authorization)
			response := harness.Do(t, request)
			wantEqual(t, route+" with "+authorization, response.Status, http.StatusUnauthorized)
			wantContains(t, "WWW-Authenticate", response.Header.Get("WWW-Authenticate"), "Bearer")
		}
	}
	wantEqual(t, "the history", eventKinds(g.DeadLetters()[0]), "accepted dead-letter")
	for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
		wantEqual(t, path, harness.Get(t, g.AdminURL+path).Status, http.StatusOK)
		wantEqual(t, path+" for callers", harness.Get(t, g.URL+path).Status, http.StatusNotFound)
	}
}

func TestAdminListsArePagedAndFiltered(t *testing.T) {
	begin(t)
	harness.EachDatabase(t, func(t *testing.T, database string) {
		g := startOrders(t, database, harness.StartBackend(t, answerStatus(400)), "assurance: exactly-once", "exchange: one-way")
		wantEqual(t, "an empty list", strings.TrimSpace(g.Admin(http.MethodGet, "/api/v1/dead-letters").Body), `{"items":[],"next":null}`)
		var ids []string
		for i := range 7 {
			m := placeOrder("1")
			m.MessageID = fmt.Sprintf(`urn:example:Zoë's_%d?a=1&b=%%22`, i)
			wantAccepted(t, g.Post("/orders", m))
			ids = append(ids, m.MessageID)
		}
		g.WaitDeadLetters(len(ids))
		listed := func(path string) (got []string) {
			for _, item := range g.List(path) {
				got = append(got, item.String("message_id"))
			}
			return got
		}
		var page struct{ Items []any }
		if err := json.Unmarshal([]byte(g.Admin(http.MethodGet, "/api/v1/dead-letters?limit=3").Body), &page); err != nil || len(page.Items) != 3 {
			t.Errorf("a page of %d items (%v), want 3", len(page.Items), err)
		}
		wantEqual(t, "dead letters", fmt.Sprint(listed("/api/v1/dead-letters?limit=3")), fmt.Sprint(ids))
		slices.Reverse(ids)
		wantEqual(t, "messages", fmt.Sprint(listed("/api/v1/messages?limit=2&route=orders")), fmt.Sprint(ids))
		wantEqual(t, "another route's", len(listed("/api/v1/messages?route=other")), 0)

		found := g.Messages(ids[2])
		wantEqual(t, "messages with one id", len(found), 1)
		message := "/api/v1/messages/" + found[0].String("id")
		wantEqual(t, "the body's id", g.Admin(http.MethodGet, message+"/body").MessageID(), ids[2])
		g.DiscardDeadLetter(found[0].String("id"))
		wantContains(t, "the message", g.Admin(http.MethodGet, message).Body, `"state":"discarded"`)

		for route, status := range map[string]int{
			"GET messages?limit=0": 400, "GET messages?cursor=x": 400, "GET messages?messageid=1": 400,
			"GET messages?route=%00%ff": 200, "GET messages?message_id=%00%ff": 200,
			"GET messages/x": 404, "GET messages/ID/body": 404, "DELETE dead-letters/ID": 404, "POST dead-letters/ID/retry": 404,
			"GET dead-letters/ID/retry": 405,
		} {
			method, path, _ := strings.Cut(strings.Replace(route, "ID", found[0].String("id"), 1), " ")
			response := g.Admin(method, "/api/v1/"+path)
			if response.Status != status || !json.Valid([]byte(response.Body)) {
				t.Errorf("%s: %v, want %d in JSON", route, response, status)
			}
		}
	})
}

func TestMetricsCountRequestsTriesBacklogAndDeadLetters(t *testing.T) {
	begin(t)
	up, down := harness.StartBackend(t, failOrder(answerStatus(400))), harness.NewBackend(t, nil)
	g := harness.Start(t, harness.Options{Config: "routes:" +
		routeTo("up", up, "assurance: exactly-once", "exchange: one-way", "ordered: true") + routeTo("down", down, "assurance: exactly-once", "exchange: one-way")})
	submitOrders(t, g.URL+"/up", "1", "2", "bad")
	submitOrders(t, g.URL+"/down", "1", "2")
	g.Post("/a-callers-own-path", placeOrder("1"))
	g.WaitDeadLetters(1)
	for sample, want := range map[string]float64{
		`requests_total route="up" status="202"`:           3,
		`requests_total route="" status="404"`:             1,
		`request_duration_seconds_count route="down"`:      2,
		`tries_total queue="route/up" verdict="delivered"`: 2,
		`tries_total queue="route/up" verdict="rejected"`:  1,
		`backlog queue="route/down"`:                       2,
		`dead_letters queue="route/up"`:                    1,
		`store_up`:                                         1,
	} {
		fields := strings.Fields(sample)
		harness.Eventually(t, fmt.Sprint(sample, " to be ", want), func() bool { return metricSum(t, g, "soapgate_"+fields[0], fields[1:]...) == want })
	}
	for line := range strings.Lines(harness.Get(t, g.AdminURL+"/metrics").Body) {
		if !strings.HasPrefix(line, "#") && !strings.HasPrefix(line, "soapgate_") || strings.Contains(line, "callers-own") {
			t.Errorf("a stray sample: %s", line)
		}
	}
}
