package extjson

import "time"

// The first milliseconds of the years 0 and 10000, between which RFC 3339 has a form.
const (
	year0     = -62167219200000
	year10000 = 253402300800000
)

// IsPlainDate reports whether RFC 3339 can express a date. Plain writes the others as null.
func IsPlainDate(unixMilli int64) bool {
	return unixMilli >= year0 && unixMilli < year10000
}

func appendDate(dst []byte, unixMilli int64, mode Mode) []byte {
	switch {
	case mode == Plain && IsPlainDate(unixMilli):
		return append(appendTime(append(dst, '"'), unixMilli), `Z"`...)
	case mode == Plain:
		return append(dst, "null"...)
	case mode == Relaxed && unixMilli >= 0 && unixMilli < year10000:
		dst = appendTime(append(dst, `{"$date":"`...), unixMilli)
		for dst[len(dst)-1] == '0' {
			dst = dst[:len(dst)-1]
		}
		if dst[len(dst)-1] == '.' {
			dst = dst[:len(dst)-1]
		}
		return append(dst, `Z"}`...)
	}
	return append(appendInt64(append(dst, `{"$date":`...), unixMilli, Canonical), '}')
}

// appendTime appends a time in the layout 2006-01-02T15:04:05.000.
func appendTime(dst []byte, unixMilli int64) []byte {
	year, month, day := time.UnixMilli(unixMilli).UTC().Date()
	ofDay := uint(uint64(unixMilli-year0) % 86400000)
	seconds, millis := ofDay/1000, ofDay%1000

	dst = appendPair(appendPair(dst, uint(year)/100), uint(year)%100)
	dst = appendPair(append(dst, '-'), uint(month))
	dst = appendPair(append(dst, '-'), uint(day))
	dst = appendPair(append(dst, 'T'), seconds/3600)
	dst = appendPair(append(dst, ':'), seconds/60%60)
	dst = appendPair(append(dst, ':'), seconds%60)
	return appendPair(append(dst, '.', '0'+byte(millis/100)), millis%100)
}
