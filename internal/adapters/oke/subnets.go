package oke

import (
	"context"
	"errors"
	"fmt"

	"github.com/oracle/oci-go-sdk/v65/core"
)

// CheckSubnets implements adapters.SubnetChecker.
func (a *Adapter) CheckSubnets(ctx context.Context) error {
	var errs []error
	for _, zone := range a.zones {
		reply, err := call(ctx, &a.clients, a.network.GetSubnet, core.GetSubnetRequest{SubnetId: new(a.cfg.GetSubnets()[zone])})
		if own := val(reply.AvailabilityDomain); err == nil && own != "" && own != zone {
			err = fmt.Errorf("it is in %s", own)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("subnets[%q]: %w", zone, err))
		}
	}
	return errors.Join(errs...)
}
