package pipeline

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"reflect"
	"strings"

	fastjson "github.com/segmentio/encoding/json"

	"github.com/soapgate/soapgate/internal/sender"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/storage"
)

// Meta is stored, as JSON, beside a message's bytes. Every later release must read it:
// add fields, and change none.
type Meta struct {
	ContentType string `json:"type,omitempty"`
	SOAPAction  string `json:"action,omitempty"`
	// Trace is the traceparent of the call that led to the message.
	Trace string `json:"trace,omitempty"`

	// Header and Origin belong to a message for a route's target.
	Header http.Header `json:"header,omitempty"`
	Origin *Origin     `json:"origin,omitempty"`
	// Subpath is the request's, for a route whose path is a prefix.
	Subpath string `json:"subpath,omitempty"`
	// Bytes is set only inside the JSON, and only if one of HTTP's texts is not UTF-8.
	Bytes *httpBytes `json:"http_bytes,omitempty"`
	// Unrouted marks a dead letter that no route took.
	Unrouted bool `json:"unrouted,omitempty"`

	// Status is the HTTP status of a stored reply.
	Status int `json:"status,omitempty"`
	// Unparsed marks a response that is stored as it came, because it could not be parsed.
	Unparsed bool `json:"unparsed,omitempty"`

	// Address, Partner and Path belong to a callback. Path is the endpoint that caused it.
	Address string `json:"address,omitempty"`
	Partner string `json:"partner,omitempty"`
	Path    string `json:"path,omitempty"`
	// Number is the Origin's, for a callback that responds to a request.
	Number int64 `json:"number,omitempty"`

	// State holds the protocols' members, which are stored beside the fields above.
	State State `json:"-"`
}

// State holds the JSON members that protocols store with a message. A member's name
// must differ from those of Meta and Origin, and its meaning never changes.
type State map[string]json.RawMessage

// Set stores a value, which must be one that JSON can hold.
func (s *State) Set(name string, value any) {
	text, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("the stored member %q: %v", name, err))
	}
	if *s == nil {
		*s = State{}
	}
	(*s)[name] = text
}

// Member returns the value that a State has under a name. It is zero if there is none,
// or one of another type.
func Member[T any](s State, name string) (value T) {
	if text := s[name]; text != nil {
		_ = json.Unmarshal(text, &value)
	}
	return value
}

// MarshalJSON writes the fields, and beside them the members of State.
func (o Origin) MarshalJSON() ([]byte, error) {
	type fields Origin
	return marshalWithState(fields(o), o.State)
}

// UnmarshalJSON undoes MarshalJSON.
func (o *Origin) UnmarshalJSON(text []byte) (err error) {
	type fields Origin
	o.State, err = unmarshalWithState(text, (*fields)(o), originMembers)
	return err
}

var originMembers, metaMembers = memberNames[Origin](), memberNames[Meta]()

func memberNames[T any]() (names []string) {
	for field := range reflect.TypeFor[T]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		names = append(names, name)
	}
	return names
}

// marshalWithState and unmarshalWithState run for every stored message, so they use a faster library than the standard one.
func marshalWithState(fields any, state State) ([]byte, error) {
	text, err := fastjson.Marshal(fields)
	if err != nil || len(state) == 0 {
		return text, err
	}
	more, err := json.Marshal(state)
	if err != nil || string(text) == "{}" {
		return more, err
	}
	// The two objects become one: {a} and {b} give {a,b}.
	text[len(text)-1] = ','
	return append(text, more[1:]...), nil
}

func unmarshalWithState(text []byte, fields any, fieldNames []string) (state State, err error) {
	state = State{} // The library would make a large one.
	if err := errors.Join(fastjson.Unmarshal(text, fields), fastjson.Unmarshal(text, &state)); err != nil {
		return nil, err
	}
	for _, name := range fieldNames {
		delete(state, name)
	}
	if len(state) == 0 {
		return nil, nil
	}
	return state, nil
}

// Pack returns a message as the store takes it. The result shares the message's bytes.
func (meta Meta) Pack(m *soap.Message) (storage.Body, error) {
	encoded := m.Encode()
	meta.ContentType, meta.SOAPAction = encoded.ContentType, encoded.SOAPAction
	meta.keepBytes()
	text, err := marshalWithState(meta, meta.State)
	if err != nil {
		return storage.Body{}, fmt.Errorf("encode a message for the store: %w", err)
	}
	return storage.Body{Meta: text, Data: encoded.Segments()}, nil
}

// Pack returns a response as the store takes it, or nil if it is empty. The result shares its bytes.
func (r *Response) Pack() *storage.Body {
	switch meta := (Meta{Status: r.Status}); {
	case r.Message != nil:
		body, _ := meta.Pack(r.Message) // This Meta is plain.
		return &body
	case r.Raw != nil:
		return new(meta.packRaw(r.Raw))
	}
	return nil
}

// ReadMeta reads a stored body's Meta.
func ReadMeta(text []byte) (meta Meta, err error) {
	meta.Header = http.Header{} // The library would make a large one.
	state, err := unmarshalWithState(text, &meta, metaMembers)
	if err != nil {
		return meta, fmt.Errorf("read a stored message: %w", err)
	}
	meta.State = state
	meta.restoreBytes()
	if len(meta.Header) == 0 {
		meta.Header = nil
	}
	return meta, nil
}

// Unpack undoes Pack. It applies no limits: what was accepted is delivered, even if
// the limits have been lowered since.
func Unpack(text, data []byte) (Meta, *soap.Message, error) {
	meta, err := ReadMeta(text)
	if err != nil {
		return meta, nil, err
	}
	if meta.Unparsed {
		return meta, nil, unparsedReply{sender.NewRaw(meta.ContentType, data)}
	}
	m, err := soap.Parse(data, soap.ParseOptions{ContentType: meta.ContentType, SOAPAction: meta.SOAPAction, MaxDepth: math.MaxInt32})
	if err != nil {
		// The error is not wrapped, since the fault inside it is not the present caller's.
		return meta, nil, fmt.Errorf("read a stored message: %s", err.Error())
	}
	return meta, m, nil
}

// ContentType returns the media type of a stored body, or "" if its Meta cannot be read.
func ContentType(b storage.StoredBody) string {
	meta, _ := ReadMeta(b.Meta)
	return meta.ContentType
}
