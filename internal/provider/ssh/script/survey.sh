# What a preflight asks of a host, besides what host.sh does.

tell_clock() { say clock "$(date +%s)"; }

tell_memory() {
	[ -r /proc/meminfo ] && cat /proc/meminfo | while read -r name amount rest; do
		case $name in MemTotal: | MemAvailable:) say memory "$name" "$amount" ;; esac
	done
}

# tell_place PATH says how much room the path has, and which folder on the way to it only its
# owner may enter.
tell_place() {
	existing "$1"
	[ -d "$1" ] && say exists "$1"
	say room "$1" "$(stat -f -c '%a %S' "$existing" 2>/dev/null)"
	path=$(cd "$existing" 2>/dev/null && pwd -P)
	while [ -n "$path" ]; do
		case $(stat -c %a "$path") in *[0246]) say closed "$1" "$path" ;; esac
		path=${path%/*}
	done
}

# probe PATH runs a program from the path, or from where it would be made.
probe() {
	existing "$1"
	probe=${existing%/}/.drover-probe.$$
	words=$(
		exec 2>&1
		trap 'rm -f "$probe"' EXIT
		trap exit HUP PIPE TERM
		echo '#!/bin/sh' >"$probe" && chmod 755 "$probe" || exit 1
		"$probe" || exit 126
	)
	case $? in
	0) return ;;
	126) say unusable execute "${words##*: }" ;;
	*) say unusable write "${words##*: }" ;;
	esac
	point=$(stat -c %m "$existing/.")
	cat /proc/mounts | while read -r device place kind options rest; do
		[ "$(printf %b "$place")" = "$point" ] && say mount "$point" "$options"
	done
}

# own_sockets lists the open files of the claimed machine's members. They run in their own
# folders, and write to their own logs.
own_sockets() {
	[ -n "$folder" ] || return 0
	for member in "$folder/$machine"/members/*; do
		for process in /proc/[0-9]*; do
			if [ "$process/cwd" -ef "$member" ] || [ "$process/fd/2" -ef "$member/log" ]; then
				ls -l "$process/fd/" 2>/dev/null
			fi
		done
	done
}

# tell_listeners PORTS takes the ports in hexadecimal, each between spaces. The kernel lists
# listeners before connections, of which there may be very many.
tell_listeners() {
	for table in /proc/net/tcp /proc/net/tcp6; do
		[ -r "$table" ] && cat "$table" 2>/dev/null | while read -r slot local remote status queues timer retries user timeout inode rest; do
			case $status in st) continue ;; 0A) ;; *) break ;; esac
			case $1 in *" ${local#*:} "*) ;; *) continue ;; esac
			[ -n "${listed-}" ] || own=$(own_sockets) listed=yes
			case $own in *"socket:[$inode]"*) ;; *) say listener "$local" ;; esac
		done
	done
}

tell_missing_tools() {
	for tool in cat chmod cksum head ln ls mkdir mv rm rmdir stat sync; do
		command -v "$tool" >/dev/null || say lacks "$tool"
	done
}
