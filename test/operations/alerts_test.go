package operations

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/soapgate/soapgate/internal/testenv"
	"github.com/soapgate/soapgate/test/harness"
)

func TestARemovedJMSConsumerRaisesNoAlert(t *testing.T) {
	t.Parallel()
	backend, broker := harness.StartBackend(t, nil), harness.Address(t)
	consuming := func(queue string) string {
		return fmt.Sprintf("routes: [{name: orders, path: /orders, assurance: exactly-once, target: %q}]\n"+
			"jms: [{name: bus, url: 'amqp://%s', consume: [{destination: 'queue://%s', route: orders}]}]", backend.URL, broker, queue)
	}
	g := harness.Start(t, harness.Options{Config: consuming("old")})
	g.Configure(consuming("new"))
	if result := g.Run("reload"); result.ExitCode != 0 {
		t.Fatal(result)
	}
	got := regexp.MustCompile(`(?m)^soapgate_jms_consumers.*`).FindAllString(harness.Get(t, g.AdminURL+"/metrics").Body, -1)
	if len(got) != 1 || !strings.Contains(got[0], "queue://new") {
		t.Errorf("the series are %q, want only that of the new destination", got)
	}
}

func TestAlertsAndDashboardUseRealMetrics(t *testing.T) {
	t.Parallel()
	promtool, backend := testenv.Program(t, "promtool", "prometheus"), harness.StartBackend(t, nil)
	g := harness.Start(t, harness.Options{Files: harness.Keys(t, "gateway"), Config: fmt.Sprintf("tls: {certificate: gateway.crt, key: gateway.key}\n"+
		"routes: [{name: orders, path: /orders, assurance: exactly-once, archive: {bodies: 1d}, target: %q}]\n"+
		"jms: [{name: bus, url: 'amqp://%s', consume: [{destination: 'queue://q', route: orders}]}]", backend.URL, harness.Address(t))})
	post(t, g, "/orders", order("1"))
	metrics := harness.Get(t, g.AdminURL+"/metrics").Body
	g.WriteFile("metrics", metrics)
	run(t, g.Dir, "sh", "-c", promtool+" check metrics <metrics")

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal([]byte(read(t, harness.Root(), "deploy/dashboard.json")), &dashboard))
	rules := read(t, harness.Root(), "deploy/alerts.yaml")
	for i, panel := range dashboard.Panels {
		rules += fmt.Sprintf("      - {record: panel%d, expr: %q}\n", i, strings.ReplaceAll(panel.Targets[0].Expr, "$__rate_interval", "1m"))
	}
	g.WriteFile("rules.yaml", rules)
	run(t, g.Dir, promtool, "check", "rules", "rules.yaml")
	for _, name := range regexp.MustCompile(`soapgate_\w+`).FindAllString(rules, -1) {
		if !regexp.MustCompile(`(?m)^` + name + `[ {]`).MatchString(metrics) {
			t.Errorf("there is no metric %s", name)
		}
	}
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(rules, -1) {
		wantContains(t, "docs/operations.md", read(t, harness.Root(), "docs/operations.md"), "| `"+alert[1]+"` |")
	}
}
