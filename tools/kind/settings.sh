# shellcheck shell=bash disable=SC2034
# Where the sealed engine lives, for `engine` and `sealed`.
name=driftsim-sealed
netns=/run/netns/$name
# Short, because containerd puts its sockets below it.
run=/run/$name
state=/var/lib/$name
kubernetes=${KUBERNETES_VERSION:-1.34.3}
export DOCKER_HOST=unix://$run/docker.sock
export DRIFTSIM_NODE_IMAGE=driftsim.invalid/node:v$kubernetes
