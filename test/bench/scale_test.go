package bench

import (
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/soapgate/soapgate/internal/testenv"
	"github.com/soapgate/soapgate/test/harness"
)

var (
	backlog  = flag.Int("backlog", 1_000_000, "the size of BenchmarkBacklog's")
	soakTime = flag.Duration("soak", 10*time.Minute, "the length of BenchmarkSoak")
)

func BenchmarkBacklog(b *testing.B) {
	const sample = 50_000
	eachDatabase(b, func(b *testing.B, database string) {
		measure := func(name, database string, waiting int) {
			target := harness.Address(b)
			g := harness.Start(b, harness.Options{Database: database, Config: ordersRoute("assurance: exactly-once, max_backlog: 2000000", "http://"+target)})
			if waiting > 0 {
				Load(b, g.Address, callers, waiting, placing(1000))
			}
			start := time.Now()
			Load(b, g.Address, callers, sample, placing(1000))
			b.ReportMetric(sample/time.Since(start).Seconds(), name+"-accepted/s")
			b.ReportMetric(memory(b, g.Process(), "VmHWM"), name+"-MB")

			g.Kill()
			start = time.Now()
			g.Start()
			b.ReportMetric(time.Since(start).Seconds()*1000, name+"-ready-ms")
			var slowest time.Duration
			for _, path := range []string{
				"/metrics", "/api/v1/queues", "/api/v1/dead-letters", "/api/v1/messages", "/api/v1/messages?message_id=absent",
				"/api/v1/messages?route=absent", "/api/v1/messages?partner=absent", "/api/v1/dead-letters?route=orders",
			} {
				start = time.Now()
				if response := g.Admin(http.MethodGet, path); response.Status != http.StatusOK {
					b.Fatal(response)
				}
				slowest = max(slowest, time.Since(start))
			}
			b.ReportMetric(slowest.Seconds()*1000, name+"-slowest-list-ms")

			sink := StartSink(b, target, "")
			sink.Wait(b, 1000)
			start = time.Now()
			sink.Wait(b, sample)
			b.ReportMetric((sample-1000)/time.Since(start).Seconds(), name+"-drained/s")
			g.Kill()
		}
		measure("empty", database, 0)
		if database != "" {
			database = testenv.Postgres(b)
		}
		measure("full", database, *backlog)
	})
}

// BenchmarkSoak sends half of its orders plainly, and half in sequences that
// never end, under a retention of ten seconds.
func BenchmarkSoak(b *testing.B) {
	eachDatabase(b, func(b *testing.B, database string) {
		sink := StartSink(b, harness.Address(b), "")
		g := harness.Start(b, harness.Options{Database: database,
			Config: "retention: {history: 10s, duplicates: 10s}\n" + ordersRoute("assurance: exactly-once, ttl: 10s", sink.URL)})
		calls := []func(*Caller, int) error{placing(1000), openSequences(b, g.Address, callers).send}
		for part := range 10 {
			before, start := sink.Count(), time.Now()
			for time.Since(start) < *soakTime/10 {
				rate(b, g.Address, sink, 100*callers, func(c *Caller, n int) error { return calls[n/callers%2](c, n) })
			}
			fmt.Printf("%s, tenth %d: %.0f messages/s, %.0f MB of memory, %d MB stored\n", b.Name(), part+1,
				float64(sink.Count()-before)/time.Since(start).Seconds(), memory(b, g.Process(), "VmRSS"), storedBytes(b, g, database)/1e6)
		}
	})
}

func storedBytes(b *testing.B, g *harness.Gateway, database string) (size int64) {
	if database == "" {
		file, err := os.Stat(g.DataDir + "/soapgate.db")
		if err != nil {
			b.Fatal(err)
		}
		return file.Size()
	}
	conn, err := pgx.Connect(b.Context(), database)
	if err == nil {
		err = errors.Join(conn.QueryRow(b.Context(), "SELECT pg_database_size(current_database())").Scan(&size), conn.Close(b.Context()))
	}
	if err != nil {
		b.Fatal(err)
	}
	return size
}

// BenchmarkMTOM takes the time from the first byte sent to the last delivered,
// and the peak memory of a new process for each message.
func BenchmarkMTOM(b *testing.B) {
	const contentType = `multipart/related; type="application/xop+xml"; start-info="application/soap+xml"; boundary=boundary`
	m := harness.Message{Action: placeAction, MessageID: "urn:example:1", Body: `<Place>` + orderMark + `<xop:Include xmlns:xop="http://www.w3.org/2004/08/xop/include" href="cid:a"/></Place>`}
	head := "--boundary\r\nContent-Type: application/xop+xml; type=\"application/soap+xml\"\r\n\r\n" + m.Envelope() + "\r\n--boundary\r\nContent-ID: <a>\r\n\r\n"
	for _, megabytes := range []int{6, 60} {
		attachment := make([]byte, megabytes*1e6)
		_, _ = rand.Read(attachment) // it never fails
		for _, store := range []string{"best-effort", "sqlite", "postgres"} {
			b.Run(fmt.Sprint(store, "/", megabytes, "MB"), func(b *testing.B) {
				var times, peaks []float64
				for range *runs {
					database, assurance := "", "exactly-once"
					if store == "postgres" {
						database = testenv.Postgres(b)
					} else if store != "sqlite" {
						assurance = store
					}
					g, sink := startOrders(b, database, "assurance: "+assurance)
					start := time.Now()
					Load(b, g.Address, 1, 1, func(c *Caller, _ int) error {
						_, err := c.PostAs(contentType, "/orders", head, string(attachment), "\r\n--boundary--\r\n")
						return err
					})
					sink.Wait(b, 1)
					times, peaks = append(times, time.Since(start).Seconds()*1000), append(peaks, memory(b, g.Process(), "VmHWM"))
					g.Kill()
				}
				b.ReportMetric(median(times), "ms")
				b.ReportMetric(median(peaks), "peak-MB")
			})
		}
	}
}
