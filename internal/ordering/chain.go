package ordering

// chain links the taken, unsettled changes of one document in emission order.
//
// Holding batches back is not enough to keep a document in order. A hold must
// be given up, because an output that waits for a full batch acks nothing until
// it gets more; and an output may accept a change and reject the one before it.
// In both cases the newer change is acked and yet may not be last. So a change
// is settled only from the head of its chain, and one that went out while an
// earlier one was unsettled is sent again once it has become the head.
type chain[T any] struct {
	head, tail *Item[T]
	// lastWhole is the seq of the newest change that gives a whole row, and
	// wholeKey is its Key.
	lastWhole, wholeKey uint64
	flying              int

	// run is the last change of the unbroken run from head in the batch that
	// is being launched. visit tells one launch or landing from the next.
	run   *Item[T]
	visit uint64
}

func (q *Queue[T]) busy(item *Item[T]) bool {
	c := q.chains[item.Document]
	return c != nil && c.flying > 0
}

// launch records that a batch goes out.
func (q *Queue[T]) launch(batch []*Item[T]) {
	q.visit++
	spare := make([]chain[T], len(batch))
	for i, item := range batch {
		if item.chain == nil {
			q.link(item, &spare[i])
		}
		c := item.chain
		item.doubtful = item != c.head && (c.visit != q.visit || c.run.next != item)
		if !item.doubtful {
			c.run, c.visit = item, q.visit
		}
		item.status = flying
		c.flying++
	}
}

func (q *Queue[T]) link(item *Item[T], spare *chain[T]) {
	c := q.chains[item.Document]
	if c == nil {
		c = spare
		c.head, q.chains[item.Document] = item, c
	} else {
		c.tail.next = item
	}
	c.tail, item.chain = item, c
	if item.Whole {
		c.lastWhole, c.wholeKey = item.seq, item.Key
	}
}

// land settles and replays what it can, once a batch's statuses are set.
func (q *Queue[T]) land(batch []*Item[T], settle func(*Item[T])) {
	q.visit++
	for _, item := range batch {
		c := item.chain
		c.flying--
		if c.visit == q.visit {
			continue
		}
		c.run, c.visit = nil, q.visit
		// A doubtful change need not be sent again if a later one gives its whole row.
		for c.head != nil && c.head.status == acked && (!c.head.doubtful || c.head.seq < c.lastWhole && c.head.Key == c.wholeKey) {
			settle(c.head)
			c.head = c.head.next
		}
		if c.head == nil {
			c.tail = nil
			delete(q.chains, item.Document)
		}
		for next := c.head; next != nil && next.status != flying; next = next.next {
			if next.status != queued {
				q.replay(next)
			}
		}
	}
}
