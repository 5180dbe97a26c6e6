package e2e

import (
	"mime"
	"strings"
	"testing"

	"github.com/soapgate/soapgate/test/harness"
)

// photo has bytes that no text would survive, and a near miss of a boundary.
const photo = "\x89PNG\r\n\x1a\n\x00\xff\xfe\r\n--boundary-\r\n\n\r"

type multipartMessage struct{ contentType, body string }

// mtom adds an attachment to m's order. tag makes its MIME ids and boundary.
func mtom(m harness.Message, tag, data string) multipartMessage {
	include := `<Photo><xop:Include xmlns:xop="http://www.w3.org/2004/08/xop/include" href="cid:photo@` + tag + `"/></Photo></Place>`
	m.Body = strings.Replace(m.Body, "</Place>", include, 1)
	media, _, _ := strings.Cut(m.ContentType(), ";")
	return multipartMessage{
		`multipart/related; type="application/xop+xml"; boundary="boundary-` + tag + `"; start="<root@` + tag + `>"; start-info="` + media + `"`,
		"--boundary-" + tag + "\r\nContent-Type: application/xop+xml; charset=utf-8; type=\"" + media + "\"\r\nContent-ID: <root@" + tag + ">\r\n\r\n" +
			m.Envelope() + "\r\n--boundary-" + tag + "\r\nContent-Type: image/png\r\nContent-ID: <photo@" + tag + ">\r\n\r\n" +
			data + "\r\n--boundary-" + tag + "--\r\n",
	}
}

// with replaces text throughout the label and the body.
func (p multipartMessage) with(oldAndNew ...string) multipartMessage {
	r := strings.NewReplacer(oldAndNew...)
	return multipartMessage{r.Replace(p.contentType), r.Replace(p.body)}
}

func (p multipartMessage) post(t *testing.T, url string) harness.Response {
	t.Helper()
	return harness.PostRaw(t, url, p.contentType, p.body)
}

// packagings are the ways in which clients wrap the order "Zoë" and photo.
func packagings() map[string]multipartMessage {
	m := placeOrder("Zoë")
	m.To = "urn:example:gateway" // so that the root part is rewritten
	soap11, bare := m, harness.Message{Body: m.Body}
	soap11.SOAP = harness.SOAP11
	usual, usual11 := mtom(m, "a", photo), mtom(soap11, "a", photo)
	root, rest, _ := strings.Cut(usual.body, "\r\n--boundary-a\r\n")
	const xopRoot = `application/xop+xml; charset=utf-8; type="text/xml"`
	return map[string]multipartMessage{
		"MTOM":                 usual,
		"MTOM, SOAP 1.1":       usual11,
		"MTOM, no addressing":  mtom(bare, "a", photo),
		"a text/xml root":      usual11.with(xopRoot, "text/xml; charset=utf-8"),
		"no start":             usual.with(`; start="<root@a>"`, ""),
		"ids without brackets": usual.with("<root@a>", "root@a", "<photo@a>", "photo@a"),
		"a Latin-1 root":       usual.with("charset=utf-8", "charset=iso-8859-1", "ë", "\xeb"),
		"a preamble":           {usual.contentType, "\r\nThis is a MIME message.\r\n" + usual.body},
		"the root last":        {usual.contentType, "--boundary-a\r\n" + strings.TrimSuffix(rest, "--boundary-a--\r\n") + root + "\r\n--boundary-a--\r\n"},
		"SwA": usual11.with(xopRoot, "text/xml; charset=utf-8", `type="application/xop+xml"`, `type="text/xml"`, `; start-info="text/xml"`, "",
			`<xop:Include xmlns:xop="http://www.w3.org/2004/08/xop/include" href="cid:photo@a"/>`, "cid:photo@a"),
	}
}

func wantPhoto(t *testing.T, c harness.Content) {
	t.Helper()
	_, label, _ := mime.ParseMediaType(c.Header.Get("Content-Type"))
	wantEqual(t, "the boundary", label["boundary"], "boundary-a")
	wantEqual(t, "the order", c.Text("//Place"), "Zoë")
	wantEqual(t, "parts", len(c.Parts()), 2)
	for _, part := range c.Parts() {
		if part.Body == c.XML() {
			wantContains(t, "the root's type", strings.ToLower(part.Header.Get("Content-Type")), "charset=utf-8")
			continue
		}
		wantEqual(t, "the attachment", part.Body, photo)
		wantEqual(t, "its type", part.Header.Get("Content-Type"), "image/png")
		wantEqual(t, "its id", strings.Trim(part.Header.Get("Content-Id"), "<>"), "photo@a")
	}
}

func TestAttachmentsSurviveInBothDirections(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, nil)
	eachPath(t, "", backend, func(t *testing.T, url string) {
		for name, p := range packagings() {
			t.Run(name, func(t *testing.T) {
				backend.Handle(func(harness.Request) harness.Reply {
					return harness.Reply{Header: headerOf("Content-Type", p.contentType), Body: p.body}
				})
				response := p.post(t, url)
				wantEqual(t, "the status", response.Status, 200)
				wantPhoto(t, lastRequest(t, backend).Content)
				wantPhoto(t, response.Content)
			})
		}
	})
}

func TestAttachmentsSurviveARetryAfterARestart(t *testing.T) {
	begin(t)
	harness.EachDatabase(t, func(t *testing.T, database string) {
		backend := harness.StartBackend(t, answerStatus(500))
		g := startOrders(t, database, backend, "assurance: at-least-once", "exchange: one-way", "retry: {interval: 200ms, max_interval: 200ms}")
		for _, p := range packagings() {
			wantAccepted(t, p.post(t, g.URL+"/orders"))
		}
		backend.Wait(len(packagings()))
		g.Stop()
		backend.Handle(nil)
		before := backend.Count()
		g.Start()
		for _, request := range backend.Wait(before + len(packagings()))[before:] {
			wantPhoto(t, request.Content)
		}
	})
}

func TestAttachmentsSurviveAConversion(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, confirmOrder)
	g := harness.Start(t, harness.Options{Config: `
		routes:
		  - {name: orders, path: /orders, target: {url: "` + backend.URL + `", soap: "1.1"}}`})
	wantConfirmed(t, packagings()["MTOM"].post(t, g.URL+"/orders"), "Zoë")
	got := lastRequest(t, backend)
	wantPhoto(t, got.Content)
	wantEqual(t, "SOAP", got.SOAP(), harness.SOAP11)
	wantLacks(t, "the request", got.Header.Get("Content-Type")+got.Body, "application/soap+xml")
}
