package main

// void c_outer(int calls_back);
import "C"

import "unsafe"

//go:noinline
func toC() {
	C.c_outer(0)
}

//go:noinline
func throughC() {
	C.c_outer(1)
}

// The runtime's own way into C, which some libraries take for its speed.
//
//go:linkname asmcgocall runtime.asmcgocall
func asmcgocall(function, argument unsafe.Pointer) int32

//go:noinline
func straightToC() {
	asmcgocall(C.c_outer, nil)
}

//export calledBack
func calledBack() {
	outer()
}

func init() {
	routes["cgo"] = toC
	routes["straight"] = straightToC
	routes["callback"] = throughC
}
