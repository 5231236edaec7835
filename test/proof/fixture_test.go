package proof

import (
	"bytes"
	"compress/gzip"
	"errors"
	"flag"
	"io"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/daemon"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/store"
)

var newFixture = flag.String("new-fixture", "", "add a fixture database of this name to testdata; old ones must stay as they are")

// TestOldDatabasesResume opens each fixture. It holds a create for each cloud,
// whose first write was sent and never arrived.
func TestOldDatabasesResume(t *testing.T) {
	t.Parallel()
	if *newFixture != "" {
		writeFixture(t, filepath.Join("testdata", *newFixture+".db.gz"))
	}
	fixtures, err := filepath.Glob("testdata/*.db.gz")
	if err != nil || len(fixtures) == 0 {
		t.Fatalf("no fixtures: %v", err)
	}
	for _, fixture := range fixtures {
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			dir := t.TempDir()
			must(t, os.WriteFile(filepath.Join(dir, "nodepoold.db"), unpack(t, fixture), 0o600))
			all := adaptertest.Start(t, "", adaptertest.Options{Config: unhurried, Daemon: func(o *daemon.Options) { o.DataDir = dir }})
			list, err := all.Operations.ListOperations(t.Context(), &longrunningpb.ListOperationsRequest{})
			must(t, err)
			equal(t, "operations", len(list.GetOperations()), 4)
			for _, op := range list.GetOperations() {
				must(t, all.Finish(op))
			}
			for _, provider := range []string{"tke", "ess", "oke", "gke"} {
				h := all.On(t, provider)
				equal(t, "labels", h.Settled(poolID).GetLabels(), map[string]string{"team": "ml"})
				equal(t, "pools and VMs", []int{len(h.CloudPools()), len(h.VMs(poolID))}, []int{1, 6})
				req := h.CreateRequest(poolID, small, edit)
				req.RequestId = provider
				equal(t, "a retry finds its operation done", h.Begin(req).GetDone(), true)
			}
		})
	}
}

func writeFixture(t *testing.T, path string) {
	ctx, dir := t.Context(), t.TempDir()
	all := adaptertest.Start(t, "", adaptertest.Options{Config: unhurried})
	var held sync.WaitGroup
	held.Add(len(providers))
	all.Emulator.Intercept(func(call sim.Call, _ func()) bool {
		if call.Write {
			held.Done()
			<-ctx.Done()
		}
		return call.Write
	})
	for _, provider := range providers {
		req := all.On(t, provider).CreateRequest(poolID, small, edit)
		req.RequestId = provider
		all.Begin(req)
	}
	held.Wait()
	// The operations must not time out while the fixture lies in the repository.
	must(t, all.Daemon.Service.Store.Update(ctx, func(tx *store.Tx) error {
		ops, err := tx.Operations(ctx, store.Page{Limit: len(providers)})
		for _, op := range ops {
			op.Deadline = timestamppb.New(time.Date(2999, 1, 1, 0, 0, 0, 0, time.UTC))
			err = errors.Join(err, tx.PutOperation(ctx, op))
		}
		return err
	}))
	must(t, copyData(all, dir))
	all.Stop()

	execSQL(t, "sqlite", filepath.Join(dir, "nodepoold.db"), scrubJobs+`; VACUUM INTO $1`, filepath.Join(dir, "clean.db"))
	pack(t, path, readFile(t, filepath.Join(dir, "clean.db")))
}

// scrubJobs is needed because River notes the machine's name, and compares its times
// with the reader's clock.
const scrubJobs = `UPDATE river_job SET attempted_by = NULL, scheduled_at = '2000-01-01 00:00:00'; DELETE FROM river_leader`

// pack refuses to overwrite a fixture.
func pack(t *testing.T, path string, data []byte) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644)
	must(t, err)
	packed := gzip.NewWriter(file)
	_, err = packed.Write(data)
	must(t, errors.Join(err, packed.Close(), file.Close()))
}

func unpack(t *testing.T, path string) []byte {
	packed, err := gzip.NewReader(bytes.NewReader(readFile(t, path)))
	must(t, err)
	data, err := io.ReadAll(packed)
	must(t, err)
	return data
}

func readFile(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}
