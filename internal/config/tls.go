package config

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io/fs"
	"os"
	"strings"
)

func (t *TLS) keys() []key {
	return []key{
		scalar("certificate", &t.CertificateFile, filePath),
		scalar("key", &t.KeyFile, keyPath),
		scalar("client_ca", &t.ClientCAFile, filePath),
	}
}

// keyPath keeps a pasted private key out of the error for a missing file.
func keyPath(v value, s string) (string, bool) {
	if strings.Contains(s, "PRIVATE KEY") {
		return "", v.fail("holds a key, not the name of a file", "save the key in a file, and name that")
	}
	return filePath(v, s)
}

func (c *Config) decodeTLS(v value) {
	t := new(TLS)
	if !v.mapping(t.keys()) {
		return
	}
	c.TLS = t
	v.require("certificate", "name a PEM file with the server's certificate, followed by its chain")
	v.require("key", "name a PEM file with the certificate's private key")

	chain := readCertificates(v.at("certificate"), t.CertificateFile)
	if key, ok := readFile(v.at("key"), t.KeyFile); ok {
		t.loadKey(v.at("key"), chain, cleanPEM(key))
	}
	if authorities := readCertificates(v.at("client_ca"), t.ClientCAFile); authorities != nil {
		t.ClientCAs = x509.NewCertPool()
		for _, authority := range authorities {
			t.ClientCAs.AddCert(authority)
		}
	}
}

func (t *TLS) loadKey(v value, chain []*x509.Certificate, key []byte) {
	switch {
	case bytes.Contains(key, []byte("ENCRYPTED PRIVATE KEY")) || bytes.Contains(key, []byte("4,ENCRYPTED")):
		v.reject("is encrypted", "decrypt it with `openssl pkey -in FILE -out NEW`")
	case !bytes.Contains(key, []byte("PRIVATE KEY-----")):
		v.reject("holds no PEM private key", "name the file with the line BEGIN PRIVATE KEY; convert PKCS#12 with `openssl pkcs12 -nodes`")
	case chain != nil:
		var certificates []byte
		for _, c := range chain {
			certificates = append(certificates, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw})...)
		}
		var err error
		if t.Certificate, err = tls.X509KeyPair(certificates, key); err != nil {
			v.reject("does not fit tls.certificate ("+strings.TrimPrefix(err.Error(), "tls: ")+")",
				"name the key of the first certificate in that file")
		}
	}
}

func readFile(v value, path string) ([]byte, bool) {
	if path == "" {
		return nil, false
	}
	data, err := os.ReadFile(path)
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	if err != nil {
		return nil, v.reject("cannot be read: "+err.Error(), "name a readable file; a relative path starts at the configuration's folder")
	}
	return data, true
}

// readCertificates reads PEM, or the DER that Windows exports. On failure it returns nil.
func readCertificates(v value, path string) []*x509.Certificate {
	data, ok := readFile(v, path)
	if !ok {
		return nil
	}
	var der []byte
	for block, rest := pem.Decode(cleanPEM(data)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			der = append(der, block.Bytes...)
		}
	}
	if der == nil {
		der = data
	}
	certificates, err := x509.ParseCertificates(der)
	if err != nil || len(certificates) == 0 {
		v.reject("holds no readable certificate", "name the file with the line BEGIN CERTIFICATE; convert PKCS#12 with `openssl pkcs12 -nokeys`")
		return nil
	}
	return certificates
}

// cleanPEM undoes an editor's encoding, line ends and indentation.
func cleanPEM(data []byte) []byte {
	var clean []byte
	for _, line := range strings.FieldsFunc(toUTF8(data), func(r rune) bool { return r == '\r' || r == '\n' || r == '\uFEFF' }) {
		clean = append(append(clean, strings.TrimSpace(line)...), '\n')
	}
	return clean
}
