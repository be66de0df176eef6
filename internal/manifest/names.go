package manifest

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// The forms of names and values, which the checks and the schema share.
var (
	labelForm    = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`)
	zoneForm     = regexp.MustCompile(`^[A-Za-z0-9][-A-Za-z0-9_.]*$`)
	variableForm = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	clockForm    = regexp.MustCompile(`^([01]?[0-9]|2[0-3]):[0-5][0-9]$`)
	aliasForm    = regexp.MustCompile(`^[A-Za-z0-9_][-A-Za-z0-9_.]*$`)
	userForm     = regexp.MustCompile(`^[A-Za-z0-9_][-A-Za-z0-9_.@]*$`)
	folderForm   = regexp.MustCompile(`^/[-A-Za-z0-9_./]*$`)
	hexForm      = regexp.MustCompile(`^[0-9a-fA-F]*$`)
)

const (
	maxLabel = 63
	// maxPoolName leaves room in a label for a dash and a node's number of six digits.
	maxPoolName  = maxLabel - len("-999999")
	maxHostName  = 253
	sha256Digits = 64
	maxPort      = 65535
)

// Messages that both the reader and the checks give.
const (
	noClusters  = "is required, so that a file that was cut short cannot delete anything; write clusters: {} to mean none"
	sourceForms = "a source is release, registry, {url: URL, sha256: SUM} or {path: PATH}"
)

func wrongAPIVersion(version string) string {
	return fmt.Sprintf("%q is not a format that this release reads; write %s", clip(version), api.Version)
}

func tooManyClusters(count int) string {
	return fmt.Sprintf("%d clusters are more than the %d that a manifest may have; split it into several", count, api.MaxClusters)
}

func namedSources() []string { return []string{string(api.SourceRelease), string(api.SourceRegistry)} }

func failureModes() []string {
	return []string{string(api.OnFailureRollback), string(api.OnFailurePause)}
}

func repairModes() []string { return []string{"off", "restart", "replace"} }

func weekdays() []string { return []string{"mon", "tue", "wed", "thu", "fri", "sat", "sun"} }

// suggest is model.Suggest at a cost that the length of a name in the file cannot raise.
func suggest(name string, choices []string) string { return model.Suggest(clip(name), choices) }

// labelProblem says why a name is not a DNS label of at most longest characters, or nothing.
func labelProblem(name string, longest int) string {
	if len(name) > longest {
		return fmt.Sprintf("the name has %d characters; use at most %d", len(name), longest)
	}
	if labelForm.MatchString(name) {
		return ""
	}
	problem := fmt.Sprintf("%q is not a DNS label: lower-case letters, digits and inner dashes", name)
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return strings.ContainsRune("-_. ", r) })
	if nearest := strings.Join(words, "-"); labelForm.MatchString(nearest) {
		problem += fmt.Sprintf("; did you mean %q?", nearest)
	}
	return problem
}

// isHostName accepts a leading wildcard, and refuses what can only be a mistyped IP address.
func isHostName(name string) bool {
	if len(name) > maxHostName {
		return false
	}
	labels := strings.Split(strings.ToLower(strings.TrimPrefix(name, "*.")), ".")
	for _, label := range labels {
		if len(label) > maxLabel || !labelForm.MatchString(label) {
			return false
		}
	}
	return strings.Trim(labels[len(labels)-1], "0123456789") != ""
}
