package harness

import (
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/soapgate/soapgate/internal/testenv"
)

func TestMain(m *testing.M) { Main(m) }

func TestAddressIsReservedButFree(t *testing.T) {
	address := Address(t)
	if conn, err := net.ListenPacket("udp", address); err == nil {
		_ = conn.Close()
		t.Errorf("%s could be reserved twice", address)
	}
	_ = listen(t, address).Close()
}

func TestDedent(t *testing.T) {
	got := dedent("\n\t\troutes:\n\t\t  - name: a\n\t")
	if want := "routes:\n  - name: a"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBackendGoesDownAndUpOnOnePort(t *testing.T) {
	backend := NewBackend(t, nil)
	for round := 1; round <= 2; round++ {
		if _, err := (Message{}).Post(t.Context(), backend.URL); err == nil {
			t.Fatal("a back end that is down answered")
		}
		backend.Up()
		if response := Post(t, backend.URL+"/a?b", Message{Body: "<n>é</n>"}); response.Status != http.StatusAccepted {
			t.Fatal(response)
		}
		if got := backend.Wait(round)[round-1]; got.Number != round || got.URI != "/a?b" || got.Text("//n") != "é" {
			t.Errorf("recorded %+v", got)
		}
		backend.Down()
	}
}

func TestRepliesAndFaultsMirrorTheRequest(t *testing.T) {
	backend := StartBackend(t, func(r Request) Reply {
		if r.Payload().Tag == "bad" {
			return r.Fault(Fault{Sender: true, Subcode: "Refused", Reason: "a < b", Detail: "<why/>"})
		}
		return r.Reply("<done/>")
	})
	for soap, codes := range map[string][]string{SOAP11: {"Refused"}, SOAP12: {"Sender", "Refused"}} {
		for _, addressing := range []string{"", WSA10, WSA200408} {
			message := Message{SOAP: soap, Addressing: addressing, Action: "urn:a", Body: "<good/>"}
			if addressing != "" {
				message.MessageID = NewMessageID()
			}
			reply := Post(t, backend.URL, message)
			if reply.SOAP() != soap || reply.Addressing() != addressing || reply.RelatesTo() != message.MessageID ||
				reply.Payload().Tag != "done" || reply.FaultCodes() != nil {
				t.Errorf("%+v: %v", message, reply)
			}
			message.Body = "<bad/>"
			fault := Post(t, backend.URL, message)
			if !slices.Equal(fault.FaultCodes(), codes) || fault.FaultReason() != "a < b" || fault.Find("//why") == nil {
				t.Errorf("%+v: %v", message, fault)
			}
		}
	}
}

func TestProxyDoesWhatItCounts(t *testing.T) {
	const sent = 200
	run := func() (lost []int) {
		backend := StartBackend(t, func(r Request) Reply { return r.Reply("<n>" + r.Text("//n") + "</n>") })
		loss := Lossy(7, 0.1)
		loss.MaxDelay = time.Millisecond
		proxy := StartProxy(t, backend.URL, loss)
		for n := range sent {
			response, err := Message{Body: fmt.Sprintf("<n>%d</n>", n)}.Post(t.Context(), proxy.URL)
			if err != nil {
				lost = append(lost, n)
			} else if response.Text("//n") != fmt.Sprint(n) {
				t.Fatalf("request %d got %v", n, response)
			}
		}
		proxy.pending.Wait()
		stats := proxy.Stats()
		if min(stats.DroppedRequests, stats.DroppedResponses, stats.RepeatedRequests, stats.DelayedRequests, stats.DelayedResponses) == 0 {
			t.Errorf("a kind of harm is missing: %+v", stats)
		}
		arrived := sent - stats.DroppedRequests + stats.RepeatedRequests
		if len(lost) != stats.DroppedRequests+stats.DroppedResponses || backend.Count() != arrived || len(proxy.Exchanges()) != arrived {
			t.Errorf("%d lost, %d arrived, %d recorded, but %+v", len(lost), backend.Count(), len(proxy.Exchanges()), stats)
		}
		if host := backend.Requests()[0].Host; "http://"+host != proxy.URL {
			t.Errorf("Host is %s, not that of %s", host, proxy.URL)
		}
		return lost
	}
	if diff := cmp.Diff(run(), run()); diff != "" {
		t.Errorf("one seed, two outcomes:\n%s", diff)
	}
}

func TestProxyHealsAndOutlivesItsUpstream(t *testing.T) {
	backend := NewBackend(t, nil)
	proxy := StartProxy(t, backend.URL, Loss{DropRequest: 1})
	proxy.Heal()
	if _, err := (Message{}).Post(t.Context(), proxy.URL); err == nil || proxy.Stats().UpstreamFailures != 1 {
		t.Errorf("with the upstream down: %v, %+v", err, proxy.Stats())
	}
	backend.Up()
	if response := Post(t, proxy.URL, Message{}); response.Status != http.StatusAccepted {
		t.Error(response)
	}
}

func TestProcessStopReturnsTheExitCode(t *testing.T) {
	sh := testenv.Program(t, "sh", "dash")
	p := StartProcess(t, exec.Command(sh, "-c", `trap 'echo bye >&2; exit 3' TERM; echo up; while :; do sleep 0.01; done`))
	p.WaitOutput("up")
	if code := p.Stop(); code != 3 || p.Stdout() != "up\n" || !strings.Contains(p.Output(), "bye") {
		t.Errorf("exit code %d, output %q", code, p.Output())
	}
}
