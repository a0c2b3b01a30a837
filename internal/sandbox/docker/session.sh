# The start of a session: a shell in a sandbox that is sent one gym_run line
# for each command. It needs only a POSIX sh. $gym_mark begins each event.

exec 2>/dev/null

gym_event() {
	printf '\001%s%s\n' "$gym_mark" "$*"
}

# gym_command KEEP PROGRAM...
# Runs a launcher, which prints its process group, and moves its output to descriptor 3.
gym_command() {
	gym_keep=$1
	shift
	gym_group=$("$@")
	gym_status=$?
	if [ "$gym_keep" = false ] && [ -n "$gym_group" ] && [ "$gym_group" != $$ ]; then
		kill -KILL "-$gym_group"
	fi
	gym_event ended "$gym_status" >&3
}

# The relay ignores signals, since a task that runs "pkill cat" means only its own cats.
gym_relay() {
	trap '' HUP INT TERM
	exec cat
}

# gym_run KEEP LAUNCHER SCRIPT
gym_run() {
	if command -v setsid >/dev/null && command -v cat >/dev/null; then
		# The relay ends once no child holds the output, so that none can write into a later command's.
		gym_command "$1" setsid /bin/sh -c "$2" sh "$3" 3>&1 | gym_relay
		gym_event idle
	else
		# The command shares the session's process group, so the session takes no other.
		gym_command "$1" /bin/sh -c "$2" sh "$3" $$ 3>&1
		[ "$1" = true ] || kill -KILL 0
	fi
}
