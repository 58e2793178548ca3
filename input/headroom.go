package input

import "github.com/mongocdc/mongocdc/internal/engine"

// newHeadroom returns memory that is never touched, and so takes up none. The
// garbage collector counts it as live, and runs less often: a pipeline that keeps
// up has so small a heap that it would otherwise run after every few pages.
func newHeadroom(budget engine.Budget) (blocks [][]byte) {
	// The runtime clears, and so touches, all of a block if any of it has been used before.
	const block, most = 2 << 20, 24 << 20
	for range min(budget.Messages, most) / block {
		blocks = append(blocks, make([]byte, block))
	}
	return blocks
}
