package node

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/model"
)

// A shape is the type of a field in the kubelet's file.
type shape int

const (
	// unlisted is for a field of a release that Drover does not know.
	unlisted shape = iota
	text
	boolean
	integer
	fraction
	duration
	list
	// structured fields are written as JSON.
	structured
	// textMap and booleanMap are set key by key, as FIELD.KEY.
	textMap
	booleanMap
)

// kubeletFields returns those of KubeletConfiguration that a user may set.
func kubeletFields() map[string]shape {
	fields := map[string]shape{}
	for kind, names := range map[shape]string{
		text: `configMapAndSecretChangeDetectionStrategy containerLogMaxSize cpuManagerPolicy hairpinMode
			imagePullCredentialsVerificationPolicy kubeReservedCgroup kubeletCgroups memoryManagerPolicy providerID
			reservedSystemCPUs resolvConf showHiddenMetricsForVersion staticPodPath staticPodURL systemCgroups
			systemReservedCgroup tlsMinVersion topologyManagerPolicy topologyManagerScope volumePluginDir contentType`,
		boolean: `cpuCFSQuota enableContentionProfiling enableControllerAttachDetach enableDebugFlagsHandler
			enableDebuggingHandlers enableProfilingHandler enableSystemLogHandler enableSystemLogQuery failCgroupV1 failSwapOn
			kernelMemcgNotification localStorageCapacityIsolation makeIPTablesUtilChains mergeDefaultEvictionSettings
			protectKernelDefaults seccompDefault serializeImagePulls singleProcessOOMKill`,
		integer: `containerLogMaxFiles containerLogMaxWorkers eventBurst eventRecordQPS evictionMaxPodGracePeriod
			imageGCHighThresholdPercent imageGCLowThresholdPercent kubeAPIBurst kubeAPIQPS maxOpenFiles maxParallelImagePulls
			maxPods nodeLeaseDurationSeconds nodeStatusMaxImages oomScoreAdj podPidsLimit podsPerCore registryBurst registryPullQPS`,
		fraction: `memoryThrottlingFactor`,
		duration: `containerLogMonitorInterval cpuCFSQuotaPeriod cpuManagerReconcilePeriod evictionPressureTransitionPeriod
			fileCheckFrequency httpCheckFrequency imageMaximumGCAge imageMinimumGCAge nodeStatusReportFrequency
			nodeStatusUpdateFrequency runtimeRequestTimeout shutdownGracePeriod shutdownGracePeriodCriticalPods
			streamingConnectionIdleTimeout syncFrequency volumeStatsAggPeriod`,
		list: `allowedUnsafeSysctls clusterDNS enforceNodeAllocatable preloadedImagesVerificationAllowlist tlsCipherSuites`,
		structured: `crashLoopBackOff logging memorySwap reservedMemory shutdownGracePeriodByPodPriority staticPodURLHeader
			tracing userNamespaces`,
		textMap: `cpuManagerPolicyOptions evictionHard evictionMinimumReclaim evictionSoft evictionSoftGracePeriod
			kubeReserved qosReserved systemReserved topologyManagerPolicyOptions`,
		booleanMap: `featureGates`,
	} {
		for _, name := range strings.Fields(names) {
			fields[name] = kind
		}
	}
	return fields
}

// ownedByDrover says what to do in place of a field that Drover must control. It is empty for any other.
func ownedByDrover(field string) string {
	switch strings.ToLower(field) {
	case "apiversion", "kind", "address", "port", "healthzbindaddress", "healthzport", "enableserver", "registernode", "runonce":
		return "Drover must find the kubelet and its Node; remove it"
	case "authentication", "authorization", "readonlyport":
		return "every request is authenticated and authorized; grant access with RBAC"
	case "tlscertfile", "tlsprivatekeyfile", "rotatecertificates", "servertlsbootstrap":
		return "Drover issues and renews the certificates; to have your own CA sign them, use tls.ca"
	case "containerruntimeendpoint", "imageserviceendpoint", "cgroupdriver", "cgrouproot", "cgroupsperqos", "podlogsdir":
		return "Drover sets up the runtime, and must find all of a pod to clear it away; remove it"
	case "clusterdomain":
		return "use kubernetes.domain"
	case "podcidr":
		return "use kubernetes.podNetwork"
	case "registerwithtaints":
		return "use pools.POOL.taints"
	}
	return ""
}

// parse returns the value as JSON.
func (s shape) parse(value string) (json.RawMessage, error) {
	var want string
	switch s {
	case boolean, booleanMap:
		if value == "true" || value == "false" {
			return json.RawMessage(value), nil
		}
		want = "true or false"
	case integer:
		if number, err := strconv.ParseInt(value, 10, 64); err == nil {
			return json.Marshal(number)
		}
		want = "a whole number"
	case fraction:
		if number, err := strconv.ParseFloat(value, 64); err == nil && !math.IsNaN(number) && !math.IsInf(number, 0) {
			return json.Marshal(number)
		}
		want = "a number"
	case duration:
		if _, err := time.ParseDuration(value); err == nil {
			return json.Marshal(value)
		}
		want = "a duration, such as 30s or 2m"
	case list:
		return json.Marshal(append([]string{}, strings.Fields(strings.ReplaceAll(value, ",", " "))...))
	case structured:
		if json.Valid([]byte(value)) && strings.ContainsAny(value[:1], "{[") {
			return json.RawMessage(value), nil
		}
		want = "a JSON object or list, in quotes"
	case unlisted:
		if json.Valid([]byte(value)) {
			return json.RawMessage(value), nil
		}
		return json.Marshal(value)
	case text, textMap:
		return json.Marshal(value)
	}
	return nil, fmt.Errorf("%q is not %s", value, want)
}

// setKubelet puts a setting into the kubelet's file.
func setKubelet(config kube.Object, name, value string) error {
	field, key, keyed := strings.Cut(name, ".")
	fields := kubeletFields()
	kind := fields[field]
	isMap := kind == textMap || kind == booleanMap
	if instead := ownedByDrover(field); instead != "" {
		return fmt.Errorf("%s cannot be set: %s", field, instead)
	}
	if kind == unlisted {
		advice := model.Suggest(strings.ReplaceAll(field, "-", ""), slices.Collect(maps.Keys(fields)))
		if strings.HasPrefix(advice, "did you mean") {
			return fmt.Errorf("the kubelet has no setting %q; %s", field, advice)
		}
		if field == "" || strings.Trim(strings.ToLower(field), "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
			return fmt.Errorf("%q is not the name of a setting; use the fields of KubeletConfiguration, such as maxPods", field)
		}
	}
	switch {
	case isMap && key == "":
		return fmt.Errorf("%s is a map; set each of its keys as kubelet.%[1]s.KEY", field)
	case !isMap && keyed:
		return fmt.Errorf("%s has no keys to set one by one; set kubelet.%[1]s as a whole", field)
	}
	parsed, err := kind.parse(value)
	if err != nil {
		return err
	}
	if !isMap {
		config[field] = parsed
		return nil
	}
	entries, begun := config[field].(kube.Object)
	if !begun {
		entries = kube.Object{}
		config[field] = entries
	}
	entries[key] = parsed
	return nil
}
