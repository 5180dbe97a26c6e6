package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/beevik/etree"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/soapgate/soapgate/internal/config"
	"github.com/soapgate/soapgate/internal/jms"
	"github.com/soapgate/soapgate/internal/message"
	"github.com/soapgate/soapgate/internal/sender"
	"github.com/soapgate/soapgate/internal/spool"
	"github.com/soapgate/soapgate/notification"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/storage"
	"github.com/soapgate/soapgate/wsaddr"
)

// consumer takes messages from a JMS destination, on one node at a time.
type consumer struct {
	*Gateway
	*config.Consumer
	bus   *bus
	route *route
	// replies says that the destination is the route's reply_to.
	replies bool
	name    string
	noisy   rate.Sometimes
	gauge   prometheus.Gauge
}

// consumers returns a chore for each.
func (g *Gateway) consumers() (chores []func(context.Context) (bool, error)) {
	named := map[string]bool{}
	add := func(c *consumer, identity ...string) {
		c.name, c.noisy = hashOf(append(identity, c.bus.Name, c.Destination)...), rate.Sometimes{Interval: time.Minute}
		c.gauge = g.metrics.Consumers.WithLabelValues(c.bus.Name, c.Destination)
		if !named[c.name] {
			named[c.name], chores = true, append(chores, c.run)
		}
	}
	for _, b := range g.buses {
		for _, settings := range b.Consumers {
			add(&consumer{Gateway: g, Consumer: settings, bus: b, route: g.routes[settings.Route]}, settings.Route, settings.Selector)
		}
	}
	for _, settings := range g.config.Routes {
		if t := settings.Target.JMS; t != nil && t.ReplyTo != "" && settings.Exchange != config.OneWay {
			add(&consumer{Gateway: g, Consumer: &config.Consumer{Destination: t.ReplyTo, Durable: true}, bus: g.buses[t.Broker], route: g.routes[settings.Name], replies: true})
		}
	}
	return chores
}

// lease takes or renews this node's right to consume.
func (c *consumer) lease(ctx context.Context) (held bool, err error) {
	err = c.store.Update(ctx, storage.Reads{}, func(tx *storage.Tx) error {
		row := cmp.Or(tx.Gate(consumerGate+c.name), &storage.Gate{Name: consumerGate + c.name})
		if held = string(row.State) == c.node || !row.Due.After(tx.Now()); held {
			row.State, row.Due = []byte(c.node), tx.Now().Add(storage.Lease)
			tx.SaveGate(row)
		}
		return nil
	})
	return held && err == nil, err
}

// holds is false for a node that has been taken over, perhaps while it was paused.
func (c *consumer) holds(tx *storage.Tx) bool {
	row := tx.Gate(consumerGate + c.name)
	return row != nil && string(row.State) == c.node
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
		for held := true; held; held, _ = c.lease(ctx) { // the next run reports an error
			select {
			case <-ctx.Done():
				return
			case <-time.After(storage.Lease / 3):
			}
		}
	})
	source := jms.Source{
		Destination: c.Destination, Selector: c.Selector, Name: c.store.Name() + "-" + c.name[:12],
		Durable: c.Durable && strings.HasPrefix(c.Destination, "topic:"),
	}
	log := c.log.With(zap.String("broker", c.bus.Name), zap.String("destination", c.Destination), zap.String("client_id", source.Name))
	var connected bool
	err := c.bus.client.Consume(ctx, source, func() { connected = true; c.gauge.Inc(); log.Info("consuming") }, func(m jms.Message) error {
		// Waiting here keeps the order, and spares the message the broker's limit on redeliveries.
		for err := c.take(ctx, m); err != nil; err = c.take(ctx, m) {
			c.noisy.Do(func() { log.Warn("a message from the bus has to wait", zap.Error(err)) })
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
		c.noisy.Do(func() { log.Warn("cannot consume; trying again", zap.Error(err)) })
	}
	cancel()
	renewing.Wait()
	return false, nil
}

// take commits m. After an error it has to be tried again.
func (c *consumer) take(ctx context.Context, m jms.Message) error {
	if collection := m.Properties[jms.CollectionProperty]; collection != "" && len(c.Collections) > 0 && !slices.Contains(c.Collections, collection) {
		return nil
	}
	in := &call{Gateway: c.Gateway, endpoint: c.route.endpoint, route: c.route, partner: c.Partner, fromBus: true, fence: c.holds, w: httptest.NewRecorder()}
	in.r = (&http.Request{URL: &url.URL{Path: in.endpoint.path}, Header: http.Header{}, Host: c.config.Listen}).WithContext(ctx)
	refusal := c.translate(&in.request, m)
	switch {
	case refusal != nil:
	case c.replies:
		if known, err := c.takeReply(ctx, c.route, m, in.message); known || err != nil {
			return err
		}
		refusal = errors.New("it is the reply to no request that is known")
	default:
		in.endpoint.identify(&in.request)
		// Waiting for a group's window is no use: what it lacks is behind this message.
		if refusal = in.deliverPlain(); refusal == nil ||
			asFault(refusal).Code != soap.Sender && asFault(refusal).Status != 0 && !errors.Is(refusal, errBeyondWindow) {
			return refusal
		}
	}
	return c.bury(ctx, in, m, refusal)
}

// bury keeps what cannot be taken as a dead letter: as it came, unless it was read.
func (c *consumer) bury(ctx context.Context, in *call, m jms.Message, refusal error) error {
	if in.memory.Release(); in.message == nil || len(in.message.Body()) == 0 {
		in.request = request{message: soap.NewFromBytes(soap.V12, message.Payload("text/plain; charset=utf-8", m.Text))}
	}
	in.wsa.ReplyTo = &wsaddr.EndpointReference{Address: wsaddr.None}
	letter, _, err := in.refusedEntry()
	if err != nil {
		return err
	}
	letter.MessageID = cmp.Or(letter.MessageID, m.ID)
	reason := refusal.Error()
	c.log.Warn("dead letter", zap.String("destination", c.Destination), zap.String("reason", clip(reason)))
	return c.store.Update(ctx, storage.Reads{}, func(tx *storage.Tx) error {
		_, err := in.keep(tx, *letter, senderFault(0, "from %s: %s", c.Destination, reason))
		return err
	})
}

// translate makes a SOAP message of m. Its headers win over its body.
func (c *consumer) translate(req *request, m jms.Message) (err error) {
	if int64(len(m.Text)) > c.config.Limits.MaxMessageSize {
		return spool.ErrTooLarge
	}
	if c.bus.Profile == config.BitRepository {
		signers := c.bus.Signers
		if p := c.partners.byName[c.Partner]; p != nil {
			signers = slices.Concat(signers, p.Certificates)
		}
		if len(signers) > 0 {
			if err := m.Verify(signers, time.Now()); err != nil {
				return err
			}
		}
		_ = m.FillFromBody() // readText reports what is wrong
	}
	if req.message, err = c.readText(m.Text); err != nil {
		return err
	}
	if req.wsa, err = wsaddr.Read(req.message); err != nil {
		return err
	}
	if req.message.Header(message.Namespace, message.Name.Local) == nil {
		req.message.AddHeader(c.propertiesOf(m))
	}
	if c.replies {
		return nil
	}
	req.wsa = wsaddr.Headers{
		Version: wsaddr.V10, MessageID: cmp.Or(req.wsa.MessageID, m.Properties[busMessageID], m.ID, wsaddr.NewMessageID()),
		Action: cmp.Or(req.wsa.Action, m.Properties[busAction], m.Properties["SOAPJMS_soapAction"]), ReplyTo: &wsaddr.EndpointReference{Address: wsaddr.None},
	}
	if c.route.endpoint.identify(req); req.wsa.Action == "" {
		req.wsa.Action = cmp.Or(req.action, payloadAction(req.message))
	}
	if answered := c.route.Exchange == config.RequestReply || len(c.AllowDestinations) > 0; answered && m.ReplyTo != "" {
		if req.wsa.ReplyTo.Address = busAddress(c.bus, m); !c.AllowDestinations.Allow(m.ReplyTo) {
			return fmt.Errorf("its JMSReplyTo, %.200q, is not in the consumer's allow_destinations", m.ReplyTo)
		}
	}
	req.wsa.MessageID, req.wsa.Action = xmlText(req.wsa.MessageID), xmlText(req.wsa.Action)
	wsaddr.Write(req.message, req.wsa)
	return nil
}

// readText takes a payload, or a whole envelope.
func (c *consumer) readText(text []byte) (*soap.Message, error) {
	if utf8.Valid(text) { // a text message is Unicode, whatever its declaration says
		text = declaration.ReplaceAll(text, nil)
	}
	n, err := notification.New(notification.Topic{}, text)
	if err != nil {
		return nil, err
	}
	m := soap.NewFromBytes(soap.V12, n.Payload)
	if name := m.PayloadName(); name.Local != "Envelope" || name.Space != soap.V11.Namespace() && name.Space != soap.V12.Namespace() {
		return m, nil
	}
	return soap.Parse(n.Payload, soap.ParseOptions{ContentType: "application/xml", MaxDepth: c.config.Limits.MaxDepth, MaxHeaderBytes: sender.MaxHeaderBytes})
}

var declaration = regexp.MustCompile(`^\x{FEFF}?\s*<\?xml\s[^>]*>`)

func (c *consumer) propertiesOf(m jms.Message) *etree.Element {
	h := message.NewHeader()
	h.AddUnlessEmpty("Type", xmlText(m.Type))
	h.AddUnlessEmpty("CorrelationId", xmlText(m.CorrelationID))
	h.Add("Priority", strconv.Itoa(m.Priority))
	if !m.Expires.IsZero() {
		h.Add("TimeToLive", message.FormatTime(m.Expires))
	}
	// Not as endpoint references, which a JMS target would follow.
	m.Properties["JMSDestination"], m.Properties["JMSReplyTo"] = cmp.Or(m.Destination, c.Destination), m.ReplyTo
	for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
		if value := m.Properties[name]; value != "" && !strings.HasPrefix(name, busPrefix) {
			h.AddUser(xmlText(name), xmlText(value))
		}
	}
	var hops []message.Hop
	_ = json.Unmarshal([]byte(m.Properties[busHops]), &hops) // most messages have none
	for _, hop := range hops {
		h.AddHop(message.Hop{Node: xmlText(hop.Node), Time: hop.Time, CorrelationID: xmlText(hop.CorrelationID)})
	}
	return h.Element
}

// xmlText replaces the characters that XML cannot hold.
func xmlText(text string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xFFFE || r == 0xFFFF {
			return utf8.RuneError
		}
		return r
	}, text)
}
