//go:build !linux

package child

import "syscall"

// Only Linux can tie a child to its parent. Elsewhere they share a process group, and so a Ctrl-C.
func dieWithParent() *syscall.SysProcAttr { return nil }
