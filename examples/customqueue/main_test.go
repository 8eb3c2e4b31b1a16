package main

import (
	"testing"

	"github.com/executor/executor"
	"github.com/executor/executor/queuetest"
)

func TestStackQueue(t *testing.T) {
	if err := queuetest.TestQueue(func() executor.BlockingQueue { return newStackQueue(8) }, nil); err != nil {
		t.Fatal(err)
	}
}

func Example() {
	main()
	// Output:
	// dropped request 1
	// dropped request 2
	// served request 5
	// served request 4
	// served request 3
}
