package cli

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
)

var update = flag.Bool("update", false, "rewrite docs/commands.md")

const commandsPage = "../../docs/commands.md"

const commandsIntro = `# Commands

<!-- Generated from the help texts by: go test ./internal/cli -update -->

Every command explains itself with ~--help~. Results go to standard output; errors and remarks go to standard error.

For completion, load the output of ~soapgate completion bash~, ~zsh~, ~fish~ or ~powershell~ into your shell, as in ~source <(soapgate completion bash)~. It also completes route names and the ids of dead letters.
`

func eachCommand(cmd *cobra.Command, f func(*cobra.Command)) {
	f(cmd)
	for _, child := range cmd.Commands() {
		eachCommand(child, f)
	}
}

func TestCommandsPageIsTheHelp(t *testing.T) {
	var page strings.Builder
	page.WriteString(strings.ReplaceAll(commandsIntro, "~", "`"))
	eachCommand(newRoot(), func(cmd *cobra.Command) {
		fmt.Fprintf(&page, "\n## %s\n\n```text\n", cmd.CommandPath())
		cmd.SetOut(&page)
		if err := cmd.Help(); err != nil {
			t.Fatal(err)
		}
		page.WriteString("```\n")
	})
	if *update {
		if err := os.WriteFile(commandsPage, []byte(page.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	saved, err := os.ReadFile(commandsPage)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(saved), page.String()); diff != "" {
		t.Errorf("docs/commands.md is out of date; run `go test ./internal/cli -update`:\n%s", diff)
	}
}

func TestExamplesAreValidCommandLines(t *testing.T) {
	eachCommand(newRoot(), func(cmd *cobra.Command) {
		if cmd.Example == "" {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for line := range strings.Lines(strings.ReplaceAll(cmd.Example, "&&", "\n")) {
			if at := strings.IndexAny(line, "<>|"); at >= 0 {
				line = line[:at]
			}
			words := strings.Fields(line)
			if words[0] != "soapgate" {
				continue
			}
			found, rest, err := newRoot().Find(words[1:])
			if err == nil {
				err = found.ParseFlags(rest)
			}
			if err == nil {
				err = found.ValidateArgs(found.Flags().Args())
			}
			if err != nil {
				t.Errorf("%s: %v", line, err)
			}
		}
	})
}
