package main

import (
	"os"
	"syscall"
)

// The runtime handles this signal on another stack, and then ignores it.
//
//go:noinline
func signalled() {
	process := os.Getpid()
	for i := 0; i < 100; i++ {
		_ = syscall.Tgkill(process, syscall.Gettid(), syscall.SIGWINCH)
	}
}
