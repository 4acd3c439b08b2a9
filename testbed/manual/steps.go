package manual

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A Step is one thing that a page tells its reader to do: run a command, or save a file.
type Step struct {
	Line int
	// Command is for a shell. It goes on over the next line where one ends with a backslash.
	Command string
	// Output is what the page shows of stdout and stderr. If it shows nothing, they are not checked.
	Output []string
	// Exit is 0, unless the page goes on with "echo $?".
	Exit int

	File, Content string
}

var fileName = regexp.MustCompile(`^# ([\w-]+\.\w+)$`)

// Steps returns what a page tells its reader to do, in order. An error starts with the number of its line.
func Steps(page string) ([]Step, error) {
	blocks, err := Blocks(page)
	if err != nil {
		return nil, err
	}
	var steps []Step
	for _, block := range blocks {
		if len(block.Lines) == 0 {
			continue
		}
		if block.Language == "console" {
			commands, err := session(block)
			if err != nil {
				return nil, err
			}
			steps = append(steps, commands...)
		} else if name := fileName.FindStringSubmatch(block.Lines[0]); name != nil {
			steps = append(steps, Step{Line: block.Line, File: name[1], Content: block.Text()})
		}
	}
	return steps, nil
}

func session(block Block) ([]Step, error) {
	var steps []Step
	for i := 0; i < len(block.Lines); i++ {
		line := block.Lines[i]
		command, prompted := strings.CutPrefix(line, "$ ")
		if prompted && command != "echo $?" {
			steps = append(steps, Step{Line: block.Line + i, Command: command})
			continue
		}
		if len(steps) == 0 {
			return nil, fmt.Errorf(`%d: a console block starts with a command, after "$ "`, block.Line)
		}
		last := &steps[len(steps)-1]
		switch {
		case prompted:
			i++
			var err error
			if last.Exit, err = strconv.Atoi(strings.Join(block.Lines[i:min(i+1, len(block.Lines))], "")); err != nil {
				return nil, fmt.Errorf("%d: the exit code must follow", block.Line+i-1)
			}
		case strings.HasSuffix(last.Command, `\`):
			last.Command += "\n" + line
		default:
			last.Output = append(last.Output, line)
		}
	}
	return steps, nil
}
