package main

import (
	"context"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func TestSortsLikeTheStandardLibrary(t *testing.T) {
	pool := executor.NewWorkStealing(3)
	defer pool.Close()
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{0, 1, cutOff, cutOff + 1, 50_001} {
		numbers := make([]int, n)
		for i := range numbers {
			numbers[i] = random.IntN(n) - n/2
		}
		want := slices.Sorted(slices.Values(numbers))
		_, err := forkSort(t.Context(), pool, numbers, make([]int, n)).Wait(t.Context())
		require.NoError(t, err)
		require.True(t, slices.Equal(want, numbers), "%d numbers", n)
	}
}

func TestRun(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out, 8*cutOff))
	require.Regexp(t, `^(workers=\d+ tasks=8 sorted=true time=\S+\n)+$`, out.String())

	require.ErrorContains(t, run(t.Context(), io.Discard, -1), "got -1")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, run(ended, io.Discard, 10), context.Canceled)
}
