package oke

import (
	"cmp"
	"crypto/rsa"
	"net/http"
	"sync"

	"github.com/oracle/oci-go-sdk/v65/common"
	"github.com/oracle/oci-go-sdk/v65/common/auth"

	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/problem"
)

func newSigner(cfg *configpb.Oke) (common.HTTPRequestSigner, error) {
	if cfg.GetAmbientIdentity() {
		return &ambientSigner{}, nil
	}
	c := cfg.GetCredentials()
	if err := cmp.Or(
		checkOCIDs("credentials.tenancyId", kindTenancy, c.GetTenancyId()),
		checkOCIDs("credentials.userId", kindUser, c.GetUserId()),
	); err != nil {
		return nil, err
	}
	pem, err := c.GetPrivateKey().Read()
	if err != nil {
		return nil, problem.Field(problem.InvalidSpec, "credentials.privateKey", "%v", err)
	}
	passphrase, err := c.GetPassphrase().Read()
	if err != nil {
		return nil, problem.Field(problem.InvalidSpec, "credentials.passphrase", "%v", err)
	}
	key, err := common.PrivateKeyFromBytes([]byte(pem), unlessZero(passphrase))
	if err != nil { // The parser's error can quote bytes of the key.
		return nil, problem.Field(problem.InvalidSpec, "credentials.privateKey", "is not an RSA key in PEM, or credentials.passphrase does not open it")
	}
	return common.DefaultRequestSigner(apiKey{id: c.GetTenancyId() + "/" + c.GetUserId() + "/" + c.GetFingerprint(), key: key}), nil
}

// apiKey is a user's key, parsed once.
type apiKey struct {
	id  string
	key *rsa.PrivateKey
}

func (k apiKey) KeyID() (string, error)                  { return k.id, nil }
func (k apiKey) PrivateRSAKey() (*rsa.PrivateKey, error) { return k.key, nil }

// ambientSigner signs as the instance principal. Setting that up calls the
// metadata address, so it is left to the first request, and to the next if it
// fails.
type ambientSigner struct {
	mu     sync.Mutex
	signer common.HTTPRequestSigner
}

func (s *ambientSigner) Sign(r *http.Request) error {
	signer, err := s.load()
	if err == nil {
		err = signer.Sign(r)
	}
	if err != nil {
		return adapters.Errorf(adapters.Unavailable, "cannot get the instance principal's token: %s", scrub(err.Error()))
	}
	return nil
}

func (s *ambientSigner) load() (common.HTTPRequestSigner, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.signer == nil {
		provider, err := auth.InstancePrincipalConfigurationProvider()
		if err != nil {
			return nil, err
		}
		s.signer = common.DefaultRequestSigner(provider)
	}
	return s.signer, nil
}
