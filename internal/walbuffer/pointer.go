package walbuffer

import (
	"unsafe"

	"modernc.org/libc"
)

// The driver is SQLite's C code translated into Go, where a C pointer is a uintptr. These functions convert as the driver does.

// at returns the C struct at an address outside Go's heap.
func at[T any](address uintptr) *T {
	return (*T)(unsafe.Pointer(unsafe.SliceData(libc.GoBytes(address, 1))))
}

// pointerTo returns the C pointer to a declared function. It must not be given a closure, which the collector could free.
func pointerTo[F any](f F) uintptr { return *(*uintptr)(unsafe.Pointer(&f)) }

// funcAt undoes pointerTo.
func funcAt[F any](pointer uintptr) F { return *(*F)(unsafe.Pointer(&pointer)) }
