// Goroutines whose pprof labels are known. Usage: CASE SECONDS
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"time"
)

var sink uint64

//go:noinline
func spin(rounds int) {
	for i := 0; i < rounds; i++ {
		sink = sink*6364136223846793005 + 1
	}
}

//go:noinline
func checkout(context.Context) { spin(3000000) }

//go:noinline
func search(context.Context) { spin(1000000) }

//go:noinline
func unlabelled() { spin(1000000) }

// The runtime does this on the thread's own stack.
//
//go:noinline
func collect(context.Context) { runtime.GC() }

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[2], 64)
	none := context.Background()
	for round, start := 0, time.Now(); time.Since(start).Seconds() < seconds; round++ {
		if os.Args[1] == "unique" {
			pprof.Do(none, pprof.Labels("request", strconv.Itoa(round)), func(context.Context) { spin(100000) })
			continue
		}
		pprof.Do(none, pprof.Labels("route", "/checkout", "http.method", "POST", "service_name", "forged"), checkout)
		pprof.Do(none, pprof.Labels("route", "/größe"), search)
		pprof.Do(none, pprof.Labels("route", "collect"), collect)
		unlabelled()
	}
}
