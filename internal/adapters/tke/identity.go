package tke

import (
	"context"
	"fmt"

	"github.com/tencentcloud/tencentcloud-sdk-go/tencentcloud/common"
	"golang.org/x/sync/singleflight"

	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// identity returns the key to sign one call with.
type identity func(context.Context) (*common.Credential, error)

func newIdentity(cfg *configpb.Tke) (identity, error) {
	if cfg.GetAmbientIdentity() {
		return roleIdentity(common.DefaultCvmRoleProvider()), nil
	}
	creds, key := cfg.GetCredentials(), &common.Credential{}
	if creds.GetSecretId() == nil || creds.GetSecretKey() == nil {
		return nil, problem.Field(problem.InvalidSpec, "credentials", "needs secretId and secretKey, unless ambientIdentity is true")
	}
	for _, part := range []struct {
		name string
		from *configpb.Secret
		into *string
	}{
		{"secretId", creds.GetSecretId(), &key.SecretId},
		{"secretKey", creds.GetSecretKey(), &key.SecretKey},
		{"token", creds.GetToken(), &key.Token},
	} {
		var err error
		if *part.into, err = part.from.Read(); err != nil {
			return nil, problem.Field(problem.InvalidSpec, "credentials."+part.name, "%v", err)
		}
	}
	return func(context.Context) (*common.Credential, error) { return key, nil }, nil
}

// roleIdentity gets a role's temporary key at first use. The SDK fetches and
// renews it with no timeout, so that happens apart from the caller, and once
// for all who wait.
func roleIdentity(provider common.Provider) identity {
	var (
		flight singleflight.Group
		role   common.CredentialIface
	)
	fetch := func() (any, error) {
		if role == nil {
			fresh, err := provider.GetCredential()
			if err != nil {
				return nil, fmt.Errorf("cannot get the key of this machine's CVM role: %w", err)
			}
			role = fresh
		}
		return common.NewTokenCredential(role.GetCredential()), nil
	}
	return func(ctx context.Context) (*common.Credential, error) {
		select {
		case <-ctx.Done():
			return nil, adapters.Errorf(adapters.Unavailable, "no answer from the CVM metadata service: %v", ctx.Err())
		case result := <-flight.DoChan("", fetch):
			if key, ok := result.Val.(*common.Credential); ok {
				return key, nil
			}
			return nil, adapters.Errorf(adapters.Auth, "%v", result.Err)
		}
	}
}
