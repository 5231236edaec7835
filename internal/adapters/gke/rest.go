package gke

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/api/googleapi"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/nodepoold/nodepoold/internal/adapters"
)

// request is a call to GKE or Compute. Of the SDK only the types are used: its client
// drops the settings of a pool that are newer than it, and retries even a delete.
type request struct {
	adapters.Call
	method, path string
	query        url.Values
	body         any
	// secrets are in the body, and must not come back in an error.
	secrets []string
}

func get(action, path string) request {
	return request{Call: adapters.Call{Action: action}, method: http.MethodGet, path: path}
}

func post(action, path string, body any) request { return write(http.MethodPost, action, path, body) }

func write(method, action, path string, body any) request {
	return request{Call: adapters.Call{Action: action, Write: true}, method: method, path: path, body: body}
}

// lenient decodes what the SDK knows of a reply.
var lenient = protojson.UnmarshalOptions{DiscardUnknown: true}

// call makes a request of the API at a base URL, and decodes its reply.
func call[Reply any](ctx context.Context, a *Adapter, base string, r request) (reply *Reply, err error) {
	err = a.do(ctx, r.Call, func(ctx context.Context, authorization string) (string, error) {
		reply = new(Reply)
		if err := a.send(ctx, base, r, authorization, reply); err != nil {
			return "", err
		}
		// Neither API has request IDs, so an operation's name stands in for one.
		if op, ok := any(reply).(interface{ GetName() string }); ok && r.Write {
			return op.GetName(), nil
		}
		return "", nil
	}, r.secrets...)
	return reply, err
}

func (a *Adapter) send(ctx context.Context, base string, r request, authorization string, reply any) error {
	var body bytes.Buffer
	if r.body != nil {
		if err := json.NewEncoder(&body).Encode(r.body); err != nil {
			return err
		}
	}
	req, err := http.NewRequestWithContext(ctx, r.method, base+r.path, &body)
	if err != nil {
		return err
	}
	req.URL.RawQuery = r.query.Encode()
	req.Header.Set("Authorization", authorization)
	req.Header.Set("Content-Type", "application/json")
	resp, err := a.http.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if err := googleapi.CheckResponse(resp); err != nil {
		return err
	}
	if err := json.NewDecoder(resp.Body).Decode(reply); err != nil {
		return fmt.Errorf("unreadable reply: %w", err)
	}
	return nil
}

// read gets a resource of GKE's into the SDK's type for it.
func read[T any, Message interface {
	*T
	proto.Message
}](ctx context.Context, a *Adapter, action, path string) (Message, error) {
	raw, err := call[json.RawMessage](ctx, a, a.containerURL, get(action, path))
	if err != nil {
		return nil, err
	}
	reply := Message(new(T))
	if err := lenient.Unmarshal(*raw, reply); err != nil {
		return nil, adapters.Errorf(adapters.Unavailable, "unreadable reply to %s: %v", action, err)
	}
	return reply, nil
}

// compute makes a call to Compute.
func compute[Reply any](ctx context.Context, a *Adapter, r request) (*Reply, error) {
	return call[Reply](ctx, a, a.computeURL, r)
}

// begin sends GKE a write, and returns the name of the operation that it starts.
func (a *Adapter) begin(ctx context.Context, r request) (string, error) {
	op, err := call[startedOperation](ctx, a, a.containerURL, r)
	if err != nil {
		return "", err
	}
	return op.Name, nil
}

// startedOperation is the reply to a write, from GKE or from Compute.
type startedOperation struct{ Name string }

func (op *startedOperation) GetName() string { return op.Name }

// nodePool is a pool as GKE describes it.
type nodePool struct {
	*containerpb.NodePool
	// raw also has the fields that the SDK does not know.
	raw []byte
}

// UnmarshalJSON keeps the JSON beside what the SDK makes of it.
func (p *nodePool) UnmarshalJSON(raw []byte) error {
	p.NodePool, p.raw = &containerpb.NodePool{}, bytes.Clone(raw)
	return lenient.Unmarshal(raw, p.NodePool)
}

// listedCluster is an entry in the list of a project's clusters, by its members' names.
// The list is large, so only what is asked for is decoded.
type listedCluster map[string]json.RawMessage

// read decodes a member, if there is one.
func (c listedCluster) read(name string, into any) error {
	if c[name] == nil {
		return nil
	}
	if err := json.Unmarshal(c[name], into); err != nil {
		return adapters.Errorf(adapters.Unavailable, "unreadable %s in the list of clusters: %v", name, err)
	}
	return nil
}

// withoutPools decodes all the other members.
func (c listedCluster) withoutPools() (*containerpb.Cluster, error) {
	members, cluster := maps.Clone(c), &containerpb.Cluster{}
	delete(members, "nodePools")
	text, err := json.Marshal(members)
	if err = cmp.Or(err, lenient.Unmarshal(text, cluster)); err != nil {
		return nil, adapters.Errorf(adapters.Unavailable, "unreadable entry in the list of clusters: %v", err)
	}
	return cluster, nil
}

// twiceIfEmpty repeats a read that found nothing, since one such answer may be wrong.
func twiceIfEmpty[T any](read func() ([]T, error)) ([]T, error) {
	found, err := read()
	if len(found) == 0 && (err == nil || hasCode(err, codeNotFound)) {
		return read()
	}
	return found, err
}
