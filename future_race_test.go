//go:build race

package executor_test

// futRace shortens the tests that the race detector makes slow.
const futRace = true
