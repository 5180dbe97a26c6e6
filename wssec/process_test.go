package wssec

import (
	"bytes"
	"crypto/elliptic"
	cryptorand "crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"math/big"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/soapgate/soapgate/internal/keys"
	"github.com/soapgate/soapgate/soap"
)

func generate(kind string) func() *keys.Identity {
	return sync.OnceValue(func() *keys.Identity {
		id, err := keys.Generate(keys.Request{Name: "Zoë, " + kind, Type: kind})
		if err != nil {
			panic(err)
		}
		return id
	})
}

var dealer, other, curved, stranger = generate("rsa-2048"), generate("rsa-2048"), generate("ecdsa-p256"), generate("ecdsa-p256")

func signing(id *keys.Identity) *Signing { return &Signing{Key: id.Key, Certificate: id.Certificate} }

func trusting() ProcessOptions {
	return ProcessOptions{
		UltimateReceiver: true, Key: other().Decrypter(), Require: Requirements{SignedAddressing: true},
		Signers:  NewKeyring(Signer{Name: "dealer", Certificate: dealer().Certificate}, Signer{Name: "curved", Certificate: curved().Certificate}),
		Password: func(user string) (string, bool) { return "s3cret", user == "dealer" || user == "clerk" },
	}
}

const plain = `<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope" xmlns:a="http://www.w3.org/2005/08/addressing">` +
	`<s:Header><a:Action>urn:place</a:Action></s:Header><s:Body><Place xmlns="urn:o">1 disc</Place></s:Body></s:Envelope>`

func parse(text string) (*soap.Message, error) {
	return soap.Parse([]byte(text), soap.ParseOptions{ContentType: "application/soap+xml"})
}

func secured(t testing.TB, text string, options SecureOptions) string {
	t.Helper()
	m, err := parse(text)
	if err == nil {
		err = Secure(m, options)
	}
	if err != nil {
		t.Fatal(err)
	}
	return string(m.Encode().Bytes())
}

func process(text string, options ProcessOptions) (*soap.Message, *Result, error) {
	m, err := parse(text)
	if err != nil {
		return nil, nil, err
	}
	result, err := Process(m, options)
	return m, result, err
}

func TestEachWayToSignAndEncryptIsAccepted(t *testing.T) {
	for name, id := range map[string]*keys.Identity{"dealer": dealer(), "curved": curved()} {
		for i, reference := range []KeyReference{Token, IssuerSerial, Thumbprint, SubjectKeyIdentifier, Certificate} {
			options := SecureOptions{Sign: signing(id)}
			options.Sign.KeyReference = reference
			options.Sign.Algorithm = map[string]string{"dealer": "rsa", "curved": "ecdsa"}[name] + []string{"-sha256", "-sha384", "-sha512"}[i%3]
			if i > 0 {
				options.Encrypt = &Encryption{Certificate: other().Certificate, CBC: i%2 == 0, BeforeSigning: i > 2}
			}
			text := secured(t, plain, options)
			m, result, err := process(text, trusting())
			if err != nil || result.Name != name || result.Encrypted != (i > 0) || strings.Contains(text, "1 disc") != (i == 0) ||
				!bytes.Contains(m.Body(), []byte("1 disc")) || m.Header(nsWSSE, "Security") != nil {
				t.Errorf("%s by %s: %+v, %v", name, reference, result, err)
			}
		}
	}
}

// Each case gets past every check but one.
func TestTheVerifiersChecks(t *testing.T) {
	sign := func(change func(*SecureOptions)) string {
		options := SecureOptions{Sign: signing(dealer())}
		change(&options)
		return secured(t, plain, options)
	}
	good := sign(func(*SecureOptions) {})
	find := func(name string) string {
		return regexp.MustCompile(`(?s)<` + name + `[ >].*?</` + name + `>`).FindString(good)
	}
	with := func(old, replacement string) string {
		if old == "" || !strings.Contains(good, old) {
			t.Fatalf("no %q in %s", old, good)
		}
		return strings.Replace(good, old, replacement, 1)
	}
	times := func(name string, n int) string { return with(find(name), strings.Repeat(find(name), n)) }
	inHeader := func(text, block string) string { return strings.Replace(text, "</s:Header>", block+"</s:Header>", 1) }
	body, forged := find("s:Body"), `<s:Body><Place xmlns="urn:o">99 discs</Place></s:Body>`
	anonymous := regexp.MustCompile(` wsu:Id="[^"]*"`).ReplaceAllString(find("wsu:Timestamp"), "")
	short, _ := rsa.GenerateKey(cryptorand.Reader, 1024)
	der, _ := x509.CreateCertificate(cryptorand.Reader, &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour)}, &x509.Certificate{}, short.Public(), short)
	weak, _ := x509.ParseCertificate(der)
	late := dealer().Certificate.NotAfter.Add(time.Hour)

	for name, c := range map[string]struct {
		text, want string
		options    func(*ProcessOptions)
	}{
		"two Bodies":           {text: with(body, body+forged), want: "Body"},
		"two Headers":          {text: with(body, "<s:Header/>"+body), want: "Header"},
		"an altered Body":      {text: with("1 disc", "2 discs"), want: "FailedCheck"},
		"an altered header":    {text: with("urn:place", "urn:cancel"), want: "FailedCheck"},
		"an altered value":     {text: with(find("ds:SignatureValue"), "<ds:SignatureValue>"+strings.Repeat("A", 342)+"==</ds:SignatureValue>"), want: "FailedCheck"},
		"a doubled id":         {text: inHeader(good, "<w:Copy xmlns:w='urn:w'>"+body+"</w:Copy>"), want: "more than one"},
		"a moved Body":         {text: inHeader(with(body, forged), "<w:Old xmlns:w='urn:w'>"+body+"</w:Old>"), want: "Body"},
		"a moved Timestamp":    {text: inHeader(with(find("wsu:Timestamp"), anonymous), "<w:Old xmlns:w='urn:w'>"+find("wsu:Timestamp")+"</w:Old>"), want: "Timestamp"},
		"an added header":      {text: inHeader(good, "<a:ReplyTo><a:Address>urn:me</a:Address></a:ReplyTo>"), want: "ReplyTo"},
		"an added number":      {text: inHeader(good, "<Sequence xmlns='http://docs.oasis-open.org/ws-rx/wsrm/200702'/>"), want: "Sequence"},
		"an outside reference": {text: with(`<ds:Reference URI="#`, `<ds:Reference URI="http://127.0.0.1:1/#`), want: "#"},
		"two SignedInfos":      {text: times("ds:SignedInfo", 2), want: "SignedInfo"},
		"two SignatureValues":  {text: times("ds:SignatureValue", 2), want: "SignatureValue"},
		"two DigestValues":     {text: times("ds:DigestValue", 2), want: "DigestValue"},
		"two Timestamps":       {text: with(find("wsu:Timestamp"), find("wsu:Timestamp")+anonymous), want: "Timestamp"},
		"two Security headers": {text: times("wsse:Security", 2), want: "more than one Security"},
		"a foreign SignedInfo": {text: with("<ds:SignedInfo", `<ds:SignedInfo xmlns:ds="urn:w"`), want: "SignedInfo"},
		"many references":      {text: times("ds:Reference", 200), want: "references"},
		"many signatures":      {text: times("ds:Signature", 12), want: "signatures"},
		"HMAC":                 {text: with("#rsa-sha256", "#hmac-sha256"), want: "UnsupportedAlgorithm"},
		"XSLT":                 {text: with("<ds:Transforms>", `<ds:Transforms><ds:Transform Algorithm="http://www.w3.org/TR/1999/REC-xslt-19991116"/>`), want: "UnsupportedAlgorithm"},
		"another kind of key":  {text: with("#rsa-sha256", "#ecdsa-sha256"), want: "key"},
		"SHA-1":                {text: sign(func(o *SecureOptions) { o.Sign.Algorithm = "rsa-sha1" }), want: "SHA-1"},
		"a short key": {
			text: with(base64.StdEncoding.EncodeToString(dealer().Certificate.Raw), base64.StdEncoding.EncodeToString(der)), want: "2048",
			options: func(o *ProcessOptions) { o.Signers = NewKeyring(Signer{Name: "weak", Certificate: weak}) },
		},
		"an unknown signer":      {text: sign(func(o *SecureOptions) { o.Sign = signing(stranger()) }), want: "FailedAuthentication"},
		"an expired certificate": {text: sign(func(o *SecureOptions) { o.Now = late }), want: "expired at", options: func(o *ProcessOptions) { o.Now = late }},
		"no signature":           {text: plain, want: "InvalidSecurity"},
		"an expired Timestamp":   {text: sign(func(o *SecureOptions) { o.Now, o.TTL = time.Now().Add(-2*time.Minute), time.Second }), want: "MessageExpired"},
		"an old Timestamp":       {text: sign(func(o *SecureOptions) { o.Now, o.TTL = time.Now().Add(-time.Hour), 2*time.Hour }), want: "MessageExpired"},
		"a future Timestamp":     {text: sign(func(o *SecureOptions) { o.Now = time.Now().Add(time.Hour) }), want: "future"},
		"parts by two signers": {want: "InvalidSecurity", text: secured(t, sign(func(o *SecureOptions) { o.Sign.Parts = &Parts{Body: true, Timestamp: true} }),
			SecureOptions{Sign: &Signing{Key: dealer().Key, Certificate: dealer().Certificate, Parts: &Parts{Addressing: true}}})},
		"another's password": {text: sign(func(o *SecureOptions) { o.Credentials = &Credentials{Username: "clerk", Password: "s3cret"} }), want: "FailedAuthentication"},
		"no encryption":      {text: good, want: "encrypt", options: func(o *ProcessOptions) { o.Require.Encryption = true }},
		"RSA 1.5": {want: "UnsupportedAlgorithm", text: strings.Replace(
			sign(func(o *SecureOptions) { o.Encrypt = &Encryption{Certificate: other().Certificate} }), "rsa-oaep-mgf1p", "rsa-1_5", 1)},
	} {
		options := trusting()
		if c.options != nil {
			c.options(&options)
		}
		if _, _, err := process(c.text, options); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestACallerLearnsNothingOfUsersOrCiphertext(t *testing.T) {
	told := func(text string) string {
		options := trusting()
		options.Require = Requirements{Authentication: true}
		_, _, err := process(text, options)
		if err == nil {
			t.Fatalf("accepted: %s", text)
		}
		return string(err.(*soap.Fault).Message(soap.V12).Encode().Bytes()) //nolint:errorlint // Process promises it
	}
	for _, digest := range []bool{false, true} {
		login := func(user, password string) string {
			return told(secured(t, plain, SecureOptions{Credentials: &Credentials{Username: user, Password: password, Digest: digest}}))
		}
		if a, b := login("dealer", "wrong"), login("nobody", "s3cret"); a != b {
			t.Errorf("a wrong password gets %s, and an unknown user %s", a, b)
		}
	}
	text := secured(t, plain, SecureOptions{Sign: signing(dealer()), Encrypt: &Encryption{Certificate: other().Certificate, CBC: true}})
	faults := map[string]bool{}
	for _, value := range regexp.MustCompile(`CipherValue>([^<]{20,})<`).FindAllStringSubmatch(text, -1) {
		raw, _ := base64.StdEncoding.DecodeString(value[1])
		for i := 0; i < len(raw)-16; i += 3 {
			changed := bytes.Clone(raw)
			changed[i] ^= 0x41
			if i < len(raw)-32 || i >= len(raw)-17 { // the rest may be padding, which means nothing
				faults[told(strings.Replace(text, value[1], base64.StdEncoding.EncodeToString(changed), 1))] = true
			}
		}
	}
	if len(faults) != 1 {
		t.Errorf("altered ciphertexts get %d different faults: %v", len(faults), faults)
	}
}

func TestAReplayKeyOutlastsAMalleableSignature(t *testing.T) {
	text := secured(t, plain, SecureOptions{Sign: signing(curved())})
	value := regexp.MustCompile(`SignatureValue>([^<]+)<`).FindStringSubmatch(text)[1]
	raw, _ := base64.StdEncoding.DecodeString(value)
	new(big.Int).Sub(elliptic.P256().Params().N, new(big.Int).SetBytes(raw[32:])).FillBytes(raw[32:])
	_, first, err := process(text, trusting())
	_, second, again := process(strings.Replace(text, value, base64.StdEncoding.EncodeToString(raw), 1), trusting())
	if err != nil || again != nil || first.Replay[0].Key != second.Replay[0].Key || time.Until(first.Replay[0].Until) < 4*time.Minute {
		t.Errorf("%+v, %v, and then %+v, %v", first, err, second, again)
	}
}

func TestThePasswordDigestOfZeep(t *testing.T) {
	options := ProcessOptions{UltimateReceiver: true, Password: trusting().Password, Now: time.Date(2026, 1, 2, 3, 4, 6, 0, time.UTC)}
	_, result, err := process(strings.Replace(plain, "</s:Header>", `<Security xmlns="`+nsWSSE+`"><UsernameToken><Username>dealer</Username>`+
		`<Password Type="http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-username-token-profile-1.0#PasswordDigest">FW5Skd7PGM2/4GVTSWdzlrj0bHU=</Password>`+
		`<Nonce>MDEyMzQ1Njc4OWFiY2RlZg==</Nonce><Created xmlns="`+nsWSU+`">2026-01-02T03:04:05Z</Created></UsernameToken></Security></s:Header>`, 1), options)
	if err != nil || result.Name != "dealer" || len(result.Replay) != 1 {
		t.Errorf("%+v, %v", result, err)
	}
}

func FuzzProcess(f *testing.F) {
	for _, encrypt := range []*Encryption{nil, {Certificate: other().Certificate}, {Certificate: other().Certificate, CBC: true}} {
		f.Add(secured(f, plain, SecureOptions{Sign: signing(dealer()), Encrypt: encrypt, Credentials: &Credentials{Username: "dealer", Password: "s3cret", Digest: true}}))
	}
	options := trusting()
	f.Fuzz(func(t *testing.T, text string) {
		if m, _, err := process(text, options); err == nil && !bytes.Contains(m.Body(), []byte("Place")) {
			t.Errorf("accepted %s", m.Body())
		}
		if m, err := parse(text); err == nil { // it goes on where Process stops
			Explain(m, options)
		}
	})
}
