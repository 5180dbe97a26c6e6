package interop

import (
	"fmt"
	"strings"
	"testing"

	"github.com/soapgate/soapgate/test/harness"
)

func TestClientsGenerateThemselvesAndCallThroughCamel(t *testing.T) {
	Require(t)
	t.Parallel()
	backend, front := harness.StartBackend(t, PlainService), "http://"+harness.Address(t)+"/esb/soap"
	gateway := harness.Start(t, harness.Options{
		Config: "public_url: " + front + fmt.Sprintf(clientRoutes, backend.URL), Files: Contract{Address: unreachable}.Files(t),
	})
	dir, jars := workDir(t, "camel/Bus.java"), mavenClasspath(t, "camel")
	javac(t, dir, jars)
	new(Service).start(t, java(t, dir+":"+jars, "Bus", front, gateway.URL)...)
	wsdl := front + "/at-least-once?wsdl"
	if served := harness.Get(t, wsdl).Body; strings.Contains(served, gateway.Address) {
		t.Fatalf("the WSDL leads past the ESB: %s", served)
	}
	var want []Call
	for _, stack := range []Stack{CXF, Zeep} {
		client := stack(t, wsdl).Start(t)
		for _, port := range []Port{Soap11, Soap12} {
			client.Open(t, wsdl, Options{Port: port, Addressing: true})
			must(t, client.Send(Workload(4, 2)))
			want = append(want, Workload(4, 2)...)
		}
	}
	wantCalls(t, withoutRepeats(t, backend.Requests()), want)
}
