package providers

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/clusters"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/fields"
)

func TestEveryProviderOfTheConfigIsDescribed(t *testing.T) {
	var names []string
	for _, d := range Descriptors {
		names = append(names, d.Name)
		if d.DisplayName == "" || !regexp.MustCompile(`^#[0-9a-f]{6}$`).MatchString(d.Color) || d.ProviderID.NumSubexp() != 1 {
			t.Errorf("%s needs a display name, a colour, and one group in its provider ID: %+v", d.Name, d)
		}
		if options := fields.Lookup((*pb.NodePool)(nil).ProtoReflect().Descriptor(), d.Name); options == nil || !strings.HasSuffix(string(options.Message().Name()), "Options") {
			t.Errorf("a pool has no options for %s", d.Name)
		}
	}
	if !slices.Equal(names, configpb.ProviderNames()) {
		t.Errorf("got %v, want %v", names, configpb.ProviderNames())
	}
}

// Databases hold these, so they can never change.
func TestIdentities(t *testing.T) {
	for text, want := range map[string]string{
		`{"tke":{"region":"r","clusterId":"c"}}`:                     "r/c",
		`{"ess":{"region":"r","clusterId":"c"}}`:                     "r/c",
		`{"oke":{"region":"r","compartmentId":"p","clusterId":"c"}}`: "r/p/c",
		`{"gke":{"project":"p","location":"l","clusterId":"c"}}`:     "p/l/c",
	} {
		cluster := &configpb.Cluster{}
		if err := protojson.Unmarshal([]byte(text), cluster); err != nil {
			t.Fatal(err)
		}
		if d, err := Descriptors.Of(cluster); err != nil || strings.Join(d.Identity(cluster), "/") != want {
			t.Errorf("%s is not %s (%v)", text, want, err)
		}
	}
}

func TestAnUnknownProviderIsAnError(t *testing.T) {
	withoutTKE := All()
	withoutTKE.Descriptors = Descriptors[1:]
	for _, cluster := range []*configpb.Cluster{{}, {Provider: &configpb.Cluster_Tke{}}} {
		_, err := clusters.New(&configpb.Config{Clusters: []*configpb.Cluster{cluster}}, withoutTKE)
		if err == nil || !strings.Contains(err.Error(), "clusters[0]: there is no adapter") {
			t.Errorf("%v gave %v", cluster, err)
		}
	}
}
