package stackmark_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor/internal/stackmark"
)

func marksHere() (marks []stackmark.Mark) {
	stackmark.Find(func(m stackmark.Mark) bool {
		if !slices.Contains(marks, m) {
			marks = append(marks, m)
		}
		return false
	})
	return marks
}

func below(frames int, f func()) {
	if frames == 0 {
		f()
		return
	}
	below(frames-1, f)
}

func TestFindReadsNestedMarksAtAnyDepth(t *testing.T) {
	const outer, inner = 0x76543210, 0xfedcba98
	for depth := range 300 { // puts the end of Find's buffer inside each mark
		stackmark.Run(outer, func() {
			stackmark.Run(inner, func() {
				below(depth, func() { require.Equal(t, []stackmark.Mark{inner, outer}, marksHere()) })
			})
		})
	}
}

func TestAMarkStaysOnItsGoroutine(t *testing.T) {
	require.Empty(t, marksHere())
	stackmark.Run(7, func() {
		require.True(t, stackmark.Find(func(m stackmark.Mark) bool { return m == 7 }))
		elsewhere := make(chan []stackmark.Mark)
		go func() { elsewhere <- marksHere() }()
		require.Empty(t, <-elsewhere)
	})
}

func TestLiveObjectsHaveDistinctMarks(t *testing.T) {
	objects := map[stackmark.Mark]*[72]byte{0: nil} // zero would leave no frames
	for range 1000 {
		object := new([72]byte)
		objects[stackmark.Of(object)] = object
	}
	require.Len(t, objects, 1001)
}
