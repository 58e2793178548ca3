//go:build !unix

package status

// checkWritable cannot tell without writing.
func checkWritable(string) error { return nil }
