# What Drover does on a machine in a cloud before its agent starts there. Each function can be cut
# short anywhere and run again. It builds on host.sh.

# disks holds a file for each volume that has been formatted.
disks=/var/lib/drover.disks

# give_up KIND WORDS ends the job. Drover repeats it after the kind "wait".
give_up() { printf '%s\n' "$2" >&2; fail "$1"; }

# must COMMAND keeps the command's output from the connection, whose loss would otherwise kill it.
must() { words=$("$@" 2>&1 </dev/null) || give_up command "$1 failed: $words"; }

require_booted() {
	[ ! -e /run/cloud-init/status.json ] || [ -e /run/cloud-init/result.json ] || give_up wait 'cloud-init has not finished'
}

# require_address IPV4 waits for a private interface, which a cloud may plug in after the boot.
require_address() {
	[ ! -r /proc/net/fib_trie ] || grep -q -e "-- $1\$" /proc/net/fib_trie || give_up wait "no interface has the private address $1 yet"
}

# take_host_key PRIVATE PUBLIC leaves sshd with the old key or the new one, whenever power is lost.
take_host_key() {
	key=/etc/ssh/ssh_host_ed25519_key
	(umask 077 && printf %s "$1" >"$key.$$") || give_up command "cannot write $key"
	flush "$key.$$"
	must rm -f "$key.pub"
	must mv -f "$key.$$" "$key"
	printf '%s\n' "$2" >"$key.pub"
	flush "$key.pub" /etc/ssh
	# An sshd that is started for each connection needs none of these.
	{ systemctl reload ssh || systemctl reload sshd || kill -HUP "$(cat /run/sshd.pid)"; } >/dev/null 2>&1 </dev/null
}

# use_disk VOLUME POINT UUID BYTES DEVICE... leaves the disk mounted, with a file system that fills it.
use_disk() {
	volume=$1 point=$2 uuid=$3 bytes=$4 device=
	shift 4
	for path; do
		[ -b "$path" ] && device=$(readlink -f "$path") && break
	done
	[ -n "$device" ] || give_up wait "the disk of the volume $volume has not appeared at $1"
	must mkdir -p "$disks" "$point"
	exec 9>"$disks/.lock"
	flock -n 9 || give_up wait 'an earlier connection is still at work on the disks'
	require_size
	require_file_system
	# Without its disk the machine must still boot, to say so. The agent reads this line, and starts no member then.
	if ! grep -q "^UUID=$uuid " /etc/fstab; then
		printf '\nUUID=%s %s ext4 defaults,nofail 0 2\n' "$uuid" "$point" >>/etc/fstab || give_up command 'cannot write /etc/fstab'
		flush /etc/fstab
		systemctl daemon-reload >/dev/null 2>&1 </dev/null
	fi
	mountpoint -q "$point" || mount_disk
	[ "$(mountpoint -d "$point")" = "$(mountpoint -x "$device")" ] || give_up data "another disk than $device is mounted at $point"
	grow_file_system
	exec 9>&-
}

require_size() {
	must blockdev --getsize64 "$device"
	[ "$words" -lt "$bytes" ] || return 0
	rescan=/sys/class/block/${device##*/}/device/rescan
	[ -w "$rescan" ] && echo 1 >"$rescan"
	give_up wait "the disk of the volume $volume does not have its full size yet"
}

# require_file_system formats only a disk that shows no signature, and that never had Drover's.
require_file_system() {
	# blkid says the same of a blank disk as of one that it cannot read.
	must dd if="$device" of=/dev/null bs=4096 count=256
	found=$(blkid -p -o export "$device" 2>&1)
	case $?:$found in
	0:*"UUID=$uuid"*) ;;
	2:)
		[ ! -e "$disks/$volume" ] || give_up data "the disk of the volume $volume, $device, was in use and now shows no file system"
		must mkfs.ext4 -q -m 1 -U "$uuid" "$device"
		;;
	127:*) give_up command "$found" ;;
	*) give_up data "the disk of the volume $volume, $device, holds something that Drover did not put there: $found" ;;
	esac
	[ -e "$disks/$volume" ] || { must touch "$disks/$volume"; flush "$disks/$volume" "$disks" "${disks%/*}"; }
}

# The boot may be checking or mounting the disk at the same time.
mount_disk() {
	words=$(mount -t ext4 "$device" "$point" 2>&1) || mountpoint -q "$point" || give_up wait "cannot mount the volume $volume: $words"
}

# A kernel that does not grow a mounted file system leaves the other way, if nothing is using it.
grow_file_system() {
	refusal=$(resize2fs "$device" 2>&1 </dev/null) && return 0
	case $refusal in
	*'Permission denied'* | *'not support online'*) ;;
	*) give_up command "cannot grow the volume $volume: $refusal" ;;
	esac
	umount "$point" 2>/dev/null || give_up busy "the kernel does not grow the volume $volume while it is mounted"
	refusal=$(exec 2>&1 </dev/null; e2fsck -fp "$device"; [ $? -le 1 ] && resize2fs "$device")
	grown=$?
	mount_disk
	[ $grown = 0 ] || give_up command "cannot grow the volume $volume: $refusal"
}
