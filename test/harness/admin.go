package harness

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// An Item is one entry of an admin list, as decoded JSON. Numbers are json.Number.
type Item map[string]any

// String returns a field as text, whatever its JSON type; "" if it is absent.
func (i Item) String(key string) string {
	if i[key] == nil {
		return ""
	}
	return fmt.Sprint(i[key])
}

// Admin calls the admin listener with the token. The path may hold a query.
func (g *Gateway) Admin(method, path string) Response {
	g.t.Helper()
	request, err := http.NewRequest(method, g.AdminURL+path, nil)
	if err != nil {
		g.t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+g.AdminToken)
	return Do(g.t, request)
}

// List returns every item of an admin list, such as "/api/v1/dead-letters",
// following its pages.
func (g *Gateway) List(path string) []Item {
	g.t.Helper()
	separator := "?"
	if strings.Contains(path, "?") {
		separator = "&"
	}
	var items []Item
	for next, cursor := path, ""; ; {
		response := g.Admin(http.MethodGet, next)
		var page struct {
			Items []Item
			Next  any
		}
		decoder := json.NewDecoder(strings.NewReader(response.Body))
		decoder.UseNumber()
		if err := decoder.Decode(&page); err != nil || response.Status != http.StatusOK {
			g.t.Fatalf("GET %s: %v (%v)", next, response, err)
		}
		items = append(items, page.Items...)
		previous := cursor
		if cursor = (Item{"next": page.Next}).String("next"); cursor == "" {
			return items
		}
		if cursor == previous {
			g.t.Fatalf("GET %s: the cursor does not advance", next)
		}
		next = path + separator + "cursor=" + url.QueryEscape(cursor)
	}
}

// Messages returns what the gateway knows of the messages with a MessageID.
func (g *Gateway) Messages(messageID string) []Item {
	g.t.Helper()
	return g.List("/api/v1/messages?message_id=" + url.QueryEscape(messageID))
}

// DeadLetters returns all dead letters.
func (g *Gateway) DeadLetters() []Item {
	g.t.Helper()
	return g.List("/api/v1/dead-letters")
}

// WaitDeadLetters waits for at least n dead letters, and returns all.
func (g *Gateway) WaitDeadLetters(n int) []Item {
	g.t.Helper()
	var items []Item
	Eventually(g.t, strconv.Itoa(n)+" dead letters", func() bool {
		items = g.DeadLetters()
		return len(items) >= n
	})
	return items
}

// RetryDeadLetter sends a dead letter on its way again.
func (g *Gateway) RetryDeadLetter(id string) {
	g.t.Helper()
	g.change(http.MethodPost, "/api/v1/dead-letters/"+url.PathEscape(id)+"/retry")
}

// DiscardDeadLetter gives a dead letter up.
func (g *Gateway) DiscardDeadLetter(id string) {
	g.t.Helper()
	g.change(http.MethodDelete, "/api/v1/dead-letters/"+url.PathEscape(id))
}

func (g *Gateway) change(method, path string) {
	g.t.Helper()
	if response := g.Admin(method, path); response.Status/100 != 2 {
		g.t.Fatalf("%s %s: %v", method, path, response)
	}
}
