package gateway

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/soapgate/soapgate/internal/config"
	"github.com/soapgate/soapgate/internal/message"
	"github.com/soapgate/soapgate/storage"
	"github.com/soapgate/soapgate/wsaddr"
)

// to is the address by which a request is routed.
func (r *request) to() string {
	if r.properties.Destination != nil {
		return r.properties.Destination.Address
	}
	return r.wsa.To
}

// id is the sender's id for a request, if it gave one.
func (r *request) id() string { return cmp.Or(r.wsa.MessageID, r.properties.ID) }

// readProperties reads them, and checks what needs no route.
func (e *endpoint) readProperties(r *request) (err error) {
	if r.properties, err = message.Read(r.message); err != nil || r.properties.Element == nil {
		return err
	}
	// Generated clients, and the gateway before this one, put the next hop in wsa:To.
	next, _ := url.Parse(r.wsa.To)
	if to := r.wsa.To; to != r.to() && to != "" && to != wsaddr.Anonymous &&
		(next == nil || next.Host == "" || !strings.HasSuffix(strings.TrimSuffix(next.Path, "/"), strings.TrimSuffix(e.path, "/"))) {
		return message.Fault("DestinationEPR", "is %.200q, but wsa:To is %.200q", r.to(), to)
	}
	return r.properties.Check(r.message, r.wsa, time.Now())
}

// applyProperties checks them against the route, and adds what the gateway knows.
func (c *call) applyProperties() error {
	p := &c.properties
	if p.Element == nil {
		return nil
	}
	// A route is part of the name, so that one route may feed another.
	hop := message.Hop{Node: c.store.Name() + "/" + c.route.Name, Time: time.Now()}
	if p.Broadcast && c.route.BroadcastTopic.IsZero() {
		return message.Fault("DestinationEPR", "is nil, but the route has no broadcast_topic")
	} else if p.Broadcast {
		c.route, p.Priority = c.route.broadcasting(), nil
	}
	switch stored := c.route.stores(); {
	case slices.ContainsFunc(p.Hops, func(other message.Hop) bool { return other.Node == hop.Node }):
		return message.Fault("Hop", "shows a loop: the message has passed %s before", hop.Node)
	case (p.Guaranteed || p.Transactional) && c.route.Assurance != config.AtLeastOnce && c.route.Assurance != config.ExactlyOnce:
		return message.Fault("Flags", "asks for a guarantee, but the route is %s", c.route.Assurance)
	case p.Acknowledge && !stored:
		return message.Fault("Flags", "asks for a receipt, but a best-effort route commits nothing")
	}
	if c.groupName() != "" {
		hop.CorrelationID = derivedID(c.store.Name(), c.groupName())
	}
	if err := c.prepareReceipt(hop); err != nil {
		return err
	}
	if p.Hops = append(p.Hops, hop); !c.message.Signed(p.Element) {
		header := message.Header{Element: p.Element}
		if p.ID == "" {
			header.AddUnlessEmpty("Id", c.wsa.MessageID)
		}
		if p.Transactional {
			header.AddUnlessEmpty("CorrelationId", hop.CorrelationID)
		}
		header.AddHop(hop)
	}
	return nil
}

// broadcasting returns the route with its broadcast topic as the target.
func (r *route) broadcasting() *route {
	own, settings := *r, *r.Route
	settings.Target = config.Target{Topic: r.BroadcastTopic, Concurrency: r.Target.Concurrency}
	own.Route, own.queue, own.reliable, own.agreed = &settings, r.queue+"/broadcast", 0, nil
	return &own
}

func (c *call) prepareReceipt(hop message.Hop) (err error) {
	if !c.properties.Acknowledge {
		return nil
	}
	to := cmp.Or(c.properties.Sender, c.wsa.From)
	switch {
	case !elsewhere(to):
		return message.Fault("SenderEPR", "must be an address, for the receipt that m:Flags asks for")
	case c.id() == "":
		return message.Fault("Id", "or wsa:MessageID must be given, for the receipt that m:Flags asks for")
	}
	if err := c.checkCallback("From", to); err != nil {
		return message.Fault("SenderEPR", "cannot be sent a receipt. %s", strings.TrimSuffix(strings.TrimPrefix(asFault(err).Reason, "From: "), "."))
	}
	m, v := message.Receipt(c.message.Version, c.id(), hop), cmp.Or(c.wsa.Version, wsaddr.V10)
	wsaddr.Write(m, wsaddr.Headers{Version: v, To: to.Address, MessageID: wsaddr.NewMessageID(), ReplyTo: &wsaddr.EndpointReference{Address: wsaddr.None}})
	wsaddr.AddReferenceParameters(m, to, v)
	c.receipt, err = c.route.addressed(c.partner, m, meta{Address: to.Address})
	return err
}

// describeProperties has m take its priority, its life and its further ids from them.
func (c *call) describeProperties(m *storage.Message) {
	p := &c.properties
	if p.Priority != nil {
		m.Priority = int(*p.Priority)
	}
	if !p.TimeToLive.IsZero() {
		m.TTL = max(time.Millisecond, min(m.TTL, time.Until(p.TimeToLive)))
	}
	m.Aliases = slices.Concat(p.CorrelationIDs, p.OriginalIDs, c.aliases)
	for _, hop := range p.Hops {
		m.Aliases = append(m.Aliases, hop.Node, hop.CorrelationID)
	}
	if c.groupName() != "" {
		m.Lane = c.groupName()
	}
}

// track records where a new message comes from, and queues its receipt.
func (c *call) track(tx *storage.Tx, id storage.ID) error {
	p := &c.properties
	if len(p.CorrelationIDs) > 0 {
		tx.Record(id, "in-group", strings.Join(p.CorrelationIDs, " "))
	}
	if len(p.OriginalIDs) > 0 {
		tx.Record(id, "came-from", strings.Join(p.OriginalIDs, " "))
	}
	for _, hop := range p.Hops {
		tx.Record(id, "hop", strings.TrimSpace(hop.Node+" "+message.FormatTime(hop.Time)+" "+hop.CorrelationID))
	}
	if c.receipt == nil {
		return nil
	}
	return c.follow(tx, id, c.receipt)
}
