package e2e

import (
	"encoding/hex"
	"fmt"
	"testing"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/soapgate/soapgate/test/harness"
)

func TestATraceContinuesAcrossTheStoreAndARestart(t *testing.T) {
	begin(t)
	const trace = "0af7651916cd43dd8448eb211c80319c"
	collector, backend := harness.StartBackend(t, answerStatus(200)), harness.NewBackend(t, nil)
	g := harness.Start(t, harness.Options{Config: fmt.Sprintf("tracing: {endpoint: %q, sample_percent: 0}\nroutes:", collector.URL) +
		routeTo("orders", backend, "assurance: exactly-once", "exchange: one-way", "ordered: true")})
	m := placeOrder("traced")
	m.HTTPHeader = headerOf("Traceparent", "00-"+trace+"-b7ad6b7169203331-01")
	wantAccepted(t, g.Post("/orders", m))
	submitOrders(t, g.URL+"/orders", "not sampled")
	g.Stop()
	backend.Up()
	g.Start()
	arrived := wantArrivals(t, g, backend, "traced", "not sampled")[0]
	g.Stop()

	ids, parents := map[string]string{}, map[string]string{} // of the last span with each name
	for _, r := range collector.Requests() {
		wantEqual(t, "the path", r.URI, "/v1/traces")
		var export tracepb.TracesData
		if err := proto.Unmarshal([]byte(r.Body), &export); err != nil {
			t.Fatal(err)
		}
		for _, span := range export.ResourceSpans[0].ScopeSpans[0].Spans {
			wantEqual(t, "the trace", hex.EncodeToString(span.TraceId), trace)
			ids[span.Name], parents[span.Name] = hex.EncodeToString(span.SpanId), hex.EncodeToString(span.ParentSpanId)
		}
	}
	wantEqual(t, "the call's parent", parents["receive orders"], "b7ad6b7169203331")
	wantEqual(t, "the try's parent", parents["deliver route/orders"], ids["receive orders"])
	wantEqual(t, "the service's parent", arrived.Header.Get("Traceparent"), "00-"+trace+"-"+ids["deliver route/orders"]+"-01")
}
