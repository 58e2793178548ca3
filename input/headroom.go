package input

import "github.com/mongocdc/mongocdc/internal/engine"

// newHeadroom returns memory that is never touched, and so takes up none. The
// garbage collector counts it as live, and runs less often: a pipeline that keeps
// up has so small a heap that it would otherwise run after every few pages.
func newHeadroom(budget engine.Budget) []byte {
	const most = 48 << 20
	return make([]byte, min(budget.Messages+budget.CopyPages, most))
}
