// Package autoscaler tests cluster-autoscaler's protocol from the outside. Its client writes
// and reads the wire bytes by their field numbers, and shares no generated code with the
// server, so a wrong number in the server's .proto file fails here.
package autoscaler

import (
	"context"
	"math"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
)

const (
	service = "/clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider/"
	// callTimeout is the real client's.
	callTimeout = 5 * time.Second
)

// The states of an instance, and the class of error after which the client tries another group.
const (
	Running  = 1
	Creating = 2
	Deleting = 3

	OutOfResources = 1
)

// Message is a protobuf message as it is on the wire.
type Message []byte

// With adds a string, bytes or a message.
func (m Message) With(number protowire.Number, value []byte) Message {
	return protowire.AppendBytes(protowire.AppendTag(m, number, protowire.BytesType), value)
}

// WithInt adds an integer.
func (m Message) WithInt(number protowire.Number, value int) Message {
	return protowire.AppendVarint(protowire.AppendTag(m, number, protowire.VarintType), uint64(value))
}

// WithDouble adds a double.
func (m Message) WithDouble(number protowire.Number, value float64) Message {
	return protowire.AppendFixed64(protowire.AppendTag(m, number, protowire.Fixed64Type), math.Float64bits(value))
}

// values returns the encoded values of a field.
func (m Message) values(wanted protowire.Number, kind protowire.Type) (values [][]byte) {
	for len(m) > 0 {
		number, has, tag := protowire.ConsumeTag(m)
		length := protowire.ConsumeFieldValue(number, has, m[tag:])
		if number == wanted && has == kind {
			values = append(values, m[tag:tag+length])
		}
		m = m[tag+length:]
	}
	return values
}

// All returns a repeated field of strings, bytes or messages.
func (m Message) All(number protowire.Number) (all []Message) {
	for _, encoded := range m.values(number, protowire.BytesType) {
		value, _ := protowire.ConsumeBytes(encoded)
		all = append(all, value)
	}
	return all
}

// Get returns a single one.
func (m Message) Get(number protowire.Number) Message { return append(m.All(number), nil)[0] }

// Int returns an int32.
func (m Message) Int(number protowire.Number) int { return int(int32(m.Int64(number))) }

// Int64 returns an int64.
func (m Message) Int64(number protowire.Number) int64 {
	value, _ := protowire.ConsumeVarint(append(m.values(number, protowire.VarintType), nil)[0])
	return int64(value)
}

// Double returns a double.
func (m Message) Double(number protowire.Number) float64 {
	value, _ := protowire.ConsumeFixed64(append(m.values(number, protowire.Fixed64Type), nil)[0])
	return math.Float64frombits(value)
}

type rawCodec struct{}

func (rawCodec) Name() string                  { return "proto" }
func (rawCodec) Marshal(v any) ([]byte, error) { return v.(Message), nil }

func (rawCodec) Unmarshal(data []byte, v any) error {
	*v.(*Message) = append(Message{}, data...)
	return nil
}

// Client calls a server as cluster-autoscaler does.
type Client struct{ Conn grpc.ClientConnInterface }

// Call calls any method.
func (c Client) Call(ctx context.Context, method string, request Message) (reply Message, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err = c.Conn.Invoke(ctx, service+method, request, &reply, grpc.ForceCodec(rawCodec{}))
	return reply, err
}

// Group is a node group.
type Group struct {
	ID       string
	Min, Max int
}

// Instance is a VM or a placeholder.
type Instance struct {
	ID                string
	State, ErrorClass int
	ErrorCode         string
}

// Node is what the client sends of a Node.
type Node struct {
	ProviderID, Name    string
	Labels, Annotations map[string]string
}

// Encode returns it as a message.
func (n Node) Encode() Message {
	m := Message{}.With(1, []byte(n.ProviderID)).With(2, []byte(n.Name))
	for number, pairs := range map[protowire.Number]map[string]string{3: n.Labels, 4: n.Annotations} {
		for key, value := range pairs {
			m = m.With(number, Message{}.With(1, []byte(key)).With(2, []byte(value)))
		}
	}
	return m
}

// About returns the request of a method that only names a group.
func About(group string) Message { return Message{}.With(1, []byte(group)) }

func groupOf(m Message) Group { return Group{string(m.Get(1)), m.Int(2), m.Int(3)} }

// Groups calls NodeGroups.
func (c Client) Groups(ctx context.Context) (groups []Group, err error) {
	reply, err := c.Call(ctx, "NodeGroups", nil)
	for _, m := range reply.All(1) {
		groups = append(groups, groupOf(m))
	}
	return groups, err
}

// GroupOf calls NodeGroupForNode.
func (c Client) GroupOf(ctx context.Context, node Node) (string, error) {
	reply, err := c.Call(ctx, "NodeGroupForNode", Message{}.With(1, node.Encode()))
	return groupOf(reply.Get(1)).ID, err
}

// Target calls NodeGroupTargetSize.
func (c Client) Target(ctx context.Context, group string) (int, error) {
	reply, err := c.Call(ctx, "NodeGroupTargetSize", About(group))
	return reply.Int(1), err
}

// Instances calls NodeGroupNodes.
func (c Client) Instances(ctx context.Context, group string) (instances []Instance, err error) {
	reply, err := c.Call(ctx, "NodeGroupNodes", About(group))
	for _, m := range reply.All(1) {
		status := m.Get(2)
		instances = append(instances, Instance{string(m.Get(1)), status.Int(1), status.Get(2).Int(3), string(status.Get(2).Get(1))})
	}
	return instances, err
}

// Template calls NodeGroupTemplateNodeInfo.
func (c Client) Template(ctx context.Context, group string) (*corev1.Node, error) {
	reply, err := c.Call(ctx, "NodeGroupTemplateNodeInfo", About(group))
	if err != nil {
		return nil, err
	}
	node := &corev1.Node{}
	return node, node.Unmarshal(reply.Get(2))
}

// Increase calls NodeGroupIncreaseSize.
func (c Client) Increase(ctx context.Context, group string, delta int) error {
	_, err := c.Call(ctx, "NodeGroupIncreaseSize", Message{}.WithInt(1, delta).With(2, []byte(group)))
	return err
}

// Decrease calls NodeGroupDecreaseTargetSize.
func (c Client) Decrease(ctx context.Context, group string, delta int) error {
	_, err := c.Call(ctx, "NodeGroupDecreaseTargetSize", Message{}.WithInt(1, delta).With(2, []byte(group)))
	return err
}

// Delete calls NodeGroupDeleteNodes.
func (c Client) Delete(ctx context.Context, group string, nodes ...Node) error {
	request := Message{}.With(2, []byte(group))
	for _, node := range nodes {
		request = request.With(1, node.Encode())
	}
	_, err := c.Call(ctx, "NodeGroupDeleteNodes", request)
	return err
}

// View is what one loop learns.
type View struct {
	Groups    []Group
	Targets   map[string]int
	Instances map[string][]Instance
	// GroupOf is by provider ID.
	GroupOf map[string]string
}

// Look makes the calls with which the real client begins each loop.
func (c Client) Look(ctx context.Context, nodes []Node) (v View, err error) {
	v = View{Targets: map[string]int{}, Instances: map[string][]Instance{}, GroupOf: map[string]string{}}
	if _, err = c.Call(ctx, "Refresh", nil); err != nil {
		return v, err
	}
	if v.Groups, err = c.Groups(ctx); err != nil {
		return v, err
	}
	for _, node := range nodes {
		if v.GroupOf[node.ProviderID], err = c.GroupOf(ctx, node); err != nil {
			return v, err
		}
	}
	for _, g := range v.Groups {
		if v.Targets[g.ID], err = c.Target(ctx, g.ID); err != nil {
			return v, err
		}
		if v.Instances[g.ID], err = c.Instances(ctx, g.ID); err != nil {
			return v, err
		}
	}
	return v, nil
}
