package catalog

import "strings"

const minInSync = "min.insync.replicas"

// liveSince returns the first minor of Kafka 4 that has a key which it changes under a running
// broker. These are the dynamic keys of its DynamicBrokerConfig, none of which was static before,
// less throttles, cordons, listeners, security and plug-ins. Those a broker needs from its start.
func liveSince(key string) (minor int, live bool) {
	switch key {
	case "background.threads", "compression.gzip.level", "compression.lz4.level", "compression.type", "compression.zstd.level",
		"log.cleaner.backoff.ms", "log.cleaner.dedupe.buffer.size", "log.cleaner.delete.retention.ms",
		"log.cleaner.io.buffer.load.factor", "log.cleaner.io.buffer.size", "log.cleaner.io.max.bytes.per.second",
		"log.cleaner.max.compaction.lag.ms", "log.cleaner.min.cleanable.ratio", "log.cleaner.min.compaction.lag.ms",
		"log.cleaner.threads", "log.cleanup.policy", "log.flush.interval.messages", "log.flush.interval.ms",
		"log.index.interval.bytes", "log.index.size.max.bytes", "log.local.retention.bytes", "log.local.retention.ms",
		"log.message.timestamp.after.max.ms", "log.message.timestamp.before.max.ms", "log.message.timestamp.type",
		"log.preallocate", "log.retention.bytes", "log.retention.ms", "log.roll.jitter.ms", "log.roll.ms", "log.segment.bytes",
		"log.segment.delete.delay.ms", "max.connection.creation.rate", "max.connections", "max.connections.per.ip",
		"max.connections.per.ip.overrides", "message.max.bytes", "min.insync.replicas", "num.io.threads", "num.network.threads",
		"num.recovery.threads.per.data.dir", "num.replica.fetchers", "producer.id.expiration.ms", "remote.fetch.max.wait.ms",
		"remote.list.offsets.request.timeout.ms", "remote.log.index.file.cache.total.size.bytes",
		"remote.log.manager.copier.thread.pool.size", "remote.log.manager.copy.max.bytes.per.second",
		"remote.log.manager.expiration.thread.pool.size", "remote.log.manager.fetch.max.bytes.per.second",
		"remote.log.reader.threads", "transaction.partition.verification.enable", "unclean.leader.election.enable":
		return 1, true
	case "max.decompressed.message.bytes", "remote.log.manager.follower.thread.pool.size":
		return 2, true
	case "follower.fetch.last.tiered.offset.enable", "group.consumer.assignment.interval.ms",
		"group.coordinator.cached.buffer.max.bytes", "group.share.assignment.interval.ms",
		"group.streams.assignment.interval.ms", "share.coordinator.cached.buffer.max.bytes":
		return 3, true
	case "errors.deadletterqueue.auto.create.topics.enable", "errors.deadletterqueue.topic.name.prefix",
		"group.consumer.assignor.offload.enable", "group.share.assignor.offload.enable",
		"group.streams.assignor.offload.enable", "log.remote.copy.lag.bytes", "log.remote.copy.lag.ms":
		return 4, true
	}
	if rest, ok := strings.CutPrefix(key, listenerPrefix); ok {
		_, key, _ = strings.Cut(rest, ".")
		return 1, key == "max.connections" || key == "max.connection.creation.rate"
	}
	return 0, false
}

const listenerPrefix = "listener.name."

// topicKeys returns, for each key of a topic but its throttles, the first minor of Kafka 4 with it.
func topicKeys() map[string]int {
	return map[string]int{
		"cleanup.policy": 1, "compression.gzip.level": 1, "compression.lz4.level": 1, "compression.type": 1,
		"compression.zstd.level": 1, "delete.retention.ms": 1, "file.delete.delay.ms": 1, "flush.messages": 1, "flush.ms": 1,
		"index.interval.bytes": 1, "internal.segment.bytes": 1, "local.retention.bytes": 1, "local.retention.ms": 1,
		"max.compaction.lag.ms": 1, "max.message.bytes": 1, "message.timestamp.after.max.ms": 1,
		"message.timestamp.before.max.ms": 1, "message.timestamp.type": 1, "min.cleanable.dirty.ratio": 1,
		"min.compaction.lag.ms": 1, "min.insync.replicas": 1, "preallocate": 1, "remote.log.copy.disable": 1,
		"remote.log.delete.on.disable": 1, "remote.storage.enable": 1, "retention.bytes": 1, "retention.ms": 1,
		"segment.bytes": 1, "segment.index.bytes": 1, "segment.jitter.ms": 1, "segment.ms": 1,
		"unclean.leader.election.enable":      1,
		"max.decompressed.message.bytes":      2,
		"errors.deadletterqueue.group.enable": 4, "remote.copy.lag.bytes": 4, "remote.copy.lag.ms": 4,
	}
}

// defaultThreads returns the default size of a thread pool, and zero for any other key.
func defaultThreads(key string) int {
	switch key {
	case "num.replica.fetchers", "log.cleaner.threads":
		return 1
	case "num.recovery.threads.per.data.dir", "remote.log.manager.follower.thread.pool.size":
		return 2
	case "num.network.threads":
		return 3
	case "num.io.threads":
		return 8
	case "background.threads", "remote.log.reader.threads",
		"remote.log.manager.copier.thread.pool.size", "remote.log.manager.expiration.thread.pool.size":
		return 10
	}
	return 0
}

// maskedBy returns the key whose dynamic value would win over this one in a broker's file.
func maskedBy(key string) string {
	switch key {
	case "log.retention.hours", "log.retention.minutes":
		return "log.retention.ms"
	case "log.roll.hours":
		return "log.roll.ms"
	case "log.roll.jitter.hours":
		return "log.roll.jitter.ms"
	case "log.flush.scheduler.interval.ms":
		return "log.flush.interval.ms"
	}
	return key
}
