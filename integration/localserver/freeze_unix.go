//go:build unix

package localserver

import "syscall"

// Freeze halts the server with SIGSTOP, as a paused machine or a hung disk
// would. Its connections stay open, and new ones are accepted and not answered.
func (s *Server) Freeze() error {
	s.frozen.Store(true)
	return s.process.Freeze()
}

// Thaw lets a frozen server go on.
func (s *Server) Thaw() error {
	s.frozen.Store(false)
	return s.process.Thaw()
}

// Freeze stops the process without ending it.
func (p *Process) Freeze() error { return p.cmd.Process.Signal(syscall.SIGSTOP) }

// Thaw ends a Freeze.
func (p *Process) Thaw() error { return p.cmd.Process.Signal(syscall.SIGCONT) }
