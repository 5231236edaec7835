package access_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/daemon"
	"github.com/nodepoold/nodepoold/internal/problem"
)

func dropToken(name string) func(*configpb.Config) {
	return func(c *configpb.Config) {
		c.Access.Tokens = slices.DeleteFunc(c.Access.Tokens, func(t *configpb.Token) bool { return t.GetName() == name })
	}
}

func dropTKE(c *configpb.Config) {
	c.Clusters = slices.DeleteFunc(c.Clusters, func(c *configpb.Cluster) bool { return c.GetTke() != nil })
}

func TestWatchEndsWithItsAccess(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, protocol string) {
		r := start(t, staff, func(c *configpb.Config) {
			c.Access.Bindings = append(c.Access.Bindings, bind("viewer", "token:admin", "tke-demo"))
		})
		ends := map[string]problem.Reason{"viewer": problem.Unauthenticated, "operator": problem.PermissionDenied, "admin": problem.WatchExpired}
		watches := map[string]watch{}
		for _, name := range []string{"viewer", "operator", "admin", "root"} {
			w, _, err := r.as(protocol, name).watch(t, "clusters/-")
			must(t, err)
			watches[name] = w
		}
		must(t, r.reload(func(c *configpb.Config) {
			dropToken("viewer")(c)
			c.Access.Bindings = []*configpb.Binding{bind("admin", "token:root", "*"), bind("admin", "token:admin", "tke-demo")}
		}))
		r.create(r.as(protocol, "root"), gke, "after")
		for name, reason := range ends {
			refused(t, errOf(next(watches[name])), reason)
		}
		must(t, errOf(next(watches["root"])))
	})
}

func TestWaitEndsWithItsAccess(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, protocol string) {
		r := start(t, staff, func(c *configpb.Config) { c.Limits = &configpb.Limits{MaxWatchersPerCaller: 1} })
		op, viewer := r.create(r.as(protocol, "root"), gke, "slow"), r.as(protocol, "viewer")
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		ended := make(chan error, 2)
		for range 2 {
			go func() {
				ended <- errOf(viewer.WaitOperation(ctx, &longrunningpb.WaitOperationRequest{Name: op.GetName()}))
			}()
		}
		// The refusal of one shows that the other is waiting.
		refused(t, <-ended, problem.RateLimited)
		must(t, r.reload(dropToken("viewer")))
		refused(t, <-ended, problem.Unauthenticated)
	})
}

func TestBadReloadKeepsTheOldConfig(t *testing.T) {
	t.Parallel()
	r, files := start(t, staff), newAuthority(t).serve(t, t.TempDir(), "server")
	viewer := r.as("rest", "viewer")
	r.create(r.as("grpc", "root"), tke, "busy")
	for mention, spoil := range map[string]func(*configpb.Config){
		"access.bindings[0].clusters": func(c *configpb.Config) { c.Access.Bindings[0].Clusters = []string{"typo"} },
		"access.bindings[0].role":     func(c *configpb.Config) { c.Access.Bindings[0].Role = "owner" },
		"access.tokens[1].sha256":     func(c *configpb.Config) { c.Access.Tokens[1].Sha256 = c.Access.Tokens[0].GetSha256() },
		"access.oidc.issuer":          func(c *configpb.Config) { c.Access.Oidc = &configpb.Oidc{Issuer: "ftp://127.0.0.1", Audience: "a"} },
		"access.corsOrigins":          func(c *configpb.Config) { c.Access.CorsOrigins = []string{"*"} },
		"tls.certFile":                func(c *configpb.Config) { c.Tls = &configpb.Tls{CertFile: "absent", KeyFile: "absent"} },
		"takes a restart":             func(c *configpb.Config) { c.Tls = files },
		"cannot leave the config":     dropTKE,
		"golden images": func(c *configpb.Config) {
			cluster(c, "gke").Images = []*configpb.GoldenImage{{Id: "a", Family: "ubuntu"}}
		},
	} {
		if err := r.reload(func(c *configpb.Config) { dropToken("viewer")(c); spoil(c) }); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("got %v, want an error about %s", err, mention)
		}
		must(t, errOf(viewer.whoami(t)))
		must(t, errOf(r.Daemon.Service.Clusters().Of(tke)))
	}
}

func TestReloadAddsAndRemovesClusters(t *testing.T) {
	t.Parallel()
	var added *configpb.Cluster
	r := start(t, func(c *configpb.Config) { added = cluster(c, "tke") }, dropTKE)
	c := r.as("rest", "")
	running := r.create(c, gke, "spans")
	w, _, err := c.watch(t, "clusters/-")
	must(t, err)
	must(t, r.reload(func(c *configpb.Config) { c.Clusters = append(c.Clusters, added) }))
	for err == nil {
		_, err = next(w)
	}
	refused(t, err, problem.WatchExpired)
	r.Soon("the first sync", func() bool { return r.Daemon.Service.Inventory.Stale(tke) == nil })
	r.finish(c, r.create(c, tke, "new"))
	must(t, r.Finish(running))
	must(t, r.reload(dropTKE))
	refused(t, errOf(c.GetNodePool(t.Context(), &pb.GetNodePoolRequest{Name: tke + "/nodePools/new"})), problem.NotFound)
}

func TestRemovingTheLastTokenKeepsTheDoorShut(t *testing.T) {
	t.Parallel()
	r := start(t, staff)
	must(t, r.reload(func(c *configpb.Config) { c.Access.Tokens = nil }))
	refused(t, errOf(r.as("grpc", "").whoami(t)), problem.Unauthenticated)
}

func TestOpenAddressNeedsAuthentication(t *testing.T) {
	t.Parallel()
	opts := start(t).Start
	opts.DataDir, opts.HTTPAddr = t.TempDir(), "0.0.0.0:0"
	d, err := daemon.Start(t.Context(), opts)
	if err == nil {
		must(t, d.Stop(t.Context()))
	}
	if err == nil || !strings.Contains(err.Error(), "--http-addr: 0.0.0.0:0 is not a loopback address") {
		t.Errorf("got %v", err)
	}
}

func cluster(c *configpb.Config, provider string) *configpb.Cluster {
	return c.GetClusters()[slices.IndexFunc(c.GetClusters(), func(c *configpb.Cluster) bool { return c.ProviderName() == provider })]
}
