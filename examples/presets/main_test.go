package main

func Example() {
	main()
	// Output:
	// preset                     core    max  queue        capacity  when full    squares
	// NewFixed(4)                   4      4  linked          65536  block        [1 4 9]
	// NewSingle()                   1      1  linked          65536  block        [1 4 9]
	// NewCached()                   0  65536  synchronous         0  block        [1 4 9]
	// NewFastResponse(8, 200)       8    200  synchronous         0  abort        [1 4 9]
	// NewBatch(4, 1000)             4      4  linked           1000  caller-runs  [1 4 9]
	// NewScheduled(2)               2      2  delay         4194304  abort        [1 4 9]
	// NewSingleScheduled()          1      1  delay         4194304  abort        [1 4 9]
	// NewWorkStealing(4)            4      4  linked          65536  block        [1 4 9]
}
