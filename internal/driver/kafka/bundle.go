package kafka

import (
	"slices"
	"strconv"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// The names of the packages, and of their folders on a machine.
const (
	kafkaFolder    = "kafka"
	javaFolder     = "java"
	exporterFolder = "jmx-exporter"
)

const (
	serverFile   = "server.properties"
	loggingFile  = "log4j2.properties"
	exporterFile = "jmx-exporter.yaml"
	nodeKeyStore = "node.pem"
	peerCAs      = "peer-ca.crt"
	clientCAs    = "client-ca.crt"

	// stopTimeout outlasts the five minutes that Kafka gives a controlled shutdown.
	stopTimeout = 6 * time.Minute
)

// logging keeps each event on one line, so that the end of a log holds causes and not only frames.
// Log4j's own shutdown hook would silence Kafka's controlled shutdown.
const logging = `shutdownHook=disable
appender.out.type=Console
appender.out.name=out
appender.out.layout.type=PatternLayout
appender.out.layout.pattern=[%d] %p %m (%c)%notEmpty{ %ex{separator(|)}}%n
rootLogger.level=INFO
rootLogger.appenderRef.out.ref=out
logger.changes.name=state.change.logger
logger.changes.level=WARN
`

// exporterRules name metrics kafka_DOMAIN_TYPE_NAME, with the bean's other keys as labels.
const exporterRules = `lowercaseOutputName: true
includeObjectNames: ["kafka.*:*"]
rules:
  - pattern: 'kafka\.(\w+)<type=([^,]+), name=([^,]+?)(?:PerSec)?, ([^,=]+)=([^,]+), ([^,=]+)=([^,>]+)><>Count'
    name: kafka_$1_$2_$3_total
    type: COUNTER
    labels: {"$4": "$5", "$6": "$7"}
    cache: true
  - pattern: 'kafka\.(\w+)<type=([^,]+), name=([^,]+?)(?:PerSec)?, ([^,=]+)=([^,>]+)><>Count'
    name: kafka_$1_$2_$3_total
    type: COUNTER
    labels: {"$4": "$5"}
    cache: true
  - pattern: 'kafka\.(\w+)<type=([^,]+), name=([^,>]+?)(?:PerSec)?><>Count'
    name: kafka_$1_$2_$3_total
    type: COUNTER
    cache: true
  - pattern: 'kafka\.(\w+)<type=([^,]+), name=([^,]+), ([^,=]+)=([^,]+), ([^,=]+)=([^,>]+)><>Value'
    name: kafka_$1_$2_$3
    type: GAUGE
    labels: {"$4": "$5", "$6": "$7"}
    cache: true
  - pattern: 'kafka\.(\w+)<type=([^,]+), name=([^,]+), ([^,=]+)=([^,>]+)><>Value'
    name: kafka_$1_$2_$3
    type: GAUGE
    labels: {"$4": "$5"}
    cache: true
  - pattern: 'kafka\.(\w+)<type=([^,]+), name=([^,>]+)><>Value'
    name: kafka_$1_$2_$3
    type: GAUGE
    cache: true
  - pattern: 'kafka\.network<type=RequestMetrics, name=(\w+), request=(\w+)><>(50|99)thPercentile'
    name: kafka_network_requestmetrics_$1_p$3
    type: GAUGE
    labels: {request: "$2"}
    cache: true
  - pattern: 'kafka\.server<type=(raft-metrics|broker-metadata-metrics)><>([a-z-]+)'
    name: kafka_server_$1_$2
    type: UNTYPED
    cache: true
`

func configPath(name string) string { return model.ConfigDir + "/" + name }

// bundle names no other member, so that a change of membership restarts nobody. Certificates
// are among its Files: Kafka reloads them only through live settings that controllers before 4.3 ignore.
func bundle(view *model.View, node model.Node, trust model.Trust, volumes map[string]api.Volume, acquaintance string) model.Bundle {
	spec, addresses := view.Target.Spec, driver.AddressesOf(view, node.Name)
	settings := serverSettings(view, node, addresses, volumes).String() + acquaintance
	result := model.Bundle{
		Version: spec.Version,
		Software: map[string]model.ArtifactRef{
			kafkaFolder: {Package: kafkaFolder, Version: spec.Version, Source: spec.Source},
			javaFolder:  {Package: javaFolder, Version: javaVersion, Source: namedSource(spec.Source)},
		},
		Run: process(view, node, volumes),
		Files: []model.File{
			{Path: serverFile, Text: settings},
			{Path: loggingFile, Text: logging},
			{Path: peerCAs, Trust: trust.Trusted},
			{Path: nodeKeyStore, Certificate: &model.Certificate{
				KeyPath: nodeKeyStore, Signer: trust.Signer, CommonName: nodeName(view), Names: servingNames(spec, node, addresses),
				Server: true, Client: true, Renewals: view.Target.Renewals,
			}},
		},
	}
	if isBroker(node) {
		result.Files = append(result.Files, model.File{Path: clientCAs, Trust: trust.Trusted, Secrets: driver.TrustedClients(spec.TLS)})
	}
	if spec.Metrics != nil {
		result.Software[exporterFolder] = model.ArtifactRef{Package: exporterFolder, Version: jmxExporterVersion, Source: namedSource(spec.Source)}
		result.Files = append(result.Files, model.File{Path: exporterFile, Text: exporterRules})
	}
	return result
}

// namedSource passes on a source that can serve more than Kafka itself.
func namedSource(source *api.Source) *api.Source {
	if source != nil && (source.Kind == api.SourceRegistry || source.Kind == api.SourceRelease) {
		return source
	}
	return nil
}

// java returns the command that runs one of Kafka's classes.
func java(options []string, class string, args ...string) []string {
	return slices.Concat([]string{
		model.SoftwareDir + "/" + javaFolder + "/bin/java",
		// With these two, a process that is killed leaves nothing outside the member's folder.
		"-XX:+PerfDisableSharedMem", "-Djava.io.tmpdir=" + workingDir,
		"-Djava.awt.headless=true", "-Dlog4j2.configurationFile=" + configPath(loggingFile),
	}, options, []string{"-cp", model.SoftwareDir + "/" + kafkaFolder + "/libs/*", class}, args)
}

func process(view *model.View, node model.Node, volumes map[string]api.Volume) model.Run {
	spec, pool, address := view.Target.Spec, view.Target.Pool(node.Pool), driver.AddressOf(view, node.Name)
	run := model.Run{
		Env: pool.Env, Volumes: volumes, StopTimeout: stopTimeout,
		DataPath: model.VolumesDir + "/" + metadataVolume + "/meta.properties",
	}
	if isController(node) {
		run.Listen = append(run.Listen, driver.HostPort(address, controllerPort))
	}
	if isBroker(node) {
		run.Listen = append(run.Listen, driver.HostPort(address, replicationPort))
		for _, l := range listenersOf(spec) {
			run.Listen = append(run.Listen, driver.HostPort(address, l.Port))
		}
	}
	size, _ := heapMiB(pool.Heap) // Complete has checked it.
	heap := strconv.Itoa(size) + "m"
	options := []string{
		"-Xms" + heap, "-Xmx" + heap, "-XX:+ExitOnOutOfMemoryError",
		"-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35", "-XX:+ExplicitGCInvokesConcurrent",
	}
	if spec.Metrics != nil {
		metrics := driver.HostPort(address, spec.Metrics.Port)
		run.Listen = append(run.Listen, metrics)
		options = append(options, "-javaagent:"+model.SoftwareDir+"/"+exporterFolder+"/agent.jar="+metrics+":"+configPath(exporterFile))
	}
	run.Command = java(append(options, pool.JVMOptions...), "kafka.Kafka", configPath(serverFile))
	return run
}

func servingNames(spec api.Spec, node model.Node, addresses driver.Addresses) []string {
	names := []string{addresses.Own}
	if isBroker(node) {
		for _, l := range listenersOf(spec) {
			host, _ := l.at(node, addresses)
			names = append(names, host)
		}
		if spec.TLS != nil {
			names = append(names, spec.TLS.Names...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
