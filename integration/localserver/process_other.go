//go:build !linux

package localserver

import "syscall"

func dieWithParent() *syscall.SysProcAttr { return nil }
