package adapters

import (
	"cmp"
	"math"
	"strconv"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// Money returns a cloud's price, to nine decimals, or nil for the 0 that stands for none.
func Money(amount float64, currency string) *pb.Money {
	if amount <= 0 {
		return nil
	}
	return &pb.Money{Amount: strconv.FormatFloat(math.Round(amount*1e9)/1e9, 'f', -1, 64), Currency: currency}
}

// ImageByID returns the selector of an image, or nil if there is no ID.
func ImageByID(id string) *pb.ImageSelector {
	if id == "" {
		return nil
	}
	return &pb.ImageSelector{Selector: &pb.ImageSelector_Id{Id: id}}
}

// BoundSize fills in min and max for a cloud that needs both. It refuses a count
// above the most that the cloud takes, which tooMany formats.
func BoundSize(size *pb.Size, most int32, tooMany string) error {
	switch {
	case size.GetMin() > most:
		return problem.Field(problem.InvalidSpec, "size.min", tooMany, most)
	case size.GetDesired() > most:
		return problem.Field(problem.InvalidSpec, "size.desired", tooMany, most)
	case size.GetMax() > most:
		return problem.Field(problem.InvalidSpec, "size.max", tooMany, most)
	}
	size.Min, size.Max = new(size.GetMin()), cmp.Or(size.Max, &most)
	return nil
}
