// Package jms exchanges JMS text messages with ActiveMQ Classic or Artemis, over AMQP 1.0.
package jms

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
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
	// Unreadable says why a received message is not a text. Text then holds the message in AMQP's
	// encoding, unless the reason is ErrTooLarge, and the other fields hold what could be read.
	Unreadable error
}

// ErrTooLarge marks a received message of which only the headers were kept. The broker keeps the message.
var ErrTooLarge = errors.New("it is larger than limits.max_message_size, so it stays at the broker")

// IsDestination reports whether an address is a queue's or a topic's.
func IsDestination(address string) bool {
	kind, name, _ := strings.Cut(address, "://")
	// A comma or a wildcard would name several destinations, and ? begins options.
	return name != "" && !strings.ContainsAny(name, ",*>#? \t\r\n") &&
		slices.Contains([]string{"queue", "topic", "temp-queue", "temp-topic", "temporary-queue", "temporary-topic"}, kind)
}

const defaultPriority = 4

func (m Message) encode(p product) *amqp.Message {
	const textMessage = int8(5) // the value of x-opt-jms-msg-type in the AMQP JMS mapping
	out := &amqp.Message{
		Header:                &amqp.MessageHeader{Durable: true, Priority: uint8(m.Priority)},
		Annotations:           amqp.Annotations{"x-opt-jms-msg-type": textMessage},
		Properties:            &amqp.MessageProperties{MessageID: m.ID, CreationTime: new(time.Now())},
		ApplicationProperties: map[string]any{},
		Value:                 string(m.Text),
	}
	out.Properties.To = p.writeDestination(m.Destination, out.Annotations, destinationAnnotation)
	out.Properties.ReplyTo = p.writeDestination(m.ReplyTo, out.Annotations, replyToAnnotation)
	if m.Type != "" {
		out.Properties.Subject = &m.Type
	}
	if m.CorrelationID != "" {
		out.Properties.CorrelationID = m.CorrelationID
	}
	if !m.Expires.IsZero() {
		out.Properties.AbsoluteExpiryTime = &m.Expires
		out.Header.TTL = min(max(time.Millisecond, time.Until(m.Expires)), math.MaxUint32*time.Millisecond)
	}
	for name, value := range m.Properties {
		// An AMQP string must be UTF-8, and a value from HTTP, such as a SOAPAction, need not be.
		out.ApplicationProperties[name] = strings.ToValidUTF8(value, "\ufffd")
	}
	return out
}

// decode reads a message in AMQP's encoding. It reports what it cannot read in Unreadable.
func decode(data []byte, p product) Message {
	var in amqp.Message
	err := in.UnmarshalBinary(data) // The sections before an error are filled in.
	properties := cmp.Or(in.Properties, &amqp.MessageProperties{})
	m := Message{
		ID:            textOf(properties.MessageID),
		CorrelationID: textOf(properties.CorrelationID),
		Destination:   p.readDestination(textOf(properties.To), in.Annotations[destinationAnnotation]),
		ReplyTo:       p.readDestination(textOf(properties.ReplyTo), in.Annotations[replyToAnnotation]),
		Type:          textOf(properties.Subject),
		Priority:      defaultPriority,
		Properties:    map[string]string{},
	}
	if in.Header != nil {
		m.Priority = min(9, int(in.Header.Priority))
	}
	if expires := properties.AbsoluteExpiryTime; expires != nil && expires.UnixMilli() > 0 {
		m.Expires = *expires
	}
	for name, value := range in.ApplicationProperties {
		m.Properties[name] = textOf(value)
	}
	if err != nil {
		m.Text, m.Unreadable = data, fmt.Errorf("its AMQP encoding cannot be read: %w", err)
		return m
	}
	m.Text, m.Unreadable = bodyOf(&in)
	if m.Unreadable != nil {
		m.Text = data
	}
	return m
}

// bodyOf returns the content of a TextMessage or a BytesMessage.
func bodyOf(in *amqp.Message) ([]byte, error) {
	switch value := in.Value.(type) {
	case string:
		return []byte(value), nil
	case []byte:
		return value, nil
	case nil:
		if in.Sequence == nil {
			return bytes.Join(in.Data, nil), nil
		}
	}
	return nil, errors.New("it is neither a TextMessage nor a BytesMessage")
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
