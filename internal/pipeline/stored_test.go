package pipeline_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/soapgate/soapgate/internal/pipeline"
	"github.com/soapgate/soapgate/internal/sender"
	"github.com/soapgate/soapgate/soap"
)

// Nodes of the first release read and write these very members.
func TestStoredMembersKeepTheirPlaces(t *testing.T) {
	const released = `{"type":"application/soap+xml; charset=utf-8","base":"http://gateway.test/n","resource":"pullpoints/1",
		"origin":{"soap":2,"id":"urn:1","partner":"dealer","cbc":true,"sequence":"urn:s","number":7}}`
	text := strings.Replace(released, `"soap":2`, fmt.Sprintf(`"soap":%d`, soap.V12), 1)
	meta, err := pipeline.ReadMeta([]byte(text))
	if err != nil || pipeline.Member[string](meta.State, "resource") != "pullpoints/1" || meta.Origin.Number != 7 ||
		pipeline.Member[string](meta.Origin.State, "sequence") != "urn:s" || len(meta.Origin.State) != 2 {
		t.Fatalf("got %+v with %+v, %v", meta, meta.Origin, err)
	}
	body, err := meta.Pack(soap.NewFromBytes(soap.V12, nil))
	var got, want any
	if err := errors.Join(err, json.Unmarshal(body.Meta, &got), json.Unmarshal([]byte(text), &want)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("written again, it is %s, %v", body.Meta, err)
	}
}

// Stores hold these very members, so a round trip alone would not notice that one was renamed.
func TestStoredBytesThatAreNotUTF8KeepTheirPlaces(t *testing.T) {
	const stored = `{"http_bytes":{"type":"dGV4dC94bWw=","action":"/A==","subpath":"L/w=","header":{"X-Name":["Tfw="]}}}`
	want := pipeline.Meta{ContentType: "text/xml", SOAPAction: "\xfc", Subpath: "/\xfc", Header: http.Header{"X-Name": {"M\xfc"}}}
	if got, err := pipeline.ReadMeta([]byte(stored)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAnyTextInAMetaIsReadBackAsItWasStored(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", `"`, `\`, "<", "&", "\n", "\x01", "\x7f", "ü", "\u2028", "\ufffd", "😀"}
	text := func(more ...string) string {
		from, all := append(more, pieces...), "x"
		for range random.IntN(12) {
			all += from[random.IntN(len(from))]
		}
		return all
	}
	for range 2000 {
		want := pipeline.Meta{
			Header: http.Header{"X-Name": {text("\xfc"), text()}}, Subpath: text("\xc3"), Partner: text(),
			Origin: &pipeline.Origin{SOAP: soap.V12, MessageID: text()},
		}
		want.Origin.State.Set("member", text())
		m := soap.NewFromBytes(soap.V12, nil)
		body, err := want.Pack(m)
		got, readErr := pipeline.ReadMeta(body.Meta)
		want.ContentType = m.Encode().ContentType
		if err := errors.Join(err, readErr); err != nil || !json.Valid(body.Meta) || !reflect.DeepEqual(got, want) {
			t.Fatalf("%+v is stored as %s, and read as %+v, %v", want, body.Meta, got, err)
		}
	}
}

// The first attempt is given what the request's commit had in memory, and the second reads the store.
func TestEveryAttemptKnowsTheSameOfItsMessage(t *testing.T) {
	seen := make(chan string, 2)
	service := func(_ context.Context, out *pipeline.Outgoing) (*sender.Response, error) {
		origin, _ := json.Marshal(out.Origin)
		seen <- fmt.Sprintf("%s %q %s", origin, out.Header, out.Request.State)
		if out.Job.Try > 1 {
			return &sender.Response{Status: http.StatusAccepted}, nil
		}
		out.Header["X-Name"][0] = "changed"
		out.Request.State.Set("member", "changed")
		out.Origin.State.Set("member", "changed")
		return &sender.Response{Status: http.StatusServiceUnavailable}, nil
	}
	r := start(t, "assurance: exactly-once, forward_headers: [x-name], retry: {interval: 1ms, max_interval: 5ms}", service)
	req := r.Request("/a", envelope(addressed("a")+replyTo, "<a/>"))
	req.Transport.Header.Set("X-Name", "kept")
	req.State.Set("member", "kept")
	req.ReplyState.Set("member", "kept")
	r.Want(r.Handle(t.Context(), req), http.StatusAccepted)
	if first, second := <-seen, <-seen; first != second || strings.Count(first, "kept") != 3 {
		t.Errorf("the first attempt has %s, and the second %s", first, second)
	}
	if callers := fmt.Sprintf("%s %s %s", req.Transport.Header, req.State, req.ReplyState); strings.Contains(callers, "changed") {
		t.Errorf("an attempt has changed the caller's request: %s", callers)
	}
}
