package wssec

import (
	"crypto"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
)

const (
	rsaOAEPMGF1P = nsXEnc + "rsa-oaep-mgf1p"
	rsaOAEP      = nsXEnc11 + "rsa-oaep"
	aes256CBC    = nsXEnc + "aes256-cbc"
	aes256GCM    = nsXEnc11 + "aes256-gcm"
)

// keyTransports leaves out rsa-1_5, which lets an attacker use the private key.
// The value says whether the mask function may be chosen.
var keyTransports = map[string]bool{rsaOAEPMGF1P: false, rsaOAEP: true}

var maskFunctions = map[string]crypto.Hash{
	nsXEnc11 + "mgf1sha1":   crypto.SHA1,
	nsXEnc11 + "mgf1sha256": crypto.SHA256,
	nsXEnc11 + "mgf1sha384": crypto.SHA384,
	nsXEnc11 + "mgf1sha512": crypto.SHA512,
}

// blockCipher is an algorithm of XML Encryption 1.1, 5.2.
type blockCipher struct {
	keySize int
	cbc     bool
}

var blockCiphers = map[string]blockCipher{
	nsXEnc + "aes128-cbc":   {16, true},
	nsXEnc + "aes192-cbc":   {24, true},
	aes256CBC:               {32, true},
	nsXEnc11 + "aes128-gcm": {16, false},
	nsXEnc11 + "aes192-gcm": {24, false},
	aes256GCM:               {32, false},
}

// seal returns the IV followed by the ciphertext.
func (c blockCipher) seal(key, plain []byte) ([]byte, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	if !c.cbc {
		gcm, err := cipher.NewGCMWithRandomNonce(block)
		if err != nil {
			return nil, err
		}
		return gcm.Seal(nil, nil, plain, nil), nil
	}
	padding := aes.BlockSize - len(plain)%aes.BlockSize
	data := slices.Concat(make([]byte, aes.BlockSize), plain, slices.Repeat([]byte{byte(padding)}, padding))
	iv, text := data[:aes.BlockSize], data[aes.BlockSize:]
	rand.Read(iv)
	cipher.NewCBCEncrypter(block, iv).CryptBlocks(text, text)
	return data, nil
}

func (c blockCipher) open(key, data []byte) ([]byte, error) {
	if len(key) != c.keySize {
		return nil, fmt.Errorf("the key has %d bytes, and the algorithm takes %d", len(key), c.keySize)
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	if !c.cbc {
		gcm, err := cipher.NewGCMWithRandomNonce(block)
		if err != nil {
			return nil, err
		}
		return gcm.Open(nil, nil, data, nil)
	}
	if len(data) < 2*aes.BlockSize || len(data)%aes.BlockSize != 0 {
		return nil, errors.New("the ciphertext is not an IV and whole blocks")
	}
	plain := make([]byte, len(data)-aes.BlockSize)
	cipher.NewCBCDecrypter(block, data[:aes.BlockSize]).CryptBlocks(plain, data[aes.BlockSize:])
	// Only the last byte counts: the rest of the padding is arbitrary.
	padding := int(plain[len(plain)-1])
	if padding == 0 || padding > aes.BlockSize {
		return nil, errors.New("the padding is wrong")
	}
	return plain[:len(plain)-padding], nil
}
