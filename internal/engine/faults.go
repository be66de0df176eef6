package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/api"
)

// at places an error at a field. The paths of its own problems are taken to start there.
func at(path string, err error) error {
	if err == nil {
		return nil
	}
	cause := api.AsError(err)
	placed := &api.Error{Code: cause.Code, Log: cause.Log}
	for _, problem := range cause.Problems {
		problem.Path = strings.TrimSuffix(path+"."+problem.Path, ".")
		placed.Problems = append(placed.Problems, problem)
	}
	if placed.Problems != nil {
		placed.Remedy = cause.Remedy
		return placed
	}
	placed.Problems = []api.Problem{{Path: path, Message: sentence(cause)}}
	return placed
}

// sentence gives an error's cause and its remedy in one text.
func sentence(cause *api.Error) string {
	if cause.Remedy == "" {
		return cause.Message
	}
	return strings.TrimSuffix(cause.Message, ".") + ". " + cause.Remedy
}

// merge returns the problems of placed errors as one error, which is the user's only if all are.
func merge(errs []error) error {
	if len(errs) == 0 {
		return nil
	}
	merged := &api.Error{Code: api.CodeInvalid}
	for _, err := range errs {
		cause := api.AsError(err)
		merged.Problems = append(merged.Problems, cause.Problems...)
		if merged.Code == api.CodeInvalid && cause.Code != api.CodeNotFound {
			merged.Code, merged.Log = cause.Code, cause.Log
		}
		if !strings.Contains(merged.Remedy, cause.Remedy) {
			merged.Remedy = strings.TrimSpace(merged.Remedy + "\n" + cause.Remedy)
		}
	}
	return merged
}

// joinFaults reports the errors of changes, by index, as one with paths from the manifest's top.
func joinFaults(changes []*change, errs []error) error {
	var placed []error
	var last *change
	for i, err := range errs {
		if err == nil {
			continue
		}
		last = changes[i]
		if len(changes) == 1 && (last.ask.Command != nil || last.retry != nil) && len(api.AsError(err).Problems) == 0 {
			return err // There is no file to point into, and no doubt about the cluster.
		}
		placed = append(placed, at("clusters."+last.name(), err))
	}
	if placed == nil {
		return nil
	}
	joined := api.AsError(merge(placed))
	joined.Message = fmt.Sprintf("no plan can be made for %d clusters", len(placed))
	if len(placed) == 1 {
		joined.Message = "no plan can be made for " + last.name()
	}
	return joined
}

// bothFaults adds what the hosts lack to what is wrong with the clusters. Either may be nil.
func bothFaults(clusters, hosts error) error {
	if clusters == nil || hosts == nil {
		return cmp.Or(clusters, hosts)
	}
	joined := api.AsError(clusters)
	joined.Problems = slices.Concat(joined.Problems, api.AsError(hosts).Problems)
	return joined
}
