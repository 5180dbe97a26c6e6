package e2e

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/soapgate/soapgate/test/harness"
)

// serveTLS starts a service that accepts every message.
func serveTLS(t *testing.T, config *tls.Config) string {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // A message that is not read whole does not count as delivered.
		w.WriteHeader(http.StatusAccepted)
	}))
	server.TLS, server.Config.ErrorLog = config, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL
}

func keyPair(t *testing.T, name string) tls.Certificate {
	files := harness.Keys(t, name)
	pair, err := tls.X509KeyPair([]byte(files[name+".crt"]), []byte(files[name+".key"]))
	if err != nil {
		t.Fatal(err)
	}
	return pair
}

// reissued returns a certificate for the key of pair, with the given names and no others, and its PEM.
func reissued(t *testing.T, pair tls.Certificate, names ...string) (tls.Certificate, string) {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "orders.internal"}, DNSNames: names, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, pair.Leaf.PublicKey, pair.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: pair.PrivateKey}, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func TestOldAndMisnamedServersNeedTheirKey(t *testing.T) {
	begin(t)
	files, good := harness.Keys(t, "service"), keyPair(t, "service")
	var misnamed, nameless tls.Certificate
	misnamed, files["misnamed.crt"] = reissued(t, good, "orders.internal")
	nameless, files["nameless.crt"] = reissued(t, good)
	behindOther := tls.Certificate{Certificate: [][]byte{good.Certificate[0], nameless.Certificate[0]}, PrivateKey: good.PrivateKey}
	with := func(c tls.Certificate) *tls.Config { return &tls.Config{Certificates: []tls.Certificate{c}} }
	rsaOnly, oldVersion := with(good), with(good)
	rsaOnly.MaxVersion, rsaOnly.CipherSuites = tls.VersionTLS12, []uint16{tls.TLS_RSA_WITH_AES_128_CBC_SHA}
	oldVersion.MinVersion, oldVersion.MaxVersion = tls.VersionTLS10, tls.VersionTLS10

	cases := []struct {
		server *tls.Config
		keys   string
		advice string // in the log if the call is to fail
	}{
		{with(misnamed), "ca: misnamed.crt", "tls.server_name"},
		{with(misnamed), "ca: misnamed.crt, server_name: orders.internal", ""},
		{with(nameless), "ca: nameless.crt", "tls.pin"},
		{with(nameless), "pin: nameless.crt", ""},
		{with(nameless), "pin: [service.crt, nameless.crt]", ""},
		{with(good), "pin: nameless.crt", "is not in tls.pin"},
		{with(behindOther), "pin: nameless.crt", "is not in tls.pin"},
		{rsaOnly, "ca: service.crt", "tls.legacy"},
		{rsaOnly, "ca: service.crt, legacy: true", ""},
		{oldVersion, "ca: service.crt", "tls.legacy allows"},
		{oldVersion, "ca: service.crt, legacy: true", ""},
		{with(misnamed), "legacy: true, server_name: orders.internal", "tls.ca"},
	}
	config := "routes:"
	for i, c := range cases {
		config += fmt.Sprintf("\n  - {name: r%d, path: /%[1]d, target: {url: %q, tls: {%s}}}", i, serveTLS(t, c.server), c.keys)
	}
	g := harness.Start(t, harness.Options{Config: config, Files: files})
	for i, c := range cases {
		before := len(g.Log())
		response := g.Post(fmt.Sprint("/", i), placeOrder("1"))
		if c.advice == "" {
			wantAccepted(t, response)
			continue
		}
		wantFaultOf(t, response, 503, "Receiver", "not processed")
		harness.Eventually(t, "the advice "+c.advice, func() bool { return strings.Contains(g.Log()[before:], c.advice) })
	}
}

func TestARefusedClientCertificateCostsNoMessage(t *testing.T) {
	begin(t)
	var trusted atomic.Bool
	service := serveTLS(t, &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{keyPair(t, "service")}, ClientAuth: tls.RequireAnyClientCert,
		VerifyConnection: func(tls.ConnectionState) error { return map[bool]error{false: io.EOF}[trusted.Load()] },
	})
	g := harness.Start(t, harness.Options{
		Files:  harness.Keys(t, "service", "gateway"),
		Config: bothRoutes(fmt.Sprintf("url: %q, tls: {ca: service.crt, certificate: gateway.crt, key: gateway.key}", service)),
	})
	sent := submitOrders(t, g.URL+"/stored", "1", "2", strings.Repeat("3", 1<<20))
	harness.Eventually(t, "some attempts", func() bool { return metricSum(t, g, "soapgate_tries_total") > 8 })
	trusted.Store(true)
	for _, m := range sent {
		waitForState(t, g, m, "delivered")
	}
}

func TestTheListenerTakesPKCS12(t *testing.T) {
	begin(t)
	pair := keyPair(t, "gateway")
	store, err := pkcs12.Modern.Encode(pair.PrivateKey, pair.Leaf, nil, "changeit")
	if err != nil {
		t.Fatal(err)
	}
	routes := "\nroutes:" + routeTo("orders", harness.StartBackend(t, confirmOrder))
	g := harness.Start(t, harness.Options{
		Files: map[string]string{"gateway.pfx": string(store)}, Config: "tls: {certificate: gateway.pfx, password: changeit}" + routes,
	})
	wantConfirmed(t, g.Post("/orders", placeOrder("1")), "1")
	g.Configure("tls: {certificate: gateway.pfx, password: other}" + routes)
	wantContains(t, "the error", g.Run("check").Stderr, "the password is wrong")
}
