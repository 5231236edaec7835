package ess

import "encoding/json"

// This file holds ESS 2014-08-28 as it is on the wire. In a request, a list
// becomes Name.1, Name.2 and so on, and a nil pointer is not sent.

// The writes.
const (
	createGroup         = "CreateScalingGroup"
	enableGroup         = "EnableScalingGroup"
	modifyGroup         = "ModifyScalingGroup"
	protectGroup        = "SetGroupDeletionProtection"
	deleteGroup         = "DeleteScalingGroup"
	createConfiguration = "CreateScalingConfiguration"
	deleteConfiguration = "DeleteScalingConfiguration"
	removeInstances     = "RemoveInstances"
	tagResources        = "TagResources"
	untagResources      = "UntagResources"
)

// The states of a group.
const (
	groupActive   = "Active"
	groupInactive = "Inactive"
	groupDeleting = "Deleting"
)

type paging struct{ PageNumber, PageSize int }

// inGroup names the group that a call is about. Empty, it means the region.
type inGroup struct {
	ID string `json:"ScalingGroupId,omitempty"`
}

type groupFilter struct {
	IDs   []string `json:"ScalingGroupId,omitempty"`
	Names []string `json:"ScalingGroupName,omitempty"`
}

type groupsReply struct {
	TotalCount    int
	ScalingGroups struct{ ScalingGroup []*group }
}

func (r groupsReply) items() ([]*group, int) { return r.ScalingGroups.ScalingGroup, r.TotalCount }

type group struct {
	ID             string `json:"ScalingGroupId"`
	Name           string `json:"ScalingGroupName"`
	LifecycleState string
	ActiveID       string `json:"ActiveScalingConfigurationId"`
	LaunchTemplate string `json:"LaunchTemplateId"`
	VSwitchID      string `json:"VSwitchId"`
	VSwitchIDs     struct {
		List []string `json:"VSwitchId"`
	} `json:"VSwitchIds"`
	Tags struct {
		Tag []struct{ TagKey, TagValue string }
	}
	GroupDeletionProtection bool
	SystemSuspended         bool
	SuspendedProcesses      struct{ SuspendedProcess []string }

	policy
	CapacityOptions mix

	MinSize, MaxSize      int32
	DesiredCapacity       *int32
	EnableDesiredCapacity *bool

	TotalCapacity, ActiveCapacity, ProtectedCapacity, StandbyCapacity            int32
	PendingCapacity, PendingWaitCapacity, RemovingCapacity, RemovingWaitCapacity int32
}

func (g *group) id() string { return g.ID }

// policy is how a group allocates, both as sent and as read.
type policy struct {
	MultiAZPolicy          string `json:",omitempty"`
	AzBalance              *bool  `json:",omitempty"`
	AllocationStrategy     string `json:",omitempty"`
	SpotAllocationStrategy string `json:",omitempty"`
	SpotInstancePools      int32  `json:",omitempty"`
	SpotInstanceRemedy     *bool  `json:",omitempty"`
	mix
}

// mix is the share of on-demand instances.
type mix struct {
	Base       *int32 `json:"OnDemandBaseCapacity,omitempty"`
	Percent    *int32 `json:"OnDemandPercentageAboveBaseCapacity,omitempty"`
	Compensate *bool  `json:"CompensateWithOnDemand,omitempty"`
}

// groupSettings are what CreateScalingGroup and ModifyScalingGroup share.
type groupSettings struct {
	MinSize         *int32   `json:",omitempty"`
	MaxSize         *int32   `json:",omitempty"`
	DesiredCapacity *int32   `json:",omitempty"`
	VSwitchIDs      []string `json:"VSwitchIds,omitempty"`
	policy
	PriceComparisonMode string `json:"CapacityOptions.PriceComparisonMode,omitempty"`
}

type createGroupRequest struct {
	groupSettings
	ScalingGroupName string
	ClientToken      string
	RemovalPolicy    []string
	Tag              []groupTag
}

type modifyGroupRequest struct {
	groupSettings
	activation
	GroupDeletionProtection *bool `json:",omitempty"`
}

type activation struct {
	ActiveID string `json:"ActiveScalingConfigurationId,omitempty"`
}

type groupTag struct {
	Key, Value string
	Propagate  bool
}

type tagRequest struct {
	ResourceType string
	ResourceIDs  []string   `json:"ResourceId"`
	Tag          []groupTag `json:",omitempty"`
	TagKey       []string   `json:",omitempty"`
}

type configurationsReply struct {
	TotalCount            int
	ScalingConfigurations struct{ ScalingConfiguration []*configuration }
}

func (r configurationsReply) items() ([]*configuration, int) {
	return r.ScalingConfigurations.ScalingConfiguration, r.TotalCount
}

type configurationID struct {
	ID string `json:"ScalingConfigurationId"`
}

type configuration struct {
	configurationID
	Name         string `json:"ScalingConfigurationName"`
	GroupID      string `json:"ScalingGroupId"`
	CreationTime string
	launchSettings
}

func (c *configuration) id() string { return c.ID }

// launchSettings is all that a configuration says about its instances.
type launchSettings struct {
	plainSettings
	InstanceType         string
	InstanceTypes        struct{ InstanceType []string }
	SpotPriceLimit       struct{ SpotPriceModel []priceLimit }
	SecurityGroupID      string           `json:"SecurityGroupId"`
	SecurityGroupIDs     securityGroupIDs `json:"SecurityGroupIds"`
	Tags                 struct{ Tag []struct{ Key, Value string } }
	DataDisks            struct{ DataDisk []dataDiskReply }
	SystemDiskSize       int32
	SystemDiskCategory   string
	SystemDiskCategories struct{ SystemDiskCategory []string }

	SystemDiskName, SystemDiskDescription, SystemDiskPerformanceLevel string
	SystemDiskSnapshotPolicy                                          string `json:"SystemDiskAutoSnapshotPolicyId"`

	// A new configuration cannot be given these.
	PasswordSetted       bool
	WeightedCapacities   struct{ WeightedCapacity []json.Number }
	InstancePatternInfos struct{ InstancePatternInfo []json.RawMessage }
	CustomPriorities     struct{ CustomPriority []json.RawMessage }
	NetworkInterfaces    struct{ NetworkInterface []json.RawMessage }
	ResourcePoolOptions  struct{ Strategy string }
	SecurityOptions      struct{ ConfidentialComputingMode string }
	SchedulerOptions     struct {
		PrivateSpace string `json:"ManagedPrivateSpaceId"`
	}
}

type securityGroupIDs struct {
	List []string `json:"SecurityGroupId"`
}

// plainSettings are read under the names that they are sent by.
type plainSettings struct {
	ImageID             string `json:"ImageId,omitempty"`
	ImageName           string `json:",omitempty"`
	ImageFamily         string `json:",omitempty"`
	SpotStrategy        string `json:",omitempty"`
	CreditSpecification string `json:",omitempty"`
	PrivatePoolMatch    string `json:"PrivatePoolOptions.MatchCriteria,omitempty"`
	PrivatePoolID       string `json:"PrivatePoolOptions.Id,omitempty"`
	UserData            string `json:",omitempty"`
	KeyPairName         string `json:",omitempty"`
	RAMRoleName         string `json:"RamRoleName,omitempty"`

	// nodepoold never sets the rest, but keeps what others have set.
	Affinity                    string `json:",omitempty"`
	DedicatedHostClusterID      string `json:"DedicatedHostClusterId,omitempty"`
	DedicatedHostID             string `json:"DedicatedHostId,omitempty"`
	DeletionProtection          bool   `json:",omitempty"`
	DeploymentSetID             string `json:"DeploymentSetId,omitempty"`
	HostName                    string `json:",omitempty"`
	HpcClusterID                string `json:"HpcClusterId,omitempty"`
	HTTPEndpoint                string `json:"HttpEndpoint,omitempty"`
	HTTPTokens                  string `json:"HttpTokens,omitempty"`
	InstanceDescription         string `json:",omitempty"`
	InstanceName                string `json:",omitempty"`
	InternetChargeType          string `json:",omitempty"`
	InternetMaxBandwidthIn      int32  `json:",omitempty"`
	InternetMaxBandwidthOut     *int32 `json:",omitempty"`
	IoOptimized                 string `json:",omitempty"`
	Ipv6AddressCount            int32  `json:",omitempty"`
	LoadBalancerWeight          int32  `json:",omitempty"`
	LoginAsNonRoot              bool   `json:"ImageOptions.LoginAsNonRoot,omitempty"`
	PasswordInherit             bool   `json:",omitempty"`
	ResourceGroupID             string `json:"ResourceGroupId,omitempty"`
	SecurityEnhancementStrategy string `json:",omitempty"`
	SpotDuration                *int32 `json:",omitempty"`
	SpotInterruptionBehavior    string `json:",omitempty"`
	StorageSetID                string `json:"StorageSetId,omitempty"`
	StorageSetPartitionNumber   int32  `json:",omitempty"`
	SystemDiskBursting          bool   `json:"SystemDisk.BurstingEnabled,omitempty"`
	SystemDiskEncryptAlgorithm  string `json:"SystemDisk.EncryptAlgorithm,omitempty"`
	SystemDiskEncrypted         bool   `json:"SystemDisk.Encrypted,omitempty"`
	SystemDiskKMSKeyID          string `json:"SystemDisk.KMSKeyId,omitempty"`
	SystemDiskProvisionedIops   int64  `json:"SystemDisk.ProvisionedIops,omitempty"`
	Tenancy                     string `json:",omitempty"`
	ZoneID                      string `json:"ZoneId,omitempty"`
}

type priceLimit struct {
	InstanceType string
	PriceLimit   json.Number
}

type dataDisk struct {
	AutoSnapshotPolicyID string   `json:"AutoSnapshotPolicyId,omitempty"`
	BurstingEnabled      bool     `json:",omitempty"`
	Categories           []string `json:",omitempty"`
	Category             string   `json:",omitempty"`
	DeleteWithInstance   *bool    `json:",omitempty"`
	Description          string   `json:",omitempty"`
	Device               string   `json:",omitempty"`
	DiskName             string   `json:",omitempty"`
	Encrypted            string   `json:",omitempty"`
	KMSKeyID             string   `json:"KMSKeyId,omitempty"`
	PerformanceLevel     string   `json:",omitempty"`
	ProvisionedIops      int64    `json:",omitempty"`
	Size                 int32    `json:",omitempty"`
	SnapshotID           string   `json:"SnapshotId,omitempty"`
}

type dataDiskReply struct {
	dataDisk
	Categories struct{ Category []string }
}

type configurationRequest struct {
	ScalingConfigurationName string
	ClientToken              string
	plainSettings
	InstanceTypes    []string
	SpotPriceLimit   []priceLimit `json:",omitempty"`
	SecurityGroupIDs []string     `json:"SecurityGroupIds"`
	// Tags is a JSON object.
	Tags                 string     `json:",omitempty"`
	DataDisk             []dataDisk `json:",omitempty"`
	SystemDiskCategories []string   `json:",omitempty"`
	SystemDisk           systemDisk
}

type systemDisk struct {
	Size                 int32  `json:",omitempty"`
	Category             string `json:",omitempty"`
	DiskName             string `json:",omitempty"`
	Description          string `json:",omitempty"`
	PerformanceLevel     string `json:",omitempty"`
	AutoSnapshotPolicyID string `json:"AutoSnapshotPolicyId,omitempty"`
}

type instanceFilter struct {
	inGroup
	InstanceIDs []string `json:"InstanceId,omitempty"`
}

type instancesReply struct {
	TotalCount       int
	ScalingInstances struct{ ScalingInstance []*instance }
}

func (r instancesReply) items() ([]*instance, int) {
	return r.ScalingInstances.ScalingInstance, r.TotalCount
}

type instance struct {
	ID              string `json:"InstanceId"`
	GroupID         string `json:"ScalingGroupId"`
	ConfigurationID string `json:"ScalingConfigurationId"`
	ZoneID          string `json:"ZoneId"`
	PrivateIP       string `json:"PrivateIpAddress"`
	InstanceType    string
	SpotStrategy    string
	LifecycleState  string
	HealthStatus    string
}

func (i *instance) id() string { return i.ID }

type removeRequest struct {
	instanceFilter
	DecreaseDesiredCapacity bool
	RemovePolicy            string
	ClientToken             string
}

type activityFilter struct {
	inGroup
	IDs []string `json:"ScalingActivityId,omitempty"`
}

type activitiesReply struct {
	ScalingActivities struct{ ScalingActivity []activity }
}

type activity struct {
	ID                        string `json:"ScalingActivityId"`
	StartTime                 string
	StatusCode, StatusMessage string
	ErrorCode, ErrorMessage   string
	ErrorMessages             struct {
		ErrorMessages []struct{ Code, Message string }
	}
}
