package configpb

import "google.golang.org/protobuf/reflect/protoreflect"

func providerOneof() protoreflect.OneofDescriptor {
	return (*Cluster)(nil).ProtoReflect().Descriptor().Oneofs().ByName("provider")
}

// ProviderName returns the key of the cluster's cloud, or "" if it has none.
func (c *Cluster) ProviderName() string {
	if field := c.ProtoReflect().WhichOneof(providerOneof()); field != nil {
		return field.JSONName()
	}
	return ""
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
