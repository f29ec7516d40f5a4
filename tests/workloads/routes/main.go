// Spends the given seconds on each of the named routes through the Go runtime, whose callers are known.
package main

import (
	"os"
	"strconv"
	"time"
)

var sink uint64
var kept [64][]byte
var routes = map[string]func(){"inlined": outer, "clock": clock, "system": allocate, "signal": signalled}

//go:noinline
func leaf(x uint64) uint64 {
	for i := 0; i < 200000; i++ {
		x = x*6364136223846793005 + 1 // in leaf
	}
	return x
}

func inner(x uint64) uint64 {
	return leaf(x) // in inner
}

func middle(x uint64) uint64 {
	return inner(x) + 1 // in middle
}

//go:noinline
func outer() {
	sink += middle(sink) // in outer
}

//go:noinline
func clock() {
	for i := 0; i < 10000; i++ {
		sink += uint64(time.Now().UnixNano())
	}
}

// Large objects are allocated on the thread's own stack.
//
//go:noinline
func allocate() {
	for i := range kept {
		kept[i] = make([]byte, 40000)
	}
}

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[1], 64)
	for _, name := range os.Args[2:] {
		for end := time.Now().Add(time.Duration(seconds * 1e9)); time.Now().Before(end); {
			routes[name]() // in main
		}
	}
}
