// Package metrics keeps what /metrics shows. No label takes its values from
// callers, so their number is bounded by the configuration.
package metrics

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/soapgate/soapgate/storage"
)

// Metrics belong to one node.
type Metrics struct {
	registry *prometheus.Registry
	requests *prometheus.CounterVec
	duration *prometheus.HistogramVec
	tries    *prometheus.CounterVec
}

// New returns the metrics of a node on store. label groups the store's queues,
// and always names those that are shown even when empty.
func New(store *storage.Store, label func(queue string) string, always []string) *Metrics {
	m := &Metrics{
		registry: prometheus.NewRegistry(),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "soapgate_requests_total", Help: "Requests answered, by route and HTTP status.",
		}, []string{"route", "status"}),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "soapgate_request_duration_seconds", Help: "Time from a request's headers to its answer.",
			Buckets: prometheus.ExponentialBuckets(0.0005, 4, 9),
		}, []string{"route"}),
		tries: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "soapgate_tries_total", Help: "Tries to deliver a stored message, by queue and verdict.",
		}, []string{"queue", "verdict"}),
	}
	m.registry.MustRegister(m.requests, m.duration, m.tries, &queues{
		store: store, label: label, always: always,
		up:      prometheus.NewDesc("soapgate_store_up", "Whether the store answers.", nil, nil),
		backlog: prometheus.NewDesc("soapgate_backlog", "Messages waiting or in flight, on all nodes.", []string{"queue"}, nil),
		dead:    prometheus.NewDesc("soapgate_dead_letters", "Dead letters, on all nodes.", []string{"queue"}, nil),
	})
	return m
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// Request counts an answered request; route is empty if none was chosen.
func (m *Metrics) Request(route string, status int, took time.Duration) {
	m.requests.WithLabelValues(route, strconv.Itoa(status)).Inc()
	m.duration.WithLabelValues(route).Observe(took.Seconds())
}

// Try counts a try to deliver.
func (m *Metrics) Try(queue, verdict string) { m.tries.WithLabelValues(queue, verdict).Inc() }

// queues asks the store at each scrape.
type queues struct {
	store             *storage.Store
	label             func(string) string
	always            []string
	up, backlog, dead *prometheus.Desc
}

func (q *queues) Describe(out chan<- *prometheus.Desc) {
	out <- q.up
	out <- q.backlog
	out <- q.dead
}

func (q *queues) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	list, err := q.store.Queues(ctx)
	if err != nil {
		out <- prometheus.MustNewConstMetric(q.up, prometheus.GaugeValue, 0)
		return
	}
	out <- prometheus.MustNewConstMetric(q.up, prometheus.GaugeValue, 1)
	sums := map[string]storage.Queue{}
	for _, label := range q.always {
		sums[label] = storage.Queue{}
	}
	for _, queue := range list {
		label := q.label(queue.Name)
		sums[label] = storage.Queue{Backlog: sums[label].Backlog + queue.Backlog, DeadLetters: sums[label].DeadLetters + queue.DeadLetters}
	}
	for label, sum := range sums {
		out <- prometheus.MustNewConstMetric(q.backlog, prometheus.GaugeValue, float64(sum.Backlog), label)
		out <- prometheus.MustNewConstMetric(q.dead, prometheus.GaugeValue, float64(sum.DeadLetters), label)
	}
}
