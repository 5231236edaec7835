package essemu

// The emulated account. ESS has no clusters: a cluster's place is its region,
// vSwitches and security groups.
const (
	Region = "cn-hangzhou"

	AccessKeyID     = "LTAIEmulatorFakeKeyId"
	AccessKeySecret = "emulator-fake-access-key-secret"

	VPCID           = "vpc-bp1demo0000000000001"
	SecurityGroupID = "sg-bp1demo0000000000001"
	KeyPairName     = "demo-key"
	RAMRoleName     = "demo-node-role"

	// OtherVPCID is a second network, with one vSwitch and one security group.
	OtherVPCID           = "vpc-bp1other000000000001"
	OtherVSwitchID       = "vsw-bp1other00000000000i"
	OtherSecurityGroupID = "sg-bp1other000000000001"

	// CustomImageID is the account's own x86 image. It needs a 60 GiB disk.
	CustomImageID   = "m-bp1golden00000000001"
	CustomImageName = "golden-k8s-node"

	// PrivatePoolID is a capacity reservation for PrivatePoolType in
	// PrivatePoolZone.
	PrivatePoolID   = "crp-bp1demo0000000000001"
	PrivatePoolType = "ecs.g7.xlarge"
	PrivatePoolZone = zoneI

	// Currency is what every price is in.
	Currency = "CNY"
)

const (
	zoneI = "cn-hangzhou-i"
	zoneJ = "cn-hangzhou-j"
	zoneK = "cn-hangzhou-k"
)

// Zones returns the region's zones.
func Zones() []string { return []string{zoneI, zoneJ, zoneK} }

// VSwitchIDs returns the vSwitches of VPCID, one for each of Zones, in the
// same order.
func VSwitchIDs() []string {
	return []string{"vsw-bp1demo000000000000i", "vsw-bp1demo000000000000j", "vsw-bp1demo000000000000k"}
}

type vSwitch struct {
	id, vpc, zone string
	// octet is the second one of its 10.x.0.0/16 block.
	octet int
}

func newVSwitches() map[string]vSwitch {
	all := map[string]vSwitch{OtherVSwitchID: {OtherVSwitchID, OtherVPCID, zoneI, 100}}
	for i, id := range VSwitchIDs() {
		all[id] = vSwitch{id, VPCID, Zones()[i], i + 1}
	}
	return all
}

// newSecurityGroups maps each security group to its VPC.
func newSecurityGroups() map[string]string {
	return map[string]string{SecurityGroupID: VPCID, OtherSecurityGroupID: OtherVPCID}
}
