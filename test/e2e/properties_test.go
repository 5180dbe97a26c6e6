package e2e

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/soapgate/soapgate/internal/testenv"
	"github.com/soapgate/soapgate/test/harness"
)

const durableOneWay = "assurance: exactly-once, exchange: one-way, " + quickRetry

func reference(name, address string) string {
	return "<m:" + name + "><wsa:Address>" + address + "</wsa:Address></m:" + name + ">"
}

func liveFor(d time.Duration) string {
	return "<m:TimeToLive>" + time.Now().Add(d).Format(time.RFC3339Nano) + "</m:TimeToLive>"
}

func member(t *testing.T, g *harness.Gateway, group string, n int, flags string) harness.Response {
	t.Helper()
	m := placeOrder(fmt.Sprint(group, n)).With(harness.Member(group, n, flags))
	m.MessageID = fmt.Sprint("urn:test:", group, n)
	return g.Post("/orders", m)
}

func TestPropertiesSelectTheRouteAndArePassedOn(t *testing.T) {
	begin(t)
	backend, other := harness.StartBackend(t, nil), harness.StartBackend(t, nil)
	g := harness.Start(t, harness.Options{Config: fmt.Sprintf(`routes:
  - {name: eu, path: /in, %s, match: {to: "urn:plant", type: "urn:order:*", properties: {region: EU}}, target: %q}
  - {name: rest, path: /in, target: %q}`, durableOneWay, backend.URL, other.URL)})
	const carried = "<m:OpChar>o</m:OpChar><m:Form>f</m:Form><m:Characterset>c</m:Characterset><m:EncryptionAlgorithm>e</m:EncryptionAlgorithm><m:Signature> s </m:Signature>"
	properties := carried + `<m:UserProperty name="region">EU</m:UserProperty><m:OriginalId>urn:whole</m:OriginalId><m:CorrelationId>job</m:CorrelationId>` +
		reference("DestinationEPR", "urn:plant") + "<m:Type>urn:order:2</m:Type><m:Length>999</m:Length><m:Id>urn:own</m:Id>"
	m := harness.Message{Action: placeAction, To: g.URL + "/in", Body: placeBody("1")}
	for range 2 {
		wantAccepted(t, g.Post("/in", m.With(properties)))
	}
	for _, change := range []string{"EU", "urn:order:", "urn:plant"} {
		wantAccepted(t, g.Post("/in", m.With(strings.Replace(properties, change, "urn:else", 1))))
	}
	wantEqual(t, "those on the other route", other.Count(), 3)
	r := wantArrivals(t, g, backend, "1")[0] // the schema checks their order
	wantEqual(t, "what is carried", r.MessageID()+r.Text("//Properties/Signature")+r.Text("//OpChar"), "urn:own s o")
	for _, id := range []string{"urn:own", "urn:whole", "job", r.Find("//Hop").SelectAttrValue("node", "")} {
		wantContains(t, "the history by "+id, strings.Join(strings.Fields(g.Run("messages", id).Stdout), " "), "came-from urn:whole")
	}
}

func TestBadPropertiesAreNamed(t *testing.T) {
	begin(t)
	backend, forbidden := harness.StartBackend(t, nil), harness.StartBackend(t, nil)
	g := harness.Start(t, harness.Options{Config: "routes:" + routeTo("orders", backend, durableOneWay) + routeTo("direct", backend) + routeTo("once", backend, "assurance: at-most-once")})
	wantAccepted(t, g.Post("/orders", placeOrder("1").With("")))
	passed := backend.Wait(1)[0].Find("//Hop").SelectAttrValue("node", "")
	for properties, name := range map[string]string{
		"<m:Priority>10</m:Priority>": "Priority", "<m:Retry>-1</m:Retry>": "Retry", "<m:SequenceNo>0</m:SequenceNo>": "SequenceNo",
		"<m:Type>a</m:Type><m:Type>b</m:Type>": "Type", "<m:Colour/>": "Colour", "<m:Flags>urgent</m:Flags>": "urgent",
		"<m:UserProperty>x</m:UserProperty>": "UserProperty", "<m:TimeToLive>soon</m:TimeToLive>": "TimeToLive", liveFor(-time.Second): "past",
		"<m:Id>urn:else</m:Id>": "Id", reference("DestinationEPR", "urn:else"): "DestinationEPR", reference("SenderEPR", "urn:else"): "wsa:From",
		"<m:SenderEPR/>": "SenderEPR", "<m:Length>20</m:Length>": "Length", "<m:Flags>transactional</m:Flags>": "CorrelationId",
		"<m:Flags>acknowledge</m:Flags>": "callbacks.allow", `<m:Hop node="` + passed + `" time="2026-01-01T00:00:00Z"/>`: "loop",
		`<m:DestinationEPR xmlns:i="http://www.w3.org/2001/XMLSchema-instance" i:nil="true"/>`: "broadcast_topic",
		harness.Member("big", 1001, "transactional"):                                           "too large",
	} {
		m := placeOrder("x").With(properties)
		m.To, m.Headers = "urn:plant", m.Headers+"<wsa:From><wsa:Address>"+forbidden.URL+"</wsa:Address></wsa:From>"
		wantFaultOf(t, g.Post("/orders", m), 400, "InvalidProperty", name)
	}
	for path, flag := range map[string]string{"/direct": "guaranteed", "/once": "guaranteed", "/direct/": "acknowledge"} {
		wantFaultOf(t, g.Post(path, placeOrder("x").With("<m:Flags>"+flag+"</m:Flags>")), 400, "InvalidProperty", "Flags")
	}
	wantArrivals(t, g, backend, "1")
}

func TestPriorityRetryAndTimeToLiveTakeEffect(t *testing.T) {
	begin(t)
	held, release := holdUntilReleased(func(r harness.Request) harness.Reply {
		return harness.Reply{Status: map[string]int{"failing": 500}[r.Text("//Place")]}
	})
	backend := harness.StartBackend(t, held)
	g := harness.Start(t, harness.Options{Config: fmt.Sprintf("routes: [{name: orders, path: /orders, %s, target: {url: %q, concurrency: 1}}]", durableOneWay, backend.URL)})
	submitOrders(t, g.URL+"/orders", "first")
	backend.Wait(1)
	priority := func(n string) string { return "<m:Priority>" + n + "</m:Priority>" }
	for _, m := range [][2]string{
		{"failing", priority("0") + "<m:Retry>1</m:Retry>"}, {"plain", ""}, {"g1", harness.Member("g", 1, "") + priority("2")}, {"g2", harness.Member("g", 2, "") + priority("9")},
		{"urgent", priority("7")}, {"late", liveFor(time.Second)},
	} {
		wantAccepted(t, g.Post("/orders", placeOrder(m[0]).With(m[1])))
	}
	wantContains(t, "the reason", g.WaitDeadLetters(1)[0].String("reason"), "expired")
	release()
	g.WaitDeadLetters(2)
	wantArrivals(t, g, backend, "first", "urgent", "plain", "g1", "g2", "failing", "failing")
}

func TestAnOrderedGroup(t *testing.T) {
	begin(t)
	harness.EachDatabase(t, func(t *testing.T, database string) {
		backend := harness.StartBackend(t, nil)
		g := startOrders(t, database, backend, "assurance: at-least-once", "reliable_messaging: {window: 3}")
		wantAccepted(t, member(t, g, "a", 4, ""))
		wantAccepted(t, member(t, g, "a", 3, ""))
		beyond := member(t, g, "a", 5, "last")
		wantFaultOf(t, beyond, 503, "EndpointUnavailable", "before message 1")
		wantEqual(t, "Retry-After", beyond.Header.Get("Retry-After"), "5")
		wantFaultOf(t, g.Post("/orders", placeOrder("x").With(harness.Member("a", 2, "")+liveFor(-time.Hour))), 400, "InvalidProperty", "past")
		g.Restart()
		wantAccepted(t, member(t, g, "b", 1, ""))
		wantAccepted(t, member(t, g, "a", 3, ""))
		wantFaultOf(t, g.Post("/orders", placeOrder("x").With(harness.Member("a", 3, ""))), 400, "InvalidProperty", "has used")
		for _, n := range []int{1, 5, 5} {
			wantAccepted(t, member(t, g, "a", n, map[int]string{5: "last"}[n]))
		}
		wantFaultOf(t, member(t, g, "a", 6, ""), 400, "InvalidProperty", "has ended")
		wantArrivals(t, g, backend, "b1", "a1", "a3", "a4", "a5")
		wantEqual(t, "dead letters", len(g.DeadLetters()), 1)
	})
}

func TestATransactionalGroupThatFailsReleasesNone(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, nil)
	g := startOrders(t, "", backend, durableOneWay, "reliable_messaging: {window: 0, max_idle: 3s}")
	for _, group := range []string{"aborted", "idle", "expiring", "mixed"} {
		wantAccepted(t, member(t, g, group, 1, "transactional"))
	}
	wantAccepted(t, member(t, g, "idle", 3, "transactional last"))
	wantAccepted(t, member(t, g, "aborted", 2, "transactional abort"))
	wantAccepted(t, member(t, g, "aborted", 2, "transactional abort"))
	wantFaultOf(t, member(t, g, "aborted", 3, "transactional last"), 400, "InvalidProperty", "aborted")
	wantFaultOf(t, member(t, g, "mixed", 2, ""), 400, "InvalidProperty", "all members")
	wantFaultOf(t, member(t, g, "mixed", 2, "transactional last"), 400, "InvalidProperty", "has failed")
	for range 2 {
		wantAccepted(t, member(t, g, "ordered", 1, "abort"))
	}
	short := placeOrder("x").With(harness.Member("expiring", 2, "transactional") + liveFor(300*time.Millisecond))
	wantAccepted(t, g.Post("/orders", short))
	waitForState(t, g, short, "dead-letter")
	g.Post("/orders", placeOrder("x").With(harness.Member("expiring", 3, "transactional last")))
	g.WaitDeadLetters(8)
	wantArrivals(t, g, backend)
}

func TestAnUnnumberedGroupWithARefusedMemberReleasesNone(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, nil)
	g := startOrders(t, "", backend, durableOneWay, "reliable_messaging: {max_held_per_sequence: 8KiB}")
	for group, spoil := range map[string]func(m, first *harness.Message){
		"callback": func(m, _ *harness.Message) { m.ReplyTo = backend.URL },
		"size":     func(m, _ *harness.Message) { m.Body = placeBody(strings.Repeat("x", 9000)) },
		"no id":    func(m, _ *harness.Message) { m.MessageID = "" },
		"id":       func(m, first *harness.Message) { m.MessageID = first.MessageID },
	} {
		part := func(text, flags string) harness.Message {
			return placeOrder(text).With("<m:CorrelationId>" + group + "</m:CorrelationId><m:Flags>transactional " + flags + "</m:Flags>")
		}
		first, second := part("debit", ""), part("fee", "")
		spoil(&second, &first)
		wantAccepted(t, g.Post("/orders", first))
		wantEqual(t, group, g.Post("/orders", second).Status, 400)
		wantFaultOf(t, g.Post("/orders", part("credit", "last")), 400, "InvalidProperty", "has failed")
		waitForState(t, g, first, "dead-letter")
	}
	wantArrivals(t, g, backend)
}

func TestAReleasedGroupExpiresTogether(t *testing.T) {
	begin(t)
	g := startOrders(t, "", harness.NewBackend(t, nil), durableOneWay)
	wantAccepted(t, member(t, g, "a", 2, "transactional last"))
	wantAccepted(t, g.Post("/orders", placeOrder("x").With(harness.Member("a", 1, "transactional")+liveFor(3*time.Second))))
	g.WaitDeadLetters(2)
}

func TestGroupsWithOneIDStayApartAtTheNextGateway(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, nil)
	next := startOrders(t, "", backend, durableOneWay)
	g := harness.Start(t, harness.Options{Config: fmt.Sprintf("routes: [{name: a, path: /a, %s, target: %q}, {name: b, path: /b, %[1]s, target: %[2]q}]", durableOneWay, next.URL+"/orders")})
	for i, path := range []string{"/a", "/b"} {
		wantAccepted(t, g.Post(path, placeOrder(path).With(harness.Member("same", 1, "last"))))
		backend.Wait(i + 1)
	}
}

// Each gateway is killed after each of the members, in turn.
func TestGroupsSurviveKillsThroughTwoGateways(t *testing.T) {
	begin(t)
	const size = 4
	inbox := harness.StartBackend(t, nil)
	second := harness.Start(t, harness.Options{Config: allowCallbacks(inbox) +
		"notification: {}\nroutes: [{name: orders, path: /orders, assurance: exactly-once, target: {topic: orders}}]"})
	link := harness.StartProxy(t, second.URL, harness.Lossy(1, 0.1))
	first := harness.Start(t, harness.Options{Config: allowCallbacks(inbox) + fmt.Sprintf("routes: [{name: orders, path: /orders, %s, target: %q}]", durableOneWay, link.URL+"/orders")})
	address := second.Resource(harness.Subscribe("", ""))
	for round := range 4 * size {
		group, flags, victim := fmt.Sprint("g", round, "-"), []string{"transactional", "guaranteed"}[round%2], []*harness.Gateway{first, second}[round/2%2]
		var want, got []string
		for i, n := range []int{2, 4, 1, 3} {
			m := placeOrder(fmt.Sprint(group, n)).With(harness.Member(group, n, flags+" acknowledge"+map[int]string{size: " last"}[n]) + reference("SenderEPR", inbox.URL))
			wantAccepted(t, first.Post("/orders", m))
			if want = append(want, fmt.Sprint(group, i+1)); i == round/4 {
				victim.Restart()
			}
		}
		for len(got) < size {
			r := ask(t, address, "p:GetMessages", "<p:Wait>PT1M</p:Wait>")
			if got = append(got, r.Events()...); len(r.Events()) == 0 || flags == "transactional" && len(got) != size {
				t.Fatalf("%s came as %q", group, got)
			}
			properties := r.Find("//ProducerReference/Metadata/Properties")
			wantEqual(t, "hops and correlation ids", fmt.Sprint(len(properties.SelectElements("Hop")), len(properties.SelectElements("CorrelationId"))), []string{"2 3", "2 1"}[round%2])
		}
		wantEqual(t, "the group", fmt.Sprint(got), fmt.Sprint(want))
	}
	harness.Eventually(t, "two receipts for each message", func() bool {
		receipts := map[string]bool{}
		for _, r := range inbox.Requests() {
			receipts[r.Text("//Receipt/Id")+r.Find("//Receipt/Hop").SelectAttrValue("node", "")] = true
		}
		return len(receipts) == 2*4*size*size
	})
	wantPulled(t, address, "")
}

func TestPropertiesOnNotifyAndBroadcast(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, nil)
	g := harness.Start(t, harness.Options{Config: "notification: {}\nroutes:" + routeTo("orders", backend, `broadcast_topic: "{urn:example:topics}a"`)})
	const wanted = `<m:Type>recall</m:Type><m:UserProperty name="region">EU</m:UserProperty>`
	address := pullSubscription(g, "t:a", "<m:PropertyFilter>"+wanted+"</m:PropertyFilter>")
	s := new(harness.Sequence).Open(t, g.URL+"/notification")
	g.Post("/notification", harness.Notify("t:a", "other").With("<m:Type>recall</m:Type>"))
	g.Post("/notification", harness.Notify("t:a", "late").With(wanted+liveFor(200*time.Millisecond)))
	expired := time.After(200 * time.Millisecond)
	g.Post("/notification", s.Number(1, harness.Notify("t:a", "2").With(wanted+harness.Member("g", 2, "transactional last"))))
	wantAccepted(t, g.Post("/orders", placeOrder("all").With(wanted+`<m:DestinationEPR xmlns:i="http://www.w3.org/2001/XMLSchema-instance" i:nil="1"/>`)))
	<-expired
	wantPulled(t, address, "", "-1", "all")
	g.Post("/notification", s.Number(2, harness.Notify("t:a", "1").With(wanted+harness.Member("g", 1, "transactional"))))
	wantPulled(t, address, "<p:Wait>PT1M</p:Wait>", "1", "2")
	wantEqual(t, "broadcasts at the target", backend.Count(), 0)
}

func TestALargeOpaquePayloadArrivesByteForByte(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	data := make([]byte, 20<<20)
	_, _ = rand.NewChaCha8([32]byte{6}).Read(data)
	consumer := harness.StartBackend(t, nil)
	g := startBroker(t, "", "", consumer)
	g.Resource(harness.Subscribe(consumer.URL, ""))
	address := g.Resource(harness.Subscribe("", ""))
	g.WriteFile("blob", string(data))
	wantEqual(t, "the exit code", g.Run("publish", g.URL+"/notification", "blob", "--topic", "files", "--opaque", "image/png").ExitCode, 0)
	byMTOM := func(length int) harness.Response {
		m := harness.BrokerRequest("n:Notify", `<n:NotificationMessage><n:Message><m:Payload contentType="image/png">`+
			`<Include xmlns="http://www.w3.org/2004/08/xop/include" href="cid:blob"/></m:Payload></n:Message></n:NotificationMessage>`).With(fmt.Sprint("<m:Length>", length, "</m:Length>"))
		return harness.PostRaw(t, g.URL+"/notification", `multipart/related; type="application/xop+xml"; boundary=the-boundary; start-info="application/soap+xml"`,
			"--the-boundary\r\nContent-Type: application/xop+xml; type=\"application/soap+xml\"\r\n\r\n"+m.Envelope()+
				"\r\n--the-boundary\r\nContent-ID: <blob>\r\n\r\n"+string(data)+"\r\n--the-boundary--\r\n")
	}
	wantFaultOf(t, byMTOM(len(data)-1), 400, "InvalidProperty", "Length")
	wantAccepted(t, byMTOM(len(data)))
	want := ">" + base64.StdEncoding.EncodeToString(data) + "</m:Payload>"
	for i, pushed := range consumer.Wait(2) {
		if !strings.Contains(pushed.Body, want) || !strings.Contains(ask(t, address, "p:GetMessages", "").Body, want) {
			t.Errorf("payload %d has changed", i)
		}
	}
}
