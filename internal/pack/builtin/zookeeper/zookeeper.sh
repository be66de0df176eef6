# What ZooKeeper's start and its hooks share.

config=volumes/data/conf/zoo.cfg

# ZooKeeper rewrites its file to point at each new membership. Only that line is kept from it.
write_config() {
	{
		cat live/zoo.cfg
		echo "DigestAuthenticationProvider.superDigest=super:$(super_digest)"
		grep '^dynamicConfigFile=' "$config"
	} >"$config.new"
	sync "$config.new"
	mv "$config.new" "$config"
}

super_digest() {
	for byte in $(printf 'super:%s' "$SUPER_PASSWORD" | sha1sum | cut -c 1-40 | sed 's/../& /g'); do
		printf "\\$((0x$byte / 64))$((0x$byte / 8 % 8))$((0x$byte % 8))"
	done | base64
}

# exporter prints the option that opens the metrics port, if there is one.
exporter() {
	[ "$DROVER_PORT_METRICS" != 0 ] || return 0
	case $DROVER_ADDRESS in
	*:*) host="[$DROVER_ADDRESS]" ;;
	*) host=$DROVER_ADDRESS ;;
	esac
	set -- software/zookeeper/lib/*jmx_prometheus_javaagent*.jar
	echo "-javaagent:$1=$host:$DROVER_PORT_METRICS:live/metrics.yaml"
}

tool() {
	java -Xmx64m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData \
		-Dlogback.configurationFile=live/logback.xml -Dlevel=ERROR "$@"
}

# The password goes to the client's input, where no other user can read it.
as_super() {
	printf 'addauth digest super:%s\n%s\nquit\n' "$SUPER_PASSWORD" "$*" |
		tool org.apache.zookeeper.ZooKeeperMain -server "$DROVER_ADDRESS:$DROVER_PORT_CLIENT" 2>&1
}

# Adding a member again, or removing one that has gone, commits the same membership.
reconfigure() {
	answer=$(as_super reconfig "$@") || true
	case $answer in
	*'Committed new configuration'*) ;;
	*ConnectionLoss* | *'Session expired'* | *SessionExpired* | *'No quorum of new config'* | *'reconfiguration is in progress'*)
		echo "ZooKeeper cannot change its membership yet: $(echo "$answer" | tail -n 1)"
		exit 75
		;;
	*)
		echo "$answer"
		exit 1
		;;
	esac
}

# A snapshot is whole only with the log that follows it, so the logs are copied after the snapshots.
back_up() {
	copy=volumes/data/backup.$$
	find volumes/data -maxdepth 1 -name 'backup.*' -mmin +180 -exec rm -rf {} +
	trap 'rm -rf "$copy"' EXIT
	mkdir -p "$copy/version-2"
	for files in 'snapshot.*' 'log.*' '*Epoch'; do
		find volumes/data/version-2 -name "$files" -exec cp -p -t "$copy/version-2" {} +
	done
	# The newest log was being written, and a record that was torn in the middle would stop a restore.
	newest=$(ls -t "$copy"/version-2/log.* 2>/dev/null | head -n 1)
	if [ -n "$newest" ] && tool org.apache.zookeeper.server.persistence.TxnLogToolkit -d "$newest" 2>&1 | grep -aq '^CRC ERROR'; then
		echo 'the log changed while it was copied' >&2
		exit 75
	fi
	tar -czf - -C "$copy" version-2
}
