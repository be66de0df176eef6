# What a preflight asks of a host, besides what host.sh does.

tell_clock() { say clock "$(date +%s)"; }

tell_memory() {
	[ -r /proc/meminfo ] && cat /proc/meminfo | while read -r name amount rest; do
		case $name in MemTotal: | MemAvailable:) say memory "$name" "$amount" ;; esac
	done
}

# tell_identity says the same at each of a host's addresses. Containers may share a boot's id, and
# hosts that were cloned the numbers of a folder.
tell_identity() {
	boot=$(cat /proc/sys/kernel/random/boot_id 2>/dev/null) && say identity "$boot" "$(stat -c '%d %i' "${claim%/*}/.")"
}

tell_init() { [ -d /run/systemd/system ] && say systemd; }

# tell_place PATH says how much room the path has, which folder on the way to it only its owner may
# enter, which others may change, and which disk it waits for. The user who logs in is as good as root.
tell_place() {
	existing "$1"
	[ -d "$1" ] && say exists "$1"
	say room "$1" "$(stat -f -c '%a %S' "$existing" 2>/dev/null)"
	path=$(cd "$existing" 2>/dev/null && pwd -P)
	real=${path%/}${1#"${existing%/}"}
	while [ -n "$path" ]; do
		access=$(stat -c '%u %g %a' "$path")
		case $access in *[0246]) say closed "$1" "$path" ;; esac
		exposed "$path" $access && say exposed "$1" "$path"
		path=${path%/*}
	done
	mounts=$(cat /proc/mounts)
	cat /etc/fstab 2>/dev/null | while read -r device point rest; do
		point=${point%/}
		case $device:$point in '#'*) continue ;; *:/?*) ;; *) continue ;; esac
		case $mounts in *" $point "*) continue ;; esac
		point=$(printf %b "$point")
		case $real/ in "$point"/*) say unmounted "$1" "$point" ;; esac
	done
}

# exposed PATH OWNER GROUP MODE succeeds if another user could replace what lies below the path.
exposed() {
	case $2 in 0 | "${SUDO_UID:-$(id -u)}") ;; *) return 0 ;; esac
	case $4 in [1357]???) [ "$1" = "$real" ] || return 1 ;; esac
	case $4 in
	*[2367]) ;;
	*[2367]?) [ "$3" != 0 ] && [ "$3" != "${SUDO_GID:-$(id -g)}" ] ;;
	*) return 1 ;;
	esac
}

# probe PATH runs a program from the path, or from where it would be made.
probe() {
	existing "$1"
	probe=${existing%/}/.drover-probe.$$
	words=$(
		exec 2>&1
		trap 'rm -f "$probe"' EXIT
		trap exit HUP PIPE TERM
		rm -f "$probe"
		set -C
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
			if [ "$process/cwd" -ef "$member" ] || [ "$process/cwd" -ef "$member/work" ] || [ "$process/fd/2" -ef "$member/log" ]; then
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
			case $own in *"socket:[$inode]"*) ;; *) still_listens "$table" "$inode" && say listener "$local" ;; esac
		done
	done
}

# still_listens TABLE INODE fails for the socket of a member that exited before its files were listed.
still_listens() {
	cat "$1" | {
		while read -r slot local remote status queues timer retries user timeout inode rest; do
			case $status in st) ;; 0A) [ "$inode" != "$2" ] || exit 0 ;; *) break ;; esac
		done
		exit 1
	}
}

tell_missing_tools() {
	for tool in cat chmod cksum head ln ls mkdir mv rm rmdir stat sync; do
		command -v "$tool" >/dev/null || say lacks "$tool"
	done
}
