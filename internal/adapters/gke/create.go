package gke

import (
	"cmp"
	"context"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"

	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/versions"
)

func (a *Adapter) create(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	create := a.track(run, actionCreate)
	sent, err := create.Follow(ctx)
	if err == nil && !sent.Begun() {
		if run.Live == nil {
			return a.beginCreate(ctx, run)
		}
		// The pool bears our marker, so the reply was lost.
		var op *containerpb.Operation
		if op, err = a.latestOperation(ctx, run.Live.NativeID); op.GetOperationType() == containerpb.Operation_CREATE_NODE_POOL {
			sent = statusOf(op, actionCreate)
		}
		create.Adopt(sent.Record.GetName())
	}
	if err != nil {
		return working, err
	}
	progress := adapters.Progress{State: adapters.Done, NativeID: run.Ref.NativeName}
	if sent.Running {
		if run.Live == nil {
			return working, nil
		}
		progress.State = adapters.Launching
		return progress, nil
	}
	// A create that runs out of stock leaves the pool in place. Others leave nothing.
	if progress.Failure = sent.Failure; progress.Failure != nil {
		progress.Failure.MachineType = typeName(run.Want.GetSpec())
		if _, err := a.getPool(ctx, run.Ref.NativeName); adapters.ClassOf(err) == adapters.NotFound {
			return working, progress.Failure
		} else if err != nil {
			return working, err
		}
	}
	return progress, nil
}

func (a *Adapter) beginCreate(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	original, err := a.original(ctx, run.From)
	if err != nil {
		return working, err
	}
	secrets := secretTexts(original)
	pool, err := poolToCreate(&run.Change, original)
	if err != nil {
		return working, err
	}
	req := post(actionCreate, a.cluster+"/nodePools", object{"nodePool": pool})
	req.secrets = secrets
	op, err := a.begin(ctx, req)
	if hasCode(err, codeAlreadyExists) {
		return working, a.checkName(ctx, run.Ref)
	}
	if err != nil {
		return working, err
	}
	a.track(run, actionCreate).Adopt(op)
	return adapters.Progress{State: adapters.Working, NativeID: run.Ref.NativeName}, nil
}

// checkName returns an error of class NameTaken if the pool that has a create's name
// is someone else's. An earlier try of ours may also have come into sight only now.
func (a *Adapter) checkName(ctx context.Context, ref adapters.Ref) error {
	switch raw, err := a.getPool(ctx, ref.NativeName); {
	case adapters.ClassOf(err) == adapters.NotFound:
		return adapters.Errorf(adapters.Busy, "GKE says that the node pool %s exists, and does not show it", ref.NativeName)
	case err != nil:
		return err
	case raw.GetConfig().GetMetadata()[markerUID] != ref.UID:
		return adapters.Errorf(adapters.NameTaken, "the node pool %s is someone else's", ref.NativeName)
	}
	return nil
}

// original returns the settings of the pool to be copied, or nil if there is none.
func (a *Adapter) original(ctx context.Context, from *adapters.Origin) (object, error) {
	switch {
	case from == nil:
		return nil, nil
	case from.Live != nil:
		raw, err := a.getPool(ctx, from.Live.NativeID)
		if adapters.ClassOf(err) == adapters.NotFound || (err == nil && raw.GetEtag() != from.Live.Revision) {
			// The guard has yet to see what a copy would lack now.
			return nil, adapters.Errorf(adapters.Busy, "the node pool %s changed as it was about to be copied", from.Live.NativeID)
		} else if err != nil {
			return nil, err
		}
		return raw.settings()
	case len(from.Blueprint.GetSettings()) > 0:
		return parseObject(from.Blueprint.GetSettings())
	default:
		return nil, nil
	}
}

// poolToCreate returns the NodePool that a create sends. It makes that of the
// original's settings, if there are any.
func poolToCreate(change *adapters.Change, original object) (object, error) {
	wanted, err := modelled(change.Ref, change.Want)
	if err != nil || original == nil {
		return wanted, err
	}
	overlay(original, wanted, change)
	for _, path := range []string{
		"name", "initialNodeCount", "locations", heedsPath,
		"config.metadata." + markerUID, "config.metadata." + markerID, "config.metadata." + markerScopes,
	} {
		setAt(original, path, valueAt(wanted, path))
	}
	if version := substituteVersion(change); version != "" {
		original["version"] = version
	}
	return original, nil
}

// substituteVersion returns the version for a copy of a pool whose own GKE no
// longer offers: the newest of its minor version, or else the control plane's.
// It returns "" if there is no such need.
func substituteVersion(change *adapters.Change) string {
	if change.From == nil || change.Catalog == nil || len(change.Changed("kubernetesVersion")) > 0 {
		return ""
	}
	own, offered := change.From.Blueprint.GetSpec().GetKubernetesVersion(), change.Catalog.NodeVersions
	// A version above the control plane's says only that the catalog is behind.
	if own == "" || len(offered) == 0 || slices.Contains(offered, own) || versions.Compare(own, change.Catalog.KubernetesVersion) > 0 {
		return ""
	}
	sameMinor := slices.DeleteFunc(slices.Clone(offered), func(v string) bool { return versions.MinorsBehind(v, own) != 0 })
	return cmp.Or(append(sameMinor, change.Catalog.KubernetesVersion)...)
}
