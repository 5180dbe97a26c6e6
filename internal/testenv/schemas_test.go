package testenv

import (
	"fmt"
	"strings"
	"testing"
)

func TestSchemasAcceptGoodEnvelopesAndRejectBadOnes(t *testing.T) {
	const (
		s11    = "http://schemas.xmlsoap.org/soap/envelope/"
		s12    = "http://www.w3.org/2003/05/soap-envelope"
		a10    = ` xmlns:a="` + addressing10 + `"`
		a04    = ` xmlns:a="http://schemas.xmlsoap.org/ws/2004/08/addressing"`
		rm10   = ` xmlns:r="http://schemas.xmlsoap.org/ws/2005/02/rm"`
		rm11   = ` xmlns:r="http://docs.oasis-open.org/ws-rx/wsrm/200702"`
		reason = `<s:Reason><s:Text xml:lang="en">no</s:Text></s:Reason>`
		acksTo = `><r:AcksTo><a:Address>urn:a</a:Address></r:AcksTo></r:CreateSequence>`
	)
	// Each envelope is valid, and invalid once good is replaced by bad.
	cases := []struct{ soap, header, body, good, bad, complaint string }{
		{s11, "", `<s:Fault><faultcode>s:Client</faultcode><faultstring>no</faultstring></s:Fault>`, "<faultstring>no</faultstring>", "", "faultstring"},
		{s11, "", `<s:Fault><faultcode>s:Client</faultcode><faultstring>no</faultstring></s:Fault>`, "s:Client", "undeclared:Client", "undeclared"},
		{s12, "", `<s:Fault><s:Code><s:Value>s:Sender</s:Value></s:Code>` + reason + `</s:Fault>`, "s:Sender", "s:Client", "Client"},
		{s12, "", `<s:Fault><s:Code><s:Value>s:Sender</s:Value></s:Code>` + reason + `</s:Fault>`, ` xml:lang="en"`, "", "lang"},
		{s11, `<h xmlns="urn:h" s:mustUnderstand="1"/>`, "", `="1"`, `="true"`, "mustUnderstand"},
		{s12, `<a:ReplyTo` + a10 + `><a:Address>urn:a</a:Address></a:ReplyTo>`, "", "a:Address", "a:Place", "Place"},
		{s11, `<a:ReplyTo` + a04 + `><a:Address>urn:a</a:Address></a:ReplyTo>`, "", "a:Address", "a:Place", "Place"},
		{s11, `<a:FaultDetail` + a10 + `><a:RetryAfter>5</a:RetryAfter></a:FaultDetail>`, "", ">5<", ">soon<", "soon"},
		{s12, `<r:Sequence` + rm11 + `><r:Identifier>urn:s</r:Identifier><r:MessageNumber>1</r:MessageNumber></r:Sequence>`, "", ">1<", ">0<", "MessageNumber"},
		{s12, `<m:MessagePending xmlns:m="http://docs.oasis-open.org/ws-rx/wsmc/200702" pending="true"/>`, "", "true", "maybe", "maybe"},
		{s12, "", `<r:CreateSequence` + rm10 + a10 + acksTo, "a:Address", "r:Address", "Address"},
		{s11, "", `<r:CreateSequence` + rm10 + a04 + acksTo, "a:Address", "r:Address", "Address"},
		{s12, "", `<p:Order xmlns:p="urn:p"/>`, "xmlns:p", "xmlns:q", "prefix p"},
		{s12, "", `<Order/>`, "<Order/>", "<Order>", "mismatch"},
	}
	var good, bad [][]byte
	for _, c := range cases {
		envelope := fmt.Sprintf(`<s:Envelope xmlns:s=%q><s:Header>%s</s:Header><s:Body>%s</s:Body></s:Envelope>`, c.soap, c.header, c.body)
		good = append(good, []byte(envelope))
		bad = append(bad, []byte(strings.ReplaceAll(envelope, c.good, c.bad)))
	}
	ValidateEnvelopes(t, good...)
	for i, problem := range schemaProblems(t, bad) {
		if !strings.Contains(problem, cases[i].complaint) || strings.Contains(problem, "did not accept") {
			t.Errorf("%s\ngot the complaint %q, want one about %q", bad[i], problem, cases[i].complaint)
		}
	}
}
