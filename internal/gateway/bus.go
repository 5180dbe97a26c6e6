package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/soapgate/soapgate/internal/config"
	"github.com/soapgate/soapgate/internal/dispatch"
	"github.com/soapgate/soapgate/internal/jms"
	"github.com/soapgate/soapgate/internal/message"
	"github.com/soapgate/soapgate/notification"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/storage"
)

// The gateway's own properties of a JMS message.
const (
	busPrefix    = "soapgate_"
	busMessageID = busPrefix + "message_id"
	busAction    = busPrefix + "action"
	busHops      = busPrefix + "hops"
)

// bus is a JMS broker.
type bus struct {
	*config.Bus
	client *jms.Broker
}

func newBus(c *config.Bus) *bus {
	options := jms.Options{URL: c.URL, TLS: c.TLS.Config()}
	if c.Credentials != nil {
		options.Username, options.Password = c.Credentials.Username, c.Credentials.Password
	}
	return &bus{c, &jms.Broker{Options: options}}
}

// compose maps a message to JMS. What its SOAP headers say wins over its body.
func (b *bus) compose(req *request, partner string) (jms.Message, error) {
	p := &req.properties
	m := jms.Message{Type: p.Type, Priority: int(*cmp.Or(p.Priority, new(int64(defaultPriority)))), Expires: p.TimeToLive, Properties: map[string]string{}}
	payload, err := notification.FromMessage(req.message, notification.Topic{}, time.Now())
	if err != nil {
		return m, err
	}
	if m.Text = payload.Payload; len(p.CorrelationIDs) > 0 {
		m.CorrelationID = p.CorrelationIDs[0]
	}
	if to := req.to(); strings.Contains(to, "queue://") || strings.Contains(to, "topic://") {
		m.Destination = to
	}
	if req.wsa.ReplyTo != nil && jms.IsDestination(req.wsa.ReplyTo.Address) {
		m.ReplyTo = req.wsa.ReplyTo.Address
	}
	for _, user := range p.User {
		// The broker acts on some names, such as AMQ_SCHEDULED_CRON.
		if name := strings.ToLower(strings.TrimLeft(user.Name, "_")); !slices.ContainsFunc([]string{busPrefix, "jms", "amq"}, func(own string) bool { return strings.HasPrefix(name, own) }) {
			m.Properties[user.Name] = user.Value
		}
	}
	if b.Profile == config.BitRepository {
		return m, m.FillFromBody()
	}
	var hops []byte
	if len(p.Hops) > 0 {
		hops, err = json.Marshal(p.Hops)
	}
	for name, value := range map[string]string{busMessageID: req.id(), busAction: req.action, busHops: string(hops), busPrefix + "partner": partner} {
		if value != "" {
			m.Properties[name] = value
		}
	}
	return m, err
}

// sendToBus tries once.
func (g *Gateway) sendToBus(ctx context.Context, b *bus, m jms.Message, timeout time.Duration) dispatch.Result {
	if id := g.config.Identity; id != nil && b.Profile == config.BitRepository {
		if err := m.Sign(id); err != nil {
			return dispatch.Result{Verdict: dispatch.Rejected, Reason: "it cannot be signed: " + err.Error()}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch err := b.client.Send(ctx, m); {
	case errors.Is(err, jms.ErrNoConnection):
		return dispatch.Result{Verdict: dispatch.Unreachable, Reason: err.Error()}
	case err != nil:
		return dispatch.Result{Verdict: dispatch.Failed, Reason: err.Error()}
	}
	return dispatch.Result{Verdict: dispatch.Delivered, Reason: "accepted for " + m.Destination}
}

// toBus maps a request for the route's JMS target. An error is a *soap.Fault.
func (g *Gateway) toBus(r *route, req *request, o *origin) (jms.Message, error) {
	t := r.Target.JMS
	m, err := g.buses[t.Broker].compose(req, o.Partner)
	if m.Destination = cmp.Or(m.Destination, t.Destination); err == nil && m.Destination != t.Destination && !t.AllowDestinations.Allow(m.Destination) {
		return m, req.wsa.Version.DestinationUnreachable(m.Destination, fmt.Sprintf("The destination %.200q is not in the route's allow_destinations.", m.Destination))
	}
	if m.ReplyTo = cmp.Or(m.ReplyTo, t.ReplyTo); !o.OneWay {
		m.ReplyTo = t.ReplyTo
		// Partners choose their correlation ids, and one must not get another's reply.
		if o.Partner != "" && g.buses[t.Broker].Profile == "" {
			m.CorrelationID = ""
		}
	}
	return m, err
}

// checkBus refuses what the route's JMS target could not take.
func (c *call) checkBus() error {
	if c.route.Target.JMS == nil {
		return nil
	}
	m, err := c.toBus(c.route, &c.request, c.origin())
	if m.CorrelationID != "" {
		c.aliases = append(c.aliases, replyAlias(c.route.Target.JMS, m.CorrelationID))
	}
	return err
}

// replyAlias finds the request that a reply with a correlation id is for.
func replyAlias(t *config.JMSTarget, correlationID string) string {
	return hashOf(t.Broker, t.ReplyTo, correlationID)
}

// busTarget delivers a route's messages to a JMS destination.
type busTarget struct{ routeTarget }

func (t *busTarget) Deliver(ctx context.Context, batch []*dispatch.Job) []dispatch.Result {
	job, target := batch[0], t.route.Target.JMS
	mt, req, err := t.restore(job)
	var m jms.Message
	if err == nil {
		m, err = t.toBus(t.route, req, mt.Origin)
	}
	if err != nil {
		return []dispatch.Result{t.rejected(job, err.Error())}
	}
	if m.ID = job.Key; !mt.Origin.OneWay {
		if m.CorrelationID == "" || t.buses[target.Broker].Profile == "" && t.contested(ctx, job.ID, m.CorrelationID) {
			m.CorrelationID = job.Key
		}
	}
	result := t.sendToBus(ctx, t.buses[target.Broker], m, t.route.of(mt.Origin.Partner).Retry.Timeout)
	if !mt.Origin.OneWay {
		result.Await = target.ReplyTimeout
	}
	return []dispatch.Result{result}
}

// contested reports whether an earlier request may wait under a correlation id.
func (t *busTarget) contested(ctx context.Context, id storage.ID, correlationID string) bool {
	const limit = 1000
	records, err := t.store.Records(ctx, storage.Filter{MessageID: replyAlias(t.route.Target.JMS, correlationID), Limit: limit})
	return err != nil || len(records) == limit || slices.ContainsFunc(records, func(r *storage.Record) bool { return r.ID < id && r.Body != nil })
}

// busAddress stands in a ReplyTo for the JMSReplyTo of a message from a bus. No
// caller can name one, since callbacks.allow covers only HTTP.
func busAddress(b *bus, m jms.Message) string {
	return "jms://" + b.Name + "?" + url.Values{"to": {m.ReplyTo}, "correlation": {cmp.Or(m.CorrelationID, m.ID)}}.Encode()
}

// answerOnBus sends an answer to a busAddress.
func (t *callbackTarget) answerOnBus(ctx context.Context, to *url.URL, answer *soap.Message, key string) dispatch.Result {
	b, req := t.buses[to.Host], &request{message: answer, action: answer.Action}
	if b == nil {
		return dispatch.Result{Verdict: dispatch.Rejected, Reason: "no broker is named " + to.Host}
	}
	req.properties, _ = message.Read(answer) // what is wrong with them is left out
	m, err := b.compose(req, "")
	if err != nil {
		return dispatch.Result{Verdict: dispatch.Rejected, Reason: err.Error()}
	}
	m.ID, m.Destination, m.CorrelationID = key, to.Query().Get("to"), to.Query().Get("correlation")
	return t.sendToBus(ctx, b, m, t.config.Callbacks.Retry.Timeout)
}

// takeReply gives a reply from a bus to the request that waits for it. It is
// false if no request was ever made for it.
func (g *Gateway) takeReply(ctx context.Context, r *route, m jms.Message, answer *soap.Message) (known bool, err error) {
	filter := storage.Filter{MessageID: replyAlias(r.Target.JMS, m.CorrelationID), Limit: 1000}
	// A service that echoes JMSMessageID has the broker's prefixes before the key.
	if id, err := g.store.ParseID(m.CorrelationID[strings.LastIndexByte(m.CorrelationID, ':')+1:]); err == nil {
		filter = storage.Filter{ID: id}
	}
	records, err := g.store.Records(ctx, filter)
	records = slices.DeleteFunc(records, func(record *storage.Record) bool {
		own := g.routes[record.Route]
		return own == nil || own.Target.JMS == nil || replyAlias(own.Target.JMS, "") != replyAlias(r.Target.JMS, "")
	})
	if len(records) == 0 {
		return false, err
	}
	request := records[0]
	for _, record := range records { // the oldest that waits, rather than one that has given up
		if record.Body != nil && record.Tries > 0 && (record.State != storage.DeadLetter || request.Body == nil) {
			request = record
		}
	}
	var o *origin
	if request.Body != nil {
		if mt, err := readMeta(request.Body.Meta); err == nil && mt.Origin != nil && !mt.Origin.OneWay {
			o = mt.Origin
			o.action = request.Action
		}
	}
	if o == nil {
		return true, g.store.Update(ctx, storage.Reads{}, func(tx *storage.Tx) error {
			tx.RecordLate([]storage.ID{request.ID}, "reply-ignored", m.ID)
			return nil
		})
	}
	r, key := g.routes[request.Route], g.store.FormatID(request.ID)
	if loaded := r.endpoint.contract.get(); loaded != nil {
		o.operation, _ = loaded.Operation(o.action, xml.Name{})
	}
	reply, err := meta{Status: http.StatusOK}.pack(answer)
	if err != nil {
		return true, err
	}
	// Only one reply can have the request's number in a sequence.
	final := r.Target.JMS.Replies == "first" || !elsewhere(o.ReplyTo) || o.Sequence != ""
	queued, err := r.callbackFor(o, answer, derivedID(key, "reply/"+m.ID))
	if queued != nil && !final { // in order, and once though the broker repeats it
		queued.Lane, queued.Digest, queued.Keep = key, []byte{1}, r.TTL
	}
	return true, errors.Join(err, g.store.Update(ctx, storage.Reads{}, func(tx *storage.Tx) error {
		if tx.Answer(request.ID, reply, final) && queued != nil {
			return g.follow(tx, request.ID, queued)
		}
		return nil
	}))
}
