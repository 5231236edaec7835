package server

import (
	"context"
	"encoding/json"
	"net/http"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/nodepoold/nodepoold/internal/server/access"
)

// passedHeader is how the gateway passes on its own caller's credentials. Nobody
// outside can forge it: it is read only on the in-memory connection, and the
// gateway copies no header of its caller's but the request ID and the trace context.
const passedHeader = "nodepoold-credentials-bin"

type passedKey struct{}

// withCredentials moves a request's credentials into its context, for
// passCredentials. Left in a header, one that is not ASCII would break the call.
func withCredentials(r *http.Request) *http.Request {
	creds := access.Credentials{Address: r.RemoteAddr, Authorization: r.Header.Get("Authorization"), Certificate: access.CertificateOf(r.TLS)}
	r.Header.Del("Authorization")
	return r.WithContext(context.WithValue(r.Context(), passedKey{}, creds))
}

func passCredentials(_ context.Context, r *http.Request) metadata.MD {
	data, err := json.Marshal(r.Context().Value(passedKey{}))
	if err != nil {
		return nil // the call then has no credentials
	}
	return metadata.MD{passedHeader: {string(data)}}
}

func credentialsOf(ctx context.Context) (creds access.Credentials) {
	p, ok := peer.FromContext(ctx)
	if !ok {
		return creds
	}
	if p.Addr.Network() == gatewayNetwork {
		if json.Unmarshal([]byte(header(ctx, passedHeader)), &creds) != nil {
			return access.Credentials{}
		}
		return creds
	}
	creds.Address, creds.Authorization = p.Addr.String(), header(ctx, "authorization")
	if info, ok := p.AuthInfo.(credentials.TLSInfo); ok {
		creds.Certificate = access.CertificateOf(&info.State)
	}
	return creds
}

func header(ctx context.Context, key string) string {
	if values := metadata.ValueFromIncomingContext(ctx, key); len(values) > 0 {
		return values[0]
	}
	return ""
}
