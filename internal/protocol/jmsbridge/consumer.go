package jmsbridge

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/soapgate/soapgate/internal/config"
	"github.com/soapgate/soapgate/internal/dispatch"
	"github.com/soapgate/soapgate/internal/jms"
	"github.com/soapgate/soapgate/internal/message"
	"github.com/soapgate/soapgate/internal/pipeline"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/storage"
)

// leasePrefix, followed by a hash, names the state row that says which node consumes a destination.
const leasePrefix = "consumer/"

// consumer takes messages from a JMS destination, on one node at a time.
type consumer struct {
	*Protocol
	*Consumer
	broker *connection
	route  *pipeline.Route
	// replies says that the destination is the route's reply_to.
	replies  bool
	name     string
	warnings rate.Sometimes
	gauge    prometheus.Gauge
}

// Start returns a task for each consumer, and for each destination to which replies come.
func (j *Protocol) Start(context.Context) (tasks []dispatch.Task, _ error) {
	if j.Consumers != nil {
		j.Consumers.Reset() // A consumer that a reload has removed would otherwise stay at 0, which raises an alert.
	}
	named := map[string]bool{}
	add := func(c *consumer, identity ...string) {
		c.Protocol, c.warnings = j, rate.Sometimes{Interval: time.Minute}
		c.name = pipeline.HashName(append(identity, c.broker.Name, c.Destination)...)
		c.gauge = j.Consumers.WithLabelValues(c.broker.Name, c.Destination)
		if !named[c.name] {
			named[c.name], tasks = true, append(tasks, c.run)
		}
	}
	for _, b := range j.brokers {
		for _, settings := range b.Consumers {
			add(&consumer{Consumer: settings, broker: b, route: j.pipeline.Route(settings.Route)}, settings.Route, settings.Selector)
		}
	}
	for _, route := range j.pipeline.Config.Routes {
		if t := targetOf(route); t != nil && t.ReplyTo != "" && route.Exchange != config.OneWay {
			settings := &Consumer{Destination: t.ReplyTo, Durable: true}
			add(&consumer{Consumer: settings, broker: j.brokers[t.Broker], route: j.pipeline.Route(route.Name), replies: true})
		}
	}
	return tasks, nil
}

// lease takes or renews this node's right to consume.
func (c *consumer) lease(ctx context.Context) (held bool, err error) {
	err = c.pipeline.Store.Update(ctx, storage.Reads{Gates: []string{leasePrefix + c.name}}, func(tx *storage.Tx) error {
		row := cmp.Or(tx.Gate(leasePrefix+c.name), &storage.Gate{Name: leasePrefix + c.name})
		held = string(row.State) == c.Node || !row.Due.After(tx.Now())
		if held {
			row.State, row.Due = []byte(c.Node), tx.Now().Add(storage.Lease)
			tx.SaveGate(row)
		}
		return nil
	})
	return held && err == nil, err
}

// run consumes for as long as it has the lease and the connection.
func (c *consumer) run(ctx context.Context) (bool, error) {
	if held, err := c.lease(ctx); !held {
		return false, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		defer cancel()
		for held := true; held; held, _ = c.lease(ctx) { // The next run reports any error.
			select {
			case <-ctx.Done():
				return
			case <-time.After(storage.Lease / 3):
			}
		}
	})
	source := jms.Source{
		Destination: c.Destination, Selector: c.Selector, Name: c.pipeline.Store.Name() + "-" + c.name[:12],
		Durable: c.Durable && strings.HasPrefix(c.Destination, "topic:"),
		MaxSize: c.pipeline.Config.Limits.MaxMessageSize, TempDir: filepath.Join(c.pipeline.Config.DataDir, "spool"),
	}
	log := c.pipeline.Log.With(zap.String("broker", c.broker.Name), zap.String("destination", c.Destination), zap.String("client_id", source.Name))
	var connected bool
	err := c.broker.client.Consume(ctx, source, func() { connected = true; c.gauge.Inc(); log.Info("consuming") }, func(m jms.Message) error {
		// A message waits here until it can be taken. That keeps the order, and spares it the
		// broker's limit on redeliveries.
		for err := c.take(ctx, m); err != nil; err = c.take(ctx, m) {
			c.warnings.Do(func() { log.Warn("a JMS message has to wait", zap.Error(err)) })
			select {
			case <-ctx.Done():
				return err
			case <-time.After(time.Second):
			}
		}
		return nil
	})
	if connected {
		c.gauge.Dec()
	}
	if ctx.Err() == nil {
		c.warnings.Do(func() { log.Warn("cannot consume; trying again", zap.Error(err)) })
	}
	cancel()
	renewing.Wait()
	return false, nil
}

// Prepare names the lease's row. With Admit, it makes the consumer a pipeline.Interceptor.
func (c *consumer) Prepare(_ *storage.Message, reads *storage.Reads) {
	reads.Gates = append(reads.Gates, leasePrefix+c.name)
}

// Admit stores nothing if another node has taken over, perhaps while this one was paused.
func (c *consumer) Admit(tx *storage.Tx, _ *pipeline.Admission, next func() error) error {
	if row := tx.Gate(leasePrefix + c.name); row == nil || string(row.State) != c.Node {
		return pipeline.ReceiverFault(http.StatusServiceUnavailable, "Another node has taken over.")
	}
	return next()
}

// take commits a message, as a dead letter if it is refused. After an error it has to be tried again.
func (c *consumer) take(ctx context.Context, m jms.Message) error {
	collection := m.Properties[jms.CollectionProperty]
	if collection != "" && len(c.Collections) > 0 && !slices.Contains(c.Collections, collection) {
		return nil
	}
	req := c.newRequest(m)
	defer func() { req.Memory.Release() }()
	refusal := c.fromJMS(req, m)
	switch {
	case refusal != nil:
	case c.replies:
		if known, err := c.takeReply(ctx, m, req.Message); known || err != nil {
			return err
		}
		refusal = errors.New("it is the reply to no request that is known")
	default:
		_, refusal = c.pipeline.Process(ctx, req)
		if errors.Is(refusal, pipeline.ErrConflict) && hasInheritedID(req, m) {
			// The message is another than the one whose properties it has, as are the parts that a splitter makes.
			m.Properties = maps.Clone(m.Properties)
			delete(m.Properties, messageIDProperty)
			req.Memory.Release()
			return c.take(ctx, m)
		}
		if refusal == nil || isTemporary(refusal) {
			return refusal
		}
	}
	if req.Message == nil || len(req.Message.Body()) == 0 { // What could not be read is kept as it came.
		req = c.newRequest(m)
		mediaType := "text/plain; charset=utf-8"
		if m.Unreadable != nil {
			mediaType = "application/octet-stream"
		}
		req.Message = soap.NewFromBytes(soap.V12, message.Payload(mediaType, m.Text))
	}
	c.pipeline.Log.Warn("dead letter", zap.String("destination", c.Destination), zap.String("reason", pipeline.Clip(refusal.Error())))
	return c.pipeline.KeepAsDeadLetter(ctx, req, pipeline.SenderFault(0, "from %s: %s", c.Destination, refusal.Error()))
}

// isTemporary reports whether a refused message is worth another attempt. One that is too early for
// its group is not, since the messages that it waits for are behind it.
func isTemporary(refusal error) bool {
	f := pipeline.AsFault(refusal)
	return f.Code != soap.Sender && f.Status != 0 && !errors.Is(refusal, pipeline.ErrTooEarly)
}

func (c *consumer) newRequest(m jms.Message) *pipeline.Request {
	settings, path := c.pipeline.Config, &url.URL{Path: c.route.Endpoint.Root()}
	return &pipeline.Request{
		Endpoint: c.route.Endpoint, Route: c.route, Partner: c.Partner, Dequeued: true, FallbackID: m.ID,
		Interceptors: []pipeline.Interceptor{c},
		Transport: pipeline.Transport{Path: path.Path, OwnAddress: func() string {
			return cmp.Or(settings.PublicURL, "http://"+settings.Listen) + path.EscapedPath()
		}},
	}
}
