package checks

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// lookback is how old a sample Prometheus takes, by default, for a series' present value.
const lookback = 5 * time.Minute

// narrow returns a query that reads only samples of the last age, or the query itself if it reads no older ones.
// The result of a query bears the time of asking, not that of its samples, so only the query can leave those out.
// It states an age and no time, so the clocks need not agree.
//
// A selector with offset or @ compares with the past on purpose. It is left alone, unless there is no other.
func narrow(query string, age time.Duration) string {
	reads := readsOf(query)
	subqueries, present := 0, false
	for _, r := range reads {
		if r.subquery {
			subqueries++
		} else if !r.shifted {
			present = true
		}
	}
	window := age / time.Duration(1+subqueries) // The range of a subquery adds to those within it.
	for _, r := range slices.Backward(reads) {
		if !r.shifted || !present {
			query = query[:r.start] + r.narrowed(query[r.start:r.end], window) + query[r.end:]
		}
	}
	return query
}

// narrowed returns what is to stand for a read's text.
func (r read) narrowed(text string, window time.Duration) string {
	left := window - r.offset
	if r.instant {
		if left >= lookback {
			return text
		}
		return fmt.Sprintf("(%s and (time() - timestamp(%[1]s) < %.3f))", text, window.Seconds())
	}
	if written, ok := parseDuration(strings.TrimSpace(text)); ok && written <= left {
		return text
	}
	return fmt.Sprintf("%dms", max(left.Milliseconds(), 1))
}
