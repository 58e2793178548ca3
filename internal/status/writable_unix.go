//go:build unix

package status

import "syscall"

// checkWritable asks the system, since status must not write.
func checkWritable(folder string) error {
	const writeAndSearch = 0o3
	return syscall.Access(folder, writeAndSearch)
}
