package gateway

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/soapgate/soapgate/internal/config"
	"github.com/soapgate/soapgate/internal/sender"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/wsdl"
	"github.com/soapgate/soapgate/wsrm"
	"github.com/soapgate/soapgate/wssec"
)

// protect secures a message for a partner, as its path's settings say. request
// is what that partner's own message proved, if it is at hand. inline is for a
// partner that sent no MTOM: CXF then cannot check a signature over attachments.
func (g *Gateway) protect(m *soap.Message, s *config.Security, partner string, request *wssec.Result, inline bool) error {
	// WCF wants a Timestamp back if it sent one, and CXF wants none if it did not.
	options := wssec.SecureOptions{Timestamp: request.Timestamp && m.Fault() == nil, Optional: true}
	if s.SignResponses != nil {
		options.Sign, options.Optional, options.Inline = &s.SignResponses.Signing, !request.Found, inline
	}
	if s.EncryptResponses && partner != "" {
		var certificates []*x509.Certificate
		if request.Signature != nil && request.Signature.Signer.Name == partner {
			certificates = append(certificates, request.Signature.Signer.Certificate)
		}
		if p := g.partners.byName[partner]; p != nil {
			certificates = append(certificates, p.Certificates...)
		}
		options.Encrypt = &wssec.Encryption{Certificate: config.EncryptionCertificate(certificates, time.Now()), CBC: request.CBC}
		if options.Optional = false; options.Encrypt.Certificate == nil {
			return fmt.Errorf("the partner %s has no certificate to encrypt to", partner)
		}
	}
	if !options.Timestamp && options.Sign == nil && options.Encrypt == nil {
		return nil
	}
	return wssec.Secure(m, options)
}

// protectStored secures, for one try, a message for an address that a partner named.
func (g *Gateway) protectStored(m *soap.Message, mt meta) error {
	var s *config.Security
	if e := g.byPath[mt.Path]; e != nil {
		s = e.security
	}
	switch {
	case s == nil && mt.Secured:
		return fmt.Errorf("it was to be signed or encrypted, but the path %s is gone or has no security", mt.Path)
	case s == nil:
		return nil
	}
	return g.protect(m, s, mt.Partner, &wssec.Result{CBC: mt.CBC}, false)
}

// targetSecurity is what a route does to its target's messages.
type targetSecurity struct {
	out   *wssec.SecureOptions
	in    wssec.ProcessOptions
	basic string // an Authorization header
}

func newTargetSecurity(c *config.Config, t config.Target) (s targetSecurity) {
	var out wssec.SecureOptions
	identity := c.Identity
	if t.Sign != nil {
		out.Sign, identity = &t.Sign.Signing, t.Sign.Identity
	}
	if t.Encrypt != nil {
		out.Encrypt = &wssec.Encryption{Certificate: t.Encrypt.Certificates[0], CBC: t.Encrypt.Cipher == "aes-cbc"}
	}
	if login := t.Credentials; login != nil && login.Type == "basic" {
		s.basic = "Basic " + base64.StdEncoding.EncodeToString([]byte(login.Username+":"+login.Password))
	} else if login != nil {
		out.Credentials = &wssec.Credentials{Username: login.Username, Password: login.Password, Digest: login.Type == "digest"}
	}
	if out.Sign != nil || out.Encrypt != nil || out.Credentials != nil {
		s.out = &out
	}
	s.in = wssec.ProcessOptions{UltimateReceiver: s.out != nil || t.Verify != nil, MaxDepth: c.Limits.MaxDepth}
	if identity != nil {
		s.in.Key = identity.Decrypter()
	}
	if t.Verify != nil {
		var signers []wssec.Signer
		for _, certificate := range t.Verify.Certificates {
			signers = append(signers, wssec.Signer{Name: "the target", Certificate: certificate, AllowSHA1: t.Verify.AllowSHA1})
		}
		s.in.Signers, s.in.Require.Signature = wssec.NewKeyring(signers...), true
	}
	return s
}

var (
	errUnsecurable = errors.New("it cannot be signed or encrypted")
	errUnverified  = errors.New("its answer fails the security checks")
)

// post secures m afresh, sends it to the route's target, and checks the answer.
func (r *route) post(ctx context.Context, to *url.URL, m *soap.Message, header http.Header) (*sender.Response, error) {
	s := r.towards
	if s.out != nil {
		if err := wssec.Secure(m, *s.out); err != nil {
			return nil, fmt.Errorf("%w: %w", errUnsecurable, err)
		}
	}
	if s.basic != "" {
		header.Set("Authorization", s.basic)
	}
	response, err := r.sender.Post(ctx, to, m, header)
	if err != nil || response.Message == nil || !s.in.UltimateReceiver && response.Message.Header(wsse, "Security") == nil {
		return response, err
	}
	f := response.Message.Fault()
	if err := r.verify(response.Message); err != nil && f != nil {
		// Many stacks sign no fault. Its codes still say whether to try again.
		response.Unreadable = fmt.Errorf("%w: %s; unverified, it says %q", errUnverified, err.Error(), clip(f.Reason))
		unverified := soap.Fault{Code: f.Code, Subcodes: f.Subcodes, Reason: "The service answered with a fault that could not be verified."}
		response.Message = unverified.Message(response.Message.Version)
	} else if err != nil {
		response.Message, response.Unreadable = nil, fmt.Errorf("%w: %s", errUnverified, err.Error())
	}
	return response, nil
}

func (r *route) verify(m *soap.Message) error {
	options, name := r.towards.in, m.PayloadName()
	// Of WS-RM's own messages, CXF signs only the Timestamp, unless its
	// policy has SignedParts on the binding.
	lenient := options.Require.Signature && r.reliable != 0 && (name.Local == "" || wsrm.Understands(name))
	options.Require.Signature = options.Require.Signature && !lenient
	result, err := wssec.Process(m, options)
	if err == nil && lenient && (result.Signature == nil || !result.Signature.Body && !result.Signature.Timestamp) {
		return errors.New("neither its Body nor its Timestamp is signed")
	}
	return err
}

// securityPolicy states one way to call that satisfies s. A policy engine would
// pick the weakest of several.
func securityPolicy(s *config.Security, https bool) *wsdl.SecurityPolicy {
	encrypted := s.Requires(config.Encrypted) || s.EncryptResponses // a caller's cipher is then the response's
	signed := s.Signed() || s.Accepts(config.BySignature) && (encrypted || !s.Accepts(config.ByPassword))
	p := &wsdl.SecurityPolicy{
		HTTPS: https, Addressing: s.Requires(config.SignedAddressing),
		Password: s.Requires(config.ByPassword) || s.Accepts(config.ByPassword) && !(signed && s.Accepts(config.BySignature)),
		Requests: wsdl.Protection{Signed: signed, Encrypted: encrypted},
	}
	p.ClientCertificate = s.Requires(config.ByClientCertificate) || !p.Password && !signed
	// Where requests are signed, a Timestamp in the policy must be signed in responses too.
	if p.Timestamp = p.Password && !signed && !encrypted || s.Requires(config.Timestamp); signed {
		p.Responses = wsdl.Protection{Signed: s.SignResponses != nil, Encrypted: s.EncryptResponses}
		p.Timestamp = p.Timestamp || p.Responses.Signed
	}
	return p
}

// warnOfCertificates is a chore.
func (g *Gateway) warnOfCertificates(context.Context) (bool, error) {
	g.certificateWarnings.Do(func() {
		for _, c := range g.config.Certificates() {
			if warning := c.Warning(time.Now()); warning != "" {
				g.log.Warn(warning)
			}
		}
	})
	return false, nil
}
