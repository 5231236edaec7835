package adapters

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

func TestAllPagesMissesNothingThatStaysWhileOthersGo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		size, list := 1+random.IntN(5), random.Perm(random.IntN(30))
		got, err := AllPages(size, strconv.Itoa, func(offset int) ([]int, int, error) {
			for len(list) > 0 && random.IntN(3) == 0 {
				i := random.IntN(len(list))
				list = slices.Delete(list, i, i+1)
			}
			return slices.Clone(list[min(offset, len(list)):min(offset+size, len(list))]), len(list), nil
		})
		missed := slices.ContainsFunc(list, func(item int) bool { return !slices.Contains(got, item) })
		if repeated := len(slices.Compact(slices.Sorted(slices.Values(got)))) < len(got); err != nil || missed || repeated {
			t.Fatalf("in pages of %d got %v, %v; the list ended as %v", size, got, err, list)
		}
	}
}
