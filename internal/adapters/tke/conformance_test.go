package tke_test

import (
	"testing"

	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
)

func TestMain(m *testing.M) { adaptertest.Main(m) }

func TestConformance(t *testing.T) {
	t.Parallel()
	adaptertest.Run(t, "tke")
}
