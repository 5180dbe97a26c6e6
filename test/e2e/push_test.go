package e2e

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/soapgate/soapgate/test/harness"
)

// pushedTo returns the events at a consumer that ignores a repeated key.
func pushedTo(consumer *harness.Backend) (events []string) {
	seen := map[string]bool{}
	for _, r := range consumer.Requests() {
		if key := r.Header.Get("Idempotency-Key"); !seen[key] {
			seen[key], events = true, append(events, r.Events()...)
		}
	}
	return events
}

func wantPushed(t *testing.T, consumer *harness.Backend, want ...string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("%.30q", want), func() bool { return len(pushedTo(consumer)) >= len(want) })
	if got := pushedTo(consumer); !slices.Equal(got, want) {
		t.Fatalf("the consumer got %.50q, want %.50q", got, want)
	}
}

func TestADeadConsumerDelaysNoOtherAndLaterGetsBatches(t *testing.T) {
	begin(t)
	harness.EachDatabase(t, func(t *testing.T, database string) {
		dead, alive := harness.NewBackend(t, nil), harness.StartBackend(t, nil)
		g := startBroker(t, database, "max_queue: 25, batch: 10", dead, alive)
		old := harness.Subscribe(dead.URL, "")
		old.SOAP = harness.SOAP11
		old.Body = strings.Replace(old.Body, "</wsa:Address>", "</wsa:Address><wsa:ReferenceParameters><t:Key>7</t:Key></wsa:ReferenceParameters>", 1)
		address := g.Resource(old)
		g.Resource(harness.Subscribe(alive.URL, "<n:SubscriptionPolicy><n:UseRaw/></n:SubscriptionPolicy>"))
		for n := 1; n <= 20; n++ {
			publish(t, g, "t:a", fmt.Sprint(n))
		}
		wantPushed(t, alive, numbers(1, 20)...)
		wantEqual(t, "the raw payload", alive.Requests()[0].Payload().Tag, "Event")
		harness.Eventually(t, "the failure to be listed", func() bool { return strings.Contains(g.Run("subscriptions").Stdout, "failing") })
		dead.Up()
		wantPushed(t, dead, numbers(1, 20)...)
		first := dead.Requests()[0]
		wantEqual(t, "the pushes", fmt.Sprint(dead.Count() <= 3, first.SOAP(), first.Text("//Header/Key"), first.Text("//SubscriptionReference/Address")),
			fmt.Sprint(true, harness.SOAP11, "7", address))
	})
}

func TestABatchIsTheSameOnEveryTryEvenAfterACrash(t *testing.T) {
	begin(t)
	consumer := harness.StartBackend(t, answerStatus(500))
	g := startBroker(t, "", "max_queue: 3", consumer)
	g.Resource(harness.Subscribe(consumer.URL, ""))
	publish(t, g, "t:a", "1", "2")
	consumer.Wait(2)
	publish(t, g, "t:a", "3", "4", "5")
	g.Restart()
	consumer.Handle(nil)
	wantPushed(t, consumer, "1", "2", "-2", "5")
	requests := consumer.Requests()
	for _, r := range requests[:len(requests)-1] {
		wantEqual(t, "a try", r.Body, requests[0].Body)
	}
}

func TestANotificationThatAConsumerRefusesFailsAlone(t *testing.T) {
	begin(t)
	for name, refusal := range map[string]func(harness.Request) harness.Reply{
		"a fault": func(r harness.Request) harness.Reply { return r.Fault(harness.Fault{Reason: "no"}) }, "tries run out": answerStatus(500),
	} {
		t.Run(name, func(t *testing.T) {
			taken := make(chan string, 10)
			consumer := harness.StartBackend(t, func(r harness.Request) harness.Reply {
				if slices.Contains(r.Events(), "bad") {
					return refusal(r)
				}
				taken <- strings.Join(r.Events(), " ")
				return harness.Reply{}
			})
			g := harness.Start(t, harness.Options{Config: allowCallbacks(consumer) + "notification: {retry: {max: 1, interval: 10ms}}"})
			g.Resource(harness.Subscribe(consumer.URL, ""))
			if name == "a fault" {
				publish(t, g, "t:a", "1", "bad")
				wantEqual(t, "what is taken", <-taken, "1")
			} else {
				publish(t, g, "t:a", "bad")
			}
			dead := g.WaitDeadLetters(1)
			publish(t, g, "t:a", "2")
			wantEqual(t, "what is taken", <-taken, "2")
			consumer.Handle(func(r harness.Request) harness.Reply { taken <- strings.Join(r.Events(), " "); return harness.Reply{} })
			g.RetryDeadLetter(dead[0].String("id"))
			wantEqual(t, "what is retried", <-taken, "bad")
		})
	}
}

func TestFilters(t *testing.T) {
	begin(t)
	g := startBroker(t, "", "")
	in := func(dialect, text string) string {
		return `<n:TopicExpression xmlns:x="urn:example:topics" xmlns:o="urn:other" Dialect="` + dialect + `">` + text + `</n:TopicExpression>`
	}
	content := func(xpath string) string {
		return `<n:MessageContent xmlns:e="urn:example:events" Dialect="http://www.w3.org/TR/1999/REC-xpath-19991116">` + xpath + `</n:MessageContent>`
	}
	const full = harness.Dialects + "Full"
	wants := map[string]string{}
	for filter, want := range map[string]string{
		"": "a a/b a/b/c d", in(harness.Dialects+"Simple", "x:a"): "a", in(harness.Dialects+"Concrete", "x:a/b"): "a/b",
		in(full, "o:a"): "", in(full, "x:a/*"): "a/b", in(full, "x:a//*"): "a/b a/b/c", in(full, "x:a//c | x:d"): "a/b/c d", in(full, "x:*"): "a d",
		in(full, "{urn:example:topics}a/b"):                                              "a/b",
		in("http://www.onvif.org/ver10/tev/topicExpression/ConcreteSet", "x:a/b//.|x:d"): "a/b a/b/c d",
		content("/e:Event = 'd'"):                                                        "d", in(full, "x:a//.") + content("contains(., 'b')"): "a/b a/b/c",
	} {
		wants[g.Resource(harness.Subscribe("", "<n:Filter>"+filter+"</n:Filter>"))] = want
	}
	for _, topic := range []string{"a", "a/b", "a/b/c", "d"} {
		publish(t, g, "t:"+topic, topic)
	}
	for address, want := range wants {
		wantPulled(t, address, "", strings.Fields(want)...)
	}
}

func TestAFilterThatFailsHarmsNoOther(t *testing.T) {
	begin(t)
	g := startBroker(t, "", "")
	costly := pullSubscription(g, "t:a", `<n:MessageContent Dialect="http://www.w3.org/TR/1999/REC-xpath-19991116">count(//*[count(following::*[count(following::*) > 0]) >= 0]) > 0</n:MessageContent>`)
	plain := pullSubscription(g, "t:a")
	publish(t, g, "t:a", "1"+strings.Repeat("<i/>", 3000), "2")
	wantPulled(t, plain, "", "1", "2")
	wantPulled(t, costly, "", "2")
	wantContains(t, "the log", g.Log(), "a filter failed")
}

func TestTheBrokersFaults(t *testing.T) {
	begin(t)
	allowed, forbidden := harness.StartBackend(t, nil), harness.StartBackend(t, nil)
	g := startBroker(t, "", "max_subscriptions: 1", allowed)
	topic := func(dialect, text string) string {
		return `<n:Topic Dialect="` + harness.Dialects + dialect + `">` + text + `</n:Topic>`
	}
	subscribe := func(rest string) harness.Message { return harness.Subscribe(allowed.URL, rest) }
	address := g.Resource(subscribe(""))
	for _, version := range []string{harness.SOAP11, harness.SOAP12} {
		for _, c := range []struct {
			problem, reason string
			m               harness.Message
		}{
			{"InvalidFilter", "AdhocQuery", subscribe("<n:Filter><t:AdhocQuery/></n:Filter>")},
			{"TopicExpressionDialectUnknown", "urn:odd", subscribe(`<n:Filter><n:TopicExpression Dialect="urn:odd">t:a</n:TopicExpression></n:Filter>`)},
			{"InvalidTopicExpression", "t:a/b*", subscribe(harness.TopicFilter("t:a/b*"))},
			{"InvalidMessageContentExpression", "/a[", subscribe("<n:Filter><n:MessageContent>/a[</n:MessageContent></n:Filter>")},
			{"UnacceptableInitialTerminationTime", "2001", subscribe("<n:InitialTerminationTime>2001-01-01T00:00:00Z</n:InitialTerminationTime>")},
			{"UnacceptableInitialTerminationTime", "PT60S", subscribe("<n:InitialTerminationTime>0:01:00</n:InitialTerminationTime>")},
			{"UnrecognizedPolicyRequest", "Fast", subscribe("<n:SubscriptionPolicy><t:Fast/></n:SubscriptionPolicy>")},
			{"SubscribeCreationFailed", "callbacks.allow", harness.Subscribe(forbidden.URL, "")},
			{"SubscribeCreationFailed", "its own", harness.Subscribe(g.URL+"/notification", "")},
			{"SubscribeCreationFailed", "max_subscriptions", subscribe("")},
			{"UnableToCreatePullPoint", "max_subscriptions", harness.BrokerRequest("n:CreatePullPoint", "")},
			{"NoCurrentMessageOnTopic", "}a", harness.BrokerRequest("n:GetCurrentMessage", topic("Simple", "t:a"))},
			{"MultipleTopicsSpecified", "t:*", harness.BrokerRequest("n:GetCurrentMessage", topic("Full", "t:*"))},
			{"ResourceUnknown", "address", harness.BrokerRequest("n:Unsubscribe", "")},
			{"PublisherRegistrationRejected", "callbacks.allow", demandRegistration(forbidden.URL)},
		} {
			c.m.SOAP = version
			wantProblem(t, g.Post("/notification", c.m), c.problem, c.reason)
		}
	}
	wantProblem(t, harness.Post(t, address, harness.BrokerRequest("p:GetMessages", "")), "UnableToGetMessages", "SubscribeForPull")
	wantProblem(t, harness.Post(t, address, harness.BrokerRequest("n:Renew", "<n:TerminationTime>-PT1S</n:TerminationTime>")), "UnacceptableTerminationTime", "")
	careless := harness.BrokerRequest("p:GetMessages", "")
	careless.ReplyTo = harness.None
	wantProblem(t, harness.Post(t, address, careless), "UnableToGetMessages", "none")
	wantEqual(t, "calls to the forbidden address", forbidden.Count(), 0)
}

func TestASubscriptionEndsAndWhatItHeldIsRecorded(t *testing.T) {
	begin(t)
	g := startBroker(t, "", "default_termination: 1h")
	subscribe := harness.Subscribe("", "")
	address := g.Resource(subscribe)
	wantEqual(t, "a repeated Subscribe", g.Resource(subscribe), address)
	ends, _ := time.Parse(time.RFC3339, g.List("/api/v1/subscriptions")[0].String("ends"))
	wantEqual(t, "its life", time.Until(ends).Round(time.Hour), time.Hour)
	renewed := ask(t, address, "n:Renew", `<n:TerminationTime xmlns:i="http://www.w3.org/2001/XMLSchema-instance" i:nil="true"/>`)
	wantEqual(t, "its end", renewed.Text("//TerminationTime")+g.List("/api/v1/subscriptions")[0].String("ends"), "")
	unsubscribed, ended := pullSubscription(g, "t:a"), pullSubscription(g, "t:a")
	m := harness.Notify("t:a", "1")
	wantAccepted(t, g.Post("/notification", m))
	ask(t, unsubscribed, "n:Unsubscribe", "")
	wantEqual(t, "the exit code", g.Run("subscriptions", "end", path.Base(ended)).ExitCode, 0)
	ask(t, address, "n:Renew", "<n:TerminationTime>PT0.2S</n:TerminationTime>")
	harness.Eventually(t, "all to end", func() bool { return len(g.List("/api/v1/subscriptions")) == 0 })
	wantEqual(t, "the history", eventKinds(g.Messages(m.MessageID)[0]), "accepted delivered"+strings.Repeat(" not-passed-on", 3))
	wantProblem(t, harness.Post(t, address, harness.BrokerRequest("p:GetMessages", "")), "ResourceUnknown", "")
}

func TestCurrentMessagesAndDiscovery(t *testing.T) {
	begin(t)
	g := startBroker(t, "", "")
	publish(t, g, "t:a/b", "1", "2")
	publish(t, g, "t:a/b", "3")
	current := ask(t, g.URL+"/notification", "n:GetCurrentMessage", `<n:Topic Dialect="`+harness.Dialects+`Concrete">t:a/b</n:Topic>`)
	wantEqual(t, "the current message", current.Text("//Event"), "3")
	property := func(name string) harness.Response {
		return g.Post("/notification", harness.Message{Body: `<GetResourceProperty xmlns="http://docs.oasis-open.org/wsrf/rp-2" ` +
			`xmlns:n="http://docs.oasis-open.org/wsn/b-2" xmlns:top="http://docs.oasis-open.org/wsn/t-1">` + name + `</GetResourceProperty>`})
	}
	wantEqual(t, "the topics", len(property("top:TopicSet").FindAll("//TopicSet/a/b")), 1)
	wantContains(t, "the dialects", property("n:TopicExpressionDialect").Body, "ConcreteSet")
	wantProblem(t, property("n:Colour"), "InvalidResourcePropertyQName", "Colour")
}

func demandRegistration(publisher string) harness.Message {
	return harness.BrokerRequest("br:RegisterPublisher", `<br:PublisherReference><wsa:Address>`+publisher+`</wsa:Address></br:PublisherReference>`+
		`<br:Topic Dialect="`+harness.Dialects+`Simple">t:a</br:Topic><br:Demand>true</br:Demand>`)
}

// The publisher is another broker.
func TestADemandPublisherIsPausedWhileNobodyListens(t *testing.T) {
	begin(t)
	const config = "callbacks: {allow: [%q]}\nnotification: {}"
	g := harness.New(t, harness.Options{})
	publisher := harness.Start(t, harness.Options{Config: fmt.Sprintf(config, g.URL)})
	g.Configure(fmt.Sprintf(config, publisher.URL))
	g.Start()
	reaches := func(state string) {
		t.Helper()
		harness.Eventually(t, "the state "+state, func() bool {
			return append(publisher.List("/api/v1/subscriptions"), nil)[0].String("state") == state
		})
	}
	pullSubscription(g, "t:other")
	registration := g.Resource(demandRegistration(publisher.URL + "/notification"))
	reaches("paused")
	address := pullSubscription(g, "t:*")
	reaches("active")
	publish(t, publisher, "t:a", "1")
	wantPulled(t, address, "<p:Wait>PT1M</p:Wait>", "1")
	ask(t, address, "n:Unsubscribe", "")
	reaches("paused")
	ask(t, registration, "br:DestroyRegistration", "")
	reaches("")
}

func TestTheBrokerAndTopicRoutesHaveTheWholePipeline(t *testing.T) {
	begin(t)
	inbox := harness.StartBackend(t, nil)
	g := harness.Start(t, harness.Options{Config: allowCallbacks(inbox) + "notification: {}\nroutes:" + routeTo("orders", harness.StartBackend(t, confirmOrder)) +
		"\n  - {name: recalls, path: /recalls, assurance: exactly-once, target: {topic: \"{urn:example:topics}a\"}}"})
	s := (&harness.Sequence{Offer: "urn:replies"}).Open(t, g.URL+"/notification")
	address := g.Resource(s.Number(1, harness.Subscribe("", "")))
	wantAcknowledged(t, g.Post("/notification", s.Number(3, harness.Notify("t:a", "2"))), "3-3")
	wantAcknowledged(t, g.Post("/notification", s.Number(2, harness.Notify("t:a", "1"))), "2-3")
	wantEvents(t, harness.Post(t, address, s.Number(4, harness.BrokerRequest("p:GetMessages", "<p:Wait>PT1M</p:Wait>"))), "1", "2")
	wantProblem(t, g.Post("/notification", s.Number(5, harness.BrokerRequest("n:Unsubscribe", ""))), "ResourceUnknown", "")

	order := placeOrder("3")
	wantAccepted(t, g.Post("/recalls", order))
	wantAccepted(t, g.Post("/recalls", order))
	later := harness.BrokerRequest("p:GetMessages", "")
	later.ReplyTo, later.To = inbox.URL, address
	wantAccepted(t, g.Post("/notification", later))
	wantPushed(t, inbox, "3")

	point, request := g.Resource(harness.BrokerRequest("n:CreatePullPoint", "")), placeOrder("4")
	request.ReplyTo = point
	wantAccepted(t, g.Post("/orders", request))
	harness.Eventually(t, "the reply at the pull point", func() bool { return ask(t, point, "n:GetMessages", "").Text("//Placed") == "4" })
}

func TestTheBrokerRefusesItsOwnPush(t *testing.T) {
	begin(t)
	g := harness.New(t, harness.Options{})
	link := harness.StartProxy(t, g.URL, harness.Loss{})
	g.Configure(fmt.Sprintf("callbacks: {allow: [%q]}\nnotification: {}", link.URL))
	g.Start()
	g.Resource(harness.Subscribe(link.URL+"/notification", ""))
	address := pullSubscription(g, "t:a")
	publish(t, g, "t:a", "1")
	wantContains(t, "the reason", g.WaitDeadLetters(1)[0].String("reason"), "would loop")
	wantPulled(t, address, "", "1")
}

func TestWaitingPullsHoldUpNoPublisher(t *testing.T) {
	begin(t)
	inbox := harness.StartBackend(t, nil)
	g := startBroker(t, "", "", inbox)
	idle, address := pullSubscription(g, "t:idle"), pullSubscription(g, "t:a")
	for range 260 {
		m := harness.BrokerRequest("p:GetMessages", "<p:Wait>PT2M</p:Wait>")
		m.ReplyTo = inbox.URL
		wantAccepted(t, harness.Post(t, idle, m))
	}
	g.Post("/notification", new(harness.Sequence).Open(t, g.URL+"/notification").Number(1, harness.Notify("t:a", "1")))
	wantPulled(t, address, "<p:Wait>PT1M</p:Wait>", "1")
}
