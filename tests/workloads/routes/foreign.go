package main

// void c_outer(int calls_back);
import "C"

//go:noinline
func toC() {
	C.c_outer(0)
}

//go:noinline
func throughC() {
	C.c_outer(1)
}

//export calledBack
func calledBack() {
	outer()
}

func init() {
	routes["cgo"] = toC
	routes["callback"] = throughC
}
