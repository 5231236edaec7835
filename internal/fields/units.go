package fields

import (
	"cmp"
	"strconv"
	"strings"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
)

var unitNames = map[pb.Fleet_Target_Unit]string{
	pb.Fleet_Target_NODES: "nodes", pb.Fleet_Target_VCPUS: "vCPUs", pb.Fleet_Target_MEMORY_GIB: "GiB", pb.Fleet_Target_GPUS: "GPUs",
}

// UnitName returns the unit of a fleet's target in words, in the plural.
func UnitName(unit pb.Fleet_Target_Unit) string { return cmp.Or(unitNames[unit], "units") }

// Amount writes an amount of that unit, such as "1 GPU".
func Amount(unit pb.Fleet_Target_Unit, amount float64) string {
	if amount == 1 {
		return "1 " + strings.TrimSuffix(UnitName(unit), "s")
	}
	return strconv.FormatFloat(amount, 'f', -1, 64) + " " + UnitName(unit)
}
