//! Why an object outlived the version or release that brought it, and what to do about that.

use super::{advice, hook_annotation};
use crate::{
    history::Step,
    object::{FieldPath, Object, ObjectKey},
    recording::{Declared, Role, StepKind},
};

/// Why an object outlived the version or release that brought it.
pub enum LeftoverReason {
    /// The object is a hook, by this annotation.
    Hook(String),
    /// This annotation tells the engine to keep the object.
    Kept(String),
    /// The object came from `crds/`, from which the engine never deletes.
    CrdFolder,
    /// The object is a CRD, and the engine's uninstall deletes none.
    EngineKeepsCrds,
    /// The object has an owner reference, which `manager` wrote, and the engine prunes no such object.
    Owned { owner: String, manager: Option<String> },
    /// This controller made the object at run time.
    RunTime(String),
    /// The object is a claim that Kubernetes made for this StatefulSet.
    Claim(ObjectKey),
    /// An earlier engine, or an earlier version of this one, made the object.
    NotTakenOver,
    /// The engine never asked to delete the object, and nothing on it says why.
    NotPruned,
}

impl LeftoverReason {
    /// Why the engine leaves an object that it made itself.
    pub fn of(step: &Step, object: &Object, declared: Option<&Declared>) -> Self {
        let facts = step.facts();
        let uninstall = step.kind == StepKind::Uninstall;
        let role = declared.map(|declared| declared.role);
        if role == Some(Role::CrdFolder) && !facts.manages_crd_folder {
            Self::CrdFolder
        } else if uninstall && object.key().is_crd() && !facts.deletes_crds {
            Self::EngineKeepsCrds
        } else if let Some(annotation) = keep_annotation(object, facts.reads_sync_options, uninstall) {
            Self::Kept(annotation)
        } else if let Some(annotation) = hook_annotation(object).filter(|_| role.is_none_or(|role| role == Role::Hook))
        {
            Self::Hook(annotation)
        } else if let Some(owner) = object.as_any().owners().next().filter(|_| !facts.prunes_owned) {
            let managers = object.managers_of(&FieldPath::of(&["metadata", "ownerReferences"]));
            Self::Owned {
                owner: format!("{}/{}", owner.kind(), owner.name()),
                manager: managers.first().map(|manager| (*manager).into()),
            }
        } else {
            Self::NotPruned
        }
    }

    /// Whether the chart or the engine means the object to stay.
    pub fn is_by_design(&self) -> bool {
        matches!(self, Self::Kept(_) | Self::CrdFolder | Self::EngineKeepsCrds | Self::Claim(_))
    }

    /// The reason as a finding's cause.
    pub(super) fn sentence(&self, engine: &str) -> String {
        match self {
            Self::Hook(annotation) => {
                format!("It is a hook ({annotation}), and {engine} does not remove hooks with the rest of a release.")
            }
            Self::Kept(annotation) => format!("Its annotation {annotation} tells {engine} to keep it."),
            Self::CrdFolder => format!("It came from the chart's `crds/` folder, from which {engine} never deletes."),
            Self::EngineKeepsCrds => format!("{engine} never deletes CRDs when it removes a release."),
            Self::Owned { owner, manager } => {
                let writer = manager.as_ref().map(|manager| format!(", written by {manager}")).unwrap_or_default();
                format!(
                    "It has an owner reference to {owner}{writer}, and {engine} does not prune an object that \
                     has an owner."
                )
            }
            Self::RunTime(client) => {
                format!("The controller {client} made it at run time, so {engine} does not know of it.")
            }
            Self::Claim(set) => format!("Kubernetes made it for {set}, and keeps a StatefulSet's claims."),
            Self::NotTakenOver => {
                format!("{engine} has not written it since the platform moved, so it does not count it as its own.")
            }
            Self::NotPruned => format!("{engine} did not delete it."),
        }
    }

    pub(super) fn for_author(&self) -> &'static str {
        match self {
            Self::Hook(annotation) if annotation.contains("argocd.argoproj.io/") => {
                "Make it an ordinary object, or, if it is needed only while hooks run, add `HookSucceeded` to its \
                 `argocd.argoproj.io/hook-delete-policy`."
            }
            Self::Hook(_) => {
                "Make it an ordinary template, or, if it is needed only while hooks run, add `hook-succeeded` to its \
                 `helm.sh/hook-delete-policy`."
            }
            Self::Kept(_) => "Remove the annotation one version before the object goes, unless it is meant to stay.",
            Self::CrdFolder | Self::EngineKeepsCrds => "Say in the upgrade notes when users can delete it.",
            Self::Owned { .. } => {
                "Have the controller remove the owner reference and stop adding it, in a version that users pass \
                 through first."
            }
            Self::RunTime(_) => {
                "Ship it as a template, give it an owner reference to an object of the chart, or delete it \
                 from a hook Job."
            }
            Self::Claim(_) => "Say in the upgrade notes that a StatefulSet of the same name takes it up again.",
            Self::NotTakenOver | Self::NotPruned => "Say in the upgrade notes that it is no longer needed.",
        }
    }

    pub(super) fn for_deployer(&self, step: &Step) -> String {
        match (self, advice::prune_setting(step)) {
            (Self::Claim(_), _) => "Leave it for as long as anyone needs the data.".into(),
            (Self::NotTakenOver, _) => "Sync the installed version once after the move, before you change it. \
                Remove with `kubectl delete` what is left and not needed."
                .into(),
            (Self::NotPruned, Some(setting)) => format!("Set {setting}, or delete it by hand, once nothing needs it."),
            _ => "Remove it with `kubectl delete` once nothing needs it.".into(),
        }
    }
}

/// The annotation that tells the engine to keep the object, as it is written.
fn keep_annotation(object: &Object, reads_sync_options: bool, uninstall: bool) -> Option<String> {
    const POLICY: &str = "helm.sh/resource-policy";
    const OPTIONS: &str = "argocd.argoproj.io/sync-options";
    if object.annotation(POLICY).is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep")) {
        return Some(format!("`{POLICY}: keep`"));
    }
    const PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";
    if object.annotation(PRUNE).or(object.label(PRUNE)).is_some_and(|value| value.eq_ignore_ascii_case("disabled")) {
        return Some(format!("`{PRUNE}: disabled`"));
    }
    let option = if uninstall { "Delete=false" } else { "Prune=false" };
    (reads_sync_options && object.annotation(OPTIONS)?.contains(option)).then(|| format!("`{OPTIONS}: {option}`"))
}
