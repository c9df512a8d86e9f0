#!/bin/bash
# Runs in a kind node, and connects to each target four times a second for as long as FILE exists.
# Usage: knock.sh FILE ADDRESS/PORT...
# Each attempt prints its target, the microsecond of its start, and 0 if the connection was made.
file=$1
shift
for target; do
    while [ -e "$file" ]; do
        start=${EPOCHREALTIME/[.,]/}
        timeout 1 bash -c ": </dev/tcp/$target" 2>/dev/null
        echo "$target $start $?"
        sleep 0.25
    done &
done
wait
