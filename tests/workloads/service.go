// Usage: service SECONDS. Computes in a goroutine, and then makes garbage for as long.
package main

import (
	"fmt"
	"os"
	"sync"
	"time"
)

var sink [][]*int

func mix(state uint64) uint64 {
	return (state*6364136223846793005+1)%1000003*state + 7 // is inlined
}

//go:noinline
func digest(state uint64) uint64 {
	for i := 0; i < 200000; i++ {
		state = mix(state)
	}
	return state
}

//go:noinline
func handle(depth int) uint64 {
	if depth > 1 {
		return handle(depth-1) + 1
	}
	return digest(1)
}

//go:noinline
func litter() {
	row := make([]*int, 1000)
	for i := range row {
		row[i] = new(int)
	}
	if sink = append(sink, row); len(sink) > 2000 {
		sink = nil
	}
}

func main() {
	length, _ := time.ParseDuration(os.Args[1] + "s")
	fmt.Println("ready")
	fmt.Scanln()
	var group sync.WaitGroup
	group.Add(1)
	go func() {
		defer group.Done()
		for start := time.Now(); time.Since(start) < length; {
			handle(50)
		}
	}()
	group.Wait()
	for start := time.Now(); time.Since(start) < length; {
		litter()
	}
}
