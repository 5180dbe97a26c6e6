// Package jms exchanges JMS text messages with a broker, over AMQP 1.0.
package jms

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/Azure/go-amqp"
)

// Message is a text message. A destination is queue://NAME or topic://NAME.
type Message struct {
	ID, CorrelationID, Destination, ReplyTo, Type string
	Priority                                      int
	Expires                                       time.Time
	Properties                                    map[string]string
	Text                                          []byte
}

// IsDestination reports whether an address is a queue's or a topic's.
func IsDestination(address string) bool {
	kind, name, _ := strings.Cut(address, "://")
	// A comma or a wildcard would make it several, and ? begins options.
	return name != "" && !strings.ContainsAny(name, ",*>#? \t\r\n") &&
		slices.Contains([]string{"queue", "topic", "temp-queue", "temp-topic", "temporary-queue", "temporary-topic"}, kind)
}

// ErrNoConnection marks a failure before anything was sent.
var ErrNoConnection = errors.New("no connection to the broker")

// maxLinks bounds the destinations that are kept open, since messages may choose them.
const maxLinks = 256

// Options say how to reach a broker.
type Options struct {
	URL                string
	Username, Password string
	TLS                *tls.Config
}

// Broker connects when it is needed, and again after a failure.
type Broker struct {
	Options
	mu      sync.Mutex
	conn    *amqp.Conn
	session *amqp.Session
	senders map[string]*amqp.Sender
}

func (o Options) connect(ctx context.Context, clientID string) (*amqp.Conn, *amqp.Session, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	options := &amqp.ConnOptions{ContainerID: clientID, TLSConfig: o.TLS.Clone(), SASLType: amqp.SASLTypeAnonymous(), IdleTimeout: 30 * time.Second}
	if o.Username != "" {
		options.SASLType = amqp.SASLTypePlain(o.Username, o.Password)
	}
	conn, err := amqp.Dial(ctx, o.URL, options)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %w", ErrNoConnection, err)
	}
	session, err := conn.NewSession(ctx, nil)
	if err != nil {
		_ = conn.Close()
		return nil, nil, fmt.Errorf("%w: %w", ErrNoConnection, err)
	}
	return conn, session, nil
}

func (b *Broker) sender(ctx context.Context, destination string) (s *amqp.Sender, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.conn != nil && (len(b.senders) > maxLinks || closed(b.conn)) {
		b.disconnect()
	}
	if b.conn == nil {
		if b.conn, b.session, err = b.connect(ctx, ""); err != nil {
			return nil, err
		}
		b.senders = map[string]*amqp.Sender{}
	}
	if b.senders[destination] == nil {
		s, err = b.session.NewSender(ctx, destination, &amqp.SenderOptions{SettlementMode: amqp.SenderSettleModeUnsettled.Ptr()})
		if _, refused := errors.AsType[*amqp.Error](err); refused && !closed(b.conn) {
			return nil, fmt.Errorf("the broker refuses %s: %w", destination, err)
		} else if err != nil {
			b.disconnect()
			return nil, fmt.Errorf("%w: %w", ErrNoConnection, err)
		}
		b.senders[destination] = s
	}
	return b.senders[destination], nil
}

func closed(conn *amqp.Conn) bool {
	select {
	case <-conn.Done():
		return true
	default:
		return false
	}
}

func (b *Broker) disconnect() {
	if b.conn != nil {
		_ = b.conn.Close() // nothing is left to save
	}
	b.conn, b.senders = nil, nil
}

// Close disconnects.
func (b *Broker) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.disconnect()
}

// Send returns nil once the broker has accepted m, as a persistent message.
func (b *Broker) Send(ctx context.Context, m Message) error {
	s, err := b.sender(ctx, m.Destination)
	if err != nil {
		return err
	}
	var state amqp.DeliveryState
	receipt, err := s.SendWithReceipt(ctx, m.encode(), nil)
	if err == nil {
		state, err = receipt.Wait(ctx)
	}
	switch state := state.(type) {
	case *amqp.StateAccepted:
		return nil
	case *amqp.StateRejected:
		return fmt.Errorf("the broker rejected it: %w", state.Error)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.senders[m.Destination] == s { // the link's state is unknown
		b.disconnect()
	}
	return cmp.Or(err, errors.New("the broker released it"))
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func (m Message) encode() *amqp.Message {
	const textMessage = int8(5)
	out := &amqp.Message{
		Header:      &amqp.MessageHeader{Durable: true, Priority: uint8(m.Priority)},
		Annotations: amqp.Annotations{"x-opt-jms-msg-type": textMessage},
		Properties:  &amqp.MessageProperties{MessageID: m.ID, To: &m.Destination, ReplyTo: optional(m.ReplyTo), Subject: optional(m.Type), CreationTime: new(time.Now())},
		Value:       string(m.Text), ApplicationProperties: map[string]any{},
	}
	if m.CorrelationID != "" {
		out.Properties.CorrelationID = m.CorrelationID
	}
	if !m.Expires.IsZero() {
		out.Properties.AbsoluteExpiryTime, out.Header.TTL = &m.Expires, min(max(time.Millisecond, time.Until(m.Expires)), math.MaxUint32*time.Millisecond)
	}
	for name, value := range m.Properties {
		out.ApplicationProperties[name] = value
	}
	return out
}

func textOf(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case *string:
		return *cmp.Or(value, new(string))
	case []byte:
		return hex.EncodeToString(value)
	}
	return fmt.Sprint(value)
}

func decode(in *amqp.Message) Message {
	p := cmp.Or(in.Properties, &amqp.MessageProperties{})
	m := Message{
		ID: textOf(p.MessageID), CorrelationID: textOf(p.CorrelationID), Destination: textOf(p.To), ReplyTo: textOf(p.ReplyTo), Type: textOf(p.Subject),
		Priority: min(9, int(cmp.Or(in.Header, &amqp.MessageHeader{Priority: 4}).Priority)), Properties: map[string]string{}, Text: bytes.Join(in.Data, nil),
	}
	if p.AbsoluteExpiryTime != nil && p.AbsoluteExpiryTime.UnixMilli() > 0 {
		m.Expires = *p.AbsoluteExpiryTime
	}
	for name, value := range in.ApplicationProperties {
		m.Properties[name] = textOf(value)
	}
	if data, ok := in.Value.([]byte); ok {
		m.Text = data
	} else if in.Value != nil {
		m.Text = []byte(textOf(in.Value))
	}
	return m
}

// Source is what to consume.
type Source struct {
	Destination, Selector string
	// Name is the client's id. The broker lets only one connection have it, so no
	// consumer overtakes the messages that another has been sent.
	Name string
	// Durable makes the subscription to a topic outlast the connection.
	Durable bool
}

// Consume calls take for each message, in order, and acknowledges it if that
// returns nil. It returns at the first error; the broker keeps the rest.
func (o Options) Consume(ctx context.Context, s Source, ready func(), take func(Message) error) error {
	conn, session, err := o.connect(ctx, s.Name)
	if err != nil {
		return err
	}
	// Closing the receiver would end a durable subscription.
	defer conn.Close()
	options := &amqp.ReceiverOptions{Credit: 32, Name: s.Name}
	if s.Durable {
		options.SourceDurability, options.SourceExpiryPolicy = amqp.DurabilityUnsettledState, amqp.ExpiryPolicyNever
	}
	if s.Selector != "" {
		options.Filters = []amqp.LinkFilter{amqp.NewSelectorFilter(s.Selector)}
	}
	receiver, err := session.NewReceiver(ctx, s.Destination, options)
	if err != nil {
		return err
	}
	for ready(); ; {
		in, err := receiver.Receive(ctx, nil)
		if err == nil {
			err = take(decode(in))
		}
		if err == nil {
			err = receiver.AcceptMessage(context.WithoutCancel(ctx), in)
		}
		if err != nil {
			return err
		}
	}
}
