package soap

import (
	"bytes"
	"mime"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// FuzzParse checks that whatever is accepted survives being stored, rewritten and
// converted, and that whatever is refused gets a fault that can be sent.
func FuzzParse(f *testing.F) {
	f.Add(media11, envelope(V11, `<h:A s:actor="`+actorNext+`" s:mustUnderstand="1">s:x</h:A>`+security("#a"), order))
	f.Add(media11+";charset=latin1", latin1(envelope(V11, "", `<s:Fault><faultcode>s:Client.A</faultcode><detail>`+order+`</detail></s:Fault>`)))
	f.Add(media12+";action=urn:a", `<Envelope xmlns="`+namespace12+`"><Header/><Body><Fault><Code><Value>Sender</Value><Subcode><Value>a</Value></Subcode></Code></Fault></Body></Envelope>`)
	f.Add(mtomType, packaged(xopRoot+envelope(V12, "<h:A/>", including("cid:1")), attachment("<1>", photo)))
	f.Add("multipart/related;boundary=b", "\n--b\n\n"+envelope(V11, "", order)+"\n--b\nContent-Transfer-Encoding: base64\n\nAA==\n--b--")
	f.Fuzz(func(t *testing.T, contentType, data string) {
		m, err := Parse([]byte(data), ParseOptions{ContentType: contentType, MaxDepth: 50, MaxHeaderBytes: 600})
		if err != nil {
			if fault := asFault(t, err); resend(t, fault.Message(0)).Fault().Code != fault.Code {
				t.Fatalf("%v changes on the wire", fault)
			}
			return
		}
		if same := string(m.Encode().Bytes()) == data; !same && !m.Modified() {
			t.Fatal("the bytes differ, yet the message is not modified")
		}
		check := func(step string) {
			next := resend(t, m)
			if next.Version != m.Version || !bytes.Equal(next.Body(), m.Body()) || next.ContentDigest("") != m.ContentDigest("") ||
				tags(next.Headers()) != tags(m.Headers()) || !cmp.Equal(next.Attachments(), m.Attachments(), cmpopts.EquateEmpty()) || next.Modified() {
				t.Fatalf("%s, the message changes on the wire:\n%q", step, m.Encode().Bytes())
			}
		}
		check("as received")
		m.AddHeader(element(t, `<A xmlns="urn:h"/>`))
		check("with a header")
		for _, v := range []Version{V11, V12, V11} {
			if m.Convert(v) == nil {
				check("in SOAP " + v.String())
			}
		}
	})
}

// FuzzContentType checks that an action is read back as written, by this parser
// and by the standard library's, and cannot leave its parameter.
func FuzzContentType(f *testing.F) {
	for _, seed := range []string{mtomType, `a/b; action=http://a/b?c=d; x`, `a/b;action="a\"b\\`, "a/b;action=\"\r\nX: y"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, header string) {
		ct := parseContentType(header)
		for _, action := range []string{ct.anyAction(), strings.TrimSpace(header)} {
			m := New(V12)
			m.Action = action
			label := m.Encode().ContentType
			got := parseContentType(label)
			if strings.ContainsAny(label, "\r\n\x00") || got.charset != "utf-8" || got.boundary != "" {
				t.Fatalf("got %q", label)
			}
			_, parameters, err := mime.ParseMediaType(label)
			if err != nil || parameters["action"] != got.action || got.action != action && !strings.ContainsFunc(action, unicode.IsControl) {
				t.Fatalf("%q is written as %q and read as %q and %q, %v", action, label, got.action, parameters["action"], err)
			}
		}
	})
}
