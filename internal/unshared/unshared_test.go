package unshared

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLoadSeesWhatWasSet(t *testing.T) {
	var n atomic.Uint32
	var p atomic.Pointer[testing.T]
	SetUint32(&n, 1<<31+7)
	SetPointer(&p, t)
	require.Equal(t, uint32(1<<31+7), n.Load())
	require.Same(t, t, p.Load())
}
