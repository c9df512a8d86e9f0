# shellcheck shell=bash disable=SC2154
# What may have happened to a release since its install, for tools/compare-live, which sets the variables. Each history
# works on any chart. The function history_a_b is the history a-b.

histories() {
    compgen -A function history_ | sed 's/^history_//; s/_/-/g'
}

in_namespace() {
    kubectl --namespace "$namespace" "$@"
}

# Prints Kind/name of the old chart's objects whose kind fits a regular expression.
objects_of_kind() {
    jq -r --arg kinds "^($1)$" 'select(.kind | test($kinds)) | "\(.kind)/\(.metadata.name)"' "$work/from.json"
}

first_workload() {
    objects_of_kind 'Deployment|StatefulSet' | sed -n 1p
}

await_rollout() {
    [ ${#wait[@]} = 0 ] || in_namespace rollout status "$1" --timeout 60s
}

history_none() {
    true
}

history_earlier_revisions() {
    for _ in 1 2 3; do deploy "$folder/from"; done
}

# The upgrade was tried before, and taken back.
history_rolled_back() {
    deploy "$folder/to"
    "$first_helm" rollback "$release" --namespace "$namespace" "${wait[@]}" --timeout 90s
}

# A killed Helm leaves its last record pending. The record is edited, because a kill cannot be timed for every chart.
history_pending_revision() {
    local record=secret/sh.helm.release.v1.$release.v2
    deploy "$folder/from"
    set_status "secret/sh.helm.release.v1.$release.v1" deployed
    set_status "$record" pending-upgrade
}

set_status() {
    in_namespace get "$1" --output 'jsonpath={.data.release}' | base64 -d | base64 -d | gunzip |
        jq -c --arg status "$2" '.info.status = $status' | gzip | base64 -w 0 |
        jq -R --arg status "$2" '{metadata: {labels: {status: $status}}, stringData: {release: .}}' >"$work/record.json"
    in_namespace patch "$1" --type merge --patch-file "$work/record.json"
}

history_scaled_by_hand() {
    local workload replicas
    workload=$(first_workload)
    replicas=$(in_namespace get "$workload" --output 'jsonpath={.spec.replicas}')
    in_namespace scale "$workload" --replicas $((replicas + 1))
    await_rollout "$workload"
}

history_image_set_by_hand() {
    in_namespace set image "$(first_workload)" '*=registry.example.test/hotfix:1'
    await_rollout "$(first_workload)"
}

history_restarted_by_hand() {
    in_namespace rollout restart "$(first_workload)"
    await_rollout "$(first_workload)"
}

history_service_deleted() {
    in_namespace delete "$(objects_of_kind Service | sed -n 1p)"
}

# Each entry of the chart's Secrets whose key ends in "password" has another text than Helm gave it.
history_passwords_rotated() {
    local secret patch
    for secret in $(objects_of_kind Secret); do
        patch=$(in_namespace get "$secret" --output json | jq -c '{stringData: (.data // {}
            | with_entries(select(.key | test("password$"; "i")) | .value = "planted-rotated-\(.key | length)Xq7"))}')
        in_namespace patch "$secret" --type merge --patch "$patch"
    done
}

# Someone has made the first object that only the upgrade declares.
history_hand_made_object() {
    jq -n --slurpfile old "$work/from.json" 'first(inputs
        | select([.kind, .metadata.name] | IN($old[] | [.kind, .metadata.name]) | not))
        | del(.metadata.labels, .metadata.annotations)' "$work/to.json" | kubectl create --filename -
}

# A policy that came after the install wants a label that the chart's workloads lack.
history_admission_policy() {
    kubectl create --filename - <<END
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: $namespace}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets, daemonsets]}
  validations: [{expression: "has(object.metadata.labels) && 'team' in object.metadata.labels", message: name the team}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: $namespace}
spec:
  policyName: $namespace
  validationActions: [Deny]
  matchResources:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $namespace}}
END
    for _ in {1..50}; do
        in_namespace create deployment probe --image probe --dry-run=server 2>/dev/null || return 0
        sleep 0.2
    done
    return 1
}

# The quota has room for no further pod, so a rolling update cannot surge.
history_pod_quota_used() {
    use_up_quota pods
}

# The quota has room for no further Secret, so Helm cannot store a record.
history_secret_quota_used() {
    use_up_quota secrets
}

use_up_quota() {
    in_namespace create quota used --hard "$1=$(in_namespace get "$1" --output name | wc -l)"
    in_namespace wait quota/used --for 'jsonpath={.status.used}'
}

# A controller that is gone has left its finalizer on the Services and ConfigMaps.
history_foreign_finalizer() {
    set_finalizers '["example.test/hold"]'
}

set_finalizers() {
    local object
    for object in $(objects_of_kind 'Service|ConfigMap'); do
        in_namespace patch "$object" --type merge --patch "{\"metadata\": {\"finalizers\": $1}}"
    done
}

# Removes what would outlast the namespace, or keep it from going.
undo_history() {
    case $history in
    admission-policy) kubectl delete validatingadmissionpolicybinding,validatingadmissionpolicy "$namespace" ;;
    foreign-finalizer) set_finalizers null ;;
    esac
}
