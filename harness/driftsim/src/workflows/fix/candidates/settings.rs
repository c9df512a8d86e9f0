//! Candidates among the engine's own settings.

use driftsim_core::{
    checks::{CheckId, Topic},
    config::NoteStep,
    object::{FieldPath, ObjectKey, Segment, items},
    scenario::EngineKind,
};
use serde_json::{Value, json};

use super::{Fault, Remedy, Transition};
use crate::workflows::fix::{
    markup::{code, list},
    route::{Candidate, CandidateKind},
};

/// What all annotations of an object may hold. A client-side apply copies the whole object into one.
const ANNOTATION_BYTES: usize = 256 << 10;

/// A candidate that merges `settings` into the engine's.
pub fn setting(kind: CandidateKind, summary: impl Into<String>, settings: Value) -> Candidate {
    let settings = serde_json::from_value(settings).expect("the engine has these settings");
    Candidate::new(kind, summary, [NoteStep::Configure(settings)])
}

/// Sets what Flux does with the CRDs in `crds/` on an upgrade.
pub fn flux_crds(policy: &str) -> Candidate {
    let summary = format!("Set Flux's policy for CRDs to {}", code(policy));
    setting(CandidateKind::Setting, summary, json!({"flux": {"upgrade": {"crds": policy}}}))
}

/// Has the engine update the CRDs in `crds/`, if it can.
pub fn update_crds(transition: &Transition) -> Remedy {
    Vec::from_iter((transition.engine == EngineKind::Flux).then(|| flux_crds("CreateReplace")))
}

/// The setting that gets past a refused write, for an object that is too large or a field that another writer owns.
pub fn for_refusal(transition: &Transition, fault: &Fault) -> Remedy {
    let is_too_large = || {
        transition.new.get(&fault.object).is_some_and(|declared| declared.object.to_string().len() > ANNOTATION_BYTES)
    };
    Vec::from_iter(match transition.engine {
        EngineKind::ArgoCd if is_too_large() => {
            let settings = json!({"argocd": {"syncPolicy": {"syncOptions": ["ServerSideApply=true"]}}});
            Some(setting(CandidateKind::Setting, "Have Argo CD apply on the server", settings))
        }
        EngineKind::Helm if transition.refused.get(&fault.object) == Some(&409) && fault.field.is_some() => {
            let summary = "Have Helm take over the fields that another writer owns";
            let caution = format!("That overwrites {} of {}.", list(fault.fields()), code(&fault.object));
            Some(setting(CandidateKind::Patch, summary, json!({"helm": {"forceConflicts": true}})).caution(caution))
        }
        _ => None,
    })
}

/// Stops the engine from writing fields that another writer manages, or that each rendering makes up anew. For any
/// other field that would only hide that the upgrade has not arrived.
pub fn leave_fields(transition: &Transition, fault: &Fault) -> Remedy {
    let key = &fault.object;
    let Some(declared) = transition.new.get(key).filter(|_| !fault.is_about(&Topic::Removed)) else {
        return Vec::new();
    };
    let is_conflict = fault.check == CheckId::OwnershipConflict;
    let fields: Vec<&FieldPath> = fault
        .fields()
        .filter(|field| is_conflict || (declared.unstable.contains(field) && holds_nothing_else(key, field)))
        .collect();
    let pointers: Option<Vec<String>> = fields.iter().map(|field| pointer(field, &declared.object)).collect();
    let Some(pointers) = pointers.filter(|all| !all.is_empty()) else { return Vec::new() };
    let caution = "From then on, no change that the chart makes there is applied.";
    let what = format!("{} of {}", list(fields), code(key));
    Vec::from_iter(match transition.engine {
        EngineKind::ArgoCd => {
            let group = Some(&key.group).filter(|group| !group.is_empty());
            let rule = json!({"group": group, "kind": key.kind, "name": key.name, "jsonPointers": pointers});
            // By itself the rule only hides the difference, and each sync would still write the field.
            let policy = json!({"syncOptions": ["RespectIgnoreDifferences=true"]});
            let settings = json!({"argocd": {"ignoreDifferences": [rule], "syncPolicy": policy}});
            Some(
                setting(CandidateKind::Setting, format!("Have Argo CD leave {what} as it is"), settings)
                    .caution(caution),
            )
        }
        EngineKind::Flux if is_conflict => {
            let patch = Value::from_iter(pointers.iter().rev().map(|path| json!({"op": "remove", "path": path})));
            let patch = json!({"target": {"kind": key.kind, "name": key.name}, "patch": patch.to_string()});
            let settings = json!({"flux": {"postRenderers": [{"kustomize": {"patches": [patch]}}]}});
            Some(setting(CandidateKind::Setting, format!("Have Flux leave {what} out"), settings).caution(caution))
        }
        _ => None,
    })
}

/// Whether the field holds only the generated value. A file with one generated word in it would never get the rest of
/// its changes either.
fn holds_nothing_else(key: &ObjectKey, field: &FieldPath) -> bool {
    const FILES: [&str; 11] = ["yaml", "yml", "json", "toml", "ini", "conf", "cfg", "cnf", "properties", "xml", "env"];
    let last = field.last_key().unwrap_or_default();
    let is_file = last.rsplit_once('.').is_some_and(|(_, ending)| FILES.contains(&ending)) || last.ends_with("config");
    let is_annotation = field.0.iter().rev().nth(1) == Some(&Segment::Key("annotations".into()));
    is_annotation || last == "caBundle" || (key.is("", "Secret") && !is_file)
}

/// The JSON Pointer to a field of `object`.
fn pointer(field: &FieldPath, mut object: &Value) -> Option<String> {
    let mut pointer = String::new();
    for segment in &field.0 {
        let (part, below) = match segment {
            Segment::Key(key) => (key.replace('~', "~0").replace('/', "~1"), &object[key]),
            Segment::Index(index) => (index.to_string(), &object[index]),
            Segment::Named(name) => {
                let index = items(object).iter().position(|item| item["name"] == *name)?;
                (index.to_string(), &object[index])
            }
        };
        pointer = format!("{pointer}/{part}");
        object = below;
    }
    Some(pointer)
}
