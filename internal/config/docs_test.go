package config

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const page = "../../docs/configuration.md"

var lists = strings.NewReplacer("routes.", "routes[].", "partners.", "partners[].", "rights.", "rights[].", "consume.", "consume[].", "target.jms.", "target.jms.", "jms.", "jms[].")

// leaves returns the full names of the keys.
func leaves(prefix string, keys []key) (names []string) {
	for _, k := range keys {
		if k.children == nil {
			names = append(names, prefix+k.name)
		} else {
			names = append(names, leaves(lists.Replace(prefix+k.name+"."), k.children)...)
		}
	}
	return names
}

// keyRows returns the key and default cells of every table of keys.
func keyRows(t *testing.T) (rows [][2]string) {
	for _, table := range strings.Split(readText(t, page), "| Key | Default | Meaning |\n|---|---|---|\n")[1:] {
		table, _, _ = strings.Cut(table, "\n\n")
		for line := range strings.Lines(table) {
			cells := strings.Split(line, "|")
			rows = append(rows, [2]string{strings.Trim(cells[1], " `"), strings.TrimSpace(cells[2])})
		}
	}
	return rows
}

func TestPageListsEveryKey(t *testing.T) {
	supported := leaves("", new(Config).keys())
	var documented []string
	for _, row := range keyRows(t) {
		section, whole := strings.CutSuffix(row[0], "*")
		for _, name := range supported {
			if whole && strings.HasPrefix(name, section) {
				documented = append(documented, name)
			}
		}
		if !whole {
			documented = append(documented, row[0])
		}
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(supported)), slices.Sorted(slices.Values(documented))); diff != "" {
		t.Errorf("-code +page:\n%s", diff)
	}
}

func TestPageStatesTheDefaults(t *testing.T) {
	literal := regexp.MustCompile("^`([^`]+)`$")
	// Giving one of these is not the same as leaving out its section.
	optional := regexp.MustCompile(`^(partners|jms|tracing)|\.(message_id|security|sign|verify|encrypt|credentials|jms)\.`)
	for _, row := range keyRows(t) {
		m := literal.FindStringSubmatch(row[1])
		if m == nil || optional.MatchString(row[0]) {
			continue
		}
		path, inRoute := strings.CutPrefix(row[0], "routes[].")
		text := strings.ReplaceAll(path, ".", ": {") + ": " + m[1] + strings.Repeat("}", strings.Count(path, "."))

		d := &decoder{dir: absolute(".")}
		var got, want any = newConfig(absolute(".")), newConfig(absolute("."))
		keys := got.(*Config).keys()
		if strings.HasPrefix(path, "notification.") {
			want.(*Config).Notification = newNotification()
			want.(*Config).Notification.Route.Position.Line = 1
		}
		if inRoute {
			r, expected := newRoute(), newRoute()
			expected.ReliableMessaging.Configured = strings.HasPrefix(path, "reliable_messaging.")
			got, want, keys = r, expected, r.keys()
		}
		value{decoder: d, node: d.parse([]byte(text))}.mapping(keys)
		d.errors = slices.DeleteFunc(d.errors, func(e *Error) bool { return e.Problem == "target.url is missing" })
		if diff := cmp.Diff(want, got, comparisons); diff != "" || len(d.errors) > 0 {
			t.Errorf("%s: %v\n%s", row[0], d.errors, diff)
		}
	}
}

func TestPageExample(t *testing.T) {
	text := readText(t, page)
	_, example, _ := strings.Cut(text, "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	mustParse(t, example)
	_, err := Parse([]byte(strings.Replace(example, "assurance", "asurance", 1)), "soapgate.yaml")
	if err == nil || !strings.Contains(text, err.Error()) {
		t.Errorf("the page does not show the error %v", err)
	}
}
