package message

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/wsaddr"
)

// FuzzHeaders checks that addressing headers and properties that are accepted
// read the same after the gateway has added to them and sent them on.
func FuzzHeaders(f *testing.F) {
	f.Add(`<a:Action>urn:a</a:Action><a:MessageID>urn:1</a:MessageID><a:RelatesTo RelationshipType="urn:r">urn:0</a:RelatesTo>` +
		`<a:ReplyTo><a:Address>http://h/</a:Address><a:ReferenceParameters><m:P>1</m:P></a:ReferenceParameters></a:ReplyTo>`)
	f.Add(`<o:Action>urn:a</o:Action><o:To>urn:t</o:To><o:From><o:Address>urn:f</o:Address></o:From>`)
	f.Add(`<m:Properties><m:Id>1</m:Id><m:Length>9</m:Length><m:CorrelationId>c</m:CorrelationId><m:Priority>9</m:Priority><m:SequenceNo>2</m:SequenceNo>` +
		`<m:SenderEPR><a:Address>urn:s</a:Address></m:SenderEPR><m:UserProperty name="n">v</m:UserProperty><m:Flags>last transactional</m:Flags>` +
		`<m:TimeToLive>2100-01-01T00:00:00Z</m:TimeToLive><m:Hop node="n" time="2020-01-01T00:00:00Z"/></m:Properties>`)
	f.Fuzz(func(t *testing.T, headers string) {
		read := func(data []byte) (m *soap.Message, h wsaddr.Headers, p Properties, err error) {
			if m, err = soap.Parse(data, soap.ParseOptions{ContentType: "text/xml"}); err != nil {
				return m, h, p, err
			}
			h, badAddress := wsaddr.Read(m)
			p, err = Read(m)
			return m, h, p, cmp.Or(badAddress, err, p.Check(m, h, time.Unix(0, 0)))
		}
		m, h, p, err := read([]byte(`<s:Envelope xmlns:s="` + soap.V11.Namespace() + `" xmlns:m="` + Namespace + `" xmlns:a="` + wsaddr.V10.Namespace() +
			`" xmlns:o="http://schemas.xmlsoap.org/ws/2004/08/addressing"><s:Header>` + headers + `</s:Header><s:Body><B/></s:Body></s:Envelope>`))
		if err != nil {
			return
		}
		if wsaddr.Write(m, h); p.Element != nil && len(p.Hops) < maxRepeats-1 {
			Header{p.Element}.AddHop(Hop{Node: "here", Time: time.Unix(1, 0)})
		}
		_, h2, p2, err := read(m.Encode().Bytes())
		if err != nil || h2.Action != h.Action || h2.MessageID != h.MessageID || p2.Group() != p.Group() || !slices.Equal(p2.User, p.User) {
			t.Fatalf("%v:\n%s", err, m.Encode().Bytes())
		}
	})
}
