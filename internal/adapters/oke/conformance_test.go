//go:debug rsa1024min=0

package oke_test

import (
	"testing"

	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/emulator/okeemu"
)

func TestMain(m *testing.M) {
	// Signing OCI's requests with a key of real size takes longer than all else together.
	okeemu.KeyBits = 512
	adaptertest.Main(m)
}

func TestConformance(t *testing.T) {
	t.Parallel()
	adaptertest.Run(t, "oke")
}
