package addon

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/model"
)

const correctIt = "Correct its file, and apply the manifest again."

// title names a set for people.
func title(id string) string { return "add-on " + strings.TrimPrefix(id, addonKind+"/") }

// explain names the set and the object. A server's message may quote the object, so its values are taken out.
func (c *change) explain(err error, verb string, ref kube.Ref, object kube.Object) error {
	what := fmt.Sprintf("%s: cannot %s %s", title(c.ledger.ID), verb, ref)
	refusal, refused := errors.AsType[*kube.StatusError](err)
	if !refused {
		return fmt.Errorf("%s: %w", what, err)
	}
	why := redact(refusal, ref, object)
	// An object that does not fit its schema is reported as the server's own failure.
	misfit := strings.Contains(refusal.Message, "failed to create typed patch object")
	switch {
	case api.HasCode(err, api.CodeUnavailable) && !misfit, refusal.Code == http.StatusForbidden && strings.Contains(refusal.Message, "being terminated"):
		return model.NotYetf("%s yet: %s", what, why)
	case refusal.Reason == kube.UnknownKind:
		return api.Errorf(api.CodeFailed, "%s: %s", what, refusal.Message).
			WithRemedy("Correct the kind, or put its definition in this add-on or in one whose name comes earlier.")
	}
	return api.Errorf(api.CodeFailed, "%s: %s", what, why).WithRemedy(correctIt)
}

func redact(refusal *kube.StatusError, ref kube.Ref, object kube.Object) string {
	if isSecret(ref) && !kube.IsNotFound(refusal) {
		why := cmp.Or(refusal.Reason, "it is malformed")
		for _, cause := range refusal.Causes {
			why += ", at " + cause.Field
		}
		return why + " (the server's message is withheld, since it may quote the Secret)"
	}
	// An invalid value is printed in Go's syntax, which a search for the object's values could miss.
	message := refusal.Message
	if before, _, quotes := strings.Cut(message, "&value."); quotes {
		message = before + "another type"
	}
	values := slices.Collect(maps.Keys(valuesOf(object, map[string]bool{})))
	slices.SortFunc(values, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) })
	for _, value := range values {
		if len(value) > 3 && !slices.Contains([]string{ref.Name, ref.Namespace, ref.Kind, ref.APIVersion}, value) {
			quoted := strconv.Quote(value)
			message = strings.NewReplacer(value, "***", quoted[1:len(quoted)-1], "***").Replace(message)
		}
	}
	return message
}

func valuesOf(value any, into map[string]bool) map[string]bool {
	switch value := value.(type) {
	case kube.Object:
		for _, inner := range value {
			valuesOf(inner, into)
		}
	case []any:
		for _, inner := range value {
			valuesOf(inner, into)
		}
	default:
		into[fmt.Sprint(value)] = true
	}
	return into
}
