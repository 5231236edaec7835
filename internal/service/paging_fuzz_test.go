package service

import (
	"testing"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/problem"
)

func FuzzPageToken(f *testing.F) {
	for _, text := range []string{"", "2", "-1", "2147483647", "clusters/a/nodePools/b", "%%%", "\x00"} {
		f.Add(text, int32(2))
	}
	f.Fuzz(func(t *testing.T, text string, size int32) {
		first, err := parsePage(&pb.ListNodePoolsRequest{PageSize: size}, "scope")
		if (err != nil) != (size < 0) {
			t.Fatalf("the size %d gives %v", size, err)
		}
		if err != nil {
			return
		}
		if _, err := parsePage(&pb.ListNodePoolsRequest{PageToken: text}, "scope"); err != nil && !problem.Is(err, problem.InvalidSpec) {
			t.Errorf("%q as a token gives %v", text, err)
		}
		req := &pb.ListNodePoolsRequest{PageSize: size, PageToken: first.token(text)}
		if _, err := parsePage(req, "another scope"); err == nil {
			t.Error("a token works for another list")
		}
		next, err := parsePage(req, "scope")
		if err != nil || next.after != text {
			t.Fatalf("the key %q comes back as %q, with %v", text, next.after, err)
		}
		if items, _, _ := byOffset(next, make([]int, 5)); len(items) > next.size {
			t.Errorf("a page of %d holds %d", next.size, len(items))
		}
	})
}
