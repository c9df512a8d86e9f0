//! The kubectl commands that do what a note's step does in a trial.

use driftsim_core::{
    chart_ref::ChartRef,
    config::NoteStep,
    object::{ObjectKey, ObjectPattern},
    scenario::{Cascade, Delete, EngineKind, PatchStep, PinValue},
};
use serde_json::{Value, json};

use super::{UpgradeTarget, chart};
use crate::workflows::{
    draft::notes::{KEEP, no_auto_sync, ownership},
    fix::{markup::word, route::SameInVersions},
};

/// The commands for one step. There are none for the steps that are part of the upgrade itself, nor for `apply`, which
/// no candidate has.
pub fn commands(step: &NoteStep, target: &UpgradeTarget) -> Vec<String> {
    match step {
        NoteStep::ApplyCrds => apply_crds(&target.chart, target),
        NoteStep::Adopt(object) => {
            let marks = &ownership(&target.release, &target.namespace)["metadata"];
            vec![mark("label", object, &marks["labels"]), mark("annotate", object, &marks["annotations"])]
        }
        NoteStep::Keep(object) => {
            let count = if target.engine == EngineKind::ArgoCd { KEEP.len() } else { 1 };
            vec![mark("annotate", object, &KEEP.into_iter().take(count).collect())]
        }
        NoteStep::StopAutoSync => {
            let application = word(format!("application.argoproj.io/{}", target.release));
            vec![format!(
                "kubectl patch {application} --namespace argocd --type merge --patch {}",
                word(no_auto_sync())
            )]
        }
        NoteStep::Unlock(revision) => {
            vec![format!("helm rollback {} {revision} --namespace {}", word(&target.release), word(&target.namespace))]
        }
        NoteStep::Patch(step) => patch(step),
        NoteStep::Delete(Delete { object, selector, cascade, .. }) => {
            let objects = match selector {
                Some(selector) => format!("{}{} --selector {}", word(kind(object)), namespace(object), word(selector)),
                None => named(object),
            };
            // In the foreground it returns only when the pods have gone, as a trial's step does.
            let cascade = if *cascade == Cascade::Orphan { "orphan" } else { "foreground" };
            vec![format!("kubectl delete {objects} --cascade={cascade} --ignore-not-found")]
        }
        _ => Vec::new(),
    }
}

/// The commands that apply the `crds/` folders of `chart`, which is the target's or an earlier release of it.
pub fn apply_crds(chart: &ChartRef, target: &UpgradeTarget) -> Vec<String> {
    let (mut commands, dir) = chart::unpacked(chart, target);
    let folders = target.crd_folders.iter().map(|folder| format!(" --filename {dir}/{}", word(folder)));
    commands.push(format!("kubectl apply --server-side --force-conflicts --recursive{}", String::from_iter(folders)));
    commands
}

/// The commands that succeed only if the condition holds. The server drops what a version's schema lacks as it reads.
pub fn guard(SameInVersions { crd, versions }: &SameInVersions) -> Vec<String> {
    let (plural, group) = crd.split_once('.').unwrap_or_default();
    let content = word(".items[] | del(.apiVersion, .status) | .metadata |= {name, namespace}");
    let read = |(name, version): (&str, &String)| {
        let resource = word(format!("{plural}.{version}.{group}"));
        [
            format!("{name}=$(kubectl get {resource} --all-namespaces --output json)"),
            format!("{name}=$(printf %s \"${name}\" | jq --sort-keys {content})"),
        ]
    };
    let compare = format!(
        "{{ [ \"$old\" = \"$new\" ] || ! echo {} >&2; }}",
        word(format!("some {plural} would lose fields; convert them first"))
    );
    ["old", "new"].into_iter().zip(versions).flat_map(read).chain([compare]).collect()
}

/// The command that waits for a workload's rollout.
pub fn rollout_status(workload: &ObjectKey) -> String {
    format!("kubectl rollout status {}", named(&workload.into()))
}

/// The command that prints a pinned credential.
pub fn read(pin: &PinValue, target: &UpgradeTarget) -> String {
    let template = format!("go-template={{{{index .data {} | base64decode}}}}", json!(pin.key));
    let secret = word(format!("secret/{}", pin.secret));
    format!("kubectl get {secret} --namespace {} --output {}", word(&target.namespace), word(template))
}

/// The commands for a patch. kubectl patches one object at a time, so a wildcard takes a loop.
fn patch(step: &PatchStep) -> Vec<String> {
    let (style, edit) = if step.json.is_some() { ("json", json!(step.json)) } else { ("merge", json!(step.merge)) };
    let subresource =
        step.subresource.as_ref().map(|name| format!(" --subresource {}", word(name))).unwrap_or_default();
    let flags = format!("{subresource} --type {style} --patch {}", word(edit));
    if !step.object.has_wildcard() {
        return vec![format!("kubectl patch {}{flags}", named(&step.object))];
    }
    let kind = word(kind(&step.object));
    let lines = r#"jsonpath={range .items[*]}{.metadata.name} {.metadata.namespace}{"\n"}{end}"#;
    vec![
        format!("objects=$(kubectl get {kind} --all-namespaces --output {})", word(lines)),
        format!(
            "echo \"$objects\" | (while read -r name namespace; do\n  \
             [ -z \"$name\" ] || kubectl patch {kind} \"$name\" --namespace \"$namespace\"{flags} || exit\ndone)"
        ),
    ]
}

/// The command that sets labels or annotations. `verb` is `label` or `annotate`.
fn mark(verb: &str, object: &ObjectPattern, marks: &Value) -> String {
    let pair = |(name, value): (&String, &Value)| word(format!("{name}={}", value.as_str().unwrap_or_default()));
    let pairs = Vec::from_iter(marks.as_object().into_iter().flatten().map(pair));
    format!("kubectl {verb} {} --overwrite {}", named(object), pairs.join(" "))
}

/// The kind as kubectl takes it. A custom kind keeps its capitals, since its singular name may be any other.
fn kind(object: &ObjectPattern) -> String {
    match object.group.as_deref().unwrap_or_default() {
        "" => object.kind.to_lowercase(),
        group if ObjectKey::new(group, "", None, "").is_built_in() => format!("{}.{group}", object.kind.to_lowercase()),
        group => format!("{}.{group}", object.kind),
    }
}

/// The flag for the object's namespace, after a space. Empty if it has none.
fn namespace(object: &ObjectPattern) -> String {
    object.namespace.as_ref().map(|name| format!(" --namespace {}", word(name))).unwrap_or_default()
}

/// The arguments that name one object.
fn named(object: &ObjectPattern) -> String {
    format!("{}{}", word(format!("{}/{}", kind(object), object.name)), namespace(object))
}
