package etcd

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// revisionMargin is added to every restored revision. It covers a file whose last key is older
// than its revision, and writes that nobody observed.
const revisionMargin = 1_000_000_000

// Boot tells a member without data which cluster to form or join. etcd ignores it once there is data.
func (*Driver) Boot(view *model.View, member model.MemberID) (model.Boot, error) {
	if founders, ok := foundingPeers(view, member); ok {
		boot := model.Boot{Args: append(clusterFlags(view, founders), "--initial-cluster-state=new")}
		if startsFromBackup(view, member) {
			boot.Init = [][]string{restoreCommand(view, member, founders)}
		}
		return boot, nil
	}
	peers, seated := presentPeers(view, member)
	if !seated {
		if !view.State.Members[member].HadData && !view.Facts.Members[member].Process.HasData {
			return model.Boot{}, model.NotYetf("%s cannot start until the cluster is seen to have a seat for it", member.Node())
		}
		// With no peer to ask, these flags can neither form a cluster nor join one.
		peers = []string{peerEntry(view, member)}
	}
	return model.Boot{Args: append(clusterFlags(view, peers), "--initial-cluster-state=existing")}, nil
}

// restoring reports whether the members' data is about to be set aside for a backup.
func restoring(view *model.View) bool { return view.Target.Restore.Generation != view.State.Generation }

func startsFromBackup(view *model.View, member model.MemberID) bool {
	return view.Target.Restore.Generation > 0 && isBlankFounder(view, member)
}

func isBlankFounder(view *model.View, member model.MemberID) bool {
	return slices.Contains(view.State.Founders, member) && !view.State.Members[member].HadData
}

// foundingPeers lists the founders for one of them. The list decides the cluster's ID, so once
// another founder's machine is gone, a late one must join as any other member does.
func foundingPeers(view *model.View, member model.MemberID) (peers []string, ok bool) {
	if !isBlankFounder(view, member) {
		return nil, false
	}
	for _, founder := range view.State.Founders {
		if driver.AddressOf(view, founder.Node()) == "" {
			return nil, false
		}
		peers = append(peers, peerEntry(view, founder))
	}
	return peers, true
}

// presentPeers lists every seat, if the member has one. etcd refuses a joiner that misses any.
func presentPeers(view *model.View, member model.MemberID) (peers []string, ok bool) {
	group := view.Facts.Groups[Role]
	for id, seat := range group.Seats {
		if seat != model.NoSeat {
			peers = append(peers, peerEntry(view, id))
		}
	}
	for _, stranger := range group.Strangers {
		for url := range strings.SplitSeq(stranger.Address, ",") {
			peers = append(peers, stranger.ID+"="+url)
		}
	}
	return peers, group.Seats[member] != model.NoSeat
}

func peerEntry(view *model.View, member model.MemberID) string {
	return member.Node() + "=" + peerURL(driver.AddressOf(view, member.Node()))
}

// clusterFlags give each cluster, and each restore of it, IDs that members of no other accept.
func clusterFlags(view *model.View, peers []string) []string {
	return []string{
		"--initial-cluster=" + strings.Join(slices.Sorted(slices.Values(peers)), ","),
		fmt.Sprintf("--initial-cluster-token=drover-%s-%d", view.ID, view.State.Generation),
	}
}

// restoreCommand moves the revision past any that clients have seen and marks it compacted, so
// that their watches fail and their caches are filled again.
func restoreCommand(view *model.View, member model.MemberID, founders []string) []string {
	restore := view.Target.Restore
	bump := max(restore.Beyond-restore.Backup.Position, 0) + revisionMargin
	command := []string{
		programPath(restoreProgram), "snapshot", "restore",
		model.SoftwareDir + "/" + model.BackupPackage + "/" + model.BackupFile,
		"--name=" + member.Node(),
		"--data-dir=" + dataDir,
		"--initial-advertise-peer-urls=" + peerURL(driver.AddressOf(view, member.Node())),
		"--bump-revision=" + strconv.FormatInt(bump, 10),
		"--mark-compacted",
	}
	if !endsInHash(restore.Backup.Bytes) {
		command = append(command, "--skip-hash-check")
	}
	return append(command, clusterFlags(view, founders)...)
}

// checkRestore refuses a backup that the version cannot start from.
func checkRestore(backup api.Backup, target model.Version) error {
	// etcdutl learned to bump revisions in this release.
	if least := (model.Version{Major: major, Minor: 5, Patch: 10}); target.Compare(least) < 0 {
		return api.Errorf(api.CodeInvalid, "etcd %s cannot restore a backup without its revision going back", target).
			WithRemedy("Upgrade the cluster to %s or newer first.", least)
	}
	taken, known := parseVersion(backup.Version)
	switch {
	case !known:
		return nil
	case taken.Minor > target.Minor:
		return api.Errorf(api.CodeInvalid, "backup %s holds data of etcd %s, which %s cannot read", backup.ID, taken.Series(), target).
			WithRemedy("Restore it into a cluster that runs %s, or choose an older backup.", taken.Series())
	case taken.Minor < target.Minor-1:
		return api.Errorf(api.CodeInvalid, "backup %s holds data of etcd %s, which is too old for %s", backup.ID, taken.Series(), target).
			WithRemedy("Restore it into a cluster that runs %s, then upgrade that.", series(taken.Minor+1))
	}
	return nil
}

// endsInHash reports whether a file of this size is a snapshot, whose pages are followed by
// their SHA-256, and not a copy of a member's database.
func endsInHash(size int64) bool { return size%512 == 32 }
