package harness

import (
	"fmt"
	"strings"
)

// Declarations of the prefixes that Request's bodies may use; t is for topics.
const brokerPrefixes = ` xmlns:n="http://docs.oasis-open.org/wsn/b-2" xmlns:br="http://docs.oasis-open.org/wsn/br-2"` +
	` xmlns:p="urn:soapgate:pull:1" xmlns:m="urn:soapgate:message:1" xmlns:t="urn:example:topics" xmlns:wsa="` + WSA10 + `"`

// Dialects is the start of the topic dialects' names.
const Dialects = "http://docs.oasis-open.org/wsn/t-1/TopicExpression/"

// BrokerRequest returns a message whose Body is the element name, with a prefix
// of n (WS-BaseNotification), br or p (pull).
func BrokerRequest(name, content string) Message {
	_, local, _ := strings.Cut(name, ":")
	return Message{Action: "urn:test/" + local + "Request", MessageID: NewMessageID(), Body: "<" + name + brokerPrefixes + ">" + content + "</" + name + ">"}
}

// Notify publishes an Event with each text.
func Notify(topic string, texts ...string) Message {
	var content strings.Builder
	for _, text := range texts {
		content.WriteString(`<n:NotificationMessage><n:Topic Dialect="` + Dialects + `Concrete">` + topic +
			`</n:Topic><n:Message><Event xmlns="urn:example:events">` + text + `</Event></n:Message></n:NotificationMessage>`)
	}
	return BrokerRequest("n:Notify", content.String())
}

// TopicFilter returns a Filter of the Full dialect, with further parts.
func TopicFilter(topics string, more ...string) string {
	return `<n:Filter><n:TopicExpression Dialect="` + Dialects + `Full">` + topics + "</n:TopicExpression>" + strings.Join(more, "") + "</n:Filter>"
}

// Subscribe asks for pushes to consumer, or if that is empty for a pull subscription.
func Subscribe(consumer, rest string) Message {
	if consumer == "" {
		return BrokerRequest("p:SubscribeForPull", rest)
	}
	return BrokerRequest("n:Subscribe", "<n:ConsumerReference><wsa:Address>"+Escape(consumer)+"</wsa:Address></n:ConsumerReference>"+rest)
}

// With returns m with an m:Properties header. In content, m is its prefix.
func (m Message) With(content string) Message {
	m.Headers += "<m:Properties" + brokerPrefixes + ">" + content + "</m:Properties>"
	return m
}

// Member returns the properties of a group's nth member.
func Member(group string, n int, flags string) string {
	return fmt.Sprintf("<m:CorrelationId>%s</m:CorrelationId><m:SequenceNo>%d</m:SequenceNo><m:Flags>%s</m:Flags>", group, n, flags)
}

// Resource sends the broker a request that makes something, and returns its address.
func (g *Gateway) Resource(m Message) string {
	g.t.Helper()
	response := g.Post("/notification", m)
	address := response.Text("/Envelope/Body/*/*/Address")
	if address == "" {
		g.t.Fatalf("%s: %v", m.Action, response)
	}
	return address
}

// Events returns the texts of the notifications in a message. A report of three
// dropped ones reads "-3".
func (c Content) Events() (texts []string) {
	payloads := c.FindAll("//NotificationMessage/Message/*")
	if raw := c.Payload(); raw != nil && (raw.Tag == "Event" || raw.Tag == "MessagesDropped") {
		payloads = append(payloads, raw)
	}
	for _, payload := range payloads {
		if payload.Tag == "MessagesDropped" {
			texts = append(texts, "-"+payload.SelectElement("Count").Text())
		} else {
			texts = append(texts, payload.Text())
		}
	}
	return texts
}
