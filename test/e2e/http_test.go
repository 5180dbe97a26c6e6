package e2e

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/soapgate/soapgate/test/harness"
)

// startPlainServer is a back end that records nothing. It returns its URL.
func startPlainServer(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func callersHeaders() http.Header {
	return headerOf("X-Request-Id", "r1", "X-Request-Id", "r2", "Authorization", "Basic dTpw", "Cookie", "a=b",
		"Soapgate-Partner", "dealer", "Soapgate_Partner", "dealer", "Connection", "X-Hop", "X-Hop", "1")
}

func wantNoGatewayOrHopHeaders(t *testing.T, header http.Header) {
	t.Helper()
	for _, name := range []string{"Soapgate-Partner", "Soapgate_Partner", "X-Hop"} {
		wantEqual(t, name, header.Get(name), "")
	}
}

func TestBestEffortForwardsARequestUntouchedWithItsQueryAndHeaders(t *testing.T) {
	begin(t)
	const envelope = "<?xml version='1.0'?>\r\n<!-- saved --><e:Envelope  xmlns:e='" + harness.SOAP12 + "'>\r\n" +
		"<e:Header><t:T xmlns:t='urn:t' >&#65;</t:T></e:Header><e:Body><Place><![CDATA[<1>]]></Place></e:Body></e:Envelope>\n"
	backend := harness.StartBackend(t, func(r harness.Request) harness.Reply {
		return harness.Reply{Header: headerOf("Content-Type", "application/soap+xml", "Set-Cookie", "session=1"), Body: r.Body}
	})
	g := startOrders(t, "", backend)
	request, err := http.NewRequest(http.MethodPost, g.URL+"/orders?plant=7&x=%20", strings.NewReader(envelope))
	if err != nil {
		t.Fatal(err)
	}
	request.Header = callersHeaders()
	request.Header.Set("Content-Type", "application/soap+xml")
	response := harness.Do(t, request)
	wantEqual(t, "the reply", response.Body, envelope)
	wantEqual(t, "Set-Cookie", response.Header.Get("Set-Cookie"), "session=1")

	got := lastRequest(t, backend)
	wantEqual(t, "the request", got.Body, envelope)
	wantEqual(t, "the URI", got.URI, "/service?plant=7&x=%20")
	wantEqual(t, "Host", "http://"+got.Host, backend.URL)
	wantEqual(t, "Authorization", got.Header.Get("Authorization"), "Basic dTpw")
	wantEqual(t, "X-Request-Id", strings.Join(got.Header.Values("X-Request-Id"), " "), "r1 r2")
	wantNoGatewayOrHopHeaders(t, got.Header)
}

func TestADurableRouteForwardsOnlyForwardHeaders(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, confirmOrder)
	g := startOrders(t, "", backend, "assurance: at-least-once", "forward_headers: [x-request-id]")
	m := placeOrder("1")
	m.HTTPHeader = callersHeaders()
	wantConfirmed(t, g.Post("/orders", m), "1")
	got := lastRequest(t, backend).Header
	wantEqual(t, "X-Request-Id", strings.Join(got.Values("X-Request-Id"), " "), "r1 r2")
	wantEqual(t, "the credentials", got.Get("Authorization")+got.Get("Cookie"), "")
	wantNoGatewayOrHopHeaders(t, got)
}

func TestADurableRoutePassesOnLatin1InEveryAttempt(t *testing.T) {
	begin(t)
	harness.EachDatabase(t, func(t *testing.T, database string) {
		backend := harness.StartBackend(t, func(r harness.Request) harness.Reply {
			return harness.Reply{Status: []int{http.StatusAccepted, http.StatusServiceUnavailable}[r.Number%2]}
		})
		g := harness.Start(t, harness.Options{Database: database, Config: fmt.Sprintf(
			"routes: [{name: a, path: /a/**, exchange: one-way, assurance: at-least-once, forward_headers: [x-name], %s, target: %q}]",
			quickRetry, backend.URL)})
		envelope := harness.Message{SOAP: harness.SOAP11, Body: placeBody("1")}.Envelope()
		for i, sent := range [][3]string{{"/M%FCller", "b", `"c"`}, {"/a", "M\xfcller", `"c"`}, {"/a", "b", "\"M\xfcller\""}} {
			wantAccepted(t, postBytes(t, g.URL+"/a"+sent[0], envelope, "Content-Type", "text/xml", "X-Name", sent[1], "SOAPAction", sent[2]))
			for _, r := range backend.Wait(2*i + 2)[2*i:] {
				wantEqual(t, "the path, header and action", [3]string{r.URI, r.Header.Get("X-Name"), r.Header.Get("SOAPAction")}, sent)
			}
		}
	})
}

func TestADurableRouteRefusesAPasswordThatItWouldHaveToStore(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, confirmOrder)
	g := harness.Start(t, harness.Options{Config: "routes:" + routeTo("direct", backend) + routeTo("durable", backend, "assurance: at-least-once")})
	m := placeOrder("1")
	m.Headers = `<Security xmlns="http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd">` +
		`<UsernameToken><Username>dealer</Username><Password>secret</Password></UsernameToken></Security>`
	wantFaultOf(t, g.Post("/durable", m), 400, "Sender", "Password")
	wantConfirmed(t, g.Post("/direct", m), "1")
	wantEqual(t, "the password", wantArrivals(t, g, backend, "1")[0].Text("//Password"), "secret")
}

func TestSOAPActionIsSpeltForCaseSensitivePeers(t *testing.T) {
	begin(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	eachPath(t, "", &harness.Backend{URL: "http://" + listener.Addr().String()}, func(t *testing.T, url string) {
		answer := postAside(t, url, harness.Message{SOAP: harness.SOAP11, Action: placeAction, Body: placeBody("1")})
		_ = listener.(*net.TCPListener).SetDeadline(time.Now().Add(harness.Patience))
		c, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		var wire strings.Builder
		request, err := http.ReadRequest(bufio.NewReader(io.TeeReader(c, &wire)))
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.Copy(io.Discard, request.Body)
		_, _ = io.WriteString(c, "HTTP/1.0 202 Accepted\r\nContent-Length: 0\r\n\r\n")
		wantAccepted(t, answer())
		wantContains(t, "the request", wire.String(), "\r\nSOAPAction: \""+placeAction+"\"\r\n")
	})
}

// loopbackCertificate is self-signed, for a server or a client.
func loopbackCertificate(t *testing.T) (_ tls.Certificate, certificatePEM, keyPEM string) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key},
		string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

func TestCallersAreServedOverTLS(t *testing.T) {
	begin(t)
	backend, files := harness.StartBackend(t, confirmOrder), contractFiles("http://backend.example/")
	var known tls.Certificate
	_, files["tls.crt"], files["tls.key"] = loopbackCertificate(t)
	known, files["partners.crt"], _ = loopbackCertificate(t)
	unknown, _, _ := loopbackCertificate(t)
	g := harness.Start(t, harness.Options{Files: files,
		Config: "tls: {certificate: tls.crt, key: tls.key, client_ca: partners.crt}\nroutes:" + routeTo("orders", backend, "wsdl: orders.wsdl")})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(files["tls.crt"]))
	call := func(own tls.Certificate, method, query string) (harness.Response, error) {
		client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{
			RootCAs: roots, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own, nil },
		}}}
		request, err := placeOrder("1").Request(t.Context(), g.URL+"/orders"+query)
		if err != nil {
			t.Fatal(err)
		}
		request.Method = method
		response, err := client.Do(request)
		if err != nil {
			return harness.Response{}, err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return harness.Response{Status: response.StatusCode, Content: harness.Content{Header: response.Header, Body: string(body)}}, err
	}

	for _, own := range []tls.Certificate{{}, known} {
		response, err := call(own, http.MethodPost, "")
		if err != nil {
			t.Fatal(err)
		}
		wantConfirmed(t, response, "1")
	}
	if response, err := call(unknown, http.MethodPost, ""); err == nil {
		t.Errorf("a certificate from another authority got %v", response)
	}
	contract, err := call(known, http.MethodGet, "?wsdl")
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, "the address", serviceAddress(t, contract), "https://"+g.Address+"/orders")
}

func TestAnHTTPSTargetMustHaveATrustedCertificate(t *testing.T) {
	begin(t)
	certificate, trusted, _ := loopbackCertificate(t)
	other, _, _ := loopbackCertificate(t)
	config := "routes:"
	for name, own := range map[string]tls.Certificate{"trusted": certificate, "other": other} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) }))
		server.TLS = &tls.Config{Certificates: []tls.Certificate{own}}
		server.StartTLS()
		t.Cleanup(server.Close)
		config += routeTo(name, &harness.Backend{URL: server.URL})
	}
	g := harness.Start(t, harness.Options{Config: config, Files: map[string]string{"roots.crt": trusted}, Env: []string{"SSL_CERT_FILE=roots.crt"}})
	wantFaultOf(t, g.Post("/other", placeOrder("1")), 503, "EndpointUnavailable", "not processed")
	g.Process().WaitOutput("certificate")
	if runtime.GOOS == "linux" { // others take their roots from the system alone
		wantAccepted(t, g.Post("/trusted", placeOrder("1")))
	}
}
