package main

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// cpuTime returns the CPU time that some processes have used so far.
func cpuTime(pids ...int) (used time.Duration) {
	const tick = 10 * time.Millisecond
	for _, pid := range pids {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		must(err)
		// The user and system ticks are the 12th and 13th fields after the name.
		fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		var user, system int64
		_, err = fmt.Sscan(fields[11]+" "+fields[12], &user, &system)
		must(err)
		used += time.Duration(user+system) * tick
	}
	return used
}

func (b *bench) serverPID() int { return b.server.Members[0].PID() }

func cores(used, elapsed time.Duration) float64 { return used.Seconds() / elapsed.Seconds() }
