package adapters

import (
	"math"
	"strconv"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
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
