package sender

import (
	"bufio"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/soapgate/soapgate/internal/spool"
)

const (
	accepted = "HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n"
	teapot   = "HTTP/1.1 418 Teapot\r\nContent-Length: 0\r\n\r\n"
)

// scripted is a server whose bytes a test writes itself.
type scripted struct {
	url                   string
	sender                *Sender
	connections, requests atomic.Int64
}

// eachScheme runs a test over http and https. answer is called for each request, once its headers are read.
func eachScheme(t *testing.T, answer func(conn net.Conn, r *http.Request), test func(*testing.T, *scripted)) {
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = listener.Close() })
			var options Options
			if scheme == "https" {
				model := serve(t, nil, &tls.Config{})
				config := &tls.Config{Certificates: model.TLS.Certificates, DynamicRecordSizingDisabled: true}
				listener, options.TLS = tls.NewListener(listener, config), trusting(model)
			}
			s := &scripted{url: scheme + "://" + listener.Addr().String(), sender: newSender(t, options)}
			go func() {
				for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
					s.connections.Add(1)
					go func() {
						defer conn.Close()
						reader := bufio.NewReader(conn)
						for r, err := http.ReadRequest(reader); err == nil; r, err = http.ReadRequest(reader) {
							s.requests.Add(1)
							answer(conn, r)
						}
					}()
				}
			}()
			test(t, s)
		})
	}
}

func answering(text string) func(net.Conn, *http.Request) {
	return func(conn net.Conn, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(conn, text)
	}
}

func TestAConnectionIsKeptOnlyAfterAnExactResponse(t *testing.T) {
	sized := func(n int) string {
		return fmt.Sprintf("HTTP/1.1 202 Accepted\r\nContent-Length: %d\r\n\r\n%s", n, strings.Repeat(" ", n))
	}
	for name, c := range map[string]struct {
		response    string
		connections int64
	}{
		"empty":                          {accepted, 1},
		"with a length":                  {sized(100_000), 1},
		"chunked, with a trailer":        {"HTTP/1.1 202 Accepted\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n \r\n0\r\nA: b\r\n\r\n", 1},
		"after interim responses":        {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 102 Processing\r\n\r\n" + accepted, 1},
		"Connection: close":              {"HTTP/1.1 202 Accepted\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", 4},
		"HTTP/1.0":                       {"HTTP/1.0 202 Accepted\r\nContent-Length: 0\r\n\r\n", 4},
		"followed by a second":           {accepted + teapot, 4},
		"long, and followed by a second": {sized(12_000) + teapot, 4},
		"a success over the limit":       {sized(2 << 20), 1}, // It is discarded to its end.
		"a refusal over the limit":       {strings.Replace(sized(2<<20), "202 Accepted", "503 Busy", 1), 4},
	} {
		t.Run(name, func(t *testing.T) {
			want := http.StatusAccepted
			if strings.HasPrefix(c.response, "HTTP/1.1 503") {
				want = http.StatusServiceUnavailable
			}
			eachScheme(t, answering(c.response), func(t *testing.T, s *scripted) {
				for _, size := range []int{10, 10, 200_000, 10} {
					response, err := post(t.Context(), s.sender, s.url, strings.Repeat("x", size))
					if err != nil || response.Status != want {
						t.Fatalf("got %+v and %v", response, err)
					}
				}
				if s.connections.Load() != c.connections || s.requests.Load() != 4 {
					t.Errorf("%d requests came on %d connections, want 4 on %d", s.requests.Load(), s.connections.Load(), c.connections)
				}
			})
		})
	}
}

func TestAConnectionThatTheServerHasClosedIsNotUsed(t *testing.T) {
	answered := make(chan net.Conn, 1)
	eachScheme(t, func(conn net.Conn, r *http.Request) {
		answering(accepted)(conn, r)
		answered <- conn
	}, func(t *testing.T, s *scripted) {
		for range 3 {
			wantStatus(t, s.sender, s.url, http.StatusAccepted)
			_ = (<-answered).Close() // On loopback, the client's socket knows of this at once.
		}
	})
}

func TestARequestOnAKeptConnectionIsNeverRepeated(t *testing.T) {
	eachScheme(t, func(conn net.Conn, r *http.Request) {
		if r.Header.Get("Idempotency-Key") == "" {
			answering(accepted)(conn, r)
		} else {
			_ = conn.Close()
		}
	}, func(t *testing.T, s *scripted) {
		wantStatus(t, s.sender, s.url, http.StatusAccepted)
		_, err := post(t.Context(), s.sender, s.url, "hello", "Idempotency-Key", "1")
		if err == nil || errors.Is(err, ErrNoConnection) || s.requests.Load() != 2 {
			t.Errorf("after %d requests, the error is %v; want the second in doubt", s.requests.Load(), err)
		}
	})
}

func TestEndlessResponseHeadersAreCutOff(t *testing.T) {
	for _, piece := range []string{"HTTP/1.1 102 Processing\r\n\r\n", "Name: value\r\n"} {
		eachScheme(t, func(conn net.Conn, _ *http.Request) {
			_, err := io.WriteString(conn, "HTTP/1.1 100 Continue\r\n\r\n"+strings.Repeat("HTTP/1.1 200 OK\r\n", strings.Count(piece, ":")))
			for err == nil {
				_, err = io.WriteString(conn, strings.Repeat(piece, 100))
			}
		}, func(t *testing.T, s *scripted) {
			if _, err := post(t.Context(), s.sender, s.url, "hello"); err == nil || !strings.Contains(err.Error(), "headers are longer than") {
				t.Errorf("the error is %v", err)
			}
		})
	}
}

func TestALimitEndsEachStageOfAnExchangeAndIsNamed(t *testing.T) {
	for name, c := range map[string]struct {
		size     int
		response string
	}{
		"writing": {32 << 20, ""},
		"waiting": {10, ""},
		"reading": {10, "HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n<"},
	} {
		t.Run(name, func(t *testing.T) {
			eachScheme(t, func(conn net.Conn, _ *http.Request) {
				_, _ = io.WriteString(conn, c.response)
				<-t.Context().Done()
			}, func(t *testing.T, s *scripted) {
				// On a busy machine the limit may end before there is a connection, and a longer one is then tried.
				limit, err := 150*time.Millisecond, ErrNoConnection
				for errors.Is(err, ErrNoConnection) && limit < 2*time.Second {
					limit *= 2
					ctx, cancel := WithLimit(t.Context(), "reply_wait", limit)
					_, err = post(ctx, s.sender, s.url, strings.Repeat("x", c.size))
					cancel()
				}
				if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), fmt.Sprintf("within %v (reply_wait)", limit)) {
					t.Errorf("the error is %v", err)
				}
			})
		})
	}
}

func TestAServerMayAnswerALargeMessageWithoutReadingIt(t *testing.T) {
	eachScheme(t, func(conn net.Conn, _ *http.Request) {
		_, _ = io.WriteString(conn, teapot)
		<-t.Context().Done()
	}, func(t *testing.T, s *scripted) {
		for range 2 {
			response, err := post(t.Context(), s.sender, s.url, strings.Repeat("x", 32<<20))
			if err != nil || response.Status != http.StatusTeapot {
				t.Fatalf("got %+v and %v", response, err)
			}
		}
	})
}

func TestAServerMayAcceptALargeMessageBeforeItReadsIt(t *testing.T) {
	read := make(chan error, 1)
	eachScheme(t, func(conn net.Conn, r *http.Request) {
		_, _ = io.WriteString(conn, accepted)
		time.Sleep(4 * writerGrace) // This stands for a slow link.
		_, err := io.Copy(io.Discard, r.Body)
		read <- err
	}, func(t *testing.T, s *scripted) {
		response, err := post(t.Context(), s.sender, s.url, strings.Repeat("x", 16<<20))
		if cut := <-read; cut != nil || err != nil || response.Status != http.StatusAccepted {
			t.Errorf("got %+v and %v, and the server's read ended with %v", response, err, cut)
		}
	})
}

func TestASuccessForAMessageThatWasNotTakenWholeIsInDoubt(t *testing.T) {
	eachScheme(t, func(conn net.Conn, _ *http.Request) {
		_, _ = io.WriteString(conn, accepted)
		<-t.Context().Done()
	}, func(t *testing.T, s *scripted) {
		senders := map[string]*Sender{"direct": s.sender}
		if strings.HasPrefix(s.url, "http:") { // The server stands in for a proxy, which net/http's client calls.
			senders["through a proxy"] = newSender(t, Options{Proxy: through(s.url)})
		}
		for name, sender := range senders {
			sender.Timeout = 500 * time.Millisecond
			response, err := post(t.Context(), sender, s.url, strings.Repeat("x", 32<<20))
			if err == nil || errors.Is(err, ErrNoConnection) {
				t.Errorf("%s: got %+v and %v", name, response, err)
			}
		}
	})
}

// failingWrites is a connection that takes only the first write, which has a request's headers.
type failingWrites struct {
	net.Conn
	writes int
}

func (c *failingWrites) Write(p []byte) (int, error) {
	if c.writes++; c.writes > 1 {
		return 0, errors.New("no route to host")
	}
	return c.Conn.Write(p)
}

func TestASuccessIsInDoubtIfTheLastWriteFails(t *testing.T) {
	for _, answer := range []string{
		accepted, "HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n ",
		"HTTP/1.1 200 OK\r\nContent-Encoding: deflate\r\nContent-Length: 1\r\n\r\n ", // The gateway cannot use these two.
		"HTTP/1.1 200 OK\r\nContent-Length: 2000000\r\n\r\n" + strings.Repeat(" ", 2000000),
	} {
		sender := newSender(t, Options{Dial: func(context.Context, string, string) (net.Conn, error) {
			client, server := net.Pipe()
			go func() { _, _ = io.Copy(io.Discard, server) }()
			go func() { _, _ = io.WriteString(server, answer) }()
			return &failingWrites{Conn: client}, nil
		}})
		response, err := post(t.Context(), sender, "http://127.0.0.1:1/", strings.Repeat("x", 80<<10))
		if !errors.Is(err, errCutShort) || errors.Is(err, ErrNoConnection) {
			t.Errorf("%.80q: got %+v and %v", answer, response, err)
		}
	}
}

func TestAnEarlySuccessThatCannotBeUsedDoesNotResetTheConnection(t *testing.T) {
	sized := func(encoding, body string) string {
		return fmt.Sprintf("Content-Encoding: %s\r\nContent-Length: %d\r\n\r\n%s", encoding, len(body), body)
	}
	large := strings.Repeat(" ", 3<<20)
	var packed strings.Builder
	packer := gzip.NewWriter(&packed)
	_, _ = io.WriteString(packer, large+strings.Repeat(large, 20))
	_ = packer.Close()
	for name, c := range map[string]struct {
		rest string
		want error
	}{
		"unknown encoding":      {sized("deflate", large[:20000]), ErrEncoding},
		"too large":             {sized("identity", large), spool.ErrTooLarge},
		"too large in chunks":   {fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", len(large), large), spool.ErrTooLarge},
		"too large if inflated": {sized("gzip", packed.String()), spool.ErrTooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			answered, read := make(chan struct{}), make(chan error, 1)
			eachScheme(t, func(conn net.Conn, r *http.Request) {
				_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n"+c.rest)
				select {
				case <-answered:
				case <-time.After(time.Second): // On this system, the request does not fit in the connection's buffers.
				}
				_, err := io.Copy(io.Discard, r.Body)
				read <- err
			}, func(t *testing.T, s *scripted) {
				response, err := post(t.Context(), s.sender, s.url, strings.Repeat("x", 1<<20))
				if err != nil || !errors.Is(response.Unreadable, c.want) {
					t.Errorf("got %+v and %v", response, err)
				}
				select {
				case answered <- struct{}{}:
					err = <-read
				case err = <-read:
				}
				if err != nil {
					t.Errorf("the service's read ended with %v", err)
				}
			})
		})
	}
}

func TestASuccessThatNeverEndsIsInDoubt(t *testing.T) {
	eachScheme(t, func(conn net.Conn, _ *http.Request) {
		_, err := io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 999999999999\r\n\r\n")
		for more := make([]byte, 64<<10); err == nil; {
			_, err = conn.Write(more)
		}
	}, func(t *testing.T, s *scripted) {
		// The limit is doubled until it is long enough for the response to begin.
		var err error
		for s.sender.Timeout = 100 * time.Millisecond; s.sender.Timeout < 20*time.Second; s.sender.Timeout *= 2 {
			if _, err = post(t.Context(), s.sender, s.url, "x"); err == nil || strings.Contains(err.Error(), "HTTP 200") {
				break
			}
		}
		if err == nil || errors.Is(err, ErrNoConnection) ||
			!strings.Contains(err.Error(), spool.ErrTooLarge.Error()) || !strings.Contains(err.Error(), "retry.timeout") {
			t.Errorf("got %v", err)
		}
	})
}

func TestASpaceInAQueryIsEscaped(t *testing.T) {
	queries := make(chan string, 1)
	eachScheme(t, func(conn net.Conn, r *http.Request) {
		queries <- r.URL.RawQuery
		answering(accepted)(conn, r)
	}, func(t *testing.T, s *scripted) {
		if _, err := post(t.Context(), s.sender, s.url+"/reply?name=a b", "hello"); err != nil {
			t.Fatal(err)
		}
		if query := <-queries; query != "name=a%20b" {
			t.Errorf("the query is %q", query)
		}
	})
}

func TestABodyThatCannotBeReadIsNamed(t *testing.T) {
	eachScheme(t, func(_ net.Conn, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }, func(t *testing.T, s *scripted) {
		broken := errors.New("the spool file cannot be read")
		r := &http.Request{Method: http.MethodPost, URL: parseURL(s.url), ContentLength: 100, Body: io.NopCloser(iotest.ErrReader(broken))}
		if _, err := s.sender.transport.RoundTrip(r.WithContext(t.Context())); !errors.Is(err, broken) {
			t.Errorf("the error is %v", err)
		}
	})
}

func TestAHeaderThatHTTPCannotCarryIsNotSent(t *testing.T) {
	eachScheme(t, answering(accepted), func(t *testing.T, s *scripted) {
		_ = wantError(t, s.sender, s.url, ErrNoConnection, "X-Note", "X-Note", "a\r\nInjected: b")
		if s.connections.Load() != 0 {
			t.Error("the server was called")
		}
	})
}
