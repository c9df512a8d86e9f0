#!/bin/sh
# Stands for `helm` on the repo server's PATH.

# Succeeds if $1 is a parameter with a token, and sets $plain to the parameter with its value. See parameters.rs.
reveal() {
    plain=$1
    id=${1##*=driftsim-parameter-}
    case $id in "$1" | '' | *[!0-9a-f]*) return 1 ;; esac
    [ -f "$DRIFTSIM_PARAMETERS/$id" ] || return 1
    value=
    # shellcheck source=/dev/null
    . "$DRIFTSIM_PARAMETERS/$id"
    plain=${1%=*}$value
}

# With a spool, each `helm template` leaves a folder there with its arguments, its chart and its files of values.
[ "$1" != template ] || [ -z "$DRIFTSIM_SPOOL" ] || (
    PATH=/usr/bin:/bin
    call=$(mktemp -d "$DRIFTSIM_SPOOL/XXXXXX") || exit
    for word; do
        reveal "$word"
        printf '%s\0' "$plain"
    done >"$call/args"
    [ "$2" = . ] || exit
    cp -RL . "$call/chart"
    index=0
    for word; do
        case $last in
        --values) cp -- "${word#file://}" "$call/$index" ;;
        --set-file) cp -- "${word#*=}" "$call/$index" ;;
        esac
        last=$word index=$((index + 1))
    done
) >/dev/null 2>&1

concealed=0
for word; do
    shift
    if reveal "$word"; then
        concealed=$((concealed + 1))
        word=DRIFTSIM_ARGUMENT_$concealed
        export "$word=$plain"
    fi
    set -- "$@" "$word"
done
if [ "$concealed" != 0 ]; then
    echo $$ >>"$DRIFTSIM_CONCEALER" || exit
    kill -STOP $$
fi
exec "$DRIFTSIM_HELM" "$@"
