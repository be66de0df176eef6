package etcd

import (
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/api"
)

// firstWithoutExperimental is the minor that dropped the experimental-* settings.
const firstWithoutExperimental = 7

func (r *review) checkSettings(path string, settings map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		switch tidy := tidyKey(key); {
		case !wellFormed(tidy):
			r.Refuse(path+"."+key, "%q is not the name of a setting; use etcd's flag names without the dashes in front, such as snapshot-count", key)
		case tidy != key:
			r.Refuse(path+"."+key, "%q is not the name of a setting; did you mean %q?", key, tidy)
		default:
			r.checkSetting(path+"."+key, key, settings[key])
		}
	}
}

// checkEnv applies the same rules to the variables that etcd reads as settings.
func (r *review) checkEnv(path string, env map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if strings.HasPrefix(name, "ETCD_") {
			r.checkSetting(path+"."+name, tidyKey(name), env[name])
		}
	}
}

func (r *review) checkSetting(path, key, value string) {
	switch instead := owned(key); {
	case instead != "":
		r.Refuse(path, "%s cannot be set: %s", key, instead)
	case strings.ContainsRune(value, 0):
		r.Refuse(path, "the value holds a NUL character, which cannot be passed to a program; remove it")
	case key == "log-outputs" && !slices.ContainsFunc(strings.Split(value, ","), isCaptured):
		r.Refuse(path, "this would hide etcd's log from drover logs and from error messages; add stderr to the list")
	case strings.HasPrefix(key, "experimental-") && r.version.Minor >= firstWithoutExperimental:
		r.Refuse(path, "etcd %s has no experimental-* settings; most became a setting without the prefix (%s) or an entry in feature-gates",
			r.version.Series(), strings.TrimPrefix(key, "experimental-"))
	case key == "unsafe-no-fsync" && value != "false":
		r.Warn(path, "without fsync, a power cut loses acknowledged writes")
	}
}

func isCaptured(output string) bool {
	return output == "stderr" || output == "stdout" || output == "default"
}

// tidyKey turns --snapshot-count, snapshot_count and ETCD_SNAPSHOT_COUNT into snapshot-count.
func tidyKey(key string) string {
	key = strings.TrimPrefix(strings.TrimLeft(strings.TrimSpace(key), "-"), "ETCD_")
	return strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(key))
}

func wellFormed(key string) bool {
	return key != "" && key[0] != '-' && strings.Trim(key, "abcdefghijklmnopqrstuvwxyz0123456789-") == ""
}

// owned says what to do in place of a setting that Drover must control. It is empty for any other.
func owned(key string) string {
	switch key {
	case "name":
		return "a member is named after its node, POOL-N; choose the name under pools"
	case "data-dir", "wal-dir":
		return "use pools.POOL.volumes.data.path"
	case "listen-client-urls", "listen-client-http-urls", "listen-peer-urls", "advertise-client-urls", "initial-advertise-peer-urls":
		return "members listen on their node's address, on ports 2379 and 2380; to reach them by other names, use tls.names"
	case "listen-metrics-urls":
		return "use metrics.port"
	case "cert-file", "key-file", "client-cert-file", "client-key-file", "auto-tls",
		"peer-cert-file", "peer-key-file", "peer-client-cert-file", "peer-client-key-file", "peer-auto-tls":
		return "Drover issues the certificates; to have your own CA sign them, use tls.ca"
	case "trusted-ca-file", "peer-trusted-ca-file":
		return "use tls.ca for your own CA, and tls.trust to let in the clients of others"
	case "client-cert-auth", "peer-client-cert-auth", "client-cert-allowed-hostname", "peer-cert-allowed-cn", "peer-cert-allowed-hostname":
		return "mutual TLS is always on, and Drover must be let in; use tls.trust to let in more clients"
	case "force-new-cluster":
		return "it would split the cluster; after a lost quorum, use drover backup restore"
	case "strict-reconfig-check":
		return "it stays on, because it keeps membership changes from losing the quorum; remove it"
	case "config-file":
		return "etcd would ignore every other setting; put the file's settings under config"
	case "version", "help", "h":
		return "etcd would print and exit; to choose a release, use the cluster's version field"
	}
	switch prefix, _, _ := strings.Cut(key, "-"); {
	case prefix == "discovery", strings.HasPrefix(key, "initial-cluster"):
		return "Drover forms the cluster; use pools.POOL.count"
	case prefix == "proxy":
		return "every node is a full member; remove it"
	}
	return ""
}

// settingFlags returns the user's settings for a node, as typed and in a fixed order.
func settingFlags(spec api.Spec, pool api.Pool, node string) []string {
	settings := map[string]string{}
	maps.Copy(settings, spec.Config)
	maps.Copy(settings, pool.Config)
	maps.Copy(settings, pool.Nodes[node].Config)
	flags := make([]string, 0, len(settings))
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		flags = append(flags, "--"+key+"="+settings[key])
	}
	return flags
}
