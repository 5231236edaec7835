package oke

import (
	"context"
	"regexp"
	"slices"
	"strings"

	ce "github.com/oracle/oci-go-sdk/v65/containerengine"
	"github.com/oracle/oci-go-sdk/v65/core"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
)

const (
	oracleLinux = "oracle-linux"
	ubuntu      = "ubuntu"
)

// imageName matches Oracle-Linux-8.10-aarch64-2025.08.31-0-OKE-1.33.1-1191 and
// its kin. OKE says nothing of an image but its name.
var imageName = regexp.MustCompile(`^Oracle-Linux-(\d+(?:\.\d+)*)(-aarch64)?(-Gen2-GPU)?-(\d{4}\.\d{2}\.\d{2}-\d+)(?:-OKE-(\d+\.\d+\.\d+)(-\d+))?$`)

// parseImage returns what a name says of one of Oracle's images, or nil.
func parseImage(id, name string) *pb.Image {
	m := imageName.FindStringSubmatch(name)
	if m == nil {
		return nil
	}
	image := &pb.Image{
		Id: id, Name: name, Source: pb.Image_PUBLIC,
		Os:           &pb.Os{Family: oracleLinux, Version: m[1]},
		Architecture: pb.Shape_X86_64,
		Gpu:          new(m[3] != ""),
		Build:        m[4] + m[6],
	}
	if m[2] != "" {
		image.Architecture = pb.Shape_ARM64
	}
	if m[5] != "" {
		image.KubernetesVersion = "v" + m[5]
	}
	return image
}

// okeImages returns the images that have Kubernetes built in. A plain platform
// image would suit any version, and so hide that a version has no OKE image.
func okeImages(sources []ce.NodeSourceOption) []*pb.Image {
	var images []*pb.Image
	for _, source := range sources {
		option, _ := source.(ce.NodeSourceViaImageOption)
		if image := parseImage(val(option.ImageId), val(option.SourceName)); image.GetKubernetesVersion() != "" {
			images = append(images, image)
		}
	}
	slices.SortFunc(images, func(a, b *pb.Image) int { return strings.Compare(a.GetName(), b.GetName()) })
	return images
}

// Image returns a custom image, a platform image, or an OKE image that has left
// the catalog.
func (a *Adapter) Image(ctx context.Context, id string) (*pb.Image, error) {
	if !isOCID(id, kindImage) {
		return nil, adapters.Errorf(adapters.NotFound, "%q is not an image's OCID", id)
	}
	reply, err := call(ctx, &a.clients, a.compute.GetImage, core.GetImageRequest{ImageId: &id})
	switch {
	case hidden(err):
		return nil, adapters.Errorf(adapters.NotFound, "image %s is not in %s, or no policy lets these credentials read it", id, a.cfg.GetRegion())
	case err != nil:
		return nil, err
	case reply.LifecycleState != core.ImageLifecycleStateAvailable && reply.LifecycleState != core.ImageLifecycleStateExporting:
		return nil, adapters.Errorf(adapters.NotFound, "image %s is %s", id, reply.LifecycleState)
	}
	image := parseImage(id, val(reply.DisplayName))
	if image == nil {
		image = &pb.Image{Id: id, Name: val(reply.DisplayName), Source: pb.Image_PUBLIC, Os: osOf(reply.Image)}
		if image.Architecture, err = a.imageArchitecture(ctx, id); err != nil {
			return nil, err
		}
	}
	if val(reply.CompartmentId) != "" {
		image.Source = pb.Image_CUSTOM
	}
	return image, nil
}

func osOf(image core.Image) *pb.Os {
	family, known := map[string]string{"Oracle Linux": oracleLinux, "Canonical Ubuntu": ubuntu, "Ubuntu": ubuntu}[val(image.OperatingSystem)]
	if !known {
		return nil
	}
	return &pb.Os{Family: family, Version: val(image.OperatingSystemVersion)}
}

// imageArchitecture tells an image's architecture by the shapes that can boot it.
func (a *Adapter) imageArchitecture(ctx context.Context, id string) (pb.Shape_Architecture, error) {
	shapes, err := a.listShapes(ctx, core.ListShapesRequest{ImageId: &id})
	if err != nil || len(shapes) == 0 {
		return pb.Shape_ARCHITECTURE_UNSPECIFIED, err
	}
	first := architecture(val(shapes[0].Shape))
	if slices.ContainsFunc(shapes, func(s core.Shape) bool { return architecture(val(s.Shape)) != first }) {
		return pb.Shape_ARCHITECTURE_UNSPECIFIED, nil
	}
	return first, nil
}
