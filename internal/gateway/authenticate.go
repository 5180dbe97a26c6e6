package gateway

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/x509"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/config"
	"github.com/soapgate/soapgate/internal/keys"
	"github.com/soapgate/soapgate/internal/xmlscan"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/wsrm"
	"github.com/soapgate/soapgate/wssec"
)

// partners knows who is who.
type partners struct {
	byName        map[string]*config.Partner
	byCertificate map[string]*config.Partner
	signers       *wssec.Keyring
}

func newPartners(c *config.Config) partners {
	all := partners{byName: map[string]*config.Partner{}, byCertificate: map[string]*config.Partner{}, signers: c.Signers()}
	for _, p := range c.Partners {
		all.byName[p.Name] = p
		for _, certificate := range p.Certificates {
			all.byCertificate[string(certificate.Raw)] = p
		}
	}
	return all
}

// proofs is what a caller has shown outside the envelope.
type proofs struct {
	name                    string
	password, byCertificate bool
}

// authenticate consumes the Security header that is meant for the gateway and,
// on a secured path, finds out who calls.
func (c *call) authenticate() error {
	s, options := c.endpoint.security, wssec.ProcessOptions{MaxDepth: c.config.Limits.MaxDepth}
	if c.config.Identity != nil {
		options.Key = c.config.Identity.Decrypter()
	}
	if s == nil {
		var err error
		if c.message.Header(wsse, "Security") != nil {
			options.UltimateReceiver = c.endpoint.broker
			_, err = wssec.Process(c.message, options)
		}
		return err
	}
	shown, err := c.transportProofs(s)
	if err != nil {
		return err
	}
	known := shown.password && s.Accepts(config.ByPassword) || shown.byCertificate && s.Accepts(config.ByClientCertificate)
	byPassword, bySignature := s.Accepts(config.ByPassword), s.Accepts(config.BySignature)
	switch {
	case !shown.byCertificate && (s.Requires(config.ByClientCertificate) || !known && !byPassword && !bySignature):
		return wssec.FailedAuthentication(errors.New("no partner's client certificate was shown"))
	case !known && byPassword && !s.Signed() && !slices.ContainsFunc(c.message.Headers(), c.isOwnSecurity):
		return c.challenge(errors.New("the message has no credentials"))
	}
	if byPassword || s.Requires(config.ByPassword) {
		options.Password = c.config.Password
	}
	if bySignature || s.Signed() {
		options.Signers = c.partners.signers
	}
	options.UltimateReceiver, options.Require = true, wssec.Requirements{
		Authentication:   !known,
		Password:         !shown.password && s.Requires(config.ByPassword) || !known && !bySignature,
		Signature:        s.Signed() || !known && !byPassword,
		SignedAddressing: s.Requires(config.SignedAddressing), Encryption: s.Requires(config.Encrypted), Timestamp: s.Requires(config.Timestamp),
	}
	result, err := wssec.Process(c.message, options)
	if err != nil {
		return err
	}
	name := cmp.Or(shown.name, result.Name)
	switch {
	case result.Name != "" && result.Name != name:
		return wssec.FailedAuthentication(fmt.Errorf("HTTP says that it is from %s, and its Security header from %s", name, result.Name))
	case !slices.ContainsFunc(c.endpoint.routes, func(r *route) bool { return r.Security.Admits(c.partners.byName[name]) }):
		return wssec.FailedAuthentication(fmt.Errorf("%s is not in this path's security.partners", name))
	}
	if c.partner, c.secured = name, result; s.AllowReplays {
		result.Replay = nil
	}
	return c.checkPayloadSignature(s)
}

func (c *call) isOwnSecurity(block *etree.Element) bool {
	role := c.message.Role(block)
	return xmlscan.Is(block, wsse, "Security") && (role == soap.RoleNext || role == soap.RoleUltimateReceiver)
}

func (c *call) checkPayloadSignature(s *config.Security) error {
	if !s.Requires(config.PayloadSignature) || wsrm.Understands(c.message.PayloadName()) || c.message.PayloadName().Local == "" {
		return nil
	}
	signatures, err := wssec.VerifyEnveloped(c.message, wssec.ProcessOptions{Signers: c.partners.signers})
	payload, _ := c.message.Payload() // VerifyEnveloped has reported any error
	if err == nil && !slices.ContainsFunc(signatures, func(e wssec.Enveloped) bool { return e.Element == payload && e.Signer.Name == c.partner }) {
		return wssec.FailedAuthentication(fmt.Errorf("the payload has no enveloped signature by %s over all of it", c.partner))
	}
	return err
}

func (c *call) transportProofs(s *config.Security) (shown proofs, err error) {
	if s.Accepts(config.ByClientCertificate) || s.Requires(config.ByClientCertificate) {
		certificate, err := c.clientCertificate()
		if err != nil {
			return shown, wssec.FailedAuthentication(err)
		}
		// An unknown one may be a proxy's, in front of a caller with other proofs.
		if certificate != nil && c.partners.byCertificate[string(certificate.Raw)] != nil {
			shown.name, shown.byCertificate = c.partners.byCertificate[string(certificate.Raw)].Name, true
			if now := time.Now(); now.Before(certificate.NotBefore) || now.After(certificate.NotAfter) {
				return shown, wssec.FailedAuthentication(fmt.Errorf("the client certificate of %s is outside its dates", shown.name))
			}
		}
	}
	user, password, ok := c.r.BasicAuth()
	if !ok || !s.Accepts(config.ByPassword) && !s.Requires(config.ByPassword) {
		return shown, nil
	}
	want, exists := c.config.Password(user)
	if !utf8.ValidString(password) { // Java and .NET send Latin-1
		password, _ = charmap.ISO8859_1.NewDecoder().String(password)
	}
	a, b := sha256.Sum256([]byte(password)), sha256.Sum256([]byte(want))
	switch right := subtle.ConstantTimeCompare(a[:], b[:]) == 1; {
	case !exists: // and its name may be a password in the wrong field
		return shown, c.challenge(errors.New("HTTP Basic names no partner with a password"))
	case !right:
		return shown, c.challenge(fmt.Errorf("the HTTP Basic password of %s is wrong", user))
	case shown.name != "" && shown.name != user:
		return shown, wssec.FailedAuthentication(fmt.Errorf("the client certificate is %s's, and the password %s's", shown.name, user))
	}
	shown.name, shown.password = user, true
	return shown, nil
}

// challenge refuses with 401, since many clients send a password only then.
func (c *call) challenge(cause error) error {
	f := asFault(wssec.FailedAuthentication(cause))
	f.Status = http.StatusUnauthorized
	c.w.Header().Set("WWW-Authenticate", `Basic realm="soapgate", charset="UTF-8"`)
	return f
}

func (c *call) clientCertificate() (*x509.Certificate, error) {
	if name := c.config.ClientCertificateHeader; name != "" && c.fromTrustedProxy() {
		if len(c.r.Header[name]) > 1 {
			return nil, fmt.Errorf("the proxy passed on several %s headers", name)
		}
		return keys.ParseForwarded(c.r.Header.Get(name))
	}
	if c.r.TLS != nil && len(c.r.TLS.PeerCertificates) > 0 {
		return c.r.TLS.PeerCertificates[0], nil
	}
	return nil, nil
}

func (c *call) admitted() bool {
	return c.route.Security == nil || c.route.Security.Admits(c.partners.byName[c.partner])
}

// authorize checks that the caller may use its route, and puts in its place the
// route as agreed with that partner.
func (c *call) authorize() error {
	if !c.admitted() {
		return wssec.FailedAuthentication(fmt.Errorf("%s is not in the security.partners of route %s", c.partner, c.route.Name))
	}
	c.route = c.route.of(c.partner)
	return nil
}

// throttle applies the partner's rate limit.
func (c *call) throttle() error {
	limiter := c.route.limiter
	if limiter == nil || limiter.Allow() {
		return nil
	}
	wait := time.Duration(math.Ceil((1-limiter.Tokens())/float64(limiter.Limit()))) * time.Second
	f := c.wsa.Version.EndpointUnavailable(wait, "The agreed rate limit is exceeded. The message was not processed.")
	f.Status = http.StatusTooManyRequests
	c.w.Header().Set("Retry-After", strconv.Itoa(max(1, int(wait.Seconds()))))
	return f
}
