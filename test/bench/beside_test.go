package bench

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/soapgate/soapgate/internal/testenv"
	"github.com/soapgate/soapgate/test/harness"
)

type contender struct {
	name  string
	start func(b *testing.B) job
}

// BenchmarkBeside runs soapgate and its peers in turn. The first of each work is
// what the others are compared with.
func BenchmarkBeside(b *testing.B) {
	var results []result
	for _, work := range []struct {
		name       string
		contenders []contender
	}{
		{"routing, 1 KB", routing(1000)},
		{"routing, 100 KB", slices.Delete(routing(100_000), 2, 3)},
		{"validated routing, 1 KB", validating(1000)},
		{"validated routing, 100 KB", validating(100_000)},
		{"WS-RM", reliable()},
		{"plain one-way", plain()},
		{"verify and sign, 1 KB", append(signing(1000), contender{"bare RSA, no HTTP or XML", bareRSA})},
		{"verify and sign, 100 KB", signing(100_000)},
		{"push to 100 subscribers", pushing()},
	} {
		b.Run(work.name, func(b *testing.B) {
			var jobs []job
			for _, c := range work.contenders {
				jobs = append(jobs, c.start(b))
			}
			measured := measure(b, jobs)
			for i := range measured {
				measured[i].work, measured[i].contender = work.name, work.contenders[i].name
			}
			results = append(results, measured...)
			b.Log("\n" + tableOf(measured))
		})
	}
	report(b, results)
}

// placing returns a call that sends an order of some size under a new id.
func placing(size int) func(*Caller, int) error {
	template := Template(harness.Message{Action: placeAction, MessageID: "@@", Body: Order(size)})
	return func(c *Caller, _ int) error {
		_, err := c.Post("/orders", Fill(template, newID())...)
		return err
	}
}

// replying returns a sink whose replies have some size.
func replying(b *testing.B, size int) *Sink {
	return StartSink(b, harness.Address(b), harness.Message{Body: strings.ReplaceAll(Order(size), "o:Place", "o:Placed")}.Envelope())
}

const routeByAction = "routes: [{name: orders, path: /orders, match: {action: " + placeAction + "}, target: %q, %s}]"

func routingJob(b *testing.B, size int) job {
	return job{sink: replying(b, 0), call: placing(size), size: size}
}

func routing(size int) []contender {
	work := func(b *testing.B) job { return routingJob(b, size) }
	return []contender{
		{"soapgate", func(b *testing.B) job {
			j := work(b)
			return j.on(harness.Start(b, harness.Options{Config: fmt.Sprintf(routeByAction, j.sink.URL, "")}))
		}},
		{"CXF", func(b *testing.B) job { return work(b).onCXF(b, "route") }},
		{"CXF in a 96 MB heap", func(b *testing.B) job {
			j := work(b)
			j.heap = "96m"
			return j.onCXF(b, "route")
		}},
		{"Go proxy, no XML", func(b *testing.B) job { return work(b).onGoProxy(b) }},
		{"nginx, no XML", func(b *testing.B) job { return work(b).onNginx(b) }},
	}
}

func validating(size int) []contender {
	// A contender that lets an invalid order through would be measured at other work.
	checked := func(b *testing.B, j job) job {
		invalid := harness.Message{Action: placeAction, MessageID: newID(), Body: strings.Replace(Order(size), ">2<", ">two<", 1)}
		if response := harness.Post(b, "http://"+j.address+"/orders", invalid); !strings.Contains(response.FaultReason(), "two") {
			b.Fatalf("an invalid order got %v", response)
		}
		return j
	}
	return []contender{
		{"soapgate", func(b *testing.B) job { return checked(b, routingJob(b, size).onContract(b, "validate: true")) }},
		{"CXF", func(b *testing.B) job { return checked(b, routingJob(b, size).onCXF(b, "validate")) }},
	}
}

func reliable() []contender {
	inSequences := func(b *testing.B, j job) job {
		j.call = openSequences(b, j.address, callers).send
		return j
	}
	own := func(b *testing.B, database string) job {
		g, sink := startOrders(b, database, "assurance: exactly-once")
		return inSequences(b, job{sink: sink}.on(g))
	}
	cxf := func(b *testing.B, args ...string) job {
		return inSequences(b, job{sink: StartSink(b, harness.Address(b), "")}.onCXF(b, args...))
	}
	return []contender{
		{"soapgate, SQLite", func(b *testing.B) job { return own(b, "") }},
		{"soapgate, Postgres", func(b *testing.B) job { return own(b, testenv.Postgres(b)) }},
		{"CXF, JDBC on Derby", func(b *testing.B) job { return cxf(b, "rm", "jdbc:derby:store;create=true") }},
		{"CXF, JDBC on Postgres", func(b *testing.B) job {
			u, err := url.Parse(testenv.Postgres(b))
			if err != nil {
				b.Fatal(err)
			}
			// CXF's tables have BLOB columns, which it writes as streams of bytes.
			if out, err := exec.Command(harness.PostgresProgram(b, "psql"), "-c", "CREATE DOMAIN blob AS bytea", u.String()).CombinedOutput(); err != nil {
				b.Fatalf("%v\n%s", err, out)
			}
			password, _ := u.User.Password()
			return cxf(b, "rm", "jdbc:postgresql://"+u.Host+u.Path+"?"+url.Values{"user": {u.User.Username()}, "password": {password}}.Encode())
		}},
		{"CXF, in memory", func(b *testing.B) job { return cxf(b, "rm") }},
	}
}

func plain() []contender {
	own := func(b *testing.B, database, assurance string) job {
		g, sink := startOrders(b, database, "assurance: "+assurance)
		return job{sink: sink, call: placing(1000)}.on(g)
	}
	return []contender{
		{"soapgate exactly-once, SQLite", func(b *testing.B) job { return own(b, "", "exactly-once") }},
		{"soapgate exactly-once, Postgres", func(b *testing.B) job { return own(b, testenv.Postgres(b), "exactly-once") }},
		{"soapgate best-effort", func(b *testing.B) job { return own(b, "", "best-effort") }},
		{"Go proxy, no XML", func(b *testing.B) job {
			return job{sink: StartSink(b, harness.Address(b), ""), call: placing(1000)}.onGoProxy(b)
		}},
	}
}

// signing repeats one signed request, so neither contender looks for replays.
func signing(size int) []contender {
	work := func(b *testing.B) job {
		catcher := harness.StartBackend(b, nil)
		signer := harness.Start(b, harness.Options{Files: harness.Keys(b, "dealer"), Config: fmt.Sprintf("identity: {certificate: dealer.crt, key: dealer.key}\n"+
			"routes: [{name: sign, path: /sign, target: {url: %q, sign: {parts: [body, timestamp]}}}]", catcher.URL)})
		var request string
		return job{
			sink: replying(b, size), size: size,
			prepare: func() {
				signer.Post("/sign", harness.Message{Action: placeAction, MessageID: newID(), Body: Order(size)})
				request = catcher.Requests()[catcher.Count()-1].Body
			},
			call: func(c *Caller, _ int) error {
				reply, err := c.Post("/orders", request)
				if err == nil && !bytes.Contains(reply, []byte("SignatureValue")) {
					return errors.New("the reply is not signed")
				}
				return err
			},
		}
	}
	cxf := func(engine string) contender {
		return contender{"CXF with WSS4J, " + engine, func(b *testing.B) job {
			harness.Keys(b, "gateway", "dealer")
			return work(b).onCXF(b, "sign", harness.KeyPath(b, "gateway")+","+harness.KeyPath(b, "dealer"), engine)
		}}
	}
	return []contender{
		{"soapgate", func(b *testing.B) job {
			j := work(b)
			return j.on(harness.Start(b, harness.Options{
				Files: harness.Keys(b, "gateway", "dealer"),
				Config: "identity: {certificate: gateway.crt, key: gateway.key}\npartners: [{name: dealer, certificates: [dealer.crt]}]\n" +
					fmt.Sprintf(routeByAction, j.sink.URL, "security: {require: [signature], allow_replays: true, sign_responses: {parts: [body, timestamp]}}"),
			}))
		}},
		cxf("DOM"), cxf("StAX"),
	}
}

func pushing() []contender {
	const subscribers = 100
	work := func(b *testing.B) job { return job{sink: StartSink(b, harness.Address(b), ""), arrivals: subscribers} }
	// CXF's broker speaks SOAP 1.1, and knows only the Simple dialect.
	subscribed := func(b *testing.B, j job) job {
		const topic = `Dialect="` + harness.Dialects + `Simple">orders<`
		for n := range subscribers {
			m := harness.Subscribe(fmt.Sprint(j.sink.URL, "/", n), "<n:Filter><n:TopicExpression "+topic+"/n:TopicExpression></n:Filter>")
			m.SOAP, m.Action, m.MessageID = harness.SOAP11, "", ""
			if response := harness.Post(b, "http://"+j.address+"/notification", m); response.Status != http.StatusOK {
				b.Fatal(response)
			}
		}
		notify := harness.Message{SOAP: harness.SOAP11, Body: strings.Replace(harness.Notify("orders", Order(1000)).Body, "Concrete", "Simple", 1)}.Envelope()
		j.call = func(c *Caller, _ int) error {
			_, err := c.PostAs("text/xml; charset=utf-8", "/notification", notify)
			return err
		}
		return j
	}
	own := func(b *testing.B, config string) job {
		return subscribed(b, work(b).on(harness.Start(b, harness.Options{Config: config})))
	}
	// All subscribers are on one server, so each is given a connection, as it has from CXF.
	const singly = "notification: {batch: 1}\ncallbacks: {concurrency: 100, allow: ['http://127.0.0.1:*/']}"
	return []contender{
		{"soapgate, SQLite", func(b *testing.B) job { return own(b, brokerConfig) }},
		{"soapgate with batch: 1", func(b *testing.B) job { return own(b, singly) }},
		{"CXF, in memory", func(b *testing.B) job { return subscribed(b, work(b).onCXF(b, "broker")) }},
	}
}
