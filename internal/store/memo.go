package store

import (
	"strconv"
	"strings"

	"github.com/drover/drover/internal/model"
)

// A memo is what a journal knows to be stored. It holds for one serial, since others write to a
// cluster's rows when they change its target. It is never changed once it is shared.
type memo struct {
	serial int64
	// values are for Tx.unchanged.
	values map[string]string
	text   recordText
}

// The keys of a memo's values, beside one for each secret.
const (
	clusterKey   = "cluster"
	standingKey  = "standing"
	summaryKey   = "summary"
	censusKey    = "census"
	revisionKey  = "revision"
	convergedKey = "converged"
)

// derivedFrom returns the values for a record that was read. Whoever stored it stored the rows
// that follow from it too, in the same transaction. The standing is left out: a record may be older than metering.
func derivedFrom(record model.Record) map[string]string {
	cluster := &record.Cluster
	values := map[string]string{
		clusterKey:  columnsOf(cluster),
		summaryKey:  strings.Join(clusterFacets(cluster), " "),
		censusKey:   countedOf(record),
		revisionKey: strconv.Itoa(cluster.Target.Revision),
	}
	if cluster.Converged != nil {
		values[convergedKey] = strconv.Itoa(cluster.Converged.Revision)
	}
	return values
}

// columnsOf is all that can change in a cluster's row beside its data and its epoch.
func columnsOf(cluster *model.Cluster) string {
	return cluster.Manifest + " " + strconv.FormatInt(cluster.Target.Serial, 10)
}
