// Package unshared sets atomic variables that no other goroutine can reach yet. An atomic store is a full
// barrier, which costs as much as a lock, and sync/atomic has no way to give a variable its first value.
package unshared

import (
	"sync/atomic"
	"unsafe"
)

// These fail to compile if the types ever hold more than their values.
var (
	_ [unsafe.Sizeof(uint32(0))]byte = [unsafe.Sizeof(atomic.Uint32{})]byte{}
	_ [unsafe.Sizeof(new(int))]byte  = [unsafe.Sizeof(atomic.Pointer[int]{})]byte{}
)

// SetUint32 is a.Store(v).
func SetUint32(a *atomic.Uint32, v uint32) { *(*uint32)(unsafe.Pointer(a)) = v }

// SetPointer is a.Store(v).
func SetPointer[T any](a *atomic.Pointer[T], v *T) { *(**T)(unsafe.Pointer(a)) = v }
