package pack

import (
	"regexp"
	"slices"
	"strings"

	"github.com/drover/drover/internal/model"
)

const variablePrefix = "DROVER_"

// scriptVariables refuses one of Drover's variables that the script is not given: it would be
// empty, and a hook could do nothing and succeed. A name that ends in _ stands for all that begin so.
func (r *reader) scriptVariables(at, script string, role *Role, given []string) {
	if !strings.Contains(script, variablePrefix) {
		return
	}
	for _, found := range regexp.MustCompile(`\$\{?(`+variablePrefix+`\w*[A-Za-z0-9])(\W|$)`).FindAllStringSubmatch(script, -1) {
		name := found[1]
		covers := func(each string) bool {
			each = variablePrefix + each
			return each == name || strings.HasSuffix(each, "_") && strings.HasPrefix(name, each)
		}
		if role.Env[name] != nil || strings.Contains(script, name+"=") || slices.ContainsFunc(given, covers) {
			continue
		}
		var names []string
		for _, each := range given {
			names = append(names, variablePrefix+each)
		}
		r.failf(at, "is not given $%s; %s", name, model.Suggest(name, names))
		return
	}
}

func processVariables(role *Role) []string {
	names := []string{"CLUSTER", "NODE", "ROLE", "ID", "ADDRESS", "VERSION"}
	for _, port := range role.Ports.Names {
		names = append(names, "PORT_"+Variable(port))
	}
	return names
}

func (r *reader) probeVariables(role *Role) []string {
	names := append(processVariables(role), "PEERS", "LEADER")
	for _, name := range sortedKeys(r.pkg.Settings.Properties) {
		names = append(names, "SETTING_"+Variable(name))
	}
	if r.pkg.Settings.AdditionalProperties {
		names = append(names, "SETTING_")
	}
	for _, name := range r.pkg.Roles.Names {
		names = append(names, "PEERS_"+Variable(name))
	}
	for _, name := range sortedKeys(r.pkg.Links) {
		names = append(names, "LINK_"+Variable(name)+"_FOLDER", "LINK_"+Variable(name)+"_ENDPOINTS_")
	}
	return names
}

// hookVariables are those of any hook or action, since one script may serve as several.
func (r *reader) hookVariables(role *Role) []string {
	names := append(r.probeVariables(role), "HOOK", "KEY", "REASON", "SUBJECT", "SUBJECT_ADDRESS", "SUBJECT_ID", "FROM_VERSION", "TO_VERSION", "BACKUP")
	for _, action := range sortedKeys(r.pkg.Actions) {
		for _, param := range sortedKeys(r.pkg.Actions[action].Params) {
			names = append(names, "PARAM_"+Variable(param))
		}
	}
	return names
}
