package gke

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// notSettings are the paths of a NodePool that a copy does not take: its
// identity, its count, and what GKE works out itself.
var notSettings = []string{
	"name", "initialNodeCount", "config.metadata." + markerUID, "config.metadata." + markerID, "config.metadata." + markerScopes,
	"conditions", "etag", "instanceGroupUrls", "kubeletCertInfo", "podIpv4CidrSize", "selfLink", "status", "statusMessage", "updateInfo",
	"config.bootDisk.diskType", "config.bootDisk.sizeGb", "config.effectiveCgroupMode",
	"config.kubeletConfig.reservedResourcesConfig.effectiveCpuReservedMillicore",
	"config.kubeletConfig.reservedResourcesConfig.effectiveMemoryReservedMib",
	"maintenancePolicy.exclusionUntilEndOfSupport.endTime", "maintenancePolicy.exclusionUntilEndOfSupport.startTime",
	"management.upgradeOptions.autoUpgradeStartTime", "management.upgradeOptions.description",
	"networkConfig.createPodRange", "networkConfig.networkTierConfig", "networkConfig.podIpv4CidrBlock", "networkConfig.podIpv4RangeUtilization",
}

// settings returns all that a create would have to send to get this pool again.
func (p *nodePool) settings() (object, error) {
	settings, err := parseObject(p.raw)
	if err != nil {
		return nil, err
	}
	for name, repeat := range map[string]string{"config.diskType": "config.bootDisk.diskType", "config.diskSizeGb": "config.bootDisk.sizeGb"} {
		if valueAt(settings, name) == nil {
			setAt(settings, name, valueAt(settings, repeat))
		}
	}
	for _, path := range notSettings {
		setAt(settings, path, nil)
	}
	// Any other pool reports the build that goes with its image type and version.
	if !strings.HasPrefix(strings.ToUpper(p.GetConfig().GetImageType()), "CUSTOM") {
		setAt(settings, "config.nodeImageConfig", nil)
	}
	maps.DeleteFunc(objectAt(settings, "config.resourceLabels"), func(key string, _ any) bool { return serverTag(key) })
	maps.DeleteFunc(objectAt(settings, "config.labels"), func(key string, _ any) bool { return serverLabel(key) })
	var taints []any
	for _, taint := range objectsAt(settings, "config.taints") {
		if t := taintOf(taint); !serverTaint(t, true) || !addsTaint(p.NodePool, t.GetKey()) {
			taints = append(taints, taint)
		}
	}
	setAt(settings, "config.taints", taints)
	for _, path := range []string{"config.taints", "config.bootDisk", "config.labels", "config.resourceLabels", "management.upgradeOptions"} {
		if len(objectAt(settings, path))+len(objectsAt(settings, path)) == 0 {
			setAt(settings, path, nil)
		}
	}
	// GKE leaves out false, and a create with no management turns both flags on.
	if objectAt(settings, "management") == nil {
		settings["management"] = object{}
	}
	settings["locations"] = sorted(p.GetLocations())
	return settings, nil
}

func taintOf(taint object) *pb.Taint {
	return &pb.Taint{Key: stringAt(taint, "key"), Value: stringAt(taint, "value"), Effect: pb.Taint_Effect(pb.Taint_Effect_value[stringAt(taint, "effect")])}
}

// blueprint returns the settings that may be stored, given the pool's resolved spec.
func (p *nodePool) blueprint(spec *pb.NodePool) (*state.Blueprint, error) {
	settings, err := p.settings()
	if err != nil {
		return nil, err
	}
	blueprint := &state.Blueprint{Spec: proto.CloneOf(spec)}
	blueprint.Spec.Size.Desired = nil
	for _, s := range secretsIn(settings) {
		delete(s.holder, s.name)
		blueprint.Withheld = append(blueprint.Withheld, s.path)
	}
	blueprint.Settings, err = json.Marshal(settings)
	return blueprint, err
}

// blueprints keeps each pool's last blueprint, by the pool's name. Most pools read
// the same at every sync, and making one parses the pool's JSON a second time.
type blueprints struct {
	mu   sync.Mutex
	last map[string]madeBlueprint
}

type madeBlueprint struct {
	*state.Blueprint
	// from is the digest of the JSON that it was made from.
	from [sha256.Size]byte
}

// of returns p.blueprint(spec), which callers share and must not change. All of the
// spec but its count, which a blueprint lacks, comes from the pool's JSON.
func (b *blueprints) of(p *nodePool, spec *pb.NodePool) (*state.Blueprint, error) {
	from := sha256.Sum256(p.raw)
	b.mu.Lock()
	defer b.mu.Unlock()
	if last := b.last[p.GetName()]; last.from == from {
		return last.Blueprint, nil
	}
	blueprint, err := p.blueprint(spec)
	if err != nil {
		return nil, err
	}
	if b.last == nil {
		b.last = map[string]madeBlueprint{}
	}
	b.last[p.GetName()] = madeBlueprint{blueprint, from}
	return blueprint, nil
}

// keepOnly forgets the pools that a listing lacks.
func (b *blueprints) keepOnly(pools []*nodePool) {
	listed := make(map[string]bool, len(pools))
	for _, p := range pools {
		listed[p.GetName()] = true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.last, func(name string, _ madeBlueprint) bool { return !listed[name] })
}

// secretSetting is a member of a JSON object that may be a credential or a script.
type secretSetting struct {
	holder     object
	name, path string
}

// secretsIn finds the free-form settings, in order of path: node metadata other
// than switches, an init script that has arguments, and a registry's headers.
func secretsIn(settings object) []secretSetting {
	var secrets []secretSetting
	add := func(holder object, path, name string) {
		if holder[name] != nil {
			secrets = append(secrets, secretSetting{holder, name, path + "." + name})
		}
	}
	metadata := objectAt(settings, "config.metadata")
	for key := range metadata {
		if !slices.Contains([]string{"", "true", "false", "0", "1"}, strings.ToLower(stringAt(metadata, key))) {
			add(metadata, "config.metadata", key)
		}
	}
	if linux := objectAt(settings, "config.linuxNodeConfig"); valueAt(linux, "customNodeInit.initScript.args") != nil {
		add(linux, "config.linuxNodeConfig", "customNodeInit")
	}
	const registries = "config.containerdConfig.registryHosts"
	for i, registry := range objectsAt(settings, registries) {
		for j, host := range objectsAt(registry, "hosts") {
			add(host, fmt.Sprintf("%s[%d].hosts[%d]", registries, i, j), "header")
		}
	}
	slices.SortFunc(secrets, func(a, b secretSetting) int { return strings.Compare(a.path, b.path) })
	return secrets
}

// minSecretLength keeps everyday words in GKE's messages from being redacted.
const minSecretLength = 8

// secretTexts returns what to redact from an error about these settings.
func secretTexts(settings object) []string {
	var texts []string
	for _, s := range secretsIn(settings) {
		texts = append(texts, stringsIn(s.holder[s.name])...)
	}
	return slices.DeleteFunc(texts, func(text string) bool { return len(text) < minSecretLength })
}
