package footprint

import (
	"slices"
	"testing"
)

func TestOnlyUnchangedPagesOfTheProgramAreUnmapped(t *testing.T) {
	const smaps = `00400000-00500000 r-xp 00000000 fe:00 7   /bin/nodepoold
Anonymous:             0 kB
00500000-00600000 r--p 00100000 fe:00 7   /bin/nodepoold
Anonymous:            12 kB
00600000-00700000 rw-p 00200000 fe:00 7   /bin/nodepoold
Anonymous:             0 kB
00700000-00800000 r--s 00000000 fe:00 8   /data/nodepoold.db
Anonymous:             0 kB
`
	if got := cleanMappings(smaps, "/bin/nodepoold"); !slices.Equal(got, []mapping{{0x400000, 0x500000}}) {
		t.Errorf("got %x", got)
	}
	trim() // the test must survive losing its own pages
}
