package notification

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/soapgate/soapgate/soap"
)

func FuzzExpression(f *testing.F) {
	for _, text := range []string{"a", "{urn:x}a/b", "{urn:x}a//. | {urn:y}*", "{urn:x}//b/*/{urn:y}c", "a/./b"} {
		f.Add(text, "{urn:x}a/b")
	}
	f.Fuzz(func(t *testing.T, text, name string) {
		e, err := ParseExpression(text)
		topic, wrong := ParseTopic(name)
		if err != nil || wrong != nil {
			return
		}
		again, err := ParseExpression(e.String())
		var index Index[int]
		index.Add(1, &Filter{Topics: []Expression{e}})
		if want := e.Match(topic); err != nil || again.Match(topic) != want || e.Overlaps(topic.Expression()) != want || (len(index.Candidates(nil, topic)) == 1) != want {
			t.Errorf("%q and %q: its String, Overlaps or the index disagrees with Match (%v)", text, name, err)
		}
	})
}

// What is read can be stored and sent on, and then reads the same.
func FuzzRead(f *testing.F) {
	topic, _ := ParseTopic("{urn:x}a/b")
	n, _ := New(topic, []byte(`<e xmlns="urn:e">1</e>`))
	query, _ := ParseQuery("/e:e = 1", map[string]string{"e": "urn:e"})
	filter := Filter{Topics: []Expression{topic.Expression()}, Content: []Query{query}}
	for _, m := range []*soap.Message{
		NotifyMessage(soap.V12, Delivery{Notification: n}), SubscribeForPull{Filter: filter, Termination: Termination{After: time.Hour}}.Message(soap.V11),
		Pull{MaxMessages: new(3), Wait: time.Second}.Message(soap.V12),
	} {
		f.Add(m.Encode().Bytes())
	}
	parse := func(data []byte) (Request, error) {
		m, err := soap.Parse(data, soap.ParseOptions{ContentType: "text/xml"})
		if err != nil {
			return nil, err
		}
		return Read(m, ReadOptions{})
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		switch request, _ := parse(data); r := request.(type) {
		case *Notify:
			stored, err := Decode(r.Notifications[0].Encode())
			again, wrong := parse(NotifyMessage(soap.V12, Delivery{Notification: stored}).Encode().Bytes())
			if err != nil || wrong != nil || again.(*Notify).Notifications[0].Topic != r.Notifications[0].Topic {
				t.Errorf("it does not come through: %v, %v", err, wrong)
			}
		case *SubscribeForPull:
			text, err := json.Marshal(r.Filter)
			if err = errors.Join(err, json.Unmarshal(text, new(Filter))); err != nil {
				t.Errorf("%s: %v", text, err)
			}
		}
	})
}

// The index must find what a scan finds.
func TestIndexAgreesWithMatch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	path := func(steps ...string) string {
		text := "{urn:" + []string{"x", "y"}[random.IntN(2)] + "}" + steps[random.IntN(2)][1:]
		for range random.IntN(4) {
			text += steps[random.IntN(len(steps))]
		}
		return text
	}
	var index Index[int]
	expressions := make([]Expression, 300)
	for i := range expressions {
		var err error
		if expressions[i], err = ParseExpression(path("/a", "/*", "/b", "//a", "//*", "//.") + "|" + path("/a", "/b")); err != nil {
			t.Fatal(err)
		}
		index.Add(i, &Filter{Topics: expressions[i : i+1]})
	}
	for range 200 {
		topic, _ := ParseTopic(path("/a", "/b"))
		var want []int
		for i, e := range expressions {
			if e.Match(topic) {
				want = append(want, i)
			}
		}
		if got := slices.Sorted(slices.Values(index.Candidates(nil, topic))); len(want) == 0 || !slices.Equal(got, want) {
			t.Fatalf("%s: got %v, want %v", topic, got, want)
		}
	}
}
