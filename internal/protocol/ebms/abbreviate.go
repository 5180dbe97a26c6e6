package ebms

import (
	"encoding/base64"
	"strings"

	"github.com/soapgate/soapgate/internal/ebms"
)

// An envelope is abbreviated before it goes into a mark. Each message leaves one, which is kept for days,
// and most of its bytes are the same every time. General compression would cost more time than it saves.

// escape begins an abbreviation. The byte after it is an index into phrases.
const escape = "\x01"

// phrases are part of the stored format: add to the end, and change none. Of two that match at
// the same place, the earlier is taken.
var phrases = []string{
	escape,
	`<soap:Envelope xmlns:soap="http://schemas.xmlsoap.org/soap/envelope/"><soap:Header><eb:MessageHeader`,
	` xmlns:eb="` + ebms.Namespace + `" eb:version="2.0"`,
	` soap:mustUnderstand="1"`,
	` soap:actor="` + ebms.ActorToParty + `"`,
	` soap:actor="http://schemas.xmlsoap.org/soap/actor/next"`,
	`<eb:From><eb:PartyId`, `</eb:From><eb:To><eb:PartyId`, `</eb:PartyId>`, ` eb:type="`, `<eb:Role>`, `</eb:Role>`,
	`</eb:To><eb:CPAId>`, `</eb:CPAId><eb:ConversationId>`, `</eb:ConversationId><eb:Service`,
	`>` + ebms.SignalService + `</eb:Service><eb:Action>Acknowledgment`, `</eb:Service><eb:Action>`,
	`</eb:Action><eb:MessageData><eb:MessageId>`, `</eb:MessageId>`, `@soapgate`,
	`<eb:Timestamp>`, `</eb:Timestamp>`, `<eb:RefToMessageId>`, `</eb:RefToMessageId>`, `<eb:TimeToLive>`, `</eb:TimeToLive>`,
	`</eb:MessageData>`, `<eb:DuplicateElimination`, `</eb:MessageHeader>`, `<eb:SyncReply`, `<eb:AckRequested`, ` eb:signed="false"`,
	`<eb:Acknowledgment`, `</eb:From></eb:Acknowledgment>`, `</soap:Header><soap:Body`, `</soap:Body>`, `</soap:Envelope>`,
	`<eb:Manifest`, ` xmlns:xlink="http://www.w3.org/1999/xlink"`, `<eb:Reference xlink:href="cid:`, ` xlink:type="simple"`, `</eb:Manifest>`,
}

var abbreviator, expander = func() (*strings.Replacer, *strings.Replacer) {
	var there, back []string
	for i, phrase := range phrases {
		code := escape + string([]byte{byte(i)})
		there, back = append(there, phrase, code), append(back, code, phrase)
	}
	return strings.NewReplacer(there...), strings.NewReplacer(back...)
}()

func abbreviate(envelope []byte) []byte { return []byte(abbreviator.Replace(string(envelope))) }

func expand(abbreviated []byte) []byte { return []byte(expander.Replace(string(abbreviated))) }

// storedEnvelope is an envelope that is abbreviated in JSON.
type storedEnvelope []byte

func (e storedEnvelope) MarshalText() ([]byte, error) {
	return base64.StdEncoding.AppendEncode(nil, abbreviate(e)), nil
}

func (e *storedEnvelope) UnmarshalText(text []byte) error {
	abbreviated, err := base64.StdEncoding.AppendDecode(nil, text)
	*e = expand(abbreviated)
	return err
}
