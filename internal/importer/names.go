package importer

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
)

// longestName leaves room in a label for the suffixes that are added to it.
const longestName = 44

// toLabel returns the nearest DNS label.
func toLabel(name string) string {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	label := strings.Join(words, "-")
	return cmp.Or(strings.TrimRight(label[:min(len(label), longestName)], "-"), "main")
}

// labelFor is toLabel, and reports a change.
func labelFor(name string, from *field) string {
	label := toLabel(name)
	if label != name && name != "" {
		from.change("it is called %s, since names are short DNS labels", label)
	}
	return label
}

// unique returns the first of the wishes that is free, or else the last with a number.
func unique[V any](taken map[string]V, wishes ...string) string {
	for i := 0; ; i++ {
		name := wishes[min(i, len(wishes)-1)]
		if i >= len(wishes) {
			name += "-" + strconv.Itoa(i-len(wishes)+2)
		}
		if _, used := taken[name]; !used {
			return name
		}
	}
}

// variable returns a secret's placeholder, such as HETZNER_1_TOKEN.
func variable(owner, what string) *api.Secret {
	name := strings.ToUpper(strings.ReplaceAll(toLabel(owner), "-", "_")) + "_" + what
	if name[0] <= '9' {
		name = "SECRET_" + name
	}
	return &api.Secret{Env: name}
}

// byName indexes a list of maps by their name.
func byName(list *field) map[string]*field {
	found := map[string]*field{}
	for _, item := range list.items() {
		name := item.get("name")
		if first, taken := found[name.peek()]; taken {
			name.refuse("%q is also the name at %s; rename one", name.peek(), placeOf(first))
		}
		found[name.peek()] = item
	}
	return found
}

func placeOf(f *field) string {
	at := f.value.Fault("")
	return fmt.Sprintf("%s:%d", at.File, at.Line)
}
