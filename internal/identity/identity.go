// Package identity compares interface values without ==, which panics on funcs, slices and maps.
package identity

import "unsafe"

// Key is equal for copies of one interface value. Equal values that were boxed apart may differ.
type Key struct{ typ, data unsafe.Pointer }

// Of returns the key of v. I must be an interface type.
func Of[I any](v I) Key { return *(*Key)(unsafe.Pointer(&v)) }
