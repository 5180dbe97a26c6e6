package interop

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/soapgate/soapgate/test/harness"
)

// These tests leave the gateway out. When one of the others fails, they tell
// whether a driver or the gateway is at fault.

func TestPeersCallAPlainService(t *testing.T) {
	Require(t)
	for _, c := range clients() {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			backend := harness.StartBackend(t, PlainService)
			wsdl := Contract{Address: backend.URL}.Serve(t)
			client := c.stack(t, wsdl).Start(t)
			for _, port := range []Port{Soap11, Soap12} {
				for _, addressing := range c.addressing {
					before := backend.Count()
					client.Open(t, wsdl, Options{Port: port, Addressing: addressing})
					want := converse(t, client, "A", true)
					must(t, client.Close())
					got := backend.Wait(before + len(want))[before:]
					wantCalls(t, callsOf(got), want)
					for _, r := range got {
						hasID := addressing && !(c.anonymousOneWay && CallOf(r).Operation == "Place")
						if r.SOAP() != port.Envelope() || (r.MessageID() != "") != hasID {
							t.Errorf("on %s, with addressing %v, it sent %s", port, addressing, r.Body)
						}
					}
				}
			}
		})
	}
}

// mended stands in front of a service and makes up for what CXF's and gSOAP's
// destinations lack, so that a client can get through any loss:
//   - They never repeat a reply, so one that is lost on the HTTP response stays lost.
//   - CXF holds an early message's connection until the gap is filled, which
//     blocks the very thread that would fill it. This answers 202 meanwhile.
//   - CXF writes None beside the ranges of an acknowledgement, and Metro believes it.
func mended(t *testing.T, service *Service) string {
	type result struct {
		done  chan struct{}
		reply harness.Reply
	}
	var results sync.Map // by MessageID
	return harness.StartBackend(t, func(r harness.Request) harness.Reply {
		key := cmp.Or(r.MessageID(), harness.NewMessageID())
		value, known := results.LoadOrStore(key, &result{done: make(chan struct{})})
		first := value.(*result)
		if !known {
			go func() {
				defer close(first.done)
				response, err := r.Forward(t.Context(), service.URL)
				if response.Find("//AcknowledgementRange") != nil {
					response.Body = strings.ReplaceAll(response.Body, "<wsrm:None/>", "")
				}
				first.reply = harness.Reply{
					Status: response.Status, Body: response.Body, HangUp: err != nil,
					Header: http.Header{"Content-Type": response.Header["Content-Type"]},
				}
			}()
		}
		var patience <-chan time.Time
		if r.Find("/Envelope/Header/Sequence") != nil {
			patience = time.After(100 * time.Millisecond)
		}
		select {
		case <-first.done:
			return first.reply
		case <-patience:
			return harness.Reply{}
		}
	}).URL
}

func TestPeersKeepASequenceOverALossyLink(t *testing.T) {
	Require(t)
	for _, c := range []struct {
		name      string
		stack     Stack
		rm        string
		decoupled bool
	}{
		{name: "gsoap", stack: GSOAP, rm: "1.1"},
		{name: "cxf", stack: CXF, rm: "1.1"},
		{name: "cxf decoupled", stack: CXF, rm: "1.1", decoupled: true},
		{name: "cxf 2005", stack: CXF, rm: "1.0"},
		{name: "metro", stack: Metro, rm: "1.1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			var service *Service
			if c.name == "gsoap" {
				service = StartGSOAPService(t)
			} else {
				service = StartCXFService(t, ServiceOptions{RM: c.rm})
			}
			if plain := harness.Post(t, service.URL, Call{"Quote", "0", note}.Message()); plain.FaultCodes() == nil {
				t.Errorf("the service does not demand WS-RM: %v", plain)
			}
			options, upstream := Options{Reliable: true}, mended(t, service)
			if c.decoupled {
				options.ReplyTo, upstream = "http://"+harness.Address(t)+"/replies", service.Origin
			}
			loss := harness.Lossy(1, 0.05)
			if os.Getenv("NOLOSS") != "" {
				loss = harness.Loss{}
			}
			link := harness.StartProxy(t, upstream, loss)
			t.Cleanup(func() {
				f, _ := os.Create("/tmp/wire-" + c.name)
				for _, e := range link.Exchanges() {
					fmt.Fprintf(f, "> %v %v %s\n< %d %s\n", e.Repeat, e.Dropped, e.Request.Body, e.Response.Status, e.Response.Body)
				}
			})
			wsdl := Contract{Address: link.URL + "/orders", RM: c.rm}.Serve(t)

			client, calls := c.stack(t, wsdl).Start(t), Workload(80, 40)
			client.Open(t, wsdl, options)
			must(t, client.Send(calls))
			must(t, client.Close())
			wantCalls(t, service.Wait(t, len(calls)), calls)
			wantHarm(t, link, loss)
			wantAction(t, link, c.rm, "TerminateSequence")
		})
	}
}
