package spec

import (
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var quantityPattern = regexp.MustCompile(`^(\d{1,20}(?:\.\d{0,20})?|\.\d{1,20}) ?([A-Za-z]*)$`)

// byteUnits are in the order in which FormatBytes prefers them, given a choice of equal length.
var byteUnits = []struct {
	suffix string
	bytes  int64
}{
	{"Pi", 1 << 50}, {"Ti", 1 << 40}, {"Gi", 1 << 30}, {"Mi", 1 << 20}, {"Ki", 1 << 10},
	{"P", 1e15}, {"T", 1e12}, {"G", 1e9}, {"M", 1e6}, {"k", 1e3}, {"", 1},
}

// ParseCPU reads cores, written as "0.5" or "500m", and returns thousandths of a core.
func ParseCPU(text string) (int64, error) {
	number, suffix, ok := splitQuantity(text)
	if !ok || suffix != "" && suffix != "m" {
		return 0, fmt.Errorf("%q is not an amount of CPU; write cores, such as 2, 0.5 or 500m", text)
	}
	if suffix == "" {
		number.Mul(number, big.NewRat(1000, 1))
	}
	if !number.IsInt() {
		return 0, fmt.Errorf("%q is finer than 1m, a thousandth of a core", text)
	}
	return toInt64(text, number.Num())
}

// ParseBytes reads a size such as "1Gi", "1GiB" or "1G". A fraction of a byte rounds up.
func ParseBytes(text string) (int64, error) {
	number, suffix, ok := splitQuantity(text)
	if suffix == "m" {
		digits := strings.TrimRight(strings.TrimSpace(text), " m")
		return 0, fmt.Errorf("%q would be thousandths of a byte; write %sMi or %sM", text, digits, digits)
	}
	suffix = strings.TrimSuffix(strings.ToLower(suffix), "b")
	for _, unit := range byteUnits {
		if ok && strings.EqualFold(suffix, unit.suffix) {
			number.Mul(number, big.NewRat(unit.bytes, 1))
			bytes := new(big.Int).Quo(number.Num(), number.Denom())
			if !number.IsInt() {
				bytes.Add(bytes, big.NewInt(1))
			}
			return toInt64(text, bytes)
		}
	}
	return 0, fmt.Errorf("%q is not a size; write one such as 128Mi, 1.5Gi or 1G", text)
}

func splitQuantity(text string) (number *big.Rat, suffix string, ok bool) {
	match := quantityPattern.FindStringSubmatch(strings.TrimSpace(text))
	if match == nil {
		return nil, "", false
	}
	number, ok = new(big.Rat).SetString(match[1])
	return number, match[2], ok
}

func toInt64(text string, n *big.Int) (int64, error) {
	if !n.IsInt64() {
		return 0, fmt.Errorf("%q is too large", text)
	}
	return n.Int64(), nil
}

// FormatCPU spells thousandths of a core exactly, as ParseCPU reads them.
func FormatCPU(millis int64) string {
	if millis%1000 == 0 {
		return strconv.FormatInt(millis/1000, 10)
	}
	return strconv.FormatInt(millis, 10) + "m"
}

// FormatBytes spells a size exactly and as briefly as it can, as ParseBytes reads it.
func FormatBytes(bytes int64) string {
	count, suffix := bytes, ""
	for _, unit := range byteUnits {
		if bytes%unit.bytes == 0 && bytes/unit.bytes < count {
			count, suffix = bytes/unit.bytes, unit.suffix
		}
	}
	return strconv.FormatInt(count, 10) + suffix
}

// FormatDuration spells a duration without its trailing zeros: 5m, not 5m0s.
func FormatDuration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
