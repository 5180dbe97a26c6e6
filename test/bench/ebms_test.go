package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/soapgate/soapgate/internal/ebms"
	"github.com/soapgate/soapgate/internal/testenv"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/test/harness"
)

// agreementOf returns one party's side of an exactly-once agreement. terms are further keys of it.
func agreementOf(party, partner, partnerURL, terms string) string {
	return fmt.Sprintf(`
identity: {certificate: %[1]s.crt, key: %[1]s.key}
ebms:
  party: "urn:%[1]s"
  agreements:
    - {id: orders, partner: %[2]s, partner_id: "urn:%[2]s", url: "%[3]s/ebms", service: "urn:orders", sends: Place, receives: Place, %[4]s}
`, party, partner, partnerURL, strings.ReplaceAll(terms, "PARTNER", partner))
}

func ebmsReceiver(partnerURL, terms string, sink *Sink) string {
	return agreementOf("seller", "buyer", partnerURL, terms) +
		strings.Replace(ordersRoute("ttl: 72h", sink.URL), "path: /orders", "path: /ebms", 1)
}

// placingByEbMS returns a call that sends an order of 1 KB under a new MessageId, and waits
// for its acknowledgment.
func placingByEbMS(b *testing.B) func(*Caller, int) error {
	packed, err := (&ebms.Message{
		From: ebms.Party{IDs: []ebms.Name{{Value: "urn:buyer"}}}, To: ebms.Party{IDs: []ebms.Name{{Value: "urn:seller"}}},
		CPAID: "orders", ConversationID: "@@", Service: ebms.Name{Value: "urn:orders"},
		Action: "Place", ID: "@@", Timestamp: time.Now(),
		DuplicateElimination: true, SyncReply: true, AckRequests: []ebms.AckRequest{{Actor: ebms.ActorToParty}},
		Payloads: []soap.Attachment{{ContentID: "order@buyer", ContentType: "application/xml", Data: []byte(Order(1000))}},
	}).Pack(nil)
	if err != nil {
		b.Fatal(err)
	}
	encoded := packed.Encode()
	template := strings.Split(string(encoded.Bytes()), "@@")
	return func(c *Caller, _ int) error {
		id := newID()
		_, err := c.PostAs(encoded.ContentType, "/ebms", Fill(template, id, id)...)
		return err
	}
}

// reportBeside compares each contender with the first.
func reportBeside(b *testing.B, calls int, first contender, others ...contender) {
	for _, c := range others {
		b.Run(c.name, func(b *testing.B) { compare(b, first.start(b), c.start(b), calls) })
	}
}

// BenchmarkEbMSReceiving has 64 partners send to one gateway, which acknowledges on the connection.
func BenchmarkEbMSReceiving(b *testing.B) {
	eachDatabaseAnew(b, func(b *testing.B, database func(*testing.B) string) {
		reportBeside(b, 3000, contender{"WS-RM", func(b *testing.B) job {
			g, sink := startOrders(b, database(b), "assurance: exactly-once")
			return job{sink: sink, call: openSequences(b, g.Address, callers).send}.on(g)
		}}, contender{"ebMS", func(b *testing.B) job {
			sink := StartSink(b, harness.Address(b), "")
			config := ebmsReceiver(sink.URL, "sync_reply_mode: mshSignalsOnly", sink)
			return job{sink: sink, call: placingByEbMS(b)}.on(harness.Start(b,
				harness.Options{Database: database(b), Config: config, Files: harness.Keys(b, "seller")}))
		}})
	})
}

// BenchmarkEbMSBetweenGateways sends plain orders through two gateways. The CPU time is the first one's.
func BenchmarkEbMSBetweenGateways(b *testing.B) {
	const sending = "routes: [{name: out, path: /orders, assurance: exactly-once, exchange: one-way, target: {concurrency: %d, %s}}]"
	eachDatabaseAnew(b, func(b *testing.B, database func(*testing.B) string) {
		byEbMS := func(terms string) func(b *testing.B) job {
			return func(b *testing.B) job {
				options := func() harness.Options {
					return harness.Options{Database: database(b), Files: harness.Keys(b, "buyer", "seller")}
				}
				sink, buyer, seller := StartSink(b, harness.Address(b), ""), harness.New(b, options()), harness.New(b, options())
				seller.Configure(ebmsReceiver(buyer.URL, terms, sink))
				buyer.Configure(agreementOf("buyer", "seller", seller.URL, terms) +
					fmt.Sprintf(sending, inFlight, `ebms: {cpa: orders, service: "urn:orders", action: Place}`))
				seller.Start()
				buyer.Start()
				return job{sink: sink, call: placing(1000)}.on(buyer)
			}
		}
		reportBeside(b, 1500, contender{"WS-RM", func(b *testing.B) job {
			second, sink := startOrders(b, database(b), "assurance: exactly-once")
			config := fmt.Sprintf(sending, inFlight, fmt.Sprintf(`url: "%s/orders", reliable_messaging: "1.1"`, second.URL))
			return job{sink: sink, call: placing(1000)}.on(harness.Start(b, harness.Options{Database: database(b), Config: config}))
		}},
			contender{"ebMS", byEbMS("sync_reply_mode: mshSignalsOnly")},
			contender{"ebMS asynchronous", byEbMS("sync_reply_mode: none")},
			contender{"ebMS signed", byEbMS("sync_reply_mode: mshSignalsOnly, signing_certificate: PARTNER.crt")},
		)
	})
}

// eachDatabaseAnew is eachDatabase for a benchmark that needs several empty stores.
func eachDatabaseAnew(b *testing.B, f func(b *testing.B, database func(*testing.B) string)) {
	b.Run("sqlite", func(b *testing.B) { f(b, func(*testing.B) string { return "" }) })
	b.Run("postgres", func(b *testing.B) { f(b, func(b *testing.B) string { return testenv.Postgres(b) }) })
}
