package store

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/klauspost/compress/s2"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

const (
	dossierUse = "dossier"
	// dossierRevisions is how much of a cluster's history its machines keep.
	dossierRevisions = 10
	// largestPackage bounds an archive that they keep. A larger one must be applied again.
	largestPackage = 1 << 20
)

// A Dossier is all that a database needs to run one cluster. Its machines keep it, sealed.
type Dossier struct {
	// Epoch is its writer's, and Sequence counts that writer's.
	Epoch    int64 `json:"epoch"`
	Sequence int   `json:"sequence"`

	Project string        `json:"project"`
	Cluster model.Cluster `json:"cluster"`
	// Operation is the one that wrote it, which may have ended.
	Operation *model.Operation  `json:"operation,omitempty"`
	Revisions []api.Revision    `json:"revisions,omitempty"`
	Pins      map[string]string `json:"pins,omitempty"`
	HostKeys  []api.HostKey     `json:"hostKeys,omitempty"`
	// Packages holds archives by digest.
	Packages map[string][]byte `json:"packages,omitempty"`
	// Own holds the cluster's secrets by name, and Given the user's by ref.
	Own   map[string][]byte `json:"own,omitempty"`
	Given map[string][]byte `json:"given,omitempty"`
}

// SealDossier returns the cluster's, encrypted for its machines. The record must be the one that
// was last loaded or saved, unless it is about to be saved as the operation's end or pause.
func (j *Journal) SealDossier(ctx context.Context, record model.Record, sequence int) ([]byte, error) {
	s := j.store
	master, err := s.loadKey(ctx)
	if err == nil && master == nil {
		err = s.Update(ctx, func(tx *Tx) (err error) {
			master, err = tx.writingKey(ctx)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	d := Dossier{Epoch: j.claim.Epoch, Sequence: sequence, Project: j.claim.Project, Cluster: record.Cluster, Operation: record.Operation}
	past, err := j.historyOf(ctx, &d.Cluster)
	if err != nil {
		return nil, err
	}
	var text recordText
	if known := j.known.Load(); known != nil && known.serial == d.Cluster.Target.Serial && !stops(record) {
		text = known.text
	} else {
		text = textOf(record)
	}
	if err := s.fillDossier(ctx, &d, master, text.cluster, text.operation, past.text); err != nil {
		return nil, err
	}
	if err := s.fillPackages(ctx, &d); err != nil {
		return nil, err
	}
	sealed, err := master.derive(dossierUse).seal(d.Cluster.ID, s2.Encode(nil, d.around(text, past.text)))
	return slices.Concat([]byte(master.id()+" "), sealed), err
}

// A history is a cluster's newest revisions, which change only with its target.
type history struct {
	serial int64
	text   string
}

func (j *Journal) historyOf(ctx context.Context, cluster *model.Cluster) (*history, error) {
	if last := j.history.Load(); last != nil && last.serial == cluster.Target.Serial {
		return last, nil
	}
	revisions, err := j.store.newestRevisions(ctx, cluster.ID, dossierRevisions)
	if err != nil {
		return nil, err
	}
	read := &history{serial: cluster.Target.Serial, text: toJSON(revisions)}
	// That of a target which has yet to be stored lacks its revision.
	if known := j.known.Load(); known != nil && known.serial == read.serial {
		j.history.Store(read)
	}
	return read, nil
}

// around returns the dossier's JSON, given that of its largest parts.
func (d *Dossier) around(record recordText, revisions string) []byte {
	rest := toJSON(struct {
		*Dossier
		Cluster   any `json:"cluster,omitempty"`
		Operation any `json:"operation,omitempty"`
	}{Dossier: d})
	return fmt.Appendf(nil, `{"cluster":%s,"operation":%s,"revisions":%s,%s`, record.cluster, cmp.Or(record.operation, "null"), revisions, rest[1:])
}

// fillDossier adds, of the user's secrets, those that the texts name.
func (r Reader) fillDossier(ctx context.Context, d *Dossier, master key, texts ...string) (err error) {
	if slices.ContainsFunc(d.Cluster.Target.Nodes, func(node model.Node) bool { return node.Host != "" }) {
		if d.HostKeys, err = r.HostKeys(ctx); err != nil {
			return err
		}
	}
	type item struct {
		kind, name, pin string
		sealed          []byte
	}
	items, err := list(ctx, r, func(rows *sql.Rows) (i item, err error) {
		err = rows.Scan(&i.kind, &i.name, &i.pin, &i.sealed)
		return i, err
	}, `SELECT 'own', name, '', data FROM cluster_secret WHERE cluster_id = $1
		UNION ALL SELECT 'given', s.ref, '', s.data FROM user_secret s JOIN secret_use u ON u.ref = s.ref WHERE u.holder = $1
		UNION ALL SELECT 'pin', name, value, NULL FROM pin WHERE cluster_id = $1`, d.Cluster.ID)
	if err != nil {
		return err
	}
	d.Pins, d.Own, d.Given = map[string]string{}, map[string][]byte{}, map[string][]byte{}
	for _, i := range items {
		switch {
		case i.kind == "pin":
			d.Pins[i.name] = i.pin
		case i.kind == "own":
			d.Own[i.name], err = master.open(clusterSecretName(d.Cluster.ID, i.name), i.sealed)
		case slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, i.name) }):
			d.Given[i.name], err = master.open(userSecretName(i.name), i.sealed)
		}
		if err != nil {
			return api.Errorf(api.CodeUnavailable, "a secret of %s does not open under the key %s", d.Cluster.Name, master.id())
		}
	}
	return nil
}

// fillPackages adds those that the cluster is to run, and that it would go back to.
func (r Reader) fillPackages(ctx context.Context, d *Dossier) error {
	d.Packages = map[string][]byte{}
	for _, target := range []*model.Target{&d.Cluster.Target, d.Cluster.Converged} {
		if target == nil || target.Spec.Package == nil || d.Packages[target.Spec.Package.Digest] != nil {
			continue
		}
		content, found, err := first(ctx, r, scanValue[[]byte], `SELECT data FROM package_content WHERE digest = $1 AND length(data) <= $2`,
			target.Spec.Package.Digest, largestPackage)
		if err != nil {
			return err
		}
		if found {
			d.Packages[target.Spec.Package.Digest] = content
		}
	}
	return nil
}

// OpenDossier reads what a machine of the cluster keeps. It may be sealed under an earlier key.
func (s *Store) OpenDossier(ctx context.Context, clusterID string, sealed []byte) (*Dossier, error) {
	damaged := api.Errorf(api.CodeFailed, "its record of the cluster is damaged")
	id, sealed, _ := bytes.Cut(sealed, []byte(" "))
	if len(id) != keyIDLength {
		return nil, damaged
	}
	opener, err := s.dossierKey(ctx, string(id))
	if err != nil {
		return nil, err
	}
	data, err := opener.open(clusterID, sealed)
	if err == nil {
		data, err = s2.Decode(nil, data)
	}
	d := new(Dossier)
	if err != nil || json.Unmarshal(data, d) != nil {
		return nil, damaged
	}
	d.Cluster.Project = d.Project
	return d, nil
}

func (s *Store) dossierKey(ctx context.Context, id string) (key, error) {
	if master := s.home.findKey(id); master != nil {
		return master.derive(dossierUse), nil
	}
	master, err := s.loadKey(ctx)
	var held heritage
	if err == nil && master != nil {
		held, err = s.heritage(ctx, master)
	}
	if err == nil && held.Dossiers[id] == nil {
		err = api.Errorf(api.CodeFailed, "its record of the cluster needs the key %s; put that in %s", id, s.home.retiredPath(id))
	}
	return held.Dossiers[id], err
}

// Adopt stores a dossier in place of what is known of its cluster, and leaves the cluster's epoch
// no lower than the dossier's. Earlier is the stored operation, if that has to end first. The
// dossier's own must have ended or paused.
func (t *Tx) Adopt(ctx context.Context, d *Dossier, earlier *model.Operation, events []api.Event) error {
	cluster := &d.Cluster
	record := model.Record{Cluster: *cluster, Operation: d.Operation}
	for _, step := range []func() error{
		func() error { return t.saveCluster(ctx, cluster, toJSON(cluster)) },
		func() error { return t.exec(ctx, `DELETE FROM abandoned WHERE cluster_id = $1`, cluster.ID) },
		func() error { return t.adoptSecrets(ctx, d) },
		func() error { return t.adoptHistory(ctx, d) },
		// Saved with its operation, a cluster could be forgotten.
		func() error { return t.save(ctx, model.Record{Cluster: *cluster}, events) },
		func() error { return t.adoptOperation(ctx, cluster, earlier) },
		func() error { return t.adoptOperation(ctx, cluster, d.Operation) },
		func() error { return t.saveLinks(ctx, cluster, true) },
		func() error { return t.saveSummary(ctx, record) },
		func() error { return t.scheduleBackups(ctx, cluster) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	// Replicas that cannot reach its machines are told so when they next change it.
	if err := t.settleIfHoused(ctx, cluster); err != nil && !api.HasCode(err, api.CodeInvalid) {
		return err
	}
	return t.exec(ctx, `UPDATE cluster SET epoch = $1 WHERE id = $2 AND epoch < $1`, d.Epoch, cluster.ID)
}

// adoptOperation leaves one that this database saw end with that end.
func (t *Tx) adoptOperation(ctx context.Context, cluster *model.Cluster, operation *model.Operation) error {
	if operation == nil {
		return nil
	}
	if err := t.saveOperation(ctx, cluster, operation, operationText(*operation)); !api.HasCode(err, api.CodeStale) {
		return err
	}
	return nil
}

func (t *Tx) adoptHistory(ctx context.Context, d *Dossier) error {
	for _, revision := range d.Revisions {
		err := t.exec(ctx, `INSERT INTO revision (cluster_id, number, created, cause, converged, data) VALUES ($1, $2, $3, $4, $5, $6)
			ON CONFLICT (cluster_id, number) DO UPDATE SET cause = excluded.cause, converged = excluded.converged, data = excluded.data`,
			d.Cluster.ID, revision.Number, revision.Created.UnixMilli(), revision.Cause, revision.Converged, toJSON(revision.Spec))
		if err != nil {
			return err
		}
	}
	for name, value := range d.Pins {
		err := t.exec(ctx, `INSERT INTO pin VALUES ($1, $2, $3) ON CONFLICT (cluster_id, name) DO UPDATE SET value = excluded.value`, d.Cluster.ID, name, value)
		if err != nil {
			return err
		}
	}
	for digest, content := range d.Packages {
		if err := t.HoldPackage(ctx, d.Cluster.ID, digest, func() []byte { return content }); err != nil {
			return err
		}
	}
	for _, hostKey := range d.HostKeys {
		// A key that differs from the pinned one is for a person to accept.
		if err := t.PinHostKey(ctx, hostKey); err != nil && !api.HasCode(err, api.CodeInvalid) {
			return err
		}
	}
	return nil
}

func (t *Tx) adoptSecrets(ctx context.Context, d *Dossier) error {
	if len(d.Own)+len(d.Given) == 0 {
		return nil
	}
	master, err := t.writingKey(ctx)
	if err != nil {
		return err
	}
	for name, value := range d.Own {
		sealed, err := master.seal(clusterSecretName(d.Cluster.ID, name), value)
		if err == nil {
			err = t.exec(ctx, `INSERT INTO cluster_secret VALUES ($1, $2, $3) ON CONFLICT (cluster_id, name) DO UPDATE SET data = excluded.data`,
				d.Cluster.ID, name, sealed)
		}
		if err != nil {
			return err
		}
	}
	held := map[string]*api.Secret{}
	for _, ref := range slices.Sorted(maps.Keys(d.Given)) {
		sealed, err := master.seal(userSecretName(ref), d.Given[ref])
		if err == nil {
			err = t.exec(ctx, `INSERT INTO user_secret VALUES ($1, $2) ON CONFLICT DO NOTHING`, ref, sealed)
		}
		if err != nil {
			return err
		}
		held[ref] = &api.Secret{Ref: ref}
	}
	return t.holdSecrets(ctx, d.Cluster.ID, held)
}

// StoredDossiers returns the records of all projects' clusters with their epochs, and nothing else of them.
func (r Reader) StoredDossiers(ctx context.Context) ([]*Dossier, error) {
	return list(ctx, r, func(rows *sql.Rows) (*Dossier, error) {
		d := new(Dossier)
		err := rows.Scan(&d.Epoch, &d.Project, fromJSON(&d.Cluster), fromJSON(&d.Operation))
		d.Cluster.Project = d.Project
		return d, err
	}, `SELECT c.epoch, c.project, c.data, o.data FROM cluster c
		LEFT JOIN operation o ON o.cluster_id = c.id AND o.phase <> 'ended' ORDER BY c.project, c.name`)
}

// EverKnown returns those of the IDs that a cluster has, or had until it was destroyed or abandoned.
func (r Reader) EverKnown(ctx context.Context, clusterIDs []string) ([]string, error) {
	return list(ctx, r, scanValue[string],
		`SELECT id FROM cluster WHERE id`+inList(1)+` UNION SELECT cluster_id FROM operation WHERE cluster_id`+inList(1), toJSON(clusterIDs))
}
