package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/soapgate/soapgate/test/harness"
)

func reload(t *testing.T, g *harness.Gateway) {
	t.Helper()
	if response := g.Admin(http.MethodPost, "/api/v1/reload"); response.Status != http.StatusNoContent {
		t.Fatalf("reload: %v", response)
	}
}

func TestReloadsDropNoRequestAndKeepTheOrder(t *testing.T) {
	begin(t)
	harness.EachDatabase(t, func(t *testing.T, database string) {
		lane, service := harness.StartBackend(t, nil), harness.StartBackend(t, confirmOrder)
		routes := "routes:" + routeTo("lane", lane, "assurance: exactly-once", "exchange: one-way", "ordered: true") +
			routeTo("durable", service, "assurance: exactly-once") + routeTo("direct", service)
		g := harness.Start(t, harness.Options{Database: database, Config: routes})
		var sent []string
		for i := range 20 {
			text := strconv.Itoa(i)
			durable, direct := postAside(t, g.URL+"/durable", placeOrder(text)), postAside(t, g.URL+"/direct", placeOrder(text))
			sent = append(sent, text+"a", text+"b")
			submitOrders(t, g.URL+"/lane", sent[2*i:]...)
			reload(t, g)
			wantConfirmed(t, durable(), text)
			wantConfirmed(t, direct(), text)
		}
		wantArrivals(t, g, lane, sent...)
		wantEqual(t, "requests at the service", service.Count(), 40)

		g.Configure(routes + routeTo("new", service))
		g.Process().Signal(syscall.SIGHUP)
		harness.Eventually(t, "the new route", func() bool { return g.Post("/new", placeOrder("1")).Status == http.StatusOK })
	})
}

func TestABadFileLeavesTheOldConfigurationRunning(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, confirmOrder)
	g := startOrders(t, "", backend)
	good := "routes:" + routeTo("orders", backend)
	for config, reason := range map[string]string{
		"routes:" + routeTo("other", backend, "asurance: exactly-once"): `soapgate.yaml:2: unknown key "asurance"`,
		"routes:" + routeTo("other", backend, "wsdl: absent.wsdl"):      "absent.wsdl",
		"retention: {history: 1h}\n" + good:                             "needs a restart",
	} {
		g.Configure(config)
		wantEqual(t, "the status", g.Admin(http.MethodPost, "/api/v1/reload").Status, http.StatusUnprocessableEntity)
		result := g.Run("reload")
		wantContains(t, "the command's error", result.Stderr, reason)
		wantEqual(t, "it failed", result.ExitCode != 0, true)
		wantContains(t, "the record", g.List("/api/v1/actions")[0].String("subject"), reason)
		wantEqual(t, "the metric", metricSum(t, g, "soapgate_last_reload_successful"), 0)
		wantConfirmed(t, g.Post("/orders", placeOrder("1")), "1")
	}
	g.Configure(good)
	reload(t, g)
	wantEqual(t, "the metric", metricSum(t, g, "soapgate_last_reload_successful"), 1)
}

func TestAReloadReadsCertificatesAndPasswordsAgain(t *testing.T) {
	begin(t)
	backend, keys := harness.StartBackend(t, confirmOrder), harness.Keys(t, "gateway", "dealer")
	g := harness.Start(t, harness.Options{
		Files: map[string]string{"tls.crt": keys["gateway.crt"], "tls.key": keys["gateway.key"], "password": "old\n"},
		Config: "tls: {certificate: tls.crt, key: tls.key}\npartners: [{name: dealer, password_file: password}]\nroutes:" +
			routeTo("orders", backend, "security: {require: [password]}"),
	})
	status := func(password string) int {
		m := placeOrder("1")
		m.HTTPHeader = headerOf("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("dealer:"+password)))
		return g.Post("/orders", m).Status
	}
	presents := func(name string) bool {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM([]byte(keys[name]))
		c, err := tls.Dial("tcp", g.Address, &tls.Config{RootCAs: roots})
		return err == nil && c.Close() == nil
	}
	observe := func() string {
		return fmt.Sprint(status("old"), status("new"), presents("gateway.crt"), presents("dealer.crt"))
	}
	wantEqual(t, "before", observe(), "200 401 true false")
	g.WriteFile("tls.crt", keys["dealer.crt"])
	g.WriteFile("tls.key", keys["dealer.key"])
	g.WriteFile("password", "new\n")
	reload(t, g)
	wantEqual(t, "after", observe(), "401 200 false true")
	wantEqual(t, "the certificate's end is ahead", metricSum(t, g, "soapgate_certificate_expiry_timestamp_seconds") > float64(time.Now().Unix()), true)
}

func TestMessagesOfARemovedRouteStayVisibleAndAreAdopted(t *testing.T) {
	begin(t)
	keys := []string{"assurance: exactly-once", "exchange: one-way", "ordered: true", quickRetry}
	g, heir := startOrders(t, "", harness.NewBackend(t, nil), keys...), harness.StartBackend(t, nil)
	sent := submitOrders(t, g.URL+"/orders", "1", "2")
	g.Configure("routes:" + routeTo("heir", heir, keys...))
	reload(t, g)
	wantContains(t, "the queues", fmt.Sprint(g.List("/api/v1/queues")), "orphaned:true")
	wantEqual(t, "the backlog", metricSum(t, g, "soapgate_backlog", `queue="route/orders"`), 2)
	wantEqual(t, "it has an age", metricSum(t, g, "soapgate_oldest_age_seconds") > 0, true)
	waitForState(t, g, sent[1], "waiting")

	g.Configure("routes:" + routeTo("heir", heir, append(keys, "adopts: [orders]")...))
	reload(t, g)
	wantArrivals(t, g, heir, "1", "2")
}

func TestADrainingNodeIsNotReadyAndStillServes(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, nil)
	g := harness.Start(t, harness.Options{Config: "drain_delay: 1h\nroutes:" + routeTo("orders", backend, "assurance: exactly-once", "exchange: one-way")})
	g.Process().Signal(syscall.SIGTERM)
	harness.Eventually(t, "readiness to end", func() bool { return !g.Ready() })
	submitOrders(t, g.URL+"/orders", "1")
	wantArrivals(t, g, backend, "1")
}
