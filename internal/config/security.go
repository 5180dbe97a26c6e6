package config

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/xml"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/soapgate/soapgate/internal/keys"
	"github.com/soapgate/soapgate/wssec"
)

// Proof is something that a caller shows.
type Proof string

// The first three authenticate.
const (
	ByPassword          Proof = "password"
	ByClientCertificate Proof = "client-certificate"
	BySignature         Proof = "signature"
	SignedAddressing    Proof = "signed-addressing"
	Encrypted           Proof = "encryption"
	Timestamp           Proof = "timestamp"
	PayloadSignature    Proof = "payload-signature"
)

// Security says who may call, and how answers are protected. All but Partners is
// the same on all routes of a path.
type Security struct {
	Partners         []string // names and groups; empty: every partner
	Authenticate     []Proof  // any one
	Require          []Proof  // all
	SignResponses    *Signing
	EncryptResponses bool
	AllowReplays     bool
	Advertise        bool
}

// Admits reports whether p may call. Without security, nobody is known as p.
func (s *Security) Admits(p *Partner) bool {
	return s != nil && p != nil && (len(s.Partners) == 0 || p.Is(s.Partners))
}

// Requires reports whether a caller must show any of the proofs.
func (s *Security) Requires(proofs ...Proof) bool {
	return slices.ContainsFunc(proofs, func(p Proof) bool { return slices.Contains(s.Require, p) })
}

// Signed reports whether a caller must sign.
func (s *Security) Signed() bool { return s.Requires(BySignature, SignedAddressing) }

// Accepts reports whether a proof authenticates a caller.
func (s *Security) Accepts(p Proof) bool { return slices.Contains(s.Authenticate, p) }

// Signing says how the gateway signs.
type Signing struct {
	wssec.Signing
	Identity *keys.Identity // the top level's, unless it has its own
	parts    []string
}

// Credentials are the gateway's, at a target.
type Credentials struct {
	Username, Password string
	Type               string // text or digest, in a UsernameToken, or basic
	passwordFile       string
}

// Verification says whose signature a target's responses must have.
type Verification struct {
	Certificates []*x509.Certificate
	AllowSHA1    bool
}

// Encryption says how messages for a target are encrypted.
type Encryption struct {
	Certificates []*x509.Certificate
	Cipher       string // aes-gcm or aes-cbc
}

// ClientTLS is how the gateway connects to a server.
type ClientTLS struct {
	CAs      []*x509.Certificate
	Identity identityFiles
}

// Config returns nil, for the defaults, if t is nil.
func (t *ClientTLS) Config() *tls.Config {
	if t == nil {
		return nil
	}
	c := &tls.Config{}
	if len(t.CAs) > 0 {
		c.RootCAs = x509.NewCertPool()
		for _, authority := range t.CAs {
			c.RootCAs.AddCert(authority)
		}
	}
	if id := t.Identity.loaded; id != nil {
		// Not Certificates, which is withheld from a server that names other authorities.
		c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return new(id.TLS()), nil }
	}
	return c
}

type identityFiles struct {
	certificate, key, password string
	loaded                     *keys.Identity
}

func (f *identityFiles) keys() []key {
	return []key{scalar("certificate", &f.certificate, filePath), scalar("key", &f.key, keyPath), scalar("password", &f.password, anyText)}
}

func (f *identityFiles) load(v value) *keys.Identity {
	if f.certificate+f.key != "" && !v.at("certificate").failed() && !v.at("key").failed() {
		var err error
		if f.loaded, err = keys.LoadIdentity(f.certificate, f.key, f.password); err != nil {
			v.failWith("cannot be loaded", err)
		}
	}
	return f.loaded
}

// failWith reports an error whose text may end with its remedy.
func (v value) failWith(problem string, err error) {
	cause, remedy, _ := strings.Cut(err.Error(), "; ")
	v.fail(problem+": "+cause, cmp.Or(remedy, "check the file; `soapgate keygen` makes a key and a certificate"))
}

func identity(name string, into **keys.Identity) key {
	files := &identityFiles{}
	return key{name, func(v value) {
		if v.mapping(files.keys()) && !v.at("key").present() {
			v.require("certificate", "name a PEM file and its key, or a PKCS#12 file")
		}
		*into = files.load(v)
	}, files.keys()}
}

// certificates is a key that names files. Of a chain, the issuers are left out.
func certificates(name string, into *[]*x509.Certificate) key {
	return key{name: name, decode: func(v value) {
		for _, item := range v.items() {
			if text, ok := item.text(); ok {
				path, _ := filePath(item, text)
				*into = append(*into, keys.WithoutIssuers(readCertificates(item, path))...)
			}
		}
	}}
}

func clientTLS(into **ClientTLS) key {
	k := optional("tls", into, func() *ClientTLS { return &ClientTLS{} }, func(t *ClientTLS) []key {
		return append(t.Identity.keys(), scalar("ca", &t.CAs, func(v value, s string) ([]*x509.Certificate, bool) {
			path, _ := filePath(v, s)
			return readCertificates(v, path), true
		}))
	})
	return then(k, func(v value) { (*into).Identity.load(v) })
}

func newSecurity() *Security {
	return &Security{Authenticate: []Proof{ByPassword, ByClientCertificate, BySignature}, Advertise: true}
}

func (s *Security) keys() []key {
	ways := []Proof{ByPassword, ByClientCertificate, BySignature}
	return []key{
		list("partners", &s.Partners, partnerName),
		list("authenticate", &s.Authenticate, enum(ways...)),
		list("require", &s.Require, enum(append(ways, SignedAddressing, Encrypted, Timestamp, PayloadSignature)...)),
		// WCF refuses a certificate in a response.
		signing("sign_responses", &s.SignResponses, wssec.IssuerSerial),
		scalar("encrypt_responses", &s.EncryptResponses, boolean),
		scalar("allow_replays", &s.AllowReplays, boolean),
		scalar("advertise", &s.Advertise, boolean),
	}
}

// signing is a key that takes a switch or a section.
func signing(name string, into **Signing, reference wssec.KeyReference) key {
	fresh := func() *Signing { return &Signing{Signing: wssec.Signing{KeyReference: reference}} }
	k := optional(name, into, fresh, func(s *Signing) []key {
		return []key{
			scalar("algorithm", &s.Algorithm, enum("rsa-sha256", "rsa-sha384", "rsa-sha512", "rsa-sha1", "ecdsa-sha256", "ecdsa-sha384", "ecdsa-sha512")),
			scalar("key_reference", &s.KeyReference, enum(wssec.Token, wssec.IssuerSerial, wssec.Thumbprint, wssec.SubjectKeyIdentifier, wssec.Certificate)),
			identity("identity", &s.Identity),
			list("parts", &s.parts, signedPart),
		}
	})
	return key{name, func(v value) {
		on := false
		if v.node.kind != scalarNode {
			k.decode(v)
		} else if scalar(name, &on, boolean).decode(v); on {
			*into = fresh()
		}
	}, k.children}
}

func signedPart(v value, s string) (string, bool) {
	if space, local, ok := strings.Cut(s, "}"); ok && strings.HasPrefix(space, "{") && isName(local) {
		return s, true
	}
	return enum("body", "timestamp", "addressing", "reliable-messaging")(v, s)
}

// complete gives s its key, and reports what rules it out.
func (s *Signing) complete(v value, standard *keys.Identity, known bool) {
	if s == nil {
		return
	}
	if s.Identity = cmp.Or(s.Identity, standard); s.Identity == nil {
		if !known && !v.at("identity").present() {
			v.fail("needs a key", "add `identity` at the top level; `soapgate keygen` makes one")
		}
		return
	}
	s.Key, s.Certificate = s.Identity.Key, s.Identity.Certificate
	if len(s.parts) > 0 {
		has := func(part string) bool { return slices.Contains(s.parts, part) }
		s.Parts = &wssec.Parts{Body: has("body"), Timestamp: has("timestamp"), Addressing: has("addressing"), ReliableMessaging: has("reliable-messaging")}
		for _, part := range s.parts {
			if space, local, ok := strings.Cut(part, "}"); ok {
				s.Parts.Headers = append(s.Parts.Headers, xml.Name{Space: space[1:], Local: local})
			}
		}
	}
	if err := s.Check(); err != nil {
		v.failWith("cannot be done", err)
	}
}

func (t *Target) securityKeys() []key {
	return []key{
		signing("sign", &t.Sign, wssec.Token),
		then(optional("verify", &t.Verify, func() *Verification { return &Verification{} }, func(f *Verification) []key {
			return []key{certificates("certificates", &f.Certificates), scalar("allow_sha1", &f.AllowSHA1, boolean)}
		}), func(v value) { v.require("certificates", "name the certificates with which the target signs") }),
		then(optional("encrypt", &t.Encrypt, func() *Encryption { return &Encryption{Cipher: "aes-gcm"} }, func(e *Encryption) []key {
			return []key{certificates("certificate", &e.Certificates), scalar("cipher", &e.Cipher, enum("aes-gcm", "aes-cbc"))}
		}), func(v value) {
			if v.require("certificate", "name the target's certificate"); len(t.Encrypt.Certificates) > 0 {
				if err := (&wssec.Encryption{Certificate: t.Encrypt.Certificates[0]}).Check(); err != nil {
					v.failWith("cannot be done", err)
				}
			}
		}),
		credentials(&t.Credentials, true),
		clientTLS(&t.TLS),
	}
}

func credentials(into **Credentials, typed bool) key {
	return then(optional("credentials", into, func() *Credentials { return &Credentials{Type: "text"} }, func(c *Credentials) []key {
		keys := []key{scalar("username", &c.Username, anyText), scalar("password", &c.Password, anyText), scalar("password_file", &c.passwordFile, passwordFile)}
		if typed {
			keys = append(keys, scalar("type", &c.Type, enum("text", "digest", "basic")))
		}
		return keys
	}), func(v value) {
		if v.require("username", "give the name to log in with"); !v.at("password_file").present() {
			v.require("password", "give password or password_file")
		}
		settlePassword(v, &(*into).Password, (*into).passwordFile)
	})
}

// checkSecurity compares a route, or the broker, with the partners and the identity.
func (c *Config) checkSecurity(root value, r declared) {
	known := root.at("identity").present()
	r.Target.Sign.complete(r.value.at("target", "sign"), c.Identity, known)
	if t := r.value.at("target", "tls"); t.valid() && strings.HasPrefix(r.Target.URL, "http:") {
		t.fail("has no effect with an http URL", "write https in the URL, or remove the key")
	}
	s, v := r.Security, r.value.at("security")
	if s == nil {
		return
	}
	s.SignResponses.complete(v.at("sign_responses"), c.Identity, known)
	c.checkNames(v.at("partners"))
	certified := c.TLS != nil || c.ClientCertificateHeader != ""
	switch {
	case len(c.Partners) == 0:
		v.fail("admits nobody, since there are no partners", "add them under `partners`")
	case v.at("partners").present() && len(v.at("partners").items()) == 0, len(s.Authenticate) == 0 && len(v.at("authenticate").items()) == 0:
		v.fail("has an empty list, which admits nobody", "fill the list, or remove its key")
	case !certified && (s.Requires(ByClientCertificate) || slices.Equal(s.Authenticate, []Proof{ByClientCertificate})):
		v.fail("wants a client certificate, which no caller can show", "add `tls`, or client_certificate_header and trusted_proxies")
	case s.Requires(Encrypted) && (!known || c.Identity != nil && c.Identity.Decrypter() == nil):
		v.at("require").fail("has encryption, which needs an RSA key", "add `identity` at the top level; `soapgate keygen` makes one")
	}
	for _, p := range c.Partners {
		if s.EncryptResponses && s.Admits(p) && EncryptionCertificate(p.Certificates, time.Time{}) == nil {
			v.at("encrypt_responses").fail("needs an RSA certificate of "+p.Name, "add one to that partner, or leave it out of security.partners")
		}
	}
}

// EncryptionCertificate returns the first that can be encrypted to, and of those
// one that is valid now, if any is.
func EncryptionCertificate(certificates []*x509.Certificate, now time.Time) (found *x509.Certificate) {
	for _, c := range certificates {
		if c.PublicKeyAlgorithm != x509.RSA {
			continue
		}
		if !now.Before(c.NotBefore) && !now.After(c.NotAfter) {
			return c
		}
		found = cmp.Or(found, c)
	}
	return found
}

// shareSecurity refuses routes on a path that authenticate differently, since
// that comes before a route is chosen.
func shareSecurity(routes []declared) {
	way := func(r declared) string {
		s := r.Security
		if s == nil {
			return ""
		}
		var signing []any
		if sign := s.SignResponses; sign != nil && sign.Certificate != nil {
			signing = []any{sign.Algorithm, sign.KeyReference, sign.parts, sign.Certificate.Raw}
		}
		return fmt.Sprint(slices.Sorted(slices.Values(s.Authenticate)), slices.Sorted(slices.Values(s.Require)), signing, s.EncryptResponses, s.AllowReplays, s.Advertise)
	}
	for _, r := range routes[1:] {
		if way(r) != way(routes[0]) {
			r.value.at("security").fail(fmt.Sprintf("differs from that of %s, which has the same path", routes[0]),
				"make them equal but for `partners`, or give the routes paths of their own")
		}
	}
}

// Certificate is one that the configuration names.
type Certificate struct {
	Use string
	*x509.Certificate
}

// ExpiryWarning is how long before a certificate's end the gateway warns of it.
const ExpiryWarning = 30 * day

// Warning is empty unless the certificate has expired, or soon will.
func (c Certificate) Warning(now time.Time) string {
	verb := "expires"
	if now.Add(ExpiryWarning).Before(c.NotAfter) {
		return ""
	} else if now.After(c.NotAfter) {
		verb = "expired"
	}
	return fmt.Sprintf("the certificate %q of %s %s on %s", c.Subject, c.Use, verb, c.NotAfter.Format(time.DateOnly))
}

// Certificates lists those that identify someone.
func (c *Config) Certificates() (all []Certificate) {
	add := func(use string, certificates ...*x509.Certificate) {
		for _, certificate := range certificates {
			all = append(all, Certificate{use, certificate})
		}
	}
	own := func(use string, id *keys.Identity) {
		if id != nil && (id != c.Identity || use == "identity") {
			add(use, id.Certificate)
		}
	}
	if own("identity", c.Identity); c.TLS != nil {
		add("tls", c.TLS.Certificate.Leaf)
	}
	for _, b := range c.Buses {
		if add("jms/"+b.Name, b.Signers...); b.TLS != nil {
			own("jms/"+b.Name, b.TLS.Identity.loaded)
		}
	}
	for _, p := range c.Partners {
		add("partner/"+p.Name, p.Certificates...)
	}
	for _, r := range c.AllRoutes() {
		t, use := r.Target, "route/"+r.Name
		if r.Security != nil && r.Security.SignResponses != nil {
			own(use, r.Security.SignResponses.Identity)
		}
		if t.Sign != nil {
			own(use, t.Sign.Identity)
		}
		if t.Verify != nil {
			add(use, t.Verify.Certificates...)
		}
		if t.Encrypt != nil {
			add(use, t.Encrypt.Certificates...)
		}
		if t.TLS != nil {
			own(use, t.TLS.Identity.loaded)
		}
	}
	return all
}
