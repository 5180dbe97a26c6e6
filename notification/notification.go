package notification

import (
	"encoding/binary"
	"encoding/xml"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/xmlscan"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/wsaddr"
)

// Notification is what is published, in the form in which all its subscribers
// share it. Each slice is one well-formed element in UTF-8 that declares all
// its namespaces; they are written into messages unchecked.
type Notification struct {
	Topic Topic
	// Producer is the wsnt:ProducerReference, or nil.
	Producer []byte
	Payload  []byte
}

// New returns a notification whose payload is an XML document's root element.
func New(t Topic, document []byte) (Notification, error) {
	text, _, err := xmlscan.Decode(document, "")
	if err == nil {
		err = xmlscan.Check(text, xmlscan.Options{})
	}
	if err != nil {
		return Notification{}, fmt.Errorf("the payload is not well-formed XML: %w", err)
	}
	c := &cutter{s: xmlscan.NewScanner(text, xmlscan.Options{}), data: text, budget: len(text)}
	payload, fault := c.only("the document")
	if fault != nil {
		return Notification{}, errors.New(fault.Reason)
	}
	return Notification{Topic: t, Payload: payload}, nil
}

// FromMessage returns the notification that publishes a plain message's payload
// on a topic. An error is a *soap.Fault.
func FromMessage(m *soap.Message, t Topic, now time.Time) (Notification, error) {
	if fault := checkPublishable(t, now); fault != nil {
		return Notification{}, fault
	}
	c := newCutter(m)
	payload, fault := c.only("the Body of a message that is to be published")
	if fault == nil {
		fault = c.checkAttachments()
	}
	if fault != nil {
		return Notification{}, fault
	}
	return Notification{Topic: t, Payload: payload}, nil
}

func checkPublishable(t Topic, now time.Time) *soap.Fault {
	if t.Reserved() {
		return TopicNotSupported.Fault(now, fmt.Sprintf("nobody can publish on the topic %s", t))
	}
	return nil
}

// SetMetadata puts a copy of entry, such as m:Properties, into the producer
// reference's wsa:Metadata, in place of any entries of its name. A notification
// without a producer reference gets one with the given address.
func (n *Notification) SetMetadata(address string, entry *etree.Element) error {
	reference := newElement(wsnt("ProducerReference"))
	if n.Producer != nil {
		var err error
		if reference, err = parseStored(n.Producer); err != nil {
			return fmt.Errorf("read the producer reference: %w", err)
		}
	}
	// place returns a child in the addressing namespace, adding it if need be.
	place := func(local string, index int) (el *etree.Element, added bool) {
		if el = xmlscan.Child(reference, nsAddressing, local); el != nil {
			return el, false
		}
		el = etree.NewElement("wsa:" + local)
		el.CreateAttr("xmlns:wsa", nsAddressing)
		reference.InsertChildAt(index, el)
		return el, true
	}
	last, added := place("Address", 0)
	if added {
		if address == "" {
			address = wsaddr.Anonymous
		}
		last.SetText(address)
	}
	if parameters := xmlscan.Child(reference, nsAddressing, "ReferenceParameters"); parameters != nil {
		last = parameters
	}
	metadata, _ := place("Metadata", last.Index()+1)
	for _, old := range xmlscan.Children(metadata, xmlscan.Namespace(entry), entry.Tag) {
		metadata.RemoveChild(old)
	}
	entry = xmlscan.Detach(entry)
	if inherited, _ := xmlscan.Resolve(metadata, "x"); inherited.Space != "" {
		xmlscan.Declare(entry, []xmlscan.Binding{{}})
	}
	metadata.AddChild(entry)
	n.Producer = xmlscan.Append(nil, reference)
	return nil
}

// Metadata returns the entry of that name in the producer reference's
// wsa:Metadata, or nil.
func (n Notification) Metadata(name xml.Name) *etree.Element {
	if n.Producer == nil {
		return nil
	}
	reference, _ := parseStored(n.Producer) // what is unreadable has no entries
	return xmlscan.Child(xmlscan.Child(reference, nsAddressing, "Metadata"), name.Space, name.Local)
}

const storedFormat = 1

// Encode returns the notification as one value to store. Every later release
// can Decode it.
func (n Notification) Encode() []byte {
	const overhead = 1 + 3*binary.MaxVarintLen32
	b := make([]byte, 0, overhead+len(n.Topic.namespace)+len(n.Topic.path)+len(n.Producer)+len(n.Payload))
	b = append(b, storedFormat)
	for _, field := range [...][]byte{[]byte(n.Topic.namespace), []byte(n.Topic.path), n.Producer} {
		b = append(binary.AppendUvarint(b, uint64(len(field))), field...)
	}
	return append(b, n.Payload...)
}

// Decode reads what Encode wrote, without parsing XML. The result refers to data.
func Decode(data []byte) (Notification, error) {
	if len(data) == 0 || data[0] != storedFormat {
		return Notification{}, errors.New("the stored notification has an unknown format")
	}
	data = data[1:]
	var fields [3][]byte
	for i := range fields {
		size, n := binary.Uvarint(data)
		if n <= 0 || size >= uint64(len(data[n:])) {
			return Notification{}, errors.New("the stored notification is truncated")
		}
		if data = data[n:]; size > 0 {
			fields[i], data = data[:size:size], data[size:]
		}
	}
	return Notification{Topic: Topic{string(fields[0]), string(fields[1])}, Producer: fields[2], Payload: data}, nil
}

// Dropped says what a consumer has missed.
type Dropped struct {
	Count int64
	// Oldest and Newest are when the broker accepted the first and last of them.
	Oldest, Newest time.Time
}

// Notification returns the report on droppedTopic.
func (d Dropped) Notification() Notification {
	el := newElement(pull("MessagesDropped"))
	addText(el, pull("Count"), strconv.FormatInt(d.Count, 10))
	addText(el, pull("OldestTime"), formatTime(d.Oldest))
	addText(el, pull("NewestTime"), formatTime(d.Newest))
	return Notification{Topic: droppedTopic(), Payload: xmlscan.Append(nil, el)}
}

// Dropped reads a report on droppedTopic. It is false for any other notification.
func (n Notification) Dropped() (Dropped, bool) {
	if n.Topic != droppedTopic() {
		return Dropped{}, false
	}
	el, _ := parseStored(n.Payload) // what is unreadable has no fields
	field := func(local string) string { return xmlscan.TextOf(xmlscan.Child(el, nsPull, local)) }
	count, err1 := strconv.ParseInt(field("Count"), 10, 64)
	oldest, err2 := parseDateTime(field("OldestTime"))
	newest, err3 := parseDateTime(field("NewestTime"))
	return Dropped{count, oldest, newest}, errors.Join(err1, err2, err3) == nil
}
