# What the starts and the hooks of Valkey and Sentinel share.

# Both rewrite their files. Only the lines that hold their state are kept from those.
write_config() {
	file=volumes/data/$1
	{
		grep -E "$2" "$file" || [ $? = 1 ]
		cat "live/$1"
	} >"$file.new"
	sync "$file.new"
	mv "$file.new" "$file"
}

# A primary that was replaced while it was down would take writes until Sentinel noticed, and lose them.
# So it asks first, and waits a while for a failover that has begun. With no majority to ask, it starts as it was.
follow_successor() {
	! grep -q '^replicaof ' volumes/data/valkey.conf && [ -d volumes/data/appendonlydir ] || return 0
	limit=$(($(date +%s) + 20))
	while named=$(named_primary) && [ "$named" = undecided ] && [ "$(date +%s)" -lt "$limit" ]; do
		sleep 0.2
	done
	case $named in
	'' | undecided | "$DROVER_ADDRESS") ;;
	*) echo "replicaof $named $DROVER_PORT_CLIENT" >>volumes/data/valkey.conf ;;
	esac
}

# named_primary goes by the sentinel with the newest epoch. One that is frozen must not hold up a start.
named_primary() {
	sentinels=$(sed 's/:26379//g; s/[][]//g' live/sentinels)
	for each in $sentinels; do
		timeout 2 valkey-cli -h "$each" -p 26379 SENTINEL PRIMARY main 2>/dev/null | paste - - || :
	done | awk -F '\t' -v all="$(echo "$sentinels" | wc -w)" -v self="$DROVER_ADDRESS" '
		$1 == "ip" { ip = $2 }
		$1 == "flags" { flags = $2 }
		$1 == "config-epoch" { epoch = $2 + 0 }
		$1 == "num-slaves" {
			if (!answers++ || epoch > newest) { newest = epoch; named = ip; doubted = 0 }
			if (epoch == newest && ip == self && flags ~ /_down|failover/ && $2 > 0) doubted = 1
		}
		END { if (2 * answers > all) print doubted ? "undecided" : named }'
}

ask() {
	host=$1 port=$2
	shift 2
	valkey-cli -t 2 -h "$host" -p "$port" "$@" 2>&1 | tr -d '\r'
}

server() { ask "$DROVER_ADDRESS" "$DROVER_SETTING_PORT" "$@"; }

sentinel() {
	host=$1
	shift
	ask "$host" 26379 SENTINEL "$@"
}

later() {
	echo "$*"
	exit 75
}

demand() {
	answer=$("$@")
	case $answer in
	OK) ;;
	LOADING* | 'Could not connect'*) later "$answer" ;;
	*)
		echo "$answer"
		exit 1
		;;
	esac
}

# known SENTINEL KIND prints the address, the flags and the link of each replica or sentinel that it knows.
known() {
	sentinel "$1" "$2" main | paste - - | awk -F '\t' '
		$1 == "name" && ip { print ip, flags, link }
		$1 == "ip" { ip = $2 }
		$1 == "flags" { flags = $2 }
		$1 == "master-link-status" { link = $2 }
		END { if (ip) print ip, flags, link }'
}

primary_of() { sentinel "$1" GET-PRIMARY-ADDR-BY-NAME main | head -n 1; }

is_primary() { [ "$(server ROLE | head -n 1)" = master ]; }

answering() {
	for each in $DROVER_PEERS_SENTINEL; do
		[ "$(ask "$each" 26379 PING)" != PONG ] || echo "$each"
	done
}

# A replica that no sentinel knows of would be left behind by a failover.
await_sentinels() {
	! is_primary || return 0
	for each in $(answering); do
		known "$each" replicas | grep -q "^$DROVER_ADDRESS " || later "the sentinel at $each has yet to find it"
	done
}

# The coordinated failover pauses writes until the replica has them all. The plain one does not.
hand_over() {
	if is_primary; then
		sentinels=$(answering)
		[ -n "$sentinels" ] || later 'no sentinel answers'
		for each in $sentinels; do
			[ "$(primary_of "$each")" = "$DROVER_ADDRESS" ] || later "the sentinel at $each names another primary"
			sentinel "$each" PRIMARY main | grep -q failover_in_progress && later 'a failover is under way'
		done
		first=$(echo "$sentinels" | head -n 1)
		known "$first" replicas | grep -q ' slave ok$' || later 'Sentinel knows no replica that is in step'
		answer=$(sentinel "$first" FAILOVER main COORDINATED)
		[ "$answer" = OK ] || later "$answer"
	fi
	for _ in $(seq 300); do
		! handed_over || { demand server CONFIG REWRITE && return; }
		sleep 0.1
	done
	later 'the failover has not ended'
}

handed_over() {
	! is_primary || return 1
	for each in $(answering); do
		[ "$(primary_of "$each")" != "$DROVER_ADDRESS" ] || return 1
	done
}

# Sentinel never forgets by itself, and a sentinel that has gone would still count towards the majority.
# They are reset one at a time, each once the others know enough for a failover.
forget() {
	for each in $(answering); do
		if known "$each" "$1" | grep -q "^$DROVER_SUBJECT_ADDRESS "; then
			sentinel "$each" PRIMARY main | grep -q 'failover_in_progress\|_down' && later 'the primary is changing'
			sentinel "$each" RESET main >/dev/null
		fi
		await_majority "$each"
	done
}

await_majority() {
	for _ in $(seq 100); do
		! sentinel "$1" CKQUORUM main | grep -q '^OK' || return 0
		sleep 0.1
	done
	later "the sentinel at $1 has yet to find the others"
}

# It goes through a file, since valkey-cli can cut the mark that ends a transfer only off one.
back_up() {
	copy=volumes/data/backup.$$
	find volumes/data -maxdepth 1 -name 'backup.*' -mmin +180 -delete
	trap 'rm -f "$copy"' EXIT
	valkey-cli -h "$DROVER_ADDRESS" -p "$DROVER_PORT_CLIENT" --rdb "$copy" >&2
	cat "$copy"
}
