package access

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"time"
)

type digest = [sha256.Size]byte

// Credentials are what a caller presented with a call.
type Credentials struct {
	// Address is where the call came from.
	Address string
	// Authorization is the header of that name.
	Authorization string
	Certificate   *Certificate
}

// Certificate is what matters of a client certificate that TLS has verified.
type Certificate struct {
	Name    string
	Expires time.Time
	// Authority is the SHA-256 of the certificate that its chain ends in.
	Authority []byte
}

// CertificateOf returns a connection's verified client certificate, or nil. It
// goes by its first URI, such as a SPIFFE ID, else by its common name, else by
// its first DNS name.
func CertificateOf(state *tls.ConnectionState) *Certificate {
	if state == nil || len(state.VerifiedChains) == 0 {
		return nil
	}
	chain := state.VerifiedChains[0]
	leaf, authority := chain[0], sha256.Sum256(chain[len(chain)-1].Raw)
	c := &Certificate{Name: leaf.Subject.CommonName, Expires: leaf.NotAfter, Authority: authority[:]}
	if len(leaf.URIs) > 0 {
		c.Name = leaf.URIs[0].String()
	} else if len(leaf.DNSNames) > 0 {
		c.Name = cmp.Or(c.Name, leaf.DNSNames[0])
	}
	for _, link := range chain {
		if link.NotAfter.Before(c.Expires) {
			c.Expires = link.NotAfter
		}
	}
	return c
}

// NewToken returns a static bearer token, and the hash that the config holds of
// it. It is too random to guess, so a fast hash is enough. The prefix is for
// secret scanners.
func NewToken() (token, hash string) {
	token = "npd_" + rand.Text() + rand.Text()
	sum := sha256.Sum256([]byte(token))
	return token, hex.EncodeToString(sum[:])
}
