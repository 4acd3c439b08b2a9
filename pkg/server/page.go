package server

// PageSize returns how many records a list examines for one page: the number asked for, unless that is zero or over the limit.
// Filters apply afterwards, so that a page costs no more when few records match.
func PageSize(asked uint32, limit int) int {
	if asked == 0 || int64(asked) > int64(limit) {
		return limit
	}
	return int(asked)
}
