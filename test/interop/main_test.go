package interop

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/soapgate/soapgate/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// note has letters of two, three and four bytes, and what XML must escape.
const note = `Zoë <東京> & "𝄞"`

// A client is a stack and what it can do.
type client struct {
	name       string
	stack      Stack
	addressing []bool // whether it can call without addressing, with, or both
	// anonymousOneWay is set if its one-way messages have no MessageID.
	anonymousOneWay bool
}

func clients() []client {
	return []client{
		{name: "cxf", stack: CXF, addressing: []bool{false, true}},
		{name: "wsimport", stack: Wsimport, addressing: []bool{false, true}, anonymousOneWay: true},
		{name: "gsoap", stack: GSOAP, addressing: []bool{false, true}},
		{name: "zeep", stack: Zeep, addressing: []bool{true}},
		{name: "php", stack: PHP, addressing: []bool{false}},
		{name: "node", stack: Node, addressing: []bool{false}},
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// converse makes a request, a request that is refused and, if asked, a one-way
// call. It checks what the client got, and returns what the service should have.
func converse(t *testing.T, c *Client, prefix string, oneWay bool) []Call {
	t.Helper()
	quote, refused := Call{"Quote", prefix + "-1", note}, Call{"Quote", prefix + "-2", "unknown " + note}
	calls := []Call{quote, refused}
	must(t, c.Send([]Call{quote}))
	_, err := c.Quote(refused.Number, refused.Note)
	if fault, want := new(Fault), Refusal(refused.Note); !errors.As(err, &fault) || *fault != *want {
		t.Errorf("got %v, want %v", err, want)
	}
	if oneWay {
		calls = append(calls, Call{"Place", prefix + "-3", note})
		must(t, c.Send(calls[2:]))
	}
	return calls
}

func callsOf(requests []harness.Request) []Call {
	var calls []Call
	for _, r := range requests {
		calls = append(calls, CallOf(r))
	}
	return calls
}

func wantCalls(t *testing.T, got, want []Call) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("calls at the service (-want +got):\n%.4000s", diff)
	}
}
