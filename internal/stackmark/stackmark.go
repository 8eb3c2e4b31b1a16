// Package stackmark lets code ask whether it is running below a given call on its own goroutine.
//
// A context cannot answer that, because other goroutines inherit it. So Run spells a mark in its own
// call frames, one hexadecimal digit to a frame, each digit a different call site, and Find reads the
// return addresses back. Running under a mark costs nothing; Find costs about a microsecond.
package stackmark

import (
	"runtime"
	"slices"
	"sync"
	"unsafe"
)

// Mark stands for one live object.
type Mark uintptr

// anchor shortens marks: heap addresses share their high bits.
var anchor = new([objectSize]byte)

// objectSize is the least size of a marked object, which makes the low bits of its address redundant.
const objectSize = 64

// Of returns the mark of a heap object of at least 64 bytes. No other live object has the same one.
func Of[T any](object *T) Mark {
	return Mark(uintptr(unsafe.Pointer(object))^uintptr(unsafe.Pointer(anchor))) / objectSize
}

// Run calls f under the mark m.
//
//go:noinline
func Run(m Mark, f func()) {
	if m == 0 {
		f()
		return
	}
	switch rest := m >> 4; m & 15 {
	case 0:
		Run(rest, f)
	case 1:
		Run(rest, f)
	case 2:
		Run(rest, f)
	case 3:
		Run(rest, f)
	case 4:
		Run(rest, f)
	case 5:
		Run(rest, f)
	case 6:
		Run(rest, f)
	case 7:
		Run(rest, f)
	case 8:
		Run(rest, f)
	case 9:
		Run(rest, f)
	case 10:
		Run(rest, f)
	case 11:
		Run(rest, f)
	case 12:
		Run(rest, f)
	case 13:
		Run(rest, f)
	case 14:
		Run(rest, f)
	case 15:
		Run(rest, f)
	}
}

// digitSites holds the return address of each of Run's calls to itself.
var digitSites = sync.OnceValue(func() (sites [16]uintptr) {
	for digit := range sites {
		// Above this closure come Run's call of f, the leading 1, and then the digit.
		Run(Mark(16+digit), func() { runtime.Callers(4, sites[digit:digit+1]) })
	}
	return sites
})

// Find offers accept the marks that the caller runs under, innermost first, and reports whether it
// took one. A mark may be offered more than once.
func Find(accept func(Mark) bool) bool {
	sites := digitSites()
	var near [32]uintptr
	for frames := near[:]; ; frames = make([]uintptr, 8*len(frames)) {
		n := runtime.Callers(2, frames)
		var m Mark
		for _, pc := range frames[:n] {
			if digit := slices.Index(sites[:], pc); digit >= 0 {
				m = m<<4 | Mark(digit)
				continue
			}
			if m != 0 && accept(m) {
				return true
			}
			m = 0
		}
		if n < len(frames) {
			return false
		}
	}
}
