package main

// void c_moving(int side);
import "C"

import (
	"sync"
	"time"
)

//go:noinline
func grow(depth int) int {
	var ballast [64]int
	ballast[depth%64] = depth
	if depth == 0 {
		return 0
	}
	return grow(depth-1) + ballast[depth%64]
}

//go:noinline
func leftWork() {
	sink += leaf(sink)
}

//go:noinline
func rightWork() {
	sink += leaf(sink)
}

// Growing moves the goroutine's stack. While it sleeps, the next goroutine gets the old one and makes its own call.
//
//export movedBack
func movedBack(side C.int) {
	grow(100)
	time.Sleep(time.Millisecond)
	if side == 0 {
		leftWork()
	} else {
		rightWork()
	}
}

//go:noinline
func left(group *sync.WaitGroup) {
	C.c_moving(0)
	group.Done()
}

//go:noinline
func right(group *sync.WaitGroup) {
	C.c_moving(1)
	group.Done()
}

func init() {
	routes["moving"] = func() {
		var group sync.WaitGroup
		for i := 0; i < 8; i++ {
			group.Add(2)
			go left(&group)
			time.Sleep(50 * time.Microsecond)
			go right(&group)
		}
		group.Wait()
	}
}
