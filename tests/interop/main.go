// Command peer stands for the programs that profd talks to, with their makers' own code.
//
//	peer otlp ADDRESS        the OpenTelemetry Collector's receiver
//	peer pyroscope ADDRESS   Pyroscope's Push service
//	peer proto|json URL TOKEN METHOD REQUEST   a call through Pyroscope's client
//
// A receiver prints "ready", and then a line of JSON for each profile.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"sync"
)

type stack struct {
	Frames []string `json:"frames"` // root first
	Value  int64    `json:"value"`
}

type received struct {
	Type   string            `json:"type"`
	Labels map[string]string `json:"labels"`
	TimeNs int64             `json:"time_ns"`
	ID     string            `json:"id"`
	Stacks []stack           `json:"stacks"`
}

var output sync.Mutex

func report(profile received) error {
	output.Lock()
	defer output.Unlock()
	return json.NewEncoder(os.Stdout).Encode(profile)
}

func run(arguments []string) error {
	switch {
	case len(arguments) == 2 && arguments[0] == "otlp":
		return receiveOTLP(arguments[1])
	case len(arguments) == 2 && arguments[0] == "pyroscope":
		return receivePushes(arguments[1])
	case len(arguments) == 5:
		return call(arguments[0] == "json", arguments[1], arguments[2], arguments[3], arguments[4])
	}
	return fmt.Errorf("unknown arguments %q", arguments)
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}
