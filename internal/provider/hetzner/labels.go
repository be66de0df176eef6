package hetzner

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/drover/drover/internal/provider/cloud"
)

// longestName bounds a label's value and a host name, and is within the limit of each other name.
const longestName = 63

// fit returns text as a host name and label value: itself if it can, and else its start and a digest.
func fit(text string) string {
	clean := strings.Trim(strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' {
			return r
		}
		return '-'
	}, text), "-")
	if clean == text && len(text) <= longestName {
		return text
	}
	suffix := "-" + digest(text)
	return strings.TrimPrefix(clean[:min(len(clean), longestName-len(suffix))]+suffix, "-")
}

func digest(text string) string {
	const length = 6
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:length])
}

// labels mark a thing as ours.
type labels map[string]string

// set also spells out a value that does not fit, under KEY.1, KEY.2 and so on, each part between two x.
func (l labels) set(key, value string) labels {
	if l[key] = fit(value); l[key] == value {
		return l
	}
	for number, part := range slices.Collect(slices.Chunk([]byte(value), longestName-2)) {
		l[partKey(key, number)] = "x" + string(part) + "x"
	}
	return l
}

// get undoes set.
func (l labels) get(key string) string {
	whole := ""
	for number := 0; len(l[partKey(key, number)]) > 2; number++ {
		part := l[partKey(key, number)]
		whole += part[1 : len(part)-1]
	}
	if fit(whole) == l[key] {
		return whole
	}
	return l[key]
}

func partKey(key string, number int) string { return key + "." + strconv.Itoa(number+1) }

// on reports whether a thing carries all these labels.
func (l labels) on(thing map[string]string) bool {
	for key, value := range l {
		if got, has := thing[key]; !has || got != value {
			return false
		}
	}
	return true
}

// narrow selects by one label. Each list is then filtered by all of them, so that nothing is
// adopted or deleted on the strength of the selector alone.
func (l labels) narrow() hcloud.ListOpts {
	key := cloud.TagInstallation
	for _, narrower := range []string{cloud.TagCluster, cloud.TagMachine} {
		if l[narrower] != "" {
			key = narrower
		}
	}
	return hcloud.ListOpts{PerPage: pageSize, LabelSelector: key + "=" + l[key]}
}

func (s session) ours() labels { return labels{}.set(cloud.TagInstallation, s.installation) }

func (s session) ofGrounds(clusterID, grounds string) labels {
	return s.ours().set(cloud.TagCluster, clusterID).set(cloud.TagGrounds, grounds)
}

func (s session) ofMachine(id string) labels { return s.ours().set(cloud.TagMachine, id) }

// forMachine are the labels that a new server or volume gets.
func (s session) forMachine(ref cloud.Ref) labels {
	return s.ofGrounds(ref.ClusterID, ref.Grounds).set(cloud.TagMachine, ref.ID)
}

func groundsName(cluster, grounds, clusterID string) string {
	return fit(cluster + "-" + grounds + "-" + clusterID)
}
