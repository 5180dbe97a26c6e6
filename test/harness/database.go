package harness

import (
	"bytes"
	"cmp"
	"net"
	"net/url"
	"sync"
	"testing"
)

// A DatabaseLink stands between a gateway and Postgres, and can fail.
type DatabaseLink struct {
	URL string // goes into Options.Database

	mu            sync.Mutex
	cut, frozen   bool
	commitsToLose int
	connections   []net.Conn
}

// StartDatabaseLink starts a working link to the database at a postgres:// URL.
func StartDatabaseLink(t testing.TB, database string) *DatabaseLink {
	t.Helper()
	u, err := url.Parse(database)
	if err != nil {
		t.Fatal(err)
	}
	upstream := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "5432"))
	u.Host = Address(t)
	l, listener := &DatabaseLink{URL: u.String()}, listen(t, u.Host)
	t.Cleanup(func() {
		_ = listener.Close()
		l.Cut()
	})
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go l.join(near, upstream)
		}
	}()
	return l
}

// Cut closes every connection, and each new one, like a server that has stopped.
func (l *DatabaseLink) Cut() { l.reset(true) }

// Mend makes the link work for new connections. The old ones are closed.
func (l *DatabaseLink) Mend() { l.reset(false) }

// Freeze keeps the connections open and passes nothing, like a lost network.
func (l *DatabaseLink) Freeze() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.frozen = true
}

// LoseCommit has the next commit happen, and breaks its connection in place of
// the answer. It returns a condition that holds from then on.
func (l *DatabaseLink) LoseCommit() (lost func() bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.commitsToLose++
	return func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.commitsToLose == 0
	}
}

func (l *DatabaseLink) reset(cut bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.connections {
		_ = c.Close()
	}
	l.cut, l.frozen, l.connections = cut, false, nil
}

func (l *DatabaseLink) join(near net.Conn, upstream string) {
	defer near.Close()
	far, err := net.Dial("tcp", upstream)
	if err != nil {
		return
	}
	defer far.Close()
	l.mu.Lock()
	cut := l.cut
	l.connections = append(l.connections, near, far)
	l.mu.Unlock()
	if !cut {
		go l.pass(near, far)
		l.pass(far, near)
	}
}

func (l *DatabaseLink) pass(to, from net.Conn) {
	defer to.Close()
	for buffer, lost := make([]byte, 32<<10), false; ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		l.mu.Lock()
		if l.commitsToLose > 0 && bytes.Contains(buffer[:n], []byte("C\x00\x00\x00\x0bCOMMIT\x00")) { // CommandComplete
			l.commitsToLose--
			l.mu.Unlock()
			return
		}
		lost = lost || l.frozen
		l.mu.Unlock()
		if !lost {
			_, _ = to.Write(buffer[:n]) // the other direction's read notices a failure
		}
	}
}
