package pipeline_test

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/soapgate/soapgate/internal/dispatch"
	"github.com/soapgate/soapgate/internal/pipeline"
	"github.com/soapgate/soapgate/internal/pipeline/pipelinetest"
	"github.com/soapgate/soapgate/internal/sender"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/storage"
)

var envelope, addressed = pipelinetest.Envelope, pipelinetest.Addressed

// route returns a configuration with one route on /a.
func route(keys string) string {
	return `{callbacks: {allow: ["http://caller.test/"]}, routes: [{path: /a, target: "http://service.test/", ` + keys + `}]}`
}

const (
	oneWay  = "assurance: exactly-once, exchange: one-way, ordered: true, retry: {interval: 1ms, max_interval: 5ms}"
	replyTo = "<wsa:ReplyTo><wsa:Address>http://caller.test/in</wsa:Address></wsa:ReplyTo>"
)

func order(id string) string { return envelope(addressed(id), "<"+id+"/>") }

func down(context.Context, *pipeline.Outgoing) (*sender.Response, error) {
	return nil, sender.ErrNoConnection
}

func confirm(context.Context, *pipeline.Outgoing) (*sender.Response, error) {
	return pipelinetest.Reply("<done/>"), nil
}

// hooks is a protocol made of a test's functions, each of which may be nil.
type hooks struct {
	handle func(*pipeline.Request)
	check  func(*pipeline.Request) error
	admit  func(*storage.Tx, *pipeline.Admission, func() error) error
	step   pipeline.Step
	setup  func(*pipeline.Pipeline)
}

func (h hooks) Setup(p *pipeline.Pipeline) error {
	for _, r := range p.Routes() {
		if h.step != nil {
			r.Steps = append(r.Steps, h.step)
		}
	}
	if h.setup != nil {
		h.setup(p)
	}
	return nil
}

func (h hooks) Handle(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (*pipeline.Response, error) {
	if h.admit != nil {
		req.Interceptors = append(req.Interceptors, h)
	}
	if h.handle != nil {
		h.handle(req)
	}
	return next(ctx, req)
}

func (h hooks) Check(_ context.Context, req *pipeline.Request) error {
	if h.check == nil {
		return nil
	}
	return h.check(req)
}

func (hooks) Prepare(*storage.Message, *storage.Reads) {}

func (h hooks) Admit(tx *storage.Tx, a *pipeline.Admission, next func() error) error {
	return h.admit(tx, a, next)
}

func start(t *testing.T, keys string, service pipeline.SenderFunc, protocols ...pipeline.Protocol) *pipelinetest.Rig {
	return pipelinetest.Start(t, pipelinetest.Options{Config: route("name: a, " + keys), Service: service, Protocols: protocols})
}

func TestTheFirstProtocolIsNearestToTheWire(t *testing.T) {
	var mu sync.Mutex
	var calls []string
	note := func(call string) {
		mu.Lock()
		defer mu.Unlock()
		calls = append(calls, call)
	}
	protocol := func(name string) hooks {
		return hooks{
			handle: func(*pipeline.Request) { note("handle " + name) },
			check:  func(*pipeline.Request) error { note("check " + name); return nil },
			admit: func(_ *storage.Tx, _ *pipeline.Admission, next func() error) error {
				note("admit " + name)
				return next()
			},
			step: func(ctx context.Context, out *pipeline.Outgoing, next pipeline.Sender) (*sender.Response, error) {
				note("send " + name)
				defer note("receive " + name)
				return next.Send(ctx, out)
			},
		}
	}
	rig := start(t, "assurance: exactly-once", confirm, protocol("1"), protocol("2"))
	rig.Want(rig.Post("/a", order("x")), 200, "<done/>")
	const want = "handle 1, handle 2, check 1, check 2, admit 1, admit 2, send 2, send 1, receive 1, receive 2"
	if got := strings.Join(calls, ", "); got != want {
		t.Errorf("got %s", got)
	}
}

func TestADuplicateGetsTheFirstReply(t *testing.T) {
	rig := start(t, "assurance: exactly-once", confirm)
	first := rig.Want(rig.Post("/a", order("x")), 200, "<done/>", "RelatesTo")
	rig.Want(rig.Post("/a", order("x")), 200, first)
	rig.Want(rig.Post("/a", envelope(addressed("x"), "<other/>")), 400, "DuplicateMessageID")
	rig.Want(rig.Post("/a", envelope("", "<x/>")), 400, "needs an id")
	rig.WantBodies("<x/>")
}

func TestAReplyGoesOnlyToAnAllowedAddress(t *testing.T) {
	for _, assurance := range []string{"best-effort", "at-least-once"} {
		rig := start(t, "assurance: "+assurance, confirm)
		rig.Want(rig.Post("/a", envelope(addressed("x")+strings.Replace(replyTo, "caller", "other", 1), "<x/>")), 400, "callbacks.allow")
		rig.Want(rig.Post("/a", envelope(addressed("y")+replyTo, "<y/>")), 202)
		if reply := rig.Callbacks(1)[0]; reply.To != "http://caller.test/in" || reply.Body != "<done/>" {
			t.Errorf("%s: got %+v", assurance, reply)
		}
		rig.WantBodies("<y/>")
	}
}

func TestARequestThatWasNeverSentIsWithdrawn(t *testing.T) {
	rig := start(t, "assurance: exactly-once, reply_wait: 20ms", down)
	_, err := rig.Process(t.Context(), rig.Request("/a", order("x")))
	if !errors.Is(err, pipeline.ErrNotProcessed) {
		t.Errorf("got %v", err)
	}
	rig.WantBodies()
}

func TestAnInterceptorsFaultStillCommits(t *testing.T) {
	rig := start(t, oneWay, nil, hooks{admit: func(tx *storage.Tx, _ *pipeline.Admission, _ func() error) error {
		tx.SaveGate(&storage.Gate{Name: "test/seen"})
		return pipeline.SenderFault(0, "Not today.")
	}})
	rig.Want(rig.Post("/a", order("x")), 400, "Not today")
	if rows, err := rig.Store.Gates(t.Context(), "test/", "", 10); len(rows) != 1 {
		t.Errorf("got %v, %v", rows, err)
	}
	rig.WantBodies()
}

func TestABugIsNotReportedAsAStoreOutage(t *testing.T) {
	for name, protocol := range map[string]hooks{
		"a panic in the commit": {admit: func(*storage.Tx, *pipeline.Admission, func() error) error { panic("oh") }},
		"an error after storing": {admit: func(_ *storage.Tx, _ *pipeline.Admission, next func() error) error {
			return errors.Join(next(), errors.New("oh"))
		}},
		"a panic before the commit": {check: func(*pipeline.Request) error { panic("oh") }},
	} {
		t.Run(name, func(t *testing.T) {
			rig := start(t, oneWay, nil, protocol)
			response := rig.Post("/a", order("x"))
			text := rig.Want(response, 500, "failed to process")
			if response.Header.Get("Retry-After") != "" || strings.Contains(text, "again") || strings.Contains(text, "goroutine") {
				t.Errorf("got %v %s", response.Header, text)
			}
			if logged := rig.Logs.FilterLevelExact(zap.ErrorLevel).All(); len(logged) != 1 || !strings.Contains(fmt.Sprint(logged[0].ContextMap()), "oh") {
				t.Errorf("the log has %v", logged)
			}
			rig.WantBodies()
		})
	}
}

func TestARefusedMessageIsKeptOnlyIfItCannotSucceedLater(t *testing.T) {
	var refusal error
	rig := start(t, oneWay, nil, hooks{
		handle: func(req *pipeline.Request) { req.KeepRefused = func(*soap.Fault) bool { return true } },
		check:  func(*pipeline.Request) error { return refusal },
	})
	refusal = pipeline.ReceiverFault(http.StatusServiceUnavailable, "Later.")
	rig.Want(rig.Post("/a", order("x")), 503, "Later")
	refusal = pipeline.SenderFault(0, "Never.")
	rig.Want(rig.Post("/a", order("y")), 400, "Never")
	if dead := rig.DeadLetters(1); len(dead) != 1 || dead[0].MessageID != "y" || dead[0].Reason != "refused: Never." {
		t.Errorf("got %+v", dead[0])
	}
	rig.WantBodies()
}

func TestARenamedRouteKeepsItsOrderAndItsDuplicates(t *testing.T) {
	old := pipelinetest.Start(t, pipelinetest.Options{Config: route("name: old, " + oneWay), Service: down})
	old.Want(old.Post("/a", order("first")), 202)
	old.Want(old.Post("/a", order("second")), 202)
	old.Stop()

	// The service takes the first message only when the others have been accepted.
	accepted := make(chan struct{})
	heir := pipelinetest.Start(t, pipelinetest.Options{Store: old.Store, Config: route("name: heir, adopts: [old], " + oneWay),
		Service: func(ctx context.Context, out *pipeline.Outgoing) (*sender.Response, error) {
			if out.Request.ID == "first" {
				<-accepted
			}
			return confirm(ctx, out)
		}})
	heir.Want(heir.Post("/a", order("third")), 202)
	heir.Want(heir.Post("/a", order("first")), 202)
	heir.Want(heir.Post("/a", envelope(addressed("second"), "<other/>")), 400, "DuplicateMessageID")
	close(accepted)
	heir.WantBodies("<first/>", "<second/>", "<third/>")

	// Once the old queue has drained, the route uses its own.
	heir.Want(heir.Post("/a", order("fourth")), 202)
	heir.Want(heir.Post("/a", order("second")), 202)
	heir.WantBodies("<first/>", "<second/>", "<third/>", "<fourth/>")
	if sent := heir.Sent(4); sent[2].To != "old" || sent[3].To != "heir" {
		t.Errorf("the messages left from %s and %s", sent[2].To, sent[3].To)
	}
}

func TestARowThatCannotBeSweptHoldsUpNoOther(t *testing.T) {
	rig := start(t, oneWay, nil, hooks{setup: func(p *pipeline.Pipeline) {
		p.AddSweeper("test/", func(tx *storage.Tx, row *storage.Gate) (func(context.Context), error) {
			if row.Name == "test/bad" {
				panic("oh")
			}
			tx.DeleteGate(row)
			return nil, nil
		})
	}})
	err := rig.Store.Update(t.Context(), storage.Reads{}, func(tx *storage.Tx) error {
		tx.SaveGate(&storage.Gate{Name: "test/bad", Due: tx.Now().Add(-time.Hour)})
		tx.SaveGate(&storage.Gate{Name: "test/good", Due: tx.Now().Add(-time.Minute)})
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	rig.Eventually("only the bad row to be left", func() bool {
		rows, _ := rig.Store.Gates(t.Context(), "test/", "", 10)
		return len(rows) == 1 && rows[0].Name == "test/bad" && rig.Logs.FilterField(zap.String("row", "test/bad")).Len() == 1
	})
}

func TestClassify(t *testing.T) {
	fault := func(status int, subcode string) *sender.Response {
		f := soap.Fault{Code: soap.Receiver, Subcodes: []xml.Name{{Space: "urn:test", Local: subcode}}, Reason: "no"}
		return &sender.Response{Status: status, Message: f.Message(soap.V12)}
	}
	for name, c := range map[string]struct {
		received *sender.Response
		err      error
		want     dispatch.Verdict
	}{
		"202":                     {&sender.Response{Status: 202}, nil, dispatch.Delivered},
		"a reply":                 {pipelinetest.Reply("<done/>"), nil, dispatch.Delivered},
		"a fault under 200":       {fault(200, "Wrong"), nil, dispatch.Rejected},
		"a fault that says later": {fault(500, "Busy"), nil, dispatch.Unavailable},
		"400":                     {&sender.Response{Status: 400}, nil, dispatch.Rejected},
		"429 with a fault":        {fault(429, "Wrong"), nil, dispatch.Failed},
		"500":                     {&sender.Response{Status: 500}, nil, dispatch.Failed},
		"503":                     {&sender.Response{Status: 503}, nil, dispatch.Unavailable},
		"no connection":           {nil, sender.ErrNoConnection, dispatch.Unreachable},
		"a broken connection":     {nil, io.ErrUnexpectedEOF, dispatch.Failed},
		"a step's fault":          {nil, pipeline.ReceiverFault(0, "It cannot be signed."), dispatch.Rejected},
	} {
		if got := pipeline.Classify(c.received, c.err, []string{"Busy"}); got.Verdict != c.want || got.Reason == "" {
			t.Errorf("%s: got %v (%s), want %v", name, got.Verdict, got.Reason, c.want)
		}
	}
}
