package configpb

import "google.golang.org/protobuf/reflect/protoreflect"

func providerOneof() protoreflect.OneofDescriptor {
	return (*Cluster)(nil).ProtoReflect().Descriptor().Oneofs().ByName("provider")
}

// ProviderName returns the key of the cluster's cloud: tke, ess, oke or gke.
func (c *Cluster) ProviderName() string {
	return c.ProtoReflect().WhichOneof(providerOneof()).JSONName()
}

// ProviderNames returns every key that ProviderName can.
func ProviderNames() []string {
	fields := providerOneof().Fields()
	names := make([]string, fields.Len())
	for i := range names {
		names[i] = fields.Get(i).JSONName()
	}
	return names
}
