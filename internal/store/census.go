package store

import (
	"cmp"
	"context"
	"database/sql"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
)

// uncount is all that a writer pays for the census. Whoever next wants it counts the cluster again.
func (t *Tx) uncount(ctx context.Context, clusterID string) error {
	if t.uncounted == clusterID {
		return nil
	}
	t.uncounted = clusterID
	return t.exec(ctx, `INSERT INTO uncounted VALUES ($1) ON CONFLICT DO NOTHING`, clusterID)
}

// uncountRecord passes over a journal's saves that change nothing which is counted. An operation
// that is never stuck so pays only at its submission and at its end.
func (t *Tx) uncountRecord(ctx context.Context, record model.Record) error {
	if t.unchanged(censusKey, countedOf(record)) {
		return nil
	}
	return t.uncount(ctx, record.Cluster.ID)
}

// countedOf is all of a record that subject.row reads.
func countedOf(record model.Record) string {
	counted := wordsOf(&record.Cluster)
	if state := record.Cluster.Lifecycle; state == api.Stopped || state == api.Deleted || state == api.Failed {
		counted += " " + string(state)
	}
	if operation := record.Operation; operation != nil {
		counted += " " + string(phaseOf(operation.State)) + " " + strconv.FormatBool(operation.State == api.OperationWaiting)
	}
	return counted
}

func packageOf(spec *api.Spec) string {
	if spec.Package == nil {
		return ""
	}
	return spec.Package.Name
}

func wordsOf(cluster *model.Cluster) string {
	spec := &cluster.Target.Spec
	words := []string{cluster.Name, cluster.Manifest, spec.Kind, packageOf(spec), spec.Version}
	for _, name := range slices.Sorted(maps.Keys(spec.Labels)) {
		words = append(words, name+"="+spec.Labels[name])
	}
	return strings.ToLower(strings.Join(words, " "))
}

// A censusRow is how one cluster is counted.
type censusRow struct {
	id, project, name, words string
	alike                    api.Headcount
}

// A subject is all that decides how a cluster is counted.
type subject struct {
	cluster       model.Cluster
	operation     api.Operation
	seen          Observation
	upkeep        api.UpkeepState
	failed        bool
	backupFailing bool
}

func (s *subject) row() censusRow {
	spec, state := &s.cluster.Target.Spec, s.cluster.Lifecycle
	alike := api.Headcount{
		Kind: spec.Kind, Package: packageOf(spec), Version: spec.Version, Condition: string(cmp.Or(s.seen.Health, api.UnknownHealth)),
		Busy: s.operation.ID != "" && s.operation.State != api.OperationPaused,
	}
	stopped := state == api.Stopped || state == api.Deleted
	if stopped {
		alike.Condition = string(api.Stopped)
	}
	// What an operation does to a cluster on its way is no concern.
	idle := !stopped && !alike.Busy
	fits := map[api.Concern]bool{
		api.ConcernUnavailable: s.seen.Health == api.Unavailable && (idle || !stopped && s.operation.State == api.OperationWaiting),
		api.ConcernPaused:      s.operation.State == api.OperationPaused,
		api.ConcernFailed:      !alike.Busy && (s.failed || state == api.Failed),
		api.ConcernUpkeep:      s.upkeep == api.UpkeepActionNeeded,
		api.ConcernWaiting:     s.operation.State == api.OperationWaiting,
		api.ConcernDegraded:    idle && s.seen.Health == api.Degraded,
		api.ConcernBackup:      !stopped && s.backupFailing,
		api.ConcernDrifted:     idle && s.seen.Drifted,
	}
	if at := slices.IndexFunc(api.Concerns(), func(concern api.Concern) bool { return fits[concern] }); at >= 0 {
		alike.Concern = api.Concerns()[at]
	}
	return censusRow{id: s.cluster.ID, project: s.cluster.Project, name: s.cluster.Name, words: wordsOf(&s.cluster), alike: alike}
}

func scanSubject(rows *sql.Rows) (censusRow, error) {
	var s subject
	err := rows.Scan(fromJSON(&s.cluster), &s.cluster.Project, fromJSON(&s.operation), fromJSON(&s.seen), &s.upkeep, &s.failed, &s.backupFailing)
	return s.row(), err
}

const selectCensus = `SELECT cluster_id, project, name, kind, package, version, shape, concern, busy FROM census WHERE `

func scanCensus(rows *sql.Rows) (row censusRow, err error) {
	var concern, busy int
	alike := &row.alike
	err = rows.Scan(&row.id, &row.project, &row.name, &alike.Kind, &alike.Package, &alike.Version, &alike.Condition, &concern, &busy)
	if alike.Busy = busy > 0; concern > 0 {
		alike.Concern = api.Concerns()[concern-1]
	}
	return row, err
}

// recount brings the census up to date, in transactions short enough to hold up no operation.
func (s *Store) recount(ctx context.Context) error {
	const batch = 200
	if err := s.summarize(ctx); err != nil {
		return err
	}
	_, more, err := first(ctx, s.Reader, scanValue[string], `SELECT cluster_id FROM uncounted LIMIT 1`)
	for more && err == nil {
		err = s.Update(ctx, func(tx *Tx) error {
			ids, err := list(ctx, tx.Reader, scanValue[string], `SELECT cluster_id FROM uncounted LIMIT $1`, batch)
			if more = len(ids) == batch; err != nil {
				return err
			}
			return tx.recount(ctx, toJSON(ids))
		})
	}
	return err
}

func (t *Tx) recount(ctx context.Context, ids string) error {
	before, err := list(ctx, t.Reader, scanCensus, selectCensus+`cluster_id`+inList(1), ids)
	if err != nil {
		return err
	}
	now, err := list(ctx, t.Reader, scanSubject, `SELECT c.data, c.project, o.data, h.data, coalesce(u.state, ''),
			coalesce(s.failed, 0) <> 0, coalesce(b.failures, 0) > 0
		FROM cluster c LEFT JOIN operation o ON o.cluster_id = c.id AND o.phase <> 'ended' LEFT JOIN health h ON h.cluster_id = c.id
		LEFT JOIN upkeep u ON u.cluster_id = c.id LEFT JOIN summary s ON s.cluster_id = c.id
		LEFT JOIN backup_schedule b ON b.cluster_id = c.id WHERE c.id`+inList(1), ids)
	if err != nil {
		return err
	}
	for _, table := range []string{"census", "uncounted"} {
		if err := t.exec(ctx, `DELETE FROM `+table+` WHERE cluster_id`+inList(1), ids); err != nil {
			return err
		}
	}
	err = putRows(ctx, t, `INSERT INTO census`, ``, now, func(row censusRow) []any {
		alike := row.alike
		return []any{row.id, row.project, row.name, alike.Kind, alike.Package, alike.Version, alike.Condition,
			slices.Index(api.Concerns(), alike.Concern) + 1, oneIf(alike.Busy), row.words}
	})
	if err != nil {
		return err
	}
	return t.adjustHeadcounts(ctx, before, now)
}

func (t *Tx) adjustHeadcounts(ctx context.Context, before, now []censusRow) error {
	gains := map[censusRow]int{}
	for _, row := range before {
		gains[censusRow{project: row.project, alike: row.alike}]--
	}
	for _, row := range now {
		gains[censusRow{project: row.project, alike: row.alike}]++
	}
	for group, gain := range gains {
		err := t.exec(ctx, `INSERT INTO headcount VALUES ($1, $2, $3)
			ON CONFLICT (project, alike) DO UPDATE SET total = headcount.total + excluded.total`, group.project, toJSON(group.alike), gain)
		if err != nil {
			return err
		}
	}
	return t.exec(ctx, `DELETE FROM headcount WHERE total = $1`, 0)
}

// A Census is a project's clusters, counted, with the names of some.
type Census struct {
	Counts []api.Headcount
	// Attention and Selected hold names, and Alike says how each of those is counted.
	Attention, Selected []string
	Alike               map[string]api.Headcount
}

// Census selects up to the query's limit of clusters, and so many of those that need attention.
func (s *Store) Census(ctx context.Context, query api.OverviewQuery, attention int) (census Census, err error) {
	if err := s.recount(ctx); err != nil {
		return census, err
	}
	project := caller.Project(ctx)
	census.Counts, err = list(ctx, s.Reader, func(rows *sql.Rows) (count api.Headcount, err error) {
		err = rows.Scan(fromJSON(&count), &count.Clusters)
		return count, err
	}, `SELECT alike, total FROM headcount WHERE project = $1 ORDER BY alike`, project)
	if err != nil {
		return census, err
	}
	census.Alike = map[string]api.Headcount{}
	scanName := func(rows *sql.Rows) (string, error) {
		row, err := scanCensus(rows)
		census.Alike[row.name] = row.alike
		return row.name, err
	}
	census.Attention, err = list(ctx, s.Reader, scanName, selectCensus+`project = $1 AND concern > 0 ORDER BY concern, name LIMIT $2`, project, attention)
	if err != nil {
		return census, err
	}
	q := censusSieve(project, query)
	census.Selected, err = list(ctx, s.Reader, scanName, q.text, q.args...)
	return census, err
}

func censusSieve(project string, query api.OverviewQuery) *sieve {
	const mostWords = 8
	q := &sieve{text: selectCensus + `project = $1`, args: []any{project}}
	// PostgreSQL would refuse to look for bytes that no text has.
	param := func(value string) string {
		return q.param(strings.ReplaceAll(strings.ToValidUTF8(value, "?"), "\x00", "?"))
	}
	for _, test := range [][2]string{
		{`name > ?`, query.After}, {`name = ?`, query.Name}, {`? IN (kind, package)`, query.Kind}, {`version = ?`, query.Version}, {`shape = ?`, query.Condition},
	} {
		if test[1] != "" {
			q.text += ` AND ` + strings.Replace(test[0], "?", param(test[1]), 1)
		}
	}
	q.text += map[string]string{"attention": ` AND concern > 0`, "busy": ` AND busy > 0`}[query.Only]
	words := strings.Fields(strings.ToLower(query.Search))
	for _, word := range words[:min(len(words), mostWords)] {
		q.text += ` AND words LIKE ` + param("%"+strings.NewReplacer("!", "!!", "%", "!%", "_", "!_").Replace(word)+"%") + ` ESCAPE '!'`
	}
	q.text += ` ORDER BY name LIMIT ` + q.param(query.Limit)
	return q
}
