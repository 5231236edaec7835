package cli

import (
	"testing"

	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
)

func TestMain(m *testing.M) { adaptertest.Main(m) }
