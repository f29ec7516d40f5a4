// Goroutines whose stacks grow, and so move, and that change threads, all inside a probed function.
package main

import (
	"fmt"
	"runtime"
)

//go:noinline
func climb(depth int) int {
	var ballast [64]int
	ballast[depth%64] = depth
	if depth%50 == 0 {
		runtime.Gosched()
	}
	if depth == 1 {
		runtime.GC()
		return 1
	}
	return climb(depth-1) + ballast[depth%64]
}

func main() {
	sums := make(chan int)
	for i := 0; i < 8; i++ {
		go func() { sums <- climb(300) }()
	}
	total := 0
	for i := 0; i < 8; i++ {
		total += <-sums
	}
	fmt.Println(total)
}
