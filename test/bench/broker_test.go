package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/soapgate/soapgate/test/harness"
)

const brokerConfig = "notification: {}\ncallbacks: {allow: ['http://127.0.0.1:*/']}"

func subscribeMany(t testing.TB, address string, count int, request func(n int) harness.Message) {
	Load(t, address, min(count, callers), count, func(c *Caller, n int) error {
		_, err := c.Post("/notification", request(n).Envelope())
		return err
	})
}

// publisher returns a call that publishes 1 KB on t:orders.
func publisher() func(*Caller, int) error {
	m := harness.Notify("t:orders", Order(1000))
	m.MessageID = "@@"
	template := Template(m)
	return func(c *Caller, _ int) error {
		_, err := c.Post("/notification", Fill(template, newID())...)
		return err
	}
}

func BenchmarkFanOut(b *testing.B) {
	const subscribers, total = 100, 5000
	eachDatabase(b, func(b *testing.B, database string) {
		g := harness.Start(b, harness.Options{Database: database, Config: brokerConfig})
		subscribeMany(b, g.Address, subscribers, func(int) harness.Message { return harness.Subscribe("", harness.TopicFilter("t:orders")) })
		start := time.Now()
		Load(b, g.Address, callers, total, publisher())
		b.ReportMetric(subscribers*total/time.Since(start).Seconds(), "entries/s")
		if queued := g.List("/api/v1/subscriptions")[0].String("queued"); queued != fmt.Sprint(total) {
			b.Fatalf("%s are queued", queued)
		}
	})
}

func BenchmarkPublishBeside(b *testing.B) {
	const total = 30_000
	for _, others := range []int{10, 10_000} {
		b.Run(fmt.Sprint(others), func(b *testing.B) {
			eachDatabase(b, func(b *testing.B, database string) {
				g := harness.Start(b, harness.Options{Database: database, Config: brokerConfig})
				g.Resource(harness.Subscribe("", harness.TopicFilter("t:orders")))
				subscribeMany(b, g.Address, others, func(n int) harness.Message {
					return harness.Subscribe("", harness.TopicFilter(fmt.Sprint("t:other", n, "//.")))
				})
				start := time.Now()
				Load(b, g.Address, callers, total, publisher())
				b.ReportMetric(total/time.Since(start).Seconds(), "messages/s")
			})
		})
	}
}
