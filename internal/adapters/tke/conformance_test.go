package tke_test

import (
	"testing"

	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
)

func TestConformance(t *testing.T) { adaptertest.Run(t, "tke") }
