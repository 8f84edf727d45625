#!/bin/sh
# Runs the quick tier on each backend within a time limit, most important cases first, and saves every run.
#
#   run-within SECONDS OUTPUT_DIRECTORY BACKEND... [-- OPTION...]
#
# Each OPTION goes to the runs of valid and of invalid calls. The exit code is that of the first run that is not
# ok: 124 if the time limit ended it.
set -u
usage="usage: $0 SECONDS OUTPUT_DIRECTORY BACKEND... [-- OPTION...]"
case "${1-}" in '' | *[!0-9]*) echo "$usage" >&2 && exit 2 ;; esac
[ $# -ge 3 ] && [ "$3" != -- ] || { echo "$usage" >&2 && exit 2; }
deadline=$(($(date +%s) + $1))
output_directory=$2
shift 2
backends=
backend_count=0
while [ $# -gt 0 ] && [ "$1" != -- ]; do
    backends="$backends $1"
    backend_count=$((backend_count + 1))
    shift
done
[ $# -gt 0 ] && shift
opconform="$(dirname "$0")/opconform"
jobs=$(nproc)
exit_code=0
mkdir -p "$output_directory" || exit 2

# Usage: run_step NAME PERCENT OPTION..., where PERCENT is its share of the time that the backend has left.
run_step() {
    path="$output_directory/$backend-$1.jsonl"
    # Three seconds are kept for the report and the compression.
    seconds=$(((backend_deadline - $(date +%s)) * $2 / 100 - 3))
    echo "== $backend, $1: up to $seconds s"
    shift 2
    if [ -e "$path" ] || [ -e "$path.gz" ]; then
        echo "error: $path is saved already; name another directory" >&2
        exit 2
    fi
    step_code=124
    if [ "$seconds" -gt 0 ]; then
        # Most of a GPU worker's time goes to restarts and waiting, so each core gets one.
        timeout --foreground -s INT "$seconds" "$opconform" run --backend "$backend" --jobs "$jobs" --output "$path" "$@"
        step_code=$?
    fi
    [ "$exit_code" -eq 0 ] && exit_code=$step_code
    # Only a failure's tags are needed to write expectations, and the others' are most of the file.
    [ -e "$path" ] && sed -E '/"failure":/!s/"tags":\[[^]]*\]/"tags":[]/' "$path" | gzip > "$path.gz" && rm "$path"
}

for backend in $backends; do
    now=$(date +%s)
    backend_deadline=$((now + (deadline - now) / backend_count))
    backend_count=$((backend_count - 1))
    # candle has no `out` arguments, and a check that is named must compare something.
    case $backend in
        candle-*) valid_checks=forward,in_place,gradient,decomposition ;;
        *) valid_checks=forward,in_place,out,gradient,decomposition ;;
    esac
    run_step index_put 25 --op index_put
    # A run starts with the witnesses of its operators, so this one tries them all first.
    run_step valid 75 --check "$valid_checks" "$@"
    run_step invalid 100 --check error "$@"
done
exit "$exit_code"
