package cdc

import "errors"

var (
	// ErrCursorLost marks the error of a read whose cursor the server has closed.
	// A new one can go on from the last document.
	ErrCursorLost = errors.New("the cursor was lost")
	// ErrFilterFails marks the error of a read that works without its own filter.
	ErrFilterFails = errors.New("the filter fails on a document")
	// ErrFilterRefused marks the error of a filter that the server will not run at all.
	ErrFilterRefused = errors.New("the server refuses it")
	// ErrReplaced marks the error of a read that did not find the collection that
	// was described. Its documents would get the wrong exclusions.
	ErrReplaced = errors.New("it was dropped, renamed or created meanwhile")
)
