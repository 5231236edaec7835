package fleets

import (
	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
)

// price is an hourly price in the cloud's own currency, which is empty if it is unknown.
type price struct {
	amount   float64
	currency string
}

func priceOf(m *pb.Money) price {
	if m == nil {
		return price{}
	}
	return price{plan.Approximate(m), m.GetCurrency()}
}

// convert returns a price in the fleet's currency. One that lacks an exchange rate is unknown.
func (s *scene) convert(p price) (amount float64, known bool) {
	own := s.record.GetCurrency()
	if p.currency == own {
		return p.amount, own != ""
	}
	if from, to := s.rates[p.currency], s.rates[own]; from > 0 && to > 0 {
		return p.amount * from / to, true
	}
	return 0, false
}

// money returns an amount of the fleet's currency, or nil if it is unknown.
func (s *scene) money(amount float64, known bool) *pb.Money {
	if !known || s.record.GetCurrency() == "" {
		return nil
	}
	return plan.Rounded(amount, s.record.GetCurrency())
}

func moneyText(m *pb.Money) string { return m.GetAmount() + " " + m.GetCurrency() }

// chooseCurrency gives a fleet that has none the commonest of some currencies.
func (s *scene) chooseCurrency(currencies []string) {
	if s.record.GetCurrency() != "" {
		return
	}
	votes := map[string]int{}
	for _, currency := range currencies {
		if votes[currency]++; currency != "" && (s.record.GetCurrency() == "" || votes[currency] > votes[s.record.GetCurrency()]) {
			s.record.Currency = currency
		}
	}
}
