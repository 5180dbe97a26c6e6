package jms

import (
	"cmp"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/smallstep/pkcs7"

	"github.com/soapgate/soapgate/internal/keys"
	"github.com/soapgate/soapgate/internal/xmlscan"
)

// The properties of the Bit Repository's message bus.
const (
	bitPrefix = "org.bitrepository.messages."
	// CollectionProperty names a message's collection.
	CollectionProperty = bitPrefix + "collectionid"
	typeProperty       = bitPrefix + "type"
	signatureProperty  = bitPrefix + "signature"
)

// bitDestination reads a destination of the body, where a bare name is a topic.
func bitDestination(text string) string {
	if text == "" || strings.Contains(text, "://") {
		return strings.Replace(text, "temporary-", "temp-", 1) // as ActiveMQ spells it
	}
	return "topic://" + text
}

// FillFromBody gives m those of the Bit Repository's headers that it lacks, and
// takes nothing else from the body.
func (m *Message) FillFromBody() error {
	fields, root := map[string]string{}, ""
	s := xmlscan.NewScanner(m.Text, xmlscan.Options{MaxDepth: math.MaxInt32})
	for field := ""; ; {
		kind, err := s.Next()
		if err != nil {
			return err
		} else if kind == xmlscan.EOF {
			break
		}
		switch {
		case kind == xmlscan.StartElement && root == "":
			root = string(s.Local())
		case kind == xmlscan.StartElement:
			field = string(s.Local())
			if _, again := fields[field]; again || !slices.Contains([]string{"CorrelationID", "CollectionID", "Destination", "ReplyTo", "To"}, field) {
				field = ""
				_ = s.Skip() // Next reports its error
			}
		case kind == xmlscan.Text && field != "":
			fields[field] += string(s.Text())
		case kind == xmlscan.EndElement:
			field = ""
		}
	}
	get := func(name string) string { return strings.TrimSpace(fields[name]) }
	m.CorrelationID = cmp.Or(m.CorrelationID, get("CorrelationID"))
	m.Destination, m.ReplyTo = cmp.Or(m.Destination, bitDestination(get("Destination"))), cmp.Or(m.ReplyTo, bitDestination(get("ReplyTo")))
	for name, value := range map[string]string{typeProperty: root, CollectionProperty: get("CollectionID"), bitPrefix + "to": get("To")} {
		if value = cmp.Or(m.Properties[name], value); value != "" {
			// A selector cannot name a property that has dots.
			m.Properties[name], m.Properties[strings.ReplaceAll(name, ".", "_")] = value, value
		}
	}
	m.Type = cmp.Or(m.Type, m.Properties[typeProperty])
	return nil
}

// Sign adds a detached CMS signature of the text, with no attribute and no certificate.
func (m *Message) Sign(id *keys.Identity) error {
	data, err := pkcs7.NewSignedData(m.Text)
	if err != nil {
		return err
	}
	data.SetDigestAlgorithm(pkcs7.OIDDigestAlgorithmSHA512)
	if id.Certificate.PublicKeyAlgorithm == x509.RSA {
		data.SetEncryptionAlgorithm(pkcs7.OIDEncryptionAlgorithmRSASHA512)
	}
	if err := data.SignWithoutAttr(id.Certificate, id.Key, pkcs7.SignerInfoConfig{}); err != nil {
		return err
	}
	data.Detach()
	der, err := data.Finish()
	m.Properties[signatureProperty] = base64.StdEncoding.EncodeToString(der)
	return err
}

// Verify checks that one of the certificates has signed the text.
func (m *Message) Verify(certificates []*x509.Certificate, now time.Time) error {
	der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(m.Properties[signatureProperty]), ""))
	if len(der) == 0 && err == nil {
		return errors.New("it is not signed")
	}
	var signed *pkcs7.PKCS7
	if err == nil {
		signed, err = pkcs7.Parse(der)
	}
	if err != nil {
		return fmt.Errorf("its signature cannot be read: %w", err)
	}
	for _, signer := range signed.Signers {
		if signer.DigestAlgorithm.Algorithm.Equal(pkcs7.OIDDigestAlgorithmSHA1) {
			return errors.New("its signature uses SHA-1")
		}
	}
	// Those that it brings along count for nothing.
	signed.Content, signed.Certificates = m.Text, slices.DeleteFunc(slices.Clone(certificates), func(c *x509.Certificate) bool {
		return now.Before(c.NotBefore) || now.After(c.NotAfter)
	})
	if err := signed.Verify(); err != nil {
		return fmt.Errorf("its signature is wrong, or by nobody who is trusted: %w", err)
	}
	return nil
}
