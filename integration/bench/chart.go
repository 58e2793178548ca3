package main

import (
	"bytes"
	"fmt"
	"os"
)

type bar struct {
	label string
	rate  float64
}

type barGroup struct {
	title string
	bars  []bar // our two first
}

// drawChart writes the groups as horizontal bars on one scale.
func drawChart(path string, groups []barGroup) error {
	const width, left, longest, line = 640, 120, 450, 22
	fastest := 0.0
	for _, group := range groups {
		for _, b := range group.bars {
			fastest = max(fastest, b.rate)
		}
	}
	var body bytes.Buffer
	y := line
	fmt.Fprintf(&body, `<text x="12" y="%d">Thousands of 1 KB documents a second</text>`+"\n", y)
	for _, group := range groups {
		y += line * 3 / 2
		fmt.Fprintf(&body, `<text x="12" y="%d" font-weight="bold">%s</text>`+"\n", y, group.title)
		for i, b := range group.bars {
			y += line
			colour, length := "#9aa5b1", int(longest*b.rate/fastest)
			if i < 2 {
				colour = "#00804a"
			}
			fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y, b.label)
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%d" height="16" fill="%s"/>`, left, y-13, length, colour)
			fmt.Fprintf(&body, `<text x="%d" y="%d">%s</text>`+"\n", left+length+6, y, thousands(b.rate))
		}
	}
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13">`+"\n"+
		`<rect width="100%%" height="100%%" fill="white"/>`+"\n%s</svg>\n", width, y+line, body.Bytes())
	return os.WriteFile(path, svg, 0o644)
}
