package cli_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/soapgate/soapgate/test/harness"
)

type page struct {
	Items []struct {
		ID, Route, State, Reason string
		MessageID                string `json:"message_id"`
	}
	Next *string
}

func TestDeadLetters(t *testing.T) {
	t.Parallel()
	b := harness.StartBackend(t, func(r harness.Request) harness.Reply { return r.Fault(harness.Fault{Reason: "no\tway\u009b2J"}) })
	g := harness.Start(t, harness.Options{Config: fmt.Sprintf(`
		routes:
		  - {name: a, path: /a, assurance: at-least-once, exchange: one-way, target: %[1]q}
		  - {name: b, path: /b, assurance: at-least-once, exchange: one-way, target: %[1]q}`, b.URL)})
	expect(t, g.Run("dead-letters"), 0, "No dead letters")
	expect(t, g.Run("dead-letters", "--json"), 0, `{"items":[],"next":null}`)
	expect(t, send(t, order, g.URL+"/a", "--count", "3", "--message-id", "urn:id:{n}&x"), 0)
	expect(t, send(t, order, g.URL+"/b", "--message-id", "urn:id:3&x"), 0)
	letters := g.WaitDeadLetters(4)

	if out := expect(t, g.Run("dead-letters", "list"), 0, `way\u009b2J`).Stdout; strings.Count(out, "\n") != 5 || strings.ContainsAny(out, "\t\u009b") {
		t.Errorf("the table is not 5 plain lines: %q", out)
	}
	if p := decode[page](t, g.Run("dead-letters", "--json", "--route", "a", "-n", "2").Stdout); len(p.Items) != 2 || p.Next == nil || p.Items[0].MessageID != "urn:id:1&x" {
		t.Errorf("got %+v", p)
	}
	expect(t, g.Run("dead-letters", "show", letters[0].String("id")), 0, "urn:id:1&x", "accepted", "dead-letter")
	expect(t, g.Run("dead-letters", "show", "urn:id:1&x", "--body"), 0, order)
	expect(t, g.Run("__complete", "dead-letters", "retry", ""), 0, letters[3].String("id"))
	expect(t, g.Run("__complete", "messages", "--route", ""), 0, "a\nb\n")

	expect(t, g.Run("dead-letters", "discard"), 2, "--all")
	expect(t, g.Run("dead-letters", "discard", ""), 2, "empty")
	expect(t, g.Run("dead-letters", "discard", "--all"), 2, "4 dead letters", "--yes")
	expect(t, g.Run("dead-letters", "discard", "urn:id:1&x", "urn:typo"), 3, "urn:typo")
	expect(t, g.Run("dead-letters", "discard", "urn:id:3&x"), 3, "2 dead letters have the id")
	if n := len(g.DeadLetters()); n != 4 {
		t.Fatalf("refused commands left %d dead letters of 4", n)
	}

	b.Handle(func(harness.Request) harness.Reply { return harness.Reply{} })
	expect(t, g.Run("dead-letters", "discard", "urn:id:1&x", "--json"), 0, `{"discarded":["`+letters[0].String("id")+`"]}`)
	expect(t, g.Run("messages", "urn:id:1&x"), 0, "discarded")
	expect(t, g.Run("messages", "urn:id:1&x", "--body"), 3, "its body is gone")
	expect(t, g.Run("dead-letters", "retry", "--all", "--route", "a"), 0, "urn:id:2&x", "urn:id:3&x")
	b.Wait(6)
	if left := g.DeadLetters(); len(left) != 1 || left[0].String("route") != "b" {
		t.Fatalf("left: %v", left)
	}
	expect(t, g.Run("dead-letters", "discard", "--all", "--yes"), 0, letters[3].String("id"))
	expect(t, g.Run("dead-letters"), 0, "No dead letters")
	expect(t, g.Run("messages", "urn:typo"), 3, "retention.history")
}

func TestListsFollowPages(t *testing.T) {
	t.Parallel()
	b := harness.StartBackend(t, func(r harness.Request) harness.Reply {
		if strings.Contains(r.URI, "cursor=c1") {
			return harness.Reply{Body: `{"items": [{"id": "second"}], "next": null}`}
		}
		return harness.Reply{Body: `{"items": [{"id": "first"}], "next": "c1"}`}
	})
	p := decode[page](t, harness.Run(t, "messages", "--admin", b.URL, "--token", "t", "--limit", "0", "--json").Stdout)
	if len(p.Items) != 2 || p.Items[1].ID != "second" || p.Next != nil {
		t.Errorf("got %+v", p)
	}
}

func TestAdminCommandsFindTheGateway(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{})
	with := func(env ...string) harness.Result {
		return harness.Command{Dir: g.Dir, Args: []string{"messages"}, Env: env}.Run(t)
	}
	nowhere := "http://" + harness.Address(t)
	expect(t, with(), 0, "No messages")
	expect(t, with("SOAPGATE_ADMIN_TOKEN=wrong"), 3, "refuses the token")
	expect(t, with("SOAPGATE_ADMIN_URL="+nowhere), 4, nowhere, "soapgate serve")
	expect(t, harness.Run(t, "messages", "--config", g.ConfigFile), 0, "No messages")
	expect(t, harness.Command{
		Args: []string{"messages", "--admin", strings.TrimPrefix(g.AdminURL, "http://"), "--token", g.AdminToken},
		Env:  []string{"SOAPGATE_ADMIN_URL=" + nowhere, "SOAPGATE_ADMIN_TOKEN=wrong", "SOAPGATE_CONFIG=missing.yaml"},
	}.Run(t), 0, "No messages")
	expect(t, g.Run("messages", "--admin", g.URL), 1, "admin.listen")
	expect(t, harness.Run(t, "messages", "--admin", g.AdminURL), 1, "admin-token", "--token")
	expect(t, harness.Run(t, "messages", "--admin", g.AdminURL, "-c", "missing.yaml"), 1, "missing.yaml")
}

func TestAdminAPIErrors(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{})
	for request, want := range map[string]int{
		"GET /api/v1/messages?rout=a":       400,
		"GET /api/v1/messages?limit=0":      400,
		"GET /api/v1/dead-letters?cursor=x": 400,
		"GET /api/v1/messages/x":            404,
		"POST /api/v1/dead-letters/x/retry": 404,
		"DELETE /api/v1/dead-letters/x":     404,
		"GET /api/v1/nothing":               404,
		"DELETE /api/v1/messages":           405,
	} {
		method, path, _ := strings.Cut(request, " ")
		if got := g.Admin(method, path); got.Status != want || decode[map[string]string](t, got.Body)["error"] == "" {
			t.Errorf("%s: %v, want %d", request, got, want)
		}
	}
	if got := harness.Get(t, g.AdminURL+"/api/v1/messages"); got.Status != http.StatusUnauthorized {
		t.Errorf("without a token: %v", got)
	}
}
