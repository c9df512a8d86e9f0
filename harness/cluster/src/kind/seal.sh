#!/bin/bash
# Runs in a kind node, and closes its way out. Only the container runtime, which pulls images, keeps one.
# Usage: seal.sh GROUP [COMPANION...]
# GROUP is the runtime's group, or empty if it too stays in. Each COMPANION is an IPv4 address.
set -euo pipefail
group=$1
shift

# seal PROGRAM [COMPANION...]
seal() {
    local tables=("$1" --wait) companion protocol
    shift
    # The last hook sees every packet with its final address, also those of pods on the node's network.
    # kube-proxy puts no rule ahead of these, as it does in the table `filter`.
    "${tables[@]}" -t mangle -N DRIFTSIM
    "${tables[@]}" -t mangle -A DRIFTSIM -m conntrack --ctdir REPLY -j RETURN
    # A refusal spares a pod its time-out.
    "${tables[@]}" -N DRIFTSIM
    for companion; do
        "${tables[@]}" -t mangle -A DRIFTSIM -d "$companion" -j RETURN
        "${tables[@]}" -A DRIFTSIM -d "$companion" -j RETURN
    done
    # A kernel that cannot tell a packet's sender leaves the runtime sealed too.
    if [ -n "$group" ] &&
        "${tables[@]}" -t mangle -A DRIFTSIM -m owner --gid-owner "$group" --suppl-groups -j RETURN; then
        # Docker's resolver asks from inside the node, as root and without that group.
        for protocol in udp tcp; do
            "${tables[@]}" -t mangle -A DRIFTSIM -p "$protocol" --dport 53 -m owner --uid-owner 0 -j RETURN
        done
    fi
    [ "${tables[0]}" = iptables ] || "${tables[@]}" -t mangle -A DRIFTSIM -p ipv6-icmp -j RETURN
    "${tables[@]}" -t mangle -A DRIFTSIM -j DROP
    "${tables[@]}" -t mangle -I POSTROUTING -o eth0 -j DRIFTSIM
    "${tables[@]}" -A DRIFTSIM -j REJECT
    "${tables[@]}" -I FORWARD -o eth0 -m conntrack --ctstate NEW -j DRIFTSIM
}

seal iptables "$@"
if grep -qs eth0 /proc/net/if_inet6; then seal ip6tables; fi
