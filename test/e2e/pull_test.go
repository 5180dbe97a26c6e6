package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/soapgate/soapgate/test/harness"
)

func startBroker(t *testing.T, database, keys string, consumers ...*harness.Backend) *harness.Gateway {
	t.Helper()
	var allowed []string
	for _, c := range consumers {
		allowed = append(allowed, strconv.Quote(c.URL))
	}
	return harness.Start(t, harness.Options{Database: database, Config: fmt.Sprintf(
		"callbacks: {allow: [%s]}\nnotification: {%s, %s}", strings.Join(allowed, ", "), quickRetry, keys)})
}

func numbers(first, last int) (texts []string) {
	for n := first; n <= last; n++ {
		texts = append(texts, fmt.Sprint(n))
	}
	return texts
}

func publish(t *testing.T, g *harness.Gateway, topic string, texts ...string) {
	t.Helper()
	wantAccepted(t, g.Post("/notification", harness.Notify(topic, texts...)))
}

func pullSubscription(g *harness.Gateway, topics string, more ...string) string {
	return g.Resource(harness.Subscribe("", harness.TopicFilter(topics, more...)))
}

// ask wants a response without a fault.
func ask(t *testing.T, address, name, content string) harness.Response {
	t.Helper()
	r := harness.Post(t, address, harness.BrokerRequest(name, content))
	if r.Status != http.StatusOK {
		t.Fatalf("%s: %v", name, r)
	}
	return r
}

func wantEvents(t *testing.T, r harness.Response, want ...string) {
	t.Helper()
	if got := r.Events(); r.Status != http.StatusOK || !slices.Equal(got, want) {
		t.Fatalf("got %.50q, want %.50q: %v", got, want, r)
	}
}

func wantPulled(t *testing.T, address, limits string, want ...string) harness.Response {
	t.Helper()
	name := "p:GetMessages"
	if strings.Contains(address, "/pullpoints/") {
		name = "n:GetMessages"
	}
	r := ask(t, address, name, limits)
	wantEvents(t, r, want...)
	return r
}

func wantProblem(t *testing.T, r harness.Response, problem, reason string) {
	t.Helper()
	if r.Status < 400 || r.Find("//"+problem+"Fault/Timestamp") == nil || !strings.Contains(r.FaultReason(), reason) {
		t.Errorf("got %v, want %sFault with %q", r, problem, reason)
	}
}

func TestPullReturnsTheMostRecentAndEmptiesTheQueue(t *testing.T) {
	begin(t)
	harness.EachDatabase(t, func(t *testing.T, database string) {
		g := startBroker(t, database, "")
		address := pullSubscription(g, "t:a")
		var marks []time.Time
		for _, texts := range [][]string{{"1"}, numbers(2, 59), {"60"}, numbers(61, 100)} {
			marks = append(marks, time.Now().Truncate(time.Millisecond))
			publish(t, g, "t:a", texts...)
		}
		r := wantPulled(t, address, "<p:MaxMessages>40</p:MaxMessages>", append([]string{"-60"}, numbers(61, 100)...)...)
		for name, i := range map[string]int{"OldestTime": 0, "NewestTime": 2} {
			if at, err := time.Parse(time.RFC3339, r.Text("//MessagesDropped/"+name)); err != nil || at.Before(marks[i]) || at.After(marks[i+1].Add(time.Millisecond)) {
				t.Errorf("%s is %v (%v), want it from %v to %v", name, at, err, marks[i], marks[i+1])
			}
		}
		wantPulled(t, address, "")

		publish(t, g, "t:a", "old", "old")
		since := "<p:OldestTime>" + time.Now().Format(time.RFC3339Nano) + "</p:OldestTime>"
		publish(t, g, "t:a", "1", "2", "3")
		wantPulled(t, address, "<p:MaxMessages>2</p:MaxMessages>"+since, "-3", "2", "3")
		publish(t, g, "t:a", "4")
		wantPulled(t, address, since, "4")
		publish(t, g, "t:a", "5")
		wantPulled(t, address, "<p:MaxMessages>0</p:MaxMessages>", "-1")
		wantPulled(t, address, "")
	})
}

func TestOverflowAndExpiryMakeOneReport(t *testing.T) {
	begin(t)
	g := startBroker(t, "", "max_queue: 3, ttl: 1s")
	address := pullSubscription(g, "t:a")
	publish(t, g, "t:a", numbers(1, 5)...)
	harness.Eventually(t, "the rest to expire", func() bool { return g.List("/api/v1/subscriptions")[0].String("dropped") == "5" })
	wantPulled(t, address, "", "-5")
	wantProblem(t, g.Post("/notification", harness.Notify("p:MessagesDropped", "1")), "TopicNotSupported", "nobody can publish")
}

func TestWhatDoesNotFitInAResponseStaysQueued(t *testing.T) {
	begin(t)
	g := startBroker(t, "", "")
	address, large := pullSubscription(g, "t:a"), strings.Repeat("x", 5<<20)
	publish(t, g, "t:a", "0", "1"+large, "2"+large, "3")
	wantPulled(t, address, "<p:MaxMessages>3</p:MaxMessages>", "-1", "1"+large)
	wantPulled(t, address, "", "2"+large, "3")
}

func TestWaitHoldsAPullUntilAMessageArrivesOnAnyNode(t *testing.T) {
	begin(t)
	harness.EachDatabase(t, func(t *testing.T, database string) {
		g := startBroker(t, database, "")
		other := g
		if database != "" {
			other = g.StartNode()
		}
		address := pullSubscription(g, "t:a")
		pulled := postAside(t, address, harness.BrokerRequest("p:GetMessages", "<p:Wait>P1D</p:Wait>"))
		start := time.Now()
		if wantPulled(t, address, "<p:Wait>PT0.3S</p:Wait>"); time.Since(start) < 300*time.Millisecond {
			t.Errorf("it waited only %v", time.Since(start))
		}
		publish(t, other, "t:a", "1")
		wantEvents(t, pulled(), "1")
		// A subscription counts on every node from its response on.
		for _, text := range numbers(1, 20) {
			fresh := pullSubscription(g, "t:b")
			publish(t, other, "t:b", text)
			wantPulled(t, fresh, "", text)
		}
	})
}

func TestAPullerWhoHangsUpIsNoFailure(t *testing.T) {
	begin(t)
	g := startBroker(t, "", "")
	address := pullSubscription(g, "t:a")
	request, err := harness.BrokerRequest("p:GetMessages", "<p:Wait>P1D</p:Wait>").Request(t.Context(), address)
	if err != nil {
		t.Fatal(err)
	}
	conn, err := net.Dial("tcp", request.URL.Host)
	if err == nil {
		err = errors.Join(request.Write(conn), conn.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
	harness.Eventually(t, "the pull to end", func() bool { return metricSum(t, g, "soapgate_requests_total") == 2 })
	wantEqual(t, "requests with the status 499", metricSum(t, g, "soapgate_requests_total", `status="499"`), 1)
	wantEqual(t, "the route's failures", g.List("/api/v1/routes")[0].String("failures"), "0")
	publish(t, g, "t:a", "1")
	wantPulled(t, address, "", "1")
	if g.Stop(); strings.Contains(strings.ToLower(g.Log()), "warn") {
		t.Errorf("the log has a warning:\n%s", g.Log())
	}
}

func TestQueuesPausesCountsAndResponsesSurviveACrash(t *testing.T) {
	begin(t)
	harness.EachDatabase(t, func(t *testing.T, database string) {
		consumer := harness.StartBackend(t, nil)
		g := startBroker(t, database, "max_queue: 2, pull: {require_message_id: true}", consumer)
		pulled, paused, pushed := pullSubscription(g, "t:a"), pullSubscription(g, "t:a"), g.Resource(harness.Subscribe(consumer.URL, ""))
		ask(t, paused, "n:PauseSubscription", "")
		ask(t, pushed, "n:PauseSubscription", "")
		notify, lost := harness.Notify("t:a", "1", "2", "3"), harness.BrokerRequest("p:GetMessages", "")
		wantAccepted(t, g.Post("/notification", notify))
		wantEvents(t, harness.Post(t, pulled, lost), "-1", "2", "3")
		publish(t, g, "t:a", "4")
		g.Restart()
		wantAccepted(t, g.Post("/notification", notify))
		wantEvents(t, harness.Post(t, pulled, lost), "-1", "2", "3")
		wantFaultOf(t, harness.Post(t, paused, lost), 400, "DuplicateMessageID", "")
		lost.MessageID = ""
		wantFaultOf(t, harness.Post(t, pulled, lost), 400, "MessageAddressingHeaderRequired", "MessageID")
		wantPulled(t, pulled, "", "4")
		wantPulled(t, paused, "")
		wantEqual(t, "pushes while paused", consumer.Count(), 0)
		ask(t, paused, "n:ResumeSubscription", "")
		ask(t, pushed, "n:ResumeSubscription", "")
		wantPulled(t, paused, "", "-2", "3", "4")
		wantPushed(t, consumer, "-2", "3", "4")
	})
}

func TestAPullPointGivesTheOldestAndKeepsTheRest(t *testing.T) {
	begin(t)
	g := startBroker(t, "", "max_queue: 4")
	point := g.Resource(harness.BrokerRequest("n:CreatePullPoint", ""))
	subscription := g.Resource(harness.Subscribe(point, harness.TopicFilter("t:a")))
	publish(t, g, "t:a", numbers(1, 5)...)
	wantAccepted(t, harness.Post(t, point, harness.Notify("t:other", "6")))
	wantPulled(t, point, "<n:MaximumNumber>0</n:MaximumNumber>")
	request := harness.BrokerRequest("n:GetMessages", "<n:MaximumNumber>2</n:MaximumNumber>")
	for range 2 {
		wantEvents(t, harness.Post(t, point, request), "-2", "3")
	}
	wantEqual(t, "the subscription", wantPulled(t, point, "", "4", "5", "6").Text("//SubscriptionReference/Address"), subscription)
	ask(t, subscription, "n:PauseSubscription", "")
	publish(t, g, "t:a", "7")
	wantPulled(t, point, "")
	ask(t, subscription, "n:ResumeSubscription", "")
	wantPulled(t, point, "", "7")
	ask(t, point, "n:DestroyPullPoint", "")
	wantProblem(t, harness.Post(t, point, harness.Notify("t:a", "8")), "ResourceUnknown", "")
	wantProblem(t, g.Post("/notification", harness.Subscribe(point, "")), "SubscribeCreationFailed", "pull point")
}

// Publishers, pullers and a consumer run at once, over links that lose and repeat.
func TestReceivedPlusDroppedIsPublished(t *testing.T) {
	begin(t)
	t.Run("expiry", func(t *testing.T) { accountForAll(t, "700ms") })
	t.Run("overflow", func(t *testing.T) { accountForAll(t, "1h") })
}

func accountForAll(t *testing.T, ttl string) {
	const publishers, each, seed = 3, 100, 7
	harness.EachDatabase(t, func(t *testing.T, database string) {
		consumer := harness.StartBackend(t, nil)
		pushLink := harness.StartProxy(t, consumer.URL, harness.Loss{Seed: seed, DropRequest: 0.2, DropResponse: 0.2})
		g := startBroker(t, database, "max_queue: 8, batch: 3, ttl: "+ttl, &harness.Backend{URL: pushLink.URL})
		link := harness.StartProxy(t, g.URL, harness.Lossy(seed, 0.1))
		insist := func(address string, m harness.Message) harness.Response {
			for {
				if r, err := m.Post(t.Context(), strings.Replace(address, g.URL, link.URL, 1)); err == nil || t.Context().Err() != nil {
					return r
				}
			}
		}
		point := g.Resource(harness.BrokerRequest("n:CreatePullPoint", ""))
		g.Resource(harness.Subscribe(point, ""))
		g.Resource(harness.Subscribe(pushLink.URL, ""))
		var publishing, pulling sync.WaitGroup
		var done atomic.Bool
		for i, address := range []string{point, pullSubscription(g, "t:a"), pullSubscription(g, "t:*"), pullSubscription(g, "t:a//.")} {
			pulling.Go(func() {
				random := rand.New(rand.NewPCG(seed, uint64(i)))
				var got []string
				for last := false; !last; {
					last = done.Load()
					name, limit := "p:GetMessages", fmt.Sprint("<p:MaxMessages>", random.IntN(6), "</p:MaxMessages>")
					if address == point {
						name, limit = "n:GetMessages", strings.ReplaceAll(limit, "p:MaxMessages", "n:MaximumNumber")
					}
					if last || i == 1 {
						limit = ""
					}
					got = append(got, insist(address, harness.BrokerRequest(name, limit)).Events()...)
					if i == 3 {
						time.Sleep(time.Duration(random.IntN(1500)) * time.Millisecond) // so that some expire
					}
				}
				wantAccounted(t, address, got, publishers*each)
			})
		}
		for p := range publishers {
			publishing.Go(func() {
				for n := range each {
					insist(g.URL+"/notification", harness.Notify("t:a", fmt.Sprintf("%d.%03d", p, n)))
				}
			})
		}
		publishing.Wait()
		done.Store(true)
		pulling.Wait()
		if ttl != "1h" { // a pushed batch that expires is counted although it may have arrived
			return
		}
		pushLink.Heal()
		harness.Eventually(t, "an empty backlog", func() bool { return metricSum(t, g, "soapgate_backlog") == 0 })
		publish(t, g, "t:a", "9.999") // a report goes ahead of the next message
		harness.Eventually(t, "the last push", func() bool { return slices.Contains(pushedTo(consumer), "9.999") })
		wantAccounted(t, "the consumer", pushedTo(consumer), publishers*each+1)
	})
}

func wantAccounted(t *testing.T, who string, events []string, published int) {
	last, total := map[byte]string{}, 0
	for _, event := range events {
		if dropped, err := strconv.Atoi(event); err == nil {
			total -= dropped
			continue
		}
		if total++; event <= last[event[0]] {
			t.Errorf("%s got %s after %s", who, event, last[event[0]])
		}
		last[event[0]] = event
	}
	if total != published {
		t.Errorf("%s: received + dropped = %d, want %d: %q", who, total, published, events)
	}
}
