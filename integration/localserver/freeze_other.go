//go:build !unix

package localserver

import "errors"

// Freeze needs SIGSTOP, which this system lacks.
func (s *Server) Freeze() error { return errors.ErrUnsupported }

// Thaw needs SIGCONT, which this system lacks.
func (s *Server) Thaw() error { return errors.ErrUnsupported }

// Freeze stops the process without ending it.
func (p *Process) Freeze() error { return errors.ErrUnsupported }

// Thaw ends a Freeze.
func (p *Process) Thaw() error { return errors.ErrUnsupported }
