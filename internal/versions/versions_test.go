package versions

import "testing"

func TestCompare(t *testing.T) {
	ascending := []string{"", "1.9", "1.33", "v1.33.1", "1.33.1-gke.900", "1.33.1-gke.1000", "1.33.10", "99999999999999999999999"}
	for i, older := range ascending {
		for _, newer := range ascending[i+1:] {
			if Compare(older, newer) != -1 {
				t.Errorf("%q is not older than %q", older, newer)
			}
		}
	}
}

func TestMatches(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"22.04", "22"}: true, {"22.04", "22.04"}: true, {"v1.33.1", "1.33"}: true, {"", ""}: true,
		{"22.04", "2"}: false, {"1.33.10", "1.33.1"}: false, {"22", "22.04"}: false, {"22.04", "jammy"}: false, {"", "1.33"}: false,
	} {
		if Matches(pair[0], pair[1]) != want {
			t.Errorf("Matches(%q, %q) is not %v", pair[0], pair[1], want)
		}
	}
}

func FuzzCompare(f *testing.F) {
	f.Add("v1.33.1", "1.33.10")
	f.Fuzz(func(t *testing.T, a, b string) {
		if Compare(a, b) != -Compare(b, a) || !Matches(a, a) || (Matches(a, b) && Compare(a, b) < 0) {
			t.Fatalf("%q and %q are not ordered consistently", a, b)
		}
	})
}
