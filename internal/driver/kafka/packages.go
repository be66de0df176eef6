package kafka

import "github.com/drover/drover/internal/artifact"

// The versions of what runs and watches Kafka. A change to either restarts the members that have it.
const (
	javaVersion        = artifact.JavaVersion
	jmxExporterVersion = "1.0.1"
)

// Packages says how Kafka is obtained, with the Java that runs it and the exporter of its metrics.
func (*Driver) Packages() []artifact.Package {
	return []artifact.Package{kafkaRecipe(), artifact.Java(), exporterRecipe()}
}

func kafkaRecipe() artifact.Package {
	const archive, log4j, log4jVersion = "{version}/kafka_2.13-{version}.tgz", "org.apache.logging.log4j:", "2.25.5"
	return artifact.Package{
		Name:   "kafka",
		Folder: &artifact.Folder{Mark: "libs/kafka_2.13-{version}.jar", Keep: []string{"libs"}},
		Known:  []string{"4.1.2", "4.2.2", "4.3.2", "4.4.0"},
		Release: &artifact.Release{
			Base:           "https://downloads.apache.org/kafka",
			Attic:          "https://archive.apache.org/dist/kafka",
			MirrorVariable: "DROVER_KAFKA_MIRROR",
			Archive:        archive,
			Sums:           archive + ".sha512",
		},
		Maven: &artifact.Maven{
			Jars: []string{"org.apache.kafka:kafka_2.13", "org.apache.kafka:kafka-tools"},
			// The release has these, but no POM names the bridges to them.
			Extras: map[string]string{
				log4j + "log4j-core": log4jVersion, log4j + "log4j-slf4j-impl": log4jVersion, log4j + "log4j-1.2-api": log4jVersion,
			},
			// Only the tools for Kafka Connect need these, and they bring a web server.
			Without: []string{"org.apache.kafka:connect-runtime", "com.fasterxml.jackson.jakarta.rs:*"},
			Into:    "libs",
		},
	}
}

func exporterRecipe() artifact.Package {
	return artifact.Package{
		Name:      "jmx-exporter",
		Folder:    &artifact.Folder{Mark: "agent.jar", Keep: []string{"agent.jar"}},
		Accessory: true,
		Known:     []string{jmxExporterVersion},
		Maven:     &artifact.Maven{Jars: []string{"io.prometheus.jmx:jmx_prometheus_javaagent"}, Into: "agent.jar"},
	}
}
