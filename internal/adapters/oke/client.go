package oke

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"reflect"
	"strings"

	"github.com/oracle/oci-go-sdk/v65/common"
	ce "github.com/oracle/oci-go-sdk/v65/containerengine"
	"github.com/oracle/oci-go-sdk/v65/core"
	"github.com/oracle/oci-go-sdk/v65/workrequests"

	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

const (
	// pageSize is the most that OCI's lists allow.
	pageSize = 1000
	// instancePageSize is lower since every instance comes with its user data.
	instancePageSize = 200
)

// clients are the OCI APIs behind a cluster's pools.
type clients struct {
	gate    *adapters.Gate
	engine  ce.ContainerEngineClient
	compute core.ComputeClient
	pools   core.ComputeManagementClient
	network core.VirtualNetworkClient
	work    workrequests.WorkRequestClient
}

// newClients goes round the SDK's constructors, which fetch credentials at once
// and add a circuit breaker that one busy pool can trip for all.
func newClients(cfg *configpb.Oke, signer common.HTTPRequestSigner, env adapters.Env) clients {
	base := common.DefaultBaseClientWithSigner(signer)
	base.HTTPClient = dispatcher{env.HTTP}
	base.Configuration.RetryPolicy = new(common.NoRetryPolicy())
	base.Host, base.BasePath = cfg.GetEndpoint(), "20160918"

	c := clients{gate: env.Gate}
	c.engine.BaseClient, c.compute.BaseClient, c.pools.BaseClient, c.work.BaseClient = base, base, base, base
	c.network.BaseClient = base
	c.engine.BasePath = "20180222"
	if cfg.GetEndpoint() == "" {
		c.engine.SetRegion(cfg.GetRegion())
		c.compute.SetRegion(cfg.GetRegion())
		c.pools.SetRegion(cfg.GetRegion())
		c.network.SetRegion(cfg.GetRegion())
		c.work.SetRegion(cfg.GetRegion())
	}
	return c
}

// callContextKey carries a call's context past the SDK to the dispatcher. Given
// a context that ends, the SDK returns while its own goroutine still writes the
// result, which is a data race.
type callContextKey struct{}

// dispatcher sends the SDK's requests. It reads each reply whole, so that a
// streamed one outlives the call.
type dispatcher struct{ client *http.Client }

func (d dispatcher) Do(r *http.Request) (*http.Response, error) {
	if ctx, ok := r.Context().Value(callContextKey{}).(context.Context); ok {
		r = r.WithContext(ctx)
	}
	reply, err := d.client.Do(r)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(reply.Body)
	_ = reply.Body.Close() // All that matters has been read.
	if err != nil {
		return nil, err
	}
	reply.Body = io.NopCloser(bytes.NewReader(body))
	return reply, nil
}

// call makes one SDK call through the gate. The request's type names the action.
func call[Request any, Reply common.OCIResponse](ctx context.Context, c *clients, method func(context.Context, Request) (Reply, error), request Request) (Reply, error) {
	var reply Reply
	action := strings.TrimSuffix(reflect.TypeFor[Request]().Name(), "Request")
	if err := checkPathIDs(reflect.ValueOf(request)); err != nil {
		err.Action = action
		return reply, err
	}
	err := c.gate.Do(ctx, adapters.Call{Action: action, Write: isWrite(action)}, func(ctx context.Context) (string, error) {
		var err error
		reply, err = method(context.WithValue(context.WithoutCancel(ctx), callContextKey{}, ctx), request)
		if err != nil {
			return "", classify(err)
		}
		return reply.HTTPResponse().Header.Get("opc-request-id"), nil //nolint:bodyclose // The dispatcher has closed it.
	})
	return reply, err
}

func isWrite(action string) bool {
	return !strings.HasPrefix(action, "Get") && !strings.HasPrefix(action, "List") &&
		action != "CreateKubeconfig" && action != "CreateComputeCapacityReport"
}

// checkPathIDs refuses a request whose path would hold anything but OCIDs. The
// SDK does not escape them and then cleans the path, so that deleting the node
// ".." would delete its pool.
func checkPathIDs(request reflect.Value) *adapters.Error {
	for field, value := range request.Fields() {
		if field.Tag.Get("contributesTo") != "path" {
			continue
		}
		if id, _ := reflect.TypeAssert[*string](value); kindOf(val(id)) == "" {
			return adapters.Errorf(adapters.Invalid, "%s %q is not an OCID", field.Tag.Get("name"), val(id))
		}
	}
	return nil
}

// everyPage gathers a paged list. An empty page need not be the last.
func everyPage[T any](fetch func(page *string) (items []T, next *string, err error)) ([]T, error) {
	var all []T
	var page *string
	for {
		items, next, err := fetch(page)
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
		if val(next) == "" {
			return all, nil
		}
		if val(next) == val(page) {
			return nil, adapters.Errorf(adapters.Unavailable, "OCI gave the same page of a list twice")
		}
		page = next
	}
}
