// Leaks 200 MiB beside ten times as much churn, prints the bytes that it has kept, and is killed.
// The churn is garbage in its heap, or is mapped beside that.
package main

import (
	"fmt"
	"os"
	"syscall"
	"time"
)

const piece = 1 << 18

var sessions [][]byte
var garbage []byte

//go:noinline
func rememberSession() {
	session := make([]byte, piece)
	for at := 0; at < piece; at += 4096 {
		session[at] = 1
	}
	sessions = append(sessions, session)
}

//go:noinline
func tempBuffer(isGarbage bool) {
	if isGarbage {
		garbage = make([]byte, 10*piece)
	} else {
		garbage, _ = syscall.Mmap(-1, 0, 10*piece, syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
		defer syscall.Munmap(garbage)
	}
	for at := 0; at < len(garbage); at += 4096 {
		garbage[at] = 1
	}
}

func main() {
	for i := 0; i < 800; i++ {
		tempBuffer(os.Args[1] == "garbage")
		rememberSession()
		time.Sleep(8 * time.Millisecond)
	}
	fmt.Println(len(sessions) * piece)
	syscall.Kill(syscall.Getpid(), syscall.SIGKILL)
}
