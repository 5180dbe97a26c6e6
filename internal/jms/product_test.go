package jms

import (
	"bufio"
	"context"
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

const classic, artemis product = "ActiveMQ", "apache-activemq-artemis"

func TestAPropertyThatIsNotUTF8CanBeSent(t *testing.T) {
	data, err := Message{Destination: "queue://a", Properties: map[string]string{"action": "M\xfcller"}}.encode(classic).MarshalBinary()
	if got := decode(data, classic).Properties["action"]; err != nil || got != "M\ufffdller" {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestAMessageSurvivesEitherBrokersEncoding(t *testing.T) {
	want := Message{
		ID: "1", CorrelationID: "c", Destination: "topic://a", ReplyTo: "temp-queue://b", Type: "t", Priority: 7,
		Properties: map[string]string{"region": "EU"}, Text: []byte("<Zoë/>"),
	}
	for p, to := range map[product]string{classic: "topic://a", artemis: "a"} {
		encoded := want.encode(p)
		data, err := encoded.MarshalBinary()
		if diff := cmp.Diff(want, decode(data, p)); diff != "" || err != nil || *encoded.Properties.To != to {
			t.Errorf("%s: to %s, %v\n%s", p, *encoded.Properties.To, err, diff)
		}
	}
}

func TestSelectorsInArtemissTerms(t *testing.T) {
	for selector, want := range map[string]string{
		"JMSPriority>3 AND myJMSPriority = 'JMSPriority'":   "AMQPriority>3 AND myJMSPriority = 'JMSPriority'",
		"JMSDeliveryMode <> 'NON_PERSISTENT'":               "AMQDurable <> 'NON_DURABLE'",
		"a = 'JMSDeliveryMode = ''PERSISTENT'''":            "a = 'JMSDeliveryMode = ''PERSISTENT'''",
		"JMSDeliveryMode='PERSISTENT' OR b = 'PERSISTENT' ": "AMQDurable='DURABLE' OR b = 'PERSISTENT' ",
	} {
		if got := artemis.selector(selector); got != want || classic.selector(selector) != selector {
			t.Errorf("%s became %s", selector, got)
		}
	}
}

// startMockBroker lets one client open a connection and a session, as a broker of some product.
func startMockBroker(t *testing.T, name product) (url string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	sasl := func(f frame) frame { f[5] = 1; return f }
	null, zero := []byte{typeNull}, []byte{0x43}
	properties := fields{}.withSymbol(0, "product").withSymbol(1, string(name)).encode()
	properties[0] = 0xd1 // A map is encoded as the list of its keys and values.
	answers := []frame{
		append(frame("AMQP\x03\x01\x00\x00"), sasl(newFrame(0x40, fields{}.withSymbol(0, "ANONYMOUS"), ""))...),
		sasl(newFrame(0x44, fields{{0x50, 0}}, "")),
		frame("AMQP\x00\x01\x00\x00"),
		newFrame(openPerformative, fields{{0xa1, 1, 'b'}, null, null, null, null, null, null, null, null, properties}, ""),
		newFrame(0x11, fields{{0x60, 0, 0}, zero, zero, zero}, ""),
		newFrame(0x18, fields{null}, ""),
	}
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		reader, buffer := bufio.NewReader(conn), make([]byte, maxFrameSize)
		for _, answer := range answers {
			if _, err := readFrame(reader, buffer); err == nil {
				_, _ = conn.Write(answer)
			}
		}
	}()
	return "amqp://" + listener.Addr().String()
}

func TestOnlyAnUnknownBrokerIsWarnedOf(t *testing.T) {
	for name, warnings := range map[product]int{classic: 0, artemis: 0, "RabbitMQ": 1, "": 1} {
		core, logged := observer.New(zap.WarnLevel)
		conn, err := Options{URL: startMockBroker(t, name), Log: zap.New(core)}.connect(t.Context(), "", nil)
		if err != nil {
			t.Fatal(err)
		}
		_ = conn.Close()
		if logged.FilterField(zap.String("product", string(name))).Len() != warnings {
			t.Errorf("%q: logged %v", name, logged.All())
		}
	}
}

func TestAStandbyIsTriedWhenTheFirstBrokerFails(t *testing.T) {
	failing, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer failing.Close()
	go func() {
		for conn, err := failing.Accept(); err == nil; conn, err = failing.Accept() {
			_ = conn.Close()
		}
	}()
	first := "amqp://" + failing.Addr().String()
	conn, err := Options{URL: first, Standbys: []string{startMockBroker(t, artemis)}}.connect(context.Background(), "", nil)
	if err != nil || conn.product != artemis {
		t.Fatalf("got %v", err)
	}
	_ = conn.Close()
	_, err = Options{URL: first, Standbys: []string{first + "/second"}}.connect(t.Context(), "", nil)
	if !errors.Is(err, ErrNoConnection) || strings.Count(err.Error(), first+":")+strings.Count(err.Error(), first+"/second:") != 2 {
		t.Errorf("got %v", err)
	}
}
