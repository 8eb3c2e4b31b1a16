package main

func Example() {
	main()
	// Output: 1000 pages compressed; 4 compressors opened, 4 closed
}
