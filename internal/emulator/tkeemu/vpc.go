package tkeemu

import (
	"strconv"
)

// describeSubnets takes its offset and limit as strings.
func describeSubnets(req struct {
	IDs           []string `json:"SubnetIds"`
	Filters       []filter
	Offset, Limit *string
	MaxResults    *uint32
	NextToken     *string
}) (object, *refusal) {
	if req.MaxResults != nil || req.NextToken != nil {
		return nil, refuse("UnsupportedOperation", "Paging by token is not emulated; use `Offset` and `Limit`.")
	}
	offset, errOffset := strconv.Atoi(valueOr(req.Offset, "0"))
	limit, errLimit := strconv.Atoi(valueOr(req.Limit, strconv.Itoa(defaultLimit)))
	if errOffset != nil || errLimit != nil {
		return nil, refuse("InvalidParameterValue.Malformed", "`Offset` and `Limit` must be whole numbers.")
	}
	for _, id := range req.IDs {
		if _, ok := findSubnet(id); !ok {
			return nil, refuse("ResourceNotFound", "The subnet `%s` does not exist.", id)
		}
	}
	id := func(s subnet) string { return s.id }
	return listing[subnet]{dialect: vpcDialect, id: id, tags: untagged[subnet], filters: map[string]matcher[subnet]{
		"subnet-id": equals(id), "subnet-name": contains(id),
		"vpc-id":     equals(func(s subnet) string { return s.vpc }),
		"zone":       equals(func(s subnet) string { return s.zone }),
		"cidr-block": contains(func(s subnet) string { return s.cidr }),
	}}.page(subnets, req.IDs, query{paging{offset, &limit}, req.Filters}, "SubnetSet", func(s subnet) object {
		return object{
			"SubnetId": s.id, "SubnetName": s.id, "VpcId": s.vpc, "Zone": s.zone, "CidrBlock": s.cidr, "Ipv6CidrBlock": "",
			"IsDefault": false, "EnableBroadcast": false, "RouteTableId": "rtb-demo0001", "CreatedTime": "2025-01-06 16:00:00",
			"TotalIpAddressCount": 65533, "AvailableIpAddressCount": 65000, "TagSet": []tag{},
		}
	})
}
