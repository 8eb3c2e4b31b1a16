package fifo

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor/internal/tuning"
)

func push(q *Queue[int], v, limit int) bool {
	slot := q.Reserve(limit)
	if slot != nil {
		*slot = v
		q.Commit()
	}
	return slot != nil
}

func TestAgainstASlice(t *testing.T) {
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 0))
		var q Queue[int]
		var readers [2]Reader[int]
		model, next := []int{}, 1
		for range 200 {
			// Runs of about a chunk bring every operation to the edge of one.
			run := []int{1, 2, tuning.ChunkSlots - 1, tuning.ChunkSlots, tuning.ChunkSlots + 1}[r.IntN(5)]
			switch r.IntN(6) {
			case 0, 1:
				limit := r.IntN(5 * tuning.ChunkSlots)
				for range run {
					require.Equal(t, len(model) < limit, push(&q, next, limit))
					if len(model) < limit {
						model = append(model, next)
					}
					next++
				}
			case 2, 3:
				for range run {
					var v int
					if require.Equal(t, len(model) > 0, q.Pop(&readers[r.IntN(2)], &v)); len(model) > 0 {
						require.Equal(t, model[0], v)
						model = model[1:]
					}
				}
			case 4:
				every := 1 + r.IntN(8)
				match := func(v int) bool { return v%every == 0 }
				q.DeleteFunc(match)
				model = slices.DeleteFunc(model, match)
			case 5:
				q.Reserve(len(model) + 1) // and think better of it
			}
			require.Equal(t, len(model), q.Len())
			require.Equal(t, model, q.All(), "seed %d", seed)
			held := 0
			for c := q.head.Load(); c != nil; c = c.next {
				held += len(slices.DeleteFunc(slices.Clone(c.slots[:]), func(v int) bool { return v == 0 }))
			}
			require.Equal(t, len(model), held, "free slots must be cleared")
		}
	}
}

func TestAChunkIsFreeOnlyOnceItsReadersAndTheHeadHaveLeftIt(t *testing.T) {
	var q Queue[int]
	for v := range 2 * tuning.ChunkSlots {
		push(&q, v, 2*tuning.ChunkSlots)
	}
	first := q.head.Load()
	var slow, fast Reader[int]
	q.Pop(&slow, new(int))
	for range tuning.ChunkSlots {
		q.Pop(&fast, new(int))
	}
	require.NotSame(t, first, q.head.Load())
	require.EqualValues(t, 1, first.uses.Load(), "the slow reader may still be reading")
	q.Rest(&slow)
	require.Zero(t, first.uses.Load())
	q.Rest(&fast)
	require.EqualValues(t, tuning.ChunkSlots, q.head.Load().uses.Load())
}

func TestEachElementLeavesOnceUnderContention(t *testing.T) {
	const total, limit = 20_000, 300
	var q Queue[int]
	var left [total]atomic.Int32
	var produced atomic.Bool
	var consumers sync.WaitGroup
	for range 3 {
		consumers.Go(func() {
			var reader Reader[int]
			for v, last := 0, -1; !produced.Load() || q.Len() > 0; {
				if !q.Pop(&reader, &v) {
					q.Rest(&reader)
					runtime.Gosched()
					continue
				}
				if left[v].Add(1); v <= last {
					t.Errorf("%d left after %d", v, last)
				}
				last = v
			}
		})
	}
	for v := range total {
		for !push(&q, v, limit) {
			runtime.Gosched()
		}
		if v%97 == 0 {
			q.DeleteFunc(func(v int) bool { return v%5 == 0 && left[v].Add(1) > 0 })
		}
	}
	produced.Store(true)
	consumers.Wait()
	for v := range left {
		require.EqualValues(t, 1, left[v].Load(), "element %d", v)
	}
}
