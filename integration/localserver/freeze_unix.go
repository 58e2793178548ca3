//go:build unix

package localserver

import "syscall"

// Freeze halts the server with SIGSTOP, as a paused machine or a hung disk
// would. Its connections stay open, and new ones are accepted and not answered.
func (s *Server) Freeze() error { return s.process.cmd.Process.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen server go on.
func (s *Server) Thaw() error { return s.process.cmd.Process.Signal(syscall.SIGCONT) }
