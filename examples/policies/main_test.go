package main

func Example() {
	main()
	// Output:
	// abort: 8 tasks ran on 5 workers
	//   task 9 was refused: executor: task rejected: pool "pool" is running, with 5 of 5 workers (5 active) and 3 of 3 queued
	// caller-runs: 8 tasks ran on 5 workers
	//   task 9 ran on the caller
	// discard: 8 tasks ran on 5 workers
	//   task 9 was dropped: executor: task discarded
	// discard-oldest: 8 tasks ran on 5 workers
	//   task 3 was dropped: executor: task discarded
}
