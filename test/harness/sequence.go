package harness

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
)

// A Sequence writes the messages of a WS-RM source. The test decides what is
// sent, and when.
type Sequence struct {
	RM         string // WSRM11 (default) or WSRM10
	SOAP       string
	Addressing string // default: WSA10
	To         string
	AcksTo     string // default: anonymous
	Expires    string
	Offer      string
	// ID is the identifier that the destination gave.
	ID string
}

func (s *Sequence) rm() string { return cmp.Or(s.RM, WSRM11) }

func (s *Sequence) anonymous() string {
	if s.Addressing == WSA200408 {
		return Anonymous200408
	}
	return Anonymous
}

func (s *Sequence) element(name, content string) string {
	return `<r:` + name + ` xmlns:r="` + s.rm() + `">` + content + `</r:` + name + `>`
}

func identifier(id string) string { return "<r:Identifier>" + id + "</r:Identifier>" }

func (s *Sequence) control(name, headers, body string) Message {
	return Message{
		SOAP: s.SOAP, Addressing: cmp.Or(s.Addressing, WSA10), Action: s.rm() + "/" + name, MessageID: NewMessageID(),
		To: s.To, ReplyTo: s.anonymous(), Headers: headers, Body: body,
	}
}

// Create returns a CreateSequence.
func (s *Sequence) Create() Message {
	address := "<wsa:Address>" + Escape(cmp.Or(s.AcksTo, s.anonymous())) + "</wsa:Address>"
	content := "<r:AcksTo>" + address + "</r:AcksTo>"
	if s.Expires != "" {
		content += "<r:Expires>" + s.Expires + "</r:Expires>"
	}
	if s.Offer != "" && s.RM == WSRM10 {
		content += "<r:Offer>" + identifier(s.Offer) + "</r:Offer>"
	} else if s.Offer != "" {
		content += "<r:Offer>" + identifier(s.Offer) + "<r:Endpoint>" + address + "</r:Endpoint></r:Offer>"
	}
	return s.control("CreateSequence", "", s.element("CreateSequence", content))
}

// Open creates the sequence at url.
func (s *Sequence) Open(t testing.TB, url string) *Sequence {
	t.Helper()
	s.To = url
	response := Post(t, url, s.Create())
	if s.ID = response.Text("//CreateSequenceResponse/Identifier"); s.ID == "" {
		t.Fatalf("CreateSequence: %v", response)
	}
	return s
}

// Number returns m as a message of the sequence.
func (s *Sequence) Number(n any, m Message) Message {
	m.SOAP, m.Addressing, m.To = s.SOAP, cmp.Or(s.Addressing, WSA10), cmp.Or(m.To, s.To)
	m.Headers += s.element("Sequence", fmt.Sprint(identifier(s.ID), "<r:MessageNumber>", n, "</r:MessageNumber>"))
	return m
}

// RepliesUpTo returns the header that acknowledges the first n replies.
func (s *Sequence) RepliesUpTo(n int) string {
	return s.element("SequenceAcknowledgement", fmt.Sprintf(`%s<r:AcknowledgementRange Lower="1" Upper="%d"/>`, identifier(s.Offer), n))
}

// AckRequested returns a message that only asks for an acknowledgement.
func (s *Sequence) AckRequested() Message {
	return s.control("AckRequested", s.element("AckRequested", identifier(s.ID)), "")
}

// LastMessage returns February 2005's empty last message.
func (s *Sequence) LastMessage(n int) Message {
	return s.control("LastMessage", s.element("Sequence", fmt.Sprint(identifier(s.ID), "<r:MessageNumber>", n, "</r:MessageNumber><r:LastMessage/>")), "")
}

// End returns a CloseSequence or a TerminateSequence.
func (s *Sequence) End(name string) Message {
	return s.control(name, "", s.element(name, identifier(s.ID)))
}

// Acknowledged returns the ranges that a message acknowledges, as in "1-2 4-4".
func (c Content) Acknowledged() string {
	var ranges []string
	for _, r := range c.FindAll("/Envelope/Header/SequenceAcknowledgement/AcknowledgementRange") {
		ranges = append(ranges, r.SelectAttrValue("Lower", "")+"-"+r.SelectAttrValue("Upper", ""))
	}
	return strings.Join(ranges, " ")
}
