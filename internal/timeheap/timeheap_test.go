package timeheap

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor/internal/clock"
)

// In these tests an entry's value is its rank by first arrival.
type entry = Entry[int]

func byArrival(a, b *entry) int { return cmp.Compare(a.Value, b.Value) }

func byDue(a, b *entry) int { return cmp.Or(cmp.Compare(a.Due, b.Due), byArrival(a, b)) }

func TestAgreesWithASortedSlice(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 4))
		dues := []clock.Instant{math.MinInt64, clock.Never}
		for range 1 << (seed % 10) { // few deadlines make many ties
			dues = append(dues, clock.Instant(random.Uint64()))
		}
		var h Heap[int]
		var model, removed []*entry
		push := func(e *entry) {
			e.Due = dues[random.IntN(len(dues))]
			h.Push(e)
			i, _ := slices.BinarySearchFunc(model, e, byDue)
			model = slices.Insert(model, i, e)
		}
		remove := func(e *entry) {
			require.True(t, h.Remove(e))
			require.False(t, h.Remove(e))
			i := slices.Index(model, e)
			model, removed = slices.Delete(model, i, i+1), append(removed, e)
		}
		for step := range 3000 {
			growing := step/750%2 == 0
			switch op := random.IntN(100); {
			case len(model) == 0, op < 10, growing && op < 55:
				push(&entry{Value: step, Order: uint64(step)})
			case op < 25 || growing && op < 65:
				if len(removed) > 0 {
					i := random.IntN(len(removed))
					push(removed[i])
					removed = slices.Delete(removed, i, i+1)
				}
			case op == 99 && step%4 == 0:
				match := func(e *entry) bool { return e.Value%7 == step%7 }
				h.DeleteFunc(match)
				model = slices.DeleteFunc(model, match)
				require.True(t, slices.Equal(model, h.Sorted()), "seed %d, step %d", seed, step)
			case op%3 == 0:
				remove(h.First())
			case op%3 == 1:
				remove(model[random.IntN(len(model))])
			default:
				require.Same(t, slices.MinFunc(model, byArrival), h.Oldest(), "seed %d, step %d", seed, step)
				remove(h.Oldest())
			}
			if h.Len() != len(model) || len(model) > 0 && h.First() != model[0] {
				t.Fatalf("seed %d, step %d: the heap and the model differ", seed, step)
			}
		}
		for len(model) > 0 {
			require.Same(t, model[0], h.First(), "seed %d", seed)
			remove(model[0])
		}
		require.Nil(t, h.First())
		require.Nil(t, h.Oldest())
	}
}

func filled(n int) *Heap[int] {
	h := new(Heap[int])
	for i := range n {
		h.Push(&entry{Value: i, Order: uint64(i), Due: clock.Instant(-i)})
	}
	return h
}

func TestGivesItsMemoryBack(t *testing.T) {
	for name, empty := range map[string]func(*Heap[int]){
		"DeleteFunc": func(h *Heap[int]) { h.DeleteFunc(func(*entry) bool { return true }) },
		"Remove": func(h *Heap[int]) {
			for h.Len() > 0 {
				h.Remove(h.First())
			}
		},
	} {
		h := filled(10_000)
		h.Oldest()
		empty(h)
		require.LessOrEqual(t, cap(h.slots), keptSize, name)
		require.Equal(t, make([]slot[int], cap(h.slots)), h.slots[:cap(h.slots)], name)
		h.Release()
		require.LessOrEqual(t, cap(h.slots), 4*minSize, name)
		require.Nil(t, h.byAge, name)
	}
}

func TestEvictingSortsOnlyOnce(t *testing.T) {
	h := filled(1000)
	require.Zero(t, testing.AllocsPerRun(500, func() { h.Remove(h.Oldest()) }))
	require.Equal(t, 501, h.Oldest().Value)
}

func TestSurvivesAPanicInMatch(t *testing.T) {
	h, calls := filled(100), 0
	require.Panics(t, func() {
		h.DeleteFunc(func(*entry) bool {
			if calls++; calls > 10 {
				panic("match")
			}
			return true
		})
	})
	require.Equal(t, 90, h.Len())
	for _, e := range h.Sorted() {
		require.Same(t, e, h.First())
		require.True(t, h.Remove(e))
	}
}
