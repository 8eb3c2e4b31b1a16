//go:build !race

package executor_test

const futRace = false
