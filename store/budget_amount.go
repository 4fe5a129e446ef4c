package store

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"operator/store/transcript"
)

// The largest budget.
const (
	maxBudgetUSD    = 1e6
	maxBudgetTokens = 1e13
)

// Budget limits dollars, tokens or both, and whichever is reached first counts. The zero value is unset.
type Budget struct {
	USD    float64
	Tokens int64
	// None is a choice of no limit, which beats a default.
	None bool
}

// Limits reports whether the budget sets any limit.
func (b Budget) Limits() bool { return b.USD > 0 || b.Tokens > 0 }

// Within returns b with those limits of other that are tighter.
func (b Budget) Within(other Budget) Budget {
	if !other.Limits() {
		return b
	}
	return Budget{USD: cmp.Or(min(b.USD, other.USD), b.USD, other.USD), Tokens: cmp.Or(min(b.Tokens, other.Tokens), b.Tokens, other.Tokens)}
}

var (
	budgetSeparator = regexp.MustCompile(`(?i),\s+|\s*\+\s*|\s+(?:and|or)\s+`)
	budgetPart      = regexp.MustCompile(`(?i)^(\$|usd)?\s*((?:\d+|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?)\s*([kmb])?\s*(\$|usd|dollars?|tokens?|tok)?$`)
	// centsAlone is a number that can only be meant as money.
	centsAlone = regexp.MustCompile(`^\d+\.\d\d?$`)
	multiples  = map[string]float64{"": 1, "k": 1e3, "m": 1e6, "b": 1e9}
)

// ParseBudget reads a budget as a person types it. Empty text is the zero value.
func ParseBudget(text string) (b Budget, err error) {
	switch text = strings.TrimSpace(text); strings.ToLower(text) {
	case "":
		return b, nil
	case "none":
		return Budget{None: true}, nil
	}
	refuse := func(why string) (Budget, error) {
		return Budget{}, Refuse(Invalid, `The budget %q %s. Write dollars as 5usd, 2.50 or $5 (in a shell, '$5'), tokens as 200k or 1.5M tokens, both as "5usd, 2M tokens", or none.`,
			transcript.Headline(text, 60), why)
	}
	for _, part := range budgetSeparator.Split(text, -1) {
		m := budgetPart.FindStringSubmatch(part)
		if m == nil {
			return refuse("cannot be read")
		}
		number, multiple, unit := m[2], m[3], strings.ToLower(m[4])
		n, _ := strconv.ParseFloat(strings.ReplaceAll(number, ",", ""), 64)
		n *= multiples[strings.ToLower(multiple)]
		tokens := strings.HasPrefix(unit, "tok")
		dollars := m[1] != "" || unit != "" && !tokens
		if !tokens && !dollars {
			// 30m is as likely to be meant as minutes.
			tokens, dollars = multiple != "" && multiple != "m", multiple == "" && centsAlone.MatchString(number)
		}
		switch {
		case n == 0:
			return refuse("would let nothing run")
		case tokens == dollars:
			return refuse("could be dollars or tokens")
		case dollars && b.USD > 0, tokens && b.Tokens > 0:
			return refuse("has two amounts of one kind")
		case dollars && n > maxBudgetUSD, n > maxBudgetTokens:
			return refuse("is too large")
		case dollars && n < 1e-6, tokens && (n < 1 || math.Abs(n-math.Round(n)) > 1e-2):
			return refuse("is finer than can be counted")
		case dollars:
			b.USD = nanoDollars(n)
		default:
			b.Tokens = int64(math.Round(n))
		}
	}
	return b, nil
}

// nanoDollars rounds as the ledger does, so that sums of differences come out exact.
func nanoDollars(usd float64) float64 { return math.Round(usd*1e9) / 1e9 }

// String is the budget as ParseBudget reads it.
func (b Budget) String() string {
	var parts []string
	if b.USD > 0 {
		text := strconv.FormatFloat(b.USD, 'f', -1, 64)
		if _, cents, _ := strings.Cut(text, "."); len(cents) == 1 {
			text += "0"
		}
		parts = append(parts, "$"+text)
	}
	switch n := b.Tokens; {
	case b.None:
		return "none"
	case n >= 1e6 && n%1e4 == 0:
		parts = append(parts, strconv.FormatFloat(float64(n)/1e6, 'f', -1, 64)+"M tokens")
	case n >= 1e3 && n%100 == 0:
		parts = append(parts, strconv.FormatFloat(float64(n)/1e3, 'f', -1, 64)+"k tokens")
	case n > 0:
		parts = append(parts, strconv.FormatInt(n, 10)+" tokens")
	}
	return strings.Join(parts, ", ")
}

// MarshalText implements encoding.TextMarshaler.
func (b Budget) MarshalText() ([]byte, error) { return []byte(b.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *Budget) UnmarshalText(text []byte) (err error) {
	*b, err = ParseBudget(string(text))
	return err
}

// SpentDollars has cents, and more where a budget is smaller than that shows.
func SpentDollars(usd float64) string {
	if usd > 0 && usd < 0.1 {
		return "$" + strings.TrimSuffix(strings.TrimSuffix(fmt.Sprintf("%.4f", usd), "0"), "0")
	}
	return fmt.Sprintf("$%.2f", usd)
}

func spentTokens(n int64) string {
	if n >= 1e7 {
		n -= n % 1e4
	} else if n >= 1e4 {
		n -= n % 100
	} else if n <= 0 {
		return "0 tokens"
	}
	return Budget{Tokens: n}.String()
}
