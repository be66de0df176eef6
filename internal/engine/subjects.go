package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

// A subject is the cluster or the manifest that a change is addressed to.
type subject struct {
	Cluster, Manifest string
	// New is set if it must not exist yet.
	New bool
}

func (s subject) String() string {
	if s.Cluster != "" {
		return "the cluster " + s.Cluster
	}
	return "the manifest " + s.Manifest
}

// records returns none if it does not exist.
func (s subject) records(ctx context.Context, from store.Reader) ([]model.Record, error) {
	if s.Manifest != "" {
		return from.Owned(ctx, s.Manifest)
	}
	record, err := from.Record(ctx, s.Cluster)
	if api.HasCode(err, api.CodeNotFound) {
		return nil, nil
	}
	return []model.Record{record}, err
}

// etagOf changes with what the clusters are asked to be, and not with their progress.
func etagOf(records ...model.Record) string {
	if len(records) == 0 {
		return ""
	}
	sum := sha256.New()
	for _, record := range records {
		target := &record.Cluster.Target
		_ = json.NewEncoder(sum).Encode(struct { // It is plain data.
			ID             string
			Revision       int
			Providers      map[string]api.Provider
			Deleted, Keeps bool
		}{record.Cluster.ID, target.Revision, target.Providers, target.Delete, !target.KeepUntil.IsZero()})
	}
	return `"` + hex.EncodeToString(sum.Sum(nil)[:10]) + `"`
}

// matches reports whether a header's list names an ETag, which is empty for what does not exist.
// That of a status begins with its cluster's, up to a dot.
func matches(header, etag string) bool {
	for entry := range strings.SplitSeq(header, ",") {
		entry, _, _ = strings.Cut(strings.Trim(strings.TrimPrefix(strings.TrimSpace(entry), "W/"), `"`), ".")
		if etag != "" && (entry == "*" || `"`+entry+`"` == etag) {
			return true
		}
	}
	return false
}

// check tests a change's preconditions.
func (s subject) check(ctx context.Context, from store.Reader, options api.ChangeOptions) error {
	if !s.New && options.IfMatch == "" && options.IfNoneMatch == "" {
		return nil
	}
	records, err := s.records(ctx, from)
	if err != nil {
		return err
	}
	switch etag := etagOf(records...); {
	case options.IfMatch != "" && !matches(options.IfMatch, etag):
		return api.Errorf(api.CodePrecondition, "%s is not as If-Match says, so nothing was changed", s).
			WithRemedy("Read it again, and send the change with its present ETag.")
	case matches(options.IfNoneMatch, etag):
		return api.Errorf(api.CodePrecondition, "%s exists as If-None-Match names it, so nothing was changed", s)
	case s.New && etag != "":
		return api.Errorf(api.CodeExists, "%s exists already", s).WithRemedy("Choose another name, or change it with PUT or PATCH.")
	}
	return nil
}

// An order is a change of one subject. All that is exported tells it from others under one key.
type order[Body any] struct {
	Subject subject
	Body    Body
	Options api.ChangeOptions

	verb     string
	hostKeys []api.HostKey
	changes  func() ([]*change, error)
}

func (o order[Body]) place(ctx context.Context, e *Engine) (api.Receipt, error) {
	read := func() ([]*change, error) {
		if err := o.Subject.check(ctx, e.store.Reader, o.Options); err != nil {
			return nil, err
		}
		return o.changes()
	}
	if o.Options.DryRun {
		if err := checkAllow(o.Options.Allow); err != nil {
			return api.Receipt{}, err
		}
		plan, err := e.plan(ctx, o.hostKeys, read)
		return api.Receipt{Accepted: api.Accepted{Plan: plan, Operations: []api.Operation{}}}, err
	}
	return once(ctx, e, o.verb, o, func(keep keeper) (receipt api.Receipt, err error) {
		terms := Terms{
			First: func(ctx context.Context, tx *store.Tx) error { return o.Subject.check(ctx, tx.Reader, o.Options) },
			Within: func(ctx context.Context, tx *store.Tx, accepted api.Accepted) error {
				records, err := o.Subject.records(ctx, tx.Reader)
				if receipt = (api.Receipt{Accepted: accepted, ETag: etagOf(records...)}); err != nil || keep == nil {
					return err
				}
				return keep(ctx, tx, receipt)
			},
		}
		if _, err := e.submit(ctx, api.Submission{Request: api.Request{HostKeys: o.hostKeys}, Allow: o.Options.Allow}, terms, read); err != nil {
			return api.Receipt{}, err
		}
		return receipt, nil
	})
}
