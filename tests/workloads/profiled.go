// Writes profiles of itself into a directory, as net/http/pprof serves them. In the profile of a change, grow has gained
// 3 MiB and shrink has lost 5 MiB.
package main

import (
	"net/http/httptest"
	"net/http/pprof"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

var grown, shrunk []byte

//go:noinline
func grow() { grown = make([]byte, 3<<20) }

//go:noinline
func shrink() { shrunk = make([]byte, 5<<20) }

func save(file, profile, query string) {
	answer := httptest.NewRecorder()
	pprof.Handler(profile).ServeHTTP(answer, httptest.NewRequest("GET", "/?"+query, nil))
	if err := os.WriteFile(filepath.Join(os.Args[1], file), answer.Body.Bytes(), 0o600); err != nil {
		panic(err)
	}
}

// The heap's profile lags behind by two collections.
func settle() {
	for i := 0; i < 3; i++ {
		runtime.GC()
	}
}

func handlerIsWaiting() bool {
	stacks := make([]byte, 1<<16)
	for _, stack := range strings.Split(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
		if strings.Contains(stack, "[select]") && strings.Contains(stack, "serveDeltaProfile") {
			return true
		}
	}
	return false
}

func main() {
	runtime.MemProfileRate = 1
	shrink()
	settle()
	for _, profile := range []string{"heap", "goroutine", "mutex"} {
		save(profile+".txt", profile, "debug=1")
	}

	done := make(chan bool)
	go func() {
		save("delta.pb.gz", "heap", "seconds=2")
		done <- true
	}()
	for !handlerIsWaiting() {
		time.Sleep(10 * time.Millisecond)
	}
	shrunk = nil
	grow()
	settle()
	<-done
}
