name: driftsim
version: 0.1.0
usage: Test a chart's upgrade on a real Kubernetes API server
description: Finds the faults of an upgrade that Helm, Argo CD and Flux report as a success.
# Helm before 3.18 refuses `args` and `platformHooks`, and then loads none of the user's plugins.
command: $HELM_PLUGIN_DIR/tools/helm-plugin run
hooks:
  install: '"$HELM_PLUGIN_DIR/tools/helm-plugin" install'
  update: '"$HELM_PLUGIN_DIR/tools/helm-plugin" install'
