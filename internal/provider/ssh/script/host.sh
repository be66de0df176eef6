# What Drover does on a host before its agent is there and after it has gone. It needs only a
# POSIX shell and coreutils. Values arrive as quoted arguments, and are never evaluated.

export LC_ALL=C
umask 022
cd /

fail() { say failed "$1"; exit 1; }

# An old sync takes no arguments.
flush() { sync "$@" 2>/dev/null || sync; }

# existing PATH sets $existing to the nearest of the path and its parents that exists, and
# $missing to the one below that.
existing() {
	existing=$1 missing=
	while [ ! -e "$existing" ]; do
		missing=$existing existing=${existing%/*}
		existing=${existing:-/}
	done
}

read_claim() {
	installation= cluster= machine= folder= created= state=
	[ -e "$claim" ] || return 0
	state=claimed
	while IFS= read -r line; do
		case $line in
		'installation '*) installation=${line#* } ;;
		'cluster '*) cluster=${line#* } ;;
		'machine '*) machine=${line#* } ;;
		'folder /'*) folder=${line#* } ;;
		'created /'*) created=${line#* } ;;
		'state '*) state=${line#* } ;;
		esac
	done <"$claim"
}

# holds INSTALLATION MACHINE
holds() {
	read_claim
	[ "$installation" = "$1" ] && [ "$machine" = "$2" ] && [ -n "$folder" ]
}

# require INSTALLATION MACHINE
require() { holds "$1" "$2" || fail claim; }

# mark STATE adds to the claim in place, which takes no free block. A power cut may have left the
# last line without its end.
mark() { [ "$state" = "$1" ] || { printf '\nstate %s\n' "$1" >>"$claim" && flush "$claim"; }; }

tell_claim() {
	read_claim
	[ -n "$state" ] || return 0
	say state "$state"
	say installation "$installation"
	say cluster "$cluster"
	say machine "$machine"
	say folder "$folder"
	[ -d "$folder/$machine" ] && say made
	for path in "$folder"/agent/drover-*; do
		[ -f "$path" ] && say agent "${path##*/}"
	done
}

tell_platform() { say platform "$(uname -s -m)"; }

# tell_content PATH names the first thing in it.
tell_content() {
	if [ -d "$1" ]; then
		ls -Aq "$1/" 2>/dev/null | while IFS= read -r name; do
			case $name in
			lost+found | .drover-probe.*) ;;
			*) say content "$1" "$name"; break ;;
			esac
		done
	elif [ -e "$1" ] || [ -L "$1" ]; then
		say content "$1" ''
	fi
}

tell_addresses() {
	[ -r /proc/net/fib_trie ] && cat /proc/net/fib_trie | while read -r first second third; do
		case "$first $second $third" in
		'|-- '*) address=$second ;;
		'/32 host LOCAL'*) say address "$address" ;;
		esac
	done
	[ -r /proc/net/if_inet6 ] && cat /proc/net/if_inet6 | while read -r address rest; do
		say address "$address"
	done
}

# take INSTALLATION CLUSTER MACHINE FOLDER claims the host unless it is claimed. A link is made
# whole or not at all, and by only one of two who race.
take() {
	existing "$4"
	part=$claim.$3.$$
	{
		mkdir -p "${claim%/*}" &&
			printf 'installation %s\ncluster %s\nmachine %s\nfolder %s\ncreated %s\n' "$1" "$2" "$3" "$4" "$missing" >"$part" &&
			flush "$part" && ln "$part" "$claim"
	} || [ -e "$claim" ] || { rm -f "$part"; fail write; }
	rm -f "$part"
	flush "${claim%/*}"
}

abandon() { rm -f "$part"; fail "$1"; }

# receive NAME SIZE CHECKSUM reads the agent from standard input. Any failure must end the shell,
# which would otherwise read the rest of the program.
receive() {
	part=$folder/agent/.part.$$
	mkdir -p "$folder/agent" || fail write
	rm -f "$folder"/agent/.part.*
	head -c "$2" >"$part" || abandon write
	[ "$(cksum <"$part")" = "$3" ] || abandon damaged
	chmod 755 "$part" || abandon write
	words=$("$part" agent 2>&1 </dev/null)
	[ $? = 2 ] || { printf '%s\n' "$words" >&2; abandon execute; }
	flush "$part"
	mv -f "$part" "$folder/agent/$1" || abandon damaged
	flush "$folder/agent"
	for path in "$folder"/agent/drover-*; do
		[ "$path" = "$folder/agent/$1" ] || rm -f "$path"
	done
}

# Until the claim says "made", no agent has served the machine, and there is nothing to wipe.
make_machine() {
	[ -d "$folder/$machine" ] || mkdir -m 700 "$folder/$machine" || fail write
	flush "$folder" "${folder%/*}/"
	mark made || fail write
}

# serve INSTALLATION MACHINE NAME [any] becomes the agent of that name, or else any that is there.
# It never returns, because what follows on standard input is for the agent.
serve() {
	if holds "$1" "$2" && [ "$state" = made ]; then
		for path in "$folder/agent/$3" "$folder"/agent/drover-*; do
			if [ -f "$path" ]; then
				say serving "${path##*/}"
				say done
				exec "$path" agent serve "$folder/$machine" "$machine" --host
			fi
			[ -n "$4" ] || break
		done
	fi
	say done
	exit
}

# leave removes the claim last, so that it can be run again from any point. It removes a folder
# only if that is empty.
leave() {
	mark leaving
	rm -f "$folder"/agent/drover-* "$folder"/agent/.part.* || fail write
	rmdir "$folder/agent" "$folder/$machine" 2>/dev/null
	path=$folder
	while [ -n "$created" ] && [ "${#path}" -ge "${#created}" ]; do
		rmdir "$path" 2>/dev/null
		path=${path%/*}
	done
	rm -f "$claim.$machine".* "$claim" || fail write
	flush "${claim%/*}"
}

# drop_drafts MACHINE removes what a claim that was cut short has left.
drop_drafts() { rm -f "$claim.$1".*; }
