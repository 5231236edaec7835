package service

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepoold/nodepoold/internal/controllers/autoscaler"
	ca "github.com/nodepoold/nodepoold/internal/controllers/autoscaler/externalgrpc"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/server/access"
)

// unneededDuringRoll outlasts a roll's default timeout.
const unneededDuringRoll = 48 * time.Hour

// CloudProvider implements cluster-autoscaler's service, for the caller's own cluster.
type CloudProvider struct {
	ca.UnimplementedCloudProviderServer
	*Service
}

func (p *CloudProvider) group(ctx context.Context, name string) (autoscaler.Group, error) {
	return p.Autoscaler.Group(ctx, access.From(ctx).Scales, name)
}

func (p *CloudProvider) groups(ctx context.Context) ([]autoscaler.Group, error) {
	err := p.Autoscaler.Refresh(ctx)
	return p.Autoscaler.Groups(access.From(ctx).Scales), err
}

func scaleCall(ctx context.Context, group string) autoscaler.Call {
	return autoscaler.Call{Caller: access.From(ctx).Name, Cluster: access.From(ctx).Scales, Group: group}
}

func describeGroup(g autoscaler.Group) *ca.Group {
	least, most := g.Limits()
	return &ca.Group{Name: g.Name(), Min: least, Max: most, Description: fmt.Sprintf("%s (%d to %d nodes)", g.Name(), least, most)}
}

// NodeGroups implements the RPC.
func (p *CloudProvider) NodeGroups(ctx context.Context, _ *emptypb.Empty) (*ca.Groups, error) {
	groups, err := p.groups(ctx)
	reply := &ca.Groups{}
	for _, g := range groups {
		reply.Groups = append(reply.Groups, describeGroup(g))
	}
	return reply, err
}

// NodeGroupForNode implements the RPC.
func (p *CloudProvider) NodeGroupForNode(ctx context.Context, req *ca.NodeRequest) (*ca.NodeGroup, error) {
	g, found, err := p.Autoscaler.GroupOf(ctx, access.From(ctx).Scales, req.GetNode().GetProviderId())
	if !found {
		return &ca.NodeGroup{Group: &ca.Group{}}, err
	}
	return &ca.NodeGroup{Group: describeGroup(g)}, nil
}

// Refresh implements the RPC.
func (p *CloudProvider) Refresh(ctx context.Context, _ *emptypb.Empty) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, p.Autoscaler.Refresh(ctx)
}

// Cleanup implements the RPC.
func (*CloudProvider) Cleanup(context.Context, *emptypb.Empty) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, nil
}

// GPULabel implements the RPC.
func (*CloudProvider) GPULabel(context.Context, *emptypb.Empty) (*ca.Label, error) {
	return &ca.Label{Key: autoscaler.GPULabel}, nil
}

// GetAvailableGPUTypes implements the RPC.
func (p *CloudProvider) GetAvailableGPUTypes(ctx context.Context, _ *emptypb.Empty) (*ca.GpuModels, error) {
	groups, err := p.groups(ctx)
	reply := &ca.GpuModels{Models: map[string]*anypb.Any{}}
	for _, g := range groups {
		if model := cmp.Or(g.Pool.GetSpec().GetLabels()[autoscaler.GPULabel], g.Machine().GetGpu().GetModel()); model != "" {
			reply.Models[model] = &anypb.Any{}
		}
	}
	return reply, err
}

// NodeGroupTargetSize implements the RPC.
func (p *CloudProvider) NodeGroupTargetSize(ctx context.Context, req *ca.GroupRequest) (*ca.TargetSize, error) {
	g, err := p.group(ctx, req.GetName())
	if err != nil {
		return nil, err
	}
	return &ca.TargetSize{Nodes: g.Target()}, nil
}

// NodeGroupIncreaseSize implements the RPC.
func (p *CloudProvider) NodeGroupIncreaseSize(ctx context.Context, req *ca.ResizeRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, p.Autoscaler.Increase(ctx, scaleCall(ctx, req.GetName()), req.GetDelta())
}

// NodeGroupDecreaseTargetSize implements the RPC.
func (p *CloudProvider) NodeGroupDecreaseTargetSize(ctx context.Context, req *ca.ResizeRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, p.Autoscaler.Decrease(ctx, scaleCall(ctx, req.GetName()), req.GetDelta())
}

// NodeGroupDeleteNodes implements the RPC.
func (p *CloudProvider) NodeGroupDeleteNodes(ctx context.Context, req *ca.DeleteRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, p.Autoscaler.Delete(ctx, scaleCall(ctx, req.GetName()), req.GetNodes())
}

// NodeGroupNodes implements the RPC.
func (p *CloudProvider) NodeGroupNodes(ctx context.Context, req *ca.GroupRequest) (*ca.Instances, error) {
	g, err := p.group(ctx, req.GetName())
	if err != nil {
		return nil, err
	}
	return &ca.Instances{Instances: g.Instances()}, nil
}

// NodeGroupTemplateNodeInfo implements the RPC.
func (p *CloudProvider) NodeGroupTemplateNodeInfo(ctx context.Context, req *ca.GroupRequest) (*ca.Template, error) {
	g, err := p.group(ctx, req.GetName())
	if err != nil {
		return nil, err
	}
	cluster, err := p.Clusters().Of(g.Name())
	if err != nil {
		return nil, err
	}
	node, err := g.Template(cluster.Adapter.Traits())
	if err != nil {
		return nil, err
	}
	encoded, err := node.Marshal()
	return &ca.Template{Node: encoded, EarlyNode: encoded}, err
}

// NodeGroupGetOptions implements the RPC. It returns the client's own, except that no node
// counts as unneeded while a roll replaces them: the client would remove the new, empty ones.
func (p *CloudProvider) NodeGroupGetOptions(ctx context.Context, req *ca.OptionsRequest) (*ca.GroupOptions, error) {
	g, err := p.group(ctx, req.GetName())
	if err != nil {
		return nil, err
	}
	options := req.GetDefaults()
	if options != nil && g.Changing() {
		options.Unneeded, options.EarlyUnneeded = durationpb.New(unneededDuringRoll), wrapperspb.Int64(unneededDuringRoll.Nanoseconds())
	}
	return &ca.GroupOptions{Options: options}, nil
}

// PricingNodePrice implements the RPC.
func (p *CloudProvider) PricingNodePrice(ctx context.Context, req *ca.NodePriceRequest) (*ca.Price, error) {
	cluster, node := access.From(ctx).Scales, req.GetNode()
	g, found, err := p.Autoscaler.GroupOf(ctx, cluster, node.GetProviderId())
	if err == nil && !found {
		g, err = p.group(ctx, node.GetAnnotations()[autoscaler.GroupAnnotation])
	}
	if err != nil {
		return nil, err
	}
	hourly, err := p.Autoscaler.NodePrice(cluster, g)
	return priceFor(hourly, req), err
}

// PricingPodPrice implements the RPC.
func (p *CloudProvider) PricingPodPrice(ctx context.Context, req *ca.PodPriceRequest) (*ca.Price, error) {
	encoded := req.GetPod()
	if len(encoded) == 0 {
		encoded = req.GetEarlyPod()
	}
	var pod corev1.Pod
	if err := pod.Unmarshal(encoded); err != nil {
		return nil, problem.Field(problem.InvalidSpec, "pod", "it is not a v1.Pod in Kubernetes' protobuf encoding: %v", err)
	}
	if err := p.Autoscaler.Refresh(ctx); err != nil {
		return nil, err
	}
	hourly, err := p.Autoscaler.PodPrice(access.From(ctx).Scales, &pod)
	return priceFor(hourly, req), err
}

// period is a request for a price.
type period interface {
	GetStartTime() *timestamppb.Timestamp
	GetEndTime() *timestamppb.Timestamp
	GetEarlyStartTime() *timestamppb.Timestamp
	GetEarlyEndTime() *timestamppb.Timestamp
}

// priceFor takes an hour if the request gives no time.
func priceFor(hourly float64, req period) *ca.Price {
	start, end := cmp.Or(req.GetStartTime(), req.GetEarlyStartTime()), cmp.Or(req.GetEndTime(), req.GetEarlyEndTime())
	if start == nil || end == nil {
		return &ca.Price{Amount: hourly}
	}
	return &ca.Price{Amount: hourly * max(end.AsTime().Sub(start.AsTime()).Hours(), 0)}
}
