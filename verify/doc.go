// Package verify holds the tests that are too heavy, or need too much, for the library's own module.
//
//	go test -race .                               linearizability, the state machine, a short soak
//	go test -race -tags executor_tiny .           the same, with the rare paths made common
//	go test -race -run Soak -soak 10m -timeout 0  a long soak; -seed picks its first round
//	go test -run StateMachine -rapid.seed 7       other sequences of operations
//	go test -run Scale -scale -v                  time and memory at ten times the usual size
package verify
