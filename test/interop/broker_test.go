package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/soapgate/soapgate/internal/testenv"
	"github.com/soapgate/soapgate/test/harness"
)

// example copies one of the manual's clients into a new folder.
func example(t *testing.T, name string) string {
	dir := workDir(t)
	writeFile(t, filepath.Join(dir, name), readFile(t, filepath.Join(harness.Root(), "examples/clients", name)))
	return dir
}

func TestGeneratedClientsUseTheBroker(t *testing.T) {
	Require(t)
	t.Parallel()
	const jaxws = "/usr/share/java/jaxws-rt.jar"
	for name, call := range map[string]func(t *testing.T, broker, consumer string) string{
		"zeep": func(t *testing.T, broker, consumer string) string {
			return run(t, example(t, "subscriber.py"), Zeep(t, "").argv[0], "subscriber.py", broker+"?wsdl", consumer)
		},
		"wsimport": func(t *testing.T, broker, consumer string) string {
			dir := example(t, "Subscriber.java")
			run(t, dir, "wsimport", "-extension", "-Xnocompile", "-p", "broker", "-d", ".", broker+"?wsdl")
			javac(t, dir, jaxws)
			return run(t, dir, java(t, ".:"+jaxws, "Subscriber", broker+"?wsdl", consumer)...)
		},
		"cxf": func(t *testing.T, broker, consumer string) string {
			dir, jars := example(t, "Subscriber.java"), mavenClasspath(t, "cxf")
			run(t, dir, java(t, jars, "org.apache.cxf.tools.wsdlto.WSDLToJava", "-p", "broker", "-d", ".", broker+"?wsdl")...)
			javac(t, dir, jars)
			return run(t, dir, java(t, ".:"+jars, "Subscriber", broker+"?wsdl", consumer)...)
		},
		"gsoap": func(t *testing.T, broker, consumer string) string {
			dir := workDir(t, "gsoap/subscriber.c")
			writeFile(t, filepath.Join(dir, "typemap.dat"), readFile(t, gsoapHome+"/WS/typemap.dat")+"\nb = \"urn:soapgate:broker:1\"\np = \"urn:soapgate:pull:1\"\n")
			run(t, dir, "wsdl2h", "-c", "-t", "typemap.dat", "-o", "broker.h", broker+"?wsdl")
			run(t, dir, "soapcpp2", "-c", "-C", "-L", "-x", "-I"+gsoapHome+"/import:"+gsoapHome, "broker.h")
			writeFile(t, filepath.Join(dir, "broker.nsmap"), readFile(t, filepath.Join(dir, "NotificationBrokerSoap12.nsmap")))
			run(t, dir, "gcc", "-DWITH_IPV6", "-DWITH_DOM", "-o", "subscriber", "subscriber.c", "soapC.c", "soapClient.c", "-lgsoap")
			return run(t, dir, "./subscriber", broker, consumer)
		},
		"the official WSDL": func(t *testing.T, broker, consumer string) string {
			dir := workDir(t, "jaxws/Official.java")
			bindOfficialWSDL(t, dir)
			run(t, dir, "wsimport", "-extension", "-Xnocompile", "-d", ".", "bindings.wsdl")
			javac(t, dir, jaxws)
			return run(t, dir, java(t, ".:"+jaxws, "Official", broker, consumer)...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			consumer := harness.StartBackend(t, nil)
			g := harness.Start(t, harness.Options{Config: fmt.Sprintf("callbacks: {allow: [%q]}\nnotification: {}", consumer.URL)})
			if got := call(t, g.URL+"/notification", consumer.URL); !regexp.MustCompile(`^\w+:recall/new brakes\nends 2099\n$`).MatchString(got) {
				t.Errorf("the client printed %q", got)
			}
			if got := consumer.Wait(1)[0].Events(); !slices.Equal(got, []string{"brakes"}) {
				t.Errorf("the consumer got %q", got)
			}
			if left := g.List("/api/v1/subscriptions"); len(left) != 1 || left[0].String("filter") != "{urn:example:recalls}recall/*" {
				t.Errorf("want only the push subscription to be left: %v", left)
			}
		})
	}
}

// bindOfficialWSDL copies the official files to dir, with relative locations,
// and writes a WSDL that binds their port types.
func bindOfficialWSDL(t *testing.T, dir string) {
	files, _ := filepath.Glob(filepath.Join(os.Getenv("SOAPGATE_TEST_SCHEMAS"), "wsn/*.*s*"))
	if len(files) == 0 {
		testenv.Missing(t, "SOAPGATE_TEST_SCHEMAS to name a folder with wsn/bw-2.wsdl")
	}
	remote := regexp.MustCompile(`(ocation=\s*")http://[^"]*/`)
	for _, file := range files {
		writeFile(t, filepath.Join(dir, filepath.Base(file)), remote.ReplaceAllString(readFile(t, file), "$1"))
	}
	var bindings, ports string
	for portType, operations := range map[string]string{
		"NotificationConsumer": "Notify", "NotificationProducer": "Subscribe GetCurrentMessage", "CreatePullPoint": "CreatePullPoint",
		"PullPoint": "GetMessages DestroyPullPoint Notify", "SubscriptionManager": "Renew Unsubscribe",
	} {
		bindings += `<binding name="` + portType + `" type="bw:` + portType + `"><soap:binding transport="http://schemas.xmlsoap.org/soap/http"/>`
		for operation := range strings.FieldsSeq(operations) {
			bindings += `<operation name="` + operation + `"><input><soap:body use="literal"/></input>`
			if operation != "Notify" {
				bindings += `<output><soap:body use="literal"/></output>`
			}
			bindings += "</operation>"
		}
		bindings += "</binding>"
		ports += `<port name="` + portType + `" binding="tns:` + portType + `"><soap:address location="` + unreachable + `"/></port>`
	}
	writeFile(t, filepath.Join(dir, "bindings.wsdl"), `<definitions xmlns="http://schemas.xmlsoap.org/wsdl/" xmlns:soap="http://schemas.xmlsoap.org/wsdl/soap/"
		xmlns:bw="http://docs.oasis-open.org/wsn/bw-2" xmlns:tns="urn:test:bindings" targetNamespace="urn:test:bindings">
		<import namespace="http://docs.oasis-open.org/wsn/bw-2" location="bw-2.wsdl"/>`+bindings+`<service name="Broker">`+ports+`</service></definitions>`)
}
