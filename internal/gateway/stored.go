package gateway

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"

	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/storage"
)

// meta is stored, as JSON, beside a message's bytes. Every later version must
// read it: add fields, and change none.
type meta struct {
	ContentType string `json:"type,omitempty"`
	SOAPAction  string `json:"action,omitempty"`

	// Trace is the traceparent of the call that led to it.
	Trace string `json:"trace,omitempty"`

	// Of a message for a route's target:
	Header http.Header `json:"header,omitempty"`
	Origin *origin     `json:"origin,omitempty"`
	// Unrouted marks a dead letter that no route took.
	Unrouted bool `json:"unrouted,omitempty"`
	// Base and Resource are what a message for the broker was sent to.
	Base     string `json:"base,omitempty"`
	Resource string `json:"resource,omitempty"`

	// Of a stored reply:
	Status int `json:"status,omitempty"`
	// Of a message for an address that a caller named:
	Address string `json:"address,omitempty"`
	Partner string `json:"partner,omitempty"`
	// Path has the settings by which it is signed and encrypted as it leaves.
	// Secured says that they asked for either, and CBC is the origin's.
	Path    string `json:"path,omitempty"`
	Secured bool   `json:"secured,omitempty"`
	CBC     bool   `json:"cbc,omitempty"`
	// Sequence has WS-RM headers added as it leaves: those of the reply to the
	// request with that Number, or with no Number an acknowledgement.
	Sequence string `json:"sequence,omitempty"`
	Number   int64  `json:"number,omitempty"`
}

// pack returns m as the store takes it, sharing its bytes.
func (mt meta) pack(m *soap.Message) (storage.Body, error) {
	encoded := m.Encode()
	mt.ContentType, mt.SOAPAction = encoded.ContentType, encoded.SOAPAction
	text, err := json.Marshal(mt)
	if err != nil {
		return storage.Body{}, fmt.Errorf("encode a message for the store: %w", err)
	}
	return storage.Body{Meta: text, Data: encoded.Segments()}, nil
}

func readMeta(text []byte) (mt meta, err error) {
	if err = json.Unmarshal(text, &mt); err != nil {
		err = fmt.Errorf("read a stored message: %w", err)
	}
	return mt, err
}

// unpack undoes pack. It sets no limits: what was accepted is delivered, even
// if they have been lowered since.
func unpack(text, data []byte) (meta, *soap.Message, error) {
	mt, err := readMeta(text)
	if err != nil {
		return mt, nil, err
	}
	m, err := soap.Parse(data, soap.ParseOptions{ContentType: mt.ContentType, SOAPAction: mt.SOAPAction, MaxDepth: math.MaxInt32})
	if err != nil {
		// Not wrapped: the fault inside is no fault of the present caller's.
		return mt, nil, fmt.Errorf("read a stored message: %s", err.Error())
	}
	return mt, m, nil
}

// ContentType returns the media type of a stored body.
func ContentType(b storage.StoredBody) string {
	mt, _ := readMeta(b.Meta)
	return mt.ContentType
}
