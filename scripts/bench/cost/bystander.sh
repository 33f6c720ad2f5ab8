# shellcheck shell=bash
# In a guest: print "WAY GETPPID_NS WRITE_NS" for each run of ./bystander, with each kind of probe in turn.
# Usage: bystander.sh RECORDER ROUNDS
set -euo pipefail
mkfifo /run/status
echo "none $(./bystander)"
for ((round = 0; round < $2; round++)); do
	for way in fentry tracepoints; do
		options=(--dir=/run/disks/data -o "/run/$way.$round" --min-free 0 --status-fd 3)
		[[ $way == fentry ]] || options+=(--no-fentry)
		"$1" "${options[@]}" 3>/run/status &
		exec 4</run/status
		read -r -u 4
		echo "$way $(./bystander)"
		kill -INT $!
		cat <&4 >/dev/null
		echo "none $(./bystander)"
	done
done
