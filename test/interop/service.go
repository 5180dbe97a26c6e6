package interop

import (
	"cmp"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/soapgate/soapgate/test/harness"
)

// A Service is a third-party server of the contract. It answers a Quote with
// Offer, and prints each call that reaches the application.
type Service struct {
	Origin string // http://127.0.0.1:PORT, for a harness.Proxy
	URL    string // Origin + "/orders"

	process *harness.Process
}

// ServiceOptions say how a CXF service runs.
type ServiceOptions struct {
	Port Port   // default: Soap12
	RM   string // "1.1" or "1.0": demand WS-RM, exactly once and in order
	MTOM bool   // answer with MTOM
	WSDL string // in place of the contract, with its policy
	Keys string // as in Options
}

// unreachable is the address in a contract whose address is never to be used.
const unreachable = "http://127.0.0.1:1/orders"

// StartCXFService starts a CXF server, which serves its WSDL at URL + "?wsdl".
// It answers some Quotes with Refusal, and Attach with the bytes reversed.
func StartCXFService(t testing.TB, options ServiceOptions) *Service {
	t.Helper()
	if options.Port == "" {
		options.Port = Soap12
	}
	classpath := shared("cxf service", func() string {
		return buildCXF(t, Contract{Address: unreachable}.Write(t), "cxf/Service.java", "cxf/Keys.java")
	})
	s := newService(harness.Address(t))
	argv := java(t, classpath, "-Dkeys="+options.Keys, "Service", cmp.Or(options.WSDL, Contract{Address: s.URL, Only: options.Port, RM: options.RM}.Write(t)), string(options.Port), s.URL)
	if options.MTOM {
		argv = append(argv, "mtom")
	}
	return s.start(t, argv...)
}

// StartGSOAPService starts a gSOAP server that demands WS-RM "1.1" or "1.0", in
// either version of SOAP. It serves no WSDL.
func StartGSOAPService(t testing.TB, rm string) *Service {
	t.Helper()
	program := shared("gsoap service "+rm, func() string {
		return buildGSOAP(t, Contract{Address: unreachable, Only: Soap12, RM: rm}.Write(t), "service")
	})
	address := harness.Address(t)
	_, port, _ := net.SplitHostPort(address)
	return newService(address).start(t, program, port)
}

func newService(address string) *Service {
	return &Service{Origin: "http://" + address, URL: "http://" + address + "/orders"}
}

func (s *Service) start(t testing.TB, argv ...string) *Service {
	t.Helper()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = t.TempDir()
	s.process = harness.StartProcess(t, cmd)
	if line, err := s.process.NextLine(harness.Patience); err != nil || line != "listening" {
		t.Fatalf("the service did not start: %q, %v", line, err)
	}
	return s
}

// Calls returns what has reached the application so far, in order.
func (s *Service) Calls() []Call {
	var calls []Call
	for line := range strings.Lines(s.process.Stdout()) {
		line, whole := strings.CutSuffix(line, "\n")
		if fields := strings.Split(line, "\t"); whole && len(fields) == 3 {
			calls = append(calls, Call{Operation: fields[0], Number: fields[1], Note: fields[2]})
		}
	}
	return calls
}

// Wait waits for at least n calls, and returns all. It fails the test when none
// has arrived for the length of harness.Patience.
func (s *Service) Wait(t testing.TB, n int) []Call {
	t.Helper()
	for seen := len(s.Calls()); seen < n; seen = len(s.Calls()) {
		harness.Eventually(t, fmt.Sprintf("call %d of %d to reach the service", seen+1, n), func() bool { return len(s.Calls()) > seen })
	}
	return s.Calls()
}
