// Package weakchan refers to a channel without keeping it alive.
package weakchan

import (
	"unsafe"
	"weak"
)

// Chan is a weak reference to a channel, and equal to every other reference to the same one.
// A channel value is a pointer to one heap object, which is all that this package assumes of the runtime.
type Chan struct{ p weak.Pointer[byte] }

// Make returns a weak reference to c.
func Make(c <-chan struct{}) Chan { return Chan{weak.Make(*(**byte)(unsafe.Pointer(&c)))} }

// Value returns the channel, or nil once nothing else refers to it.
func (c Chan) Value() chan struct{} {
	p := c.p.Value()
	return *(*chan struct{})(unsafe.Pointer(&p))
}
