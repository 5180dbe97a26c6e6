package harness

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

// Ports come from below the ephemeral range (32768 and up on Linux, 49152 and
// up elsewhere), so no outgoing connection takes one while its server is down.
const firstPort, portCount = 20000, 12000

// Address reserves a loopback address, "127.0.0.1:PORT", until the test ends.
// Nothing listens there yet.
//
// The reservation is a UDP socket with the same number. The kernel gives it to
// one holder among all test processes, and frees it however that one ends.
func Address(t testing.TB) string {
	t.Helper()
	var err error
	for range 200 {
		address := "127.0.0.1:" + strconv.Itoa(firstPort+rand.IntN(portCount))
		var reservation net.PacketConn
		if reservation, err = net.ListenPacket("udp", address); err != nil {
			continue
		}
		if err = checkFree(address); err != nil {
			_ = reservation.Close()
			continue
		}
		t.Cleanup(func() { _ = reservation.Close() })
		return address
	}
	t.Fatalf("no free port: %v", err)
	return ""
}

// checkFree finds out whether some other program has the TCP port.
func checkFree(address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return listener.Close()
}

// listen listens on a reserved address. It waits out a child process that was
// forked while an earlier listener was open, and holds it until it execs.
func listen(t testing.TB, address string) net.Listener {
	t.Helper()
	var listener net.Listener
	var err error
	if !poll(Patience, func() bool { listener, err = net.Listen("tcp", address); return err == nil }) {
		t.Fatal(err)
	}
	return listener
}
