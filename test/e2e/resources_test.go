package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/soapgate/soapgate/internal/testenv"
	"github.com/soapgate/soapgate/test/harness"
)

// dialAndWrite opens a connection, which lasts as long as the test.
func dialAndWrite(t *testing.T, address, text string) *net.TCPConn {
	t.Helper()
	c, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	_ = c.SetDeadline(time.Now().Add(harness.Patience))
	if _, err := io.WriteString(c, text); err != nil {
		t.Fatal(err)
	}
	return c.(*net.TCPConn)
}

func requestHead(path string, length int) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: gateway\r\nContent-Type: application/soap+xml\r\nContent-Length: %d\r\n\r\n", path, length)
}

func readResponse(t *testing.T, c net.Conn) harness.Response {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(c), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	content := harness.Content{Header: response.Header, Body: string(body)}
	harness.Witness(t, content)
	return harness.Response{Status: response.StatusCode, Content: content}
}

func TestASlowOrStalledCallerIsCutOff(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, confirmOrder)
	g := harness.Start(t, harness.Options{Config: "limits: {read_timeout: 1s}\nroutes:" + routeTo("orders", backend)})
	silent, inHead := dialAndWrite(t, g.Address, ""), dialAndWrite(t, g.Address, "POST /orders HTTP/1.1\r\nHo")
	inBody, trickle := dialAndWrite(t, g.Address, requestHead("/orders", 5000)+"<"), dialAndWrite(t, g.Address, requestHead("/orders", 5000))
	go func() {
		for range 1000 {
			if _, err := io.WriteString(trickle, " "); err != nil {
				return
			}
			time.Sleep(100 * time.Millisecond)
		}
	}()
	wantConfirmed(t, g.Post("/orders", placeOrder("1")), "1")

	wantFaultOf(t, readResponse(t, inBody), http.StatusRequestTimeout, "Sender", "read_timeout")
	for name, c := range map[string]net.Conn{"silent": silent, "in the head": inHead, "in the body": inBody, "trickle": trickle} {
		if _, err := io.Copy(io.Discard, c); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%s: the connection is still open", name)
		}
	}
	wantArrivals(t, g, backend, "1")
}

func TestReadTimeoutSparesASteadyUploadAndASlowService(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, func(r harness.Request) harness.Reply {
		time.Sleep(2500 * time.Millisecond)
		return confirmOrder(r)
	})
	g := harness.Start(t, harness.Options{Config: "limits: {read_timeout: 2s}\nroutes:" + routeTo("orders", backend)})
	text := strings.Repeat("x", 25_000)
	body := placeOrder(text).Envelope()
	c := dialAndWrite(t, g.Address, requestHead("/orders", len(body)))
	for ; body != ""; time.Sleep(100 * time.Millisecond) {
		n, err := io.WriteString(c, body[:min(1000, len(body))])
		if err != nil {
			t.Fatal(err)
		}
		body = body[n:]
	}
	wantConfirmed(t, readResponse(t, c), text)
}

func TestATooLargeMessageIsRefusedByItsLength(t *testing.T) {
	begin(t)
	g := startOrders(t, "", harness.NewBackend(t, nil))
	wantFaultOf(t, readResponse(t, dialAndWrite(t, g.Address, requestHead("/orders", 1<<30))), 413, "Sender", "max_message_size")
}

func TestStalledLargeTransfersHoldUpNoOthers(t *testing.T) {
	testenv.Slow(t)
	begin(t)
	large := harness.Message{Body: placeBody(strings.Repeat("x", 12<<20))}
	envelope, small := large.Envelope(), harness.Message{Body: placeBody("1")}.Envelope()
	download := harness.StartBackend(t, func(harness.Request) harness.Reply {
		return harness.Reply{Header: headerOf("Content-Type", large.ContentType()), Body: envelope}
	})
	never, _ := holdUntilReleased(nil)
	upload, stuck := harness.StartBackend(t, nil), harness.StartBackend(t, never)
	// Two such messages do not fit in the gateway's memory together.
	config := "limits: {max_message_size: 16MiB, read_timeout: 1h}\nroutes:" + routeTo("upload", upload) + routeTo("download", download) +
		routeTo("stored", download, "assurance: at-least-once") + routeTo("stuck", stuck, "reply_wait: 1h", "retry: {timeout: 1h}")

	t.Run("a caller that stops sending", func(t *testing.T) {
		g := harness.Start(t, harness.Options{Config: config})
		dialAndWrite(t, g.Address, requestHead("/upload", len(envelope))+envelope[:len(envelope)-1])
		wantAccepted(t, harness.Post(t, g.URL+"/upload", large))
	})
	for _, path := range []string{"/download", "/stored"} {
		t.Run("a caller that stops reading "+path[1:], func(t *testing.T) {
			g := harness.Start(t, harness.Options{Config: config})
			c := dialAndWrite(t, g.Address, requestHead(path, len(small))+small)
			if _, err := c.Read(make([]byte, 1)); err != nil {
				t.Fatal(err)
			}
			wantEqual(t, "the other's reply", harness.PostRaw(t, g.URL+path, large.ContentType(), small).Body, envelope)
		})
	}
	t.Run("a service that does not answer", func(t *testing.T) {
		g := harness.Start(t, harness.Options{Config: config})
		dialAndWrite(t, g.Address, requestHead("/stuck", len(envelope))+envelope)
		stuck.Wait(1)
		wantAccepted(t, harness.Post(t, g.URL+"/upload", large))
	})
}

func TestManyLargeMessagesWaitTheirTurnInBoundedMemory(t *testing.T) {
	testenv.Slow(t)
	begin(t)
	const count, size = 40, 6 << 20
	envelope := harness.Message{Body: placeBody(strings.Repeat("x", size))}.Envelope()
	for _, level := range []string{"best-effort", "at-least-once"} {
		t.Run(level, func(t *testing.T) {
			arrived := make(chan int64, count)
			service := startPlainServer(t, func(w http.ResponseWriter, r *http.Request) {
				n, _ := io.Copy(io.Discard, r.Body)
				arrived <- n
				w.WriteHeader(http.StatusAccepted)
			})
			g := harness.Start(t, harness.Options{Config: `
				limits: {max_message_size: 8MiB}
				routes:
				  - {name: orders, path: /orders, assurance: ` + level + `, exchange: one-way, target: "` + service + `"}`})
			idle := peakMemory(t, g)
			var callers []net.Conn
			for range count {
				c := dialAndWrite(t, g.Address, requestHead("/orders", len(envelope)))
				go func() { _, _ = io.Copy(c, strings.NewReader(envelope)) }() // a failure shows in the response
				callers = append(callers, c)
			}
			for _, c := range callers {
				wantAccepted(t, readResponse(t, c))
			}
			harness.Eventually(t, "every message", func() bool { return len(arrived) == count })
			for range count {
				wantEqual(t, "the size", <-arrived, int64(len(envelope)))
			}
			grown := peakMemory(t, g) - idle
			t.Logf("%d MiB of messages took %d MiB", count*size>>20, grown>>20)
			if grown > count*size*2/3 && !harness.Race() {
				t.Error("that is too much")
			}
		})
	}
}

// peakMemory is the most that the gateway has had resident, where Linux tells.
func peakMemory(t *testing.T, g *harness.Gateway) int {
	t.Helper()
	if runtime.GOOS != "linux" {
		return 0
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", g.Process().PID()))
	found := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	if found == nil {
		t.Fatalf("no VmHWM in %s (%v)", status, err)
	}
	kib, _ := strconv.Atoi(string(found[1]))
	return kib << 10
}
