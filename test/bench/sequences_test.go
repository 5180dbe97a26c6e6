package bench

import (
	"fmt"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/soapgate/soapgate/internal/testenv"
	"github.com/soapgate/soapgate/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	callers     = 64
	placeAction = "urn:example:orders/Place"
)

func eachDatabase(b *testing.B, f func(b *testing.B, database string)) {
	b.Run("sqlite", func(b *testing.B) { f(b, "") })
	b.Run("postgres", func(b *testing.B) { f(b, testenv.Postgres(b)) })
}

func newID() string { return harness.NewMessageID() }

var identifierIn = regexp.MustCompile(`Identifier[^>]*>([^<]+)<`)

// sequences sends orders in some WS-RM sequences, in turn.
type sequences struct {
	address  string
	ids      []string
	numbers  []atomic.Int64
	template []string
}

func openSequences(t testing.TB, address string, count int) *sequences {
	source := &harness.Sequence{To: "http://" + address + "/orders", ID: "@@"}
	s := &sequences{address: address, ids: make([]string, count), numbers: make([]atomic.Int64, count)}
	s.template = Template(source.Number("@@", harness.Message{Action: placeAction, MessageID: "@@", Body: Order(1000)}))
	Load(t, address, min(count, callers), count, func(c *Caller, n int) error {
		body, err := c.Post("/orders", source.Create().Envelope())
		if found := identifierIn.FindSubmatch(body); err == nil && found != nil {
			s.ids[n] = string(found[1])
		}
		return err
	})
	return s
}

func (s *sequences) send(c *Caller, n int) error {
	i := n % len(s.ids)
	_, err := c.Post("/orders", Fill(s.template, newID(), s.ids[i], strconv.FormatInt(s.numbers[i].Add(1), 10))...)
	return err
}

func startOrders(t testing.TB, database, keys string) (*harness.Gateway, *Sink) {
	sink := StartSink(t, harness.Address(t), "")
	return harness.Start(t, harness.Options{Database: database, Config: ordersRoute(keys, sink.URL)}), sink
}

// inFlight is the routes' target.concurrency. A message keeps its place until its result is stored,
// so with one place for each caller, deliveries would fall behind.
const inFlight = 4 * callers

func ordersRoute(keys, target string) string {
	return fmt.Sprintf("routes: [{name: orders, path: /orders, exchange: one-way, %s, target: {url: %q, concurrency: %d}}]", keys, target, inFlight)
}

// rate is how many orders a second reach the sink.
func rate(t testing.TB, address string, sink *Sink, total int, call func(*Caller, int) error) float64 {
	before, start := sink.Count(), time.Now()
	Load(t, address, callers, total, call)
	sink.Wait(t, before+total)
	return float64(total) / time.Since(start).Seconds()
}

func BenchmarkOpenSequences(b *testing.B) {
	for _, count := range []int{callers, 100, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			eachDatabase(b, func(b *testing.B, database string) {
				g, sink := startOrders(b, database, "assurance: exactly-once, ordered: true")
				s := openSequences(b, g.Address, count)
				b.ReportMetric(rate(b, g.Address, sink, 30_000, s.send), "messages/s")
			})
		})
	}
}

func BenchmarkLongSequence(b *testing.B) {
	eachDatabase(b, func(b *testing.B, database string) {
		g, sink := startOrders(b, database, "assurance: exactly-once, reliable_messaging: {window: 10000}")
		s := openSequences(b, g.Address, 1)
		b.ReportMetric(rate(b, g.Address, sink, 20_000, s.send), "first/s")
		rate(b, g.Address, sink, 60_000, s.send)
		b.ReportMetric(rate(b, g.Address, sink, 20_000, s.send), "last/s")
	})
}
