//! The check `upgrade-residue`: an upgraded cluster that differs from its rendering, or from a fresh install.

mod fields;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use self::fields::{compare, is_content, is_filled_in, is_unstable};
use crate::{
    checks::{
        Check, CheckId, Finding, Judgement, Severity, Topic,
        shared::{actor, advice, code_list, deliveries, list, release_key, show, source},
    },
    history::{History, Step},
    object::{FieldChange, FieldPath, Object, diff, missing_from},
    recording::{
        Actor, Declared, Role, StepKind,
        probe::{Fresh, Probe},
    },
};

pub(super) const CHECK: Check = Check {
    summary: "The upgraded cluster differs from what the chart renders, or from a fresh install of it",
    explanation: include_str!("explanation.md"),
    run,
};

fn run(history: &History, judgement: &mut Judgement) {
    for (step, release) in deliveries(history) {
        if !matches!(step.kind, StepKind::Upgrade | StepKind::Rollback) || !step.succeeded() || step.unchanged {
            continue;
        }
        let Some(fresh) =
            step.probes.iter().find_map(|probe| if let Probe::Fresh(fresh) = probe { Some(fresh) } else { None })
        else {
            judgement.unknown.push(format!("step {} was not compared with a fresh install", step.name));
            continue;
        };
        let admitted: BTreeMap<_, _> = fresh.admitted.iter().rev().map(|object| (object.key(), object)).collect();
        let mut found = Vec::new();
        for (key, declared) in step.declared(release).into_iter().flatten() {
            if declared.role == Role::Resource && !key.is_crd() && !is_left_alone(step, &declared.object) {
                found.extend(against_rendering(history, step, declared, admitted.get(key).copied(), judgement));
            }
        }
        let idle = !step
            .requests
            .iter()
            .any(|(_, request)| request.actor == Actor::Engine && step.after.contains_key(&request.object));
        if idle && found.iter().filter(|finding| finding.severity == Severity::Error).count() > 1 {
            found = vec![nothing_delivered(history, step, &found)];
        }
        judgement.findings.extend(found);
        judgement.findings.extend(against_install(history, step, release, fresh));
    }
}

/// Whether the object asks kustomize-controller not to update it.
fn is_left_alone(step: &Step, object: &Object) -> bool {
    let says = |(name, value): (&str, &str)| {
        let name = format!("kustomize.toolkit.fluxcd.io/{name}");
        object.annotation(&name).or(object.label(&name)).is_some_and(|own| own.eq_ignore_ascii_case(value))
    };
    step.is_applied_by_kustomization()
        && [("ssa", "Ignore"), ("ssa", "IfNotPresent"), ("reconcile", "disabled")].into_iter().any(says)
}

/// The finding for a live object that is not as its template says. `admitted` is what the server makes of that template
/// alone.
fn against_rendering(
    history: &History,
    step: &Step,
    declared: &Declared,
    admitted: Option<&Object>,
    judgement: &mut Judgement,
) -> Option<Finding> {
    let key = declared.object.key();
    let Some(live) = step.after.get(&key) else { return missing(history, step, declared) };
    let Some(admitted) = admitted else {
        if missing_from(&declared.object, live).iter().any(|change| is_content(&change.path)) {
            judgement
                .not_checked
                .push(format!("whether {key} is as its template says: the server refused a dry run of it"));
        }
        return None;
    };
    let residue = compare(history, step, declared, admitted, live);
    let is_wrong = !residue.wrong.is_empty();
    let changes = if is_wrong { residue.wrong } else { residue.lingering };
    let first = changes.first()?;
    let engine = step.engine_name();
    let paths = code_list(changes.iter().map(|change| &change.path));
    let told = |severity, headline, state: String| {
        let evidence = format!("After step {}, {key} {state}: {}.", step.name, list(changes.iter().map(describe)));
        Finding::new(CheckId::UpgradeResidue, severity, step, &key, headline).evidence(evidence)
    };
    let finding = if is_wrong {
        told(
            Severity::Error,
            "A change does not reach the cluster, although success is reported",
            format!("is not what {} renders", source(step)),
        )
        .cause(format!("{engine} did not write {paths} as rendered."))
        .for_author("Look for list items with one key, which a merge confuses.")
        .for_deployer(advice::redeliver(step))
    } else {
        told(
            Severity::Warning,
            "An old setting stays in force, unlike in a fresh install",
            format!("keeps what {} no longer renders", source(step)),
        )
        .cause(format!("Leaving {paths} out of the template does not remove it."))
        .for_author("Set the field to its new value explicitly instead of leaving it out.")
        .for_deployer("Remove the old setting with `kubectl patch`.")
    };
    let finding = finding.field(&first.path).template(Some(&declared.template));
    let finding = finding.faults(changes.iter().map(|change| (&key, &change.path)));
    Some(changes.iter().fold(finding, |finding, change| finding.about(Topic::Field(change.path.clone()))))
}

fn describe(change: &FieldChange) -> String {
    format!("{} holds {} instead of {}", change.path, show(change.new.as_ref()), show(change.old.as_ref()))
}

/// The finding for a template whose object the cluster lacks.
fn missing(history: &History, step: &Step, declared: &Declared) -> Option<Finding> {
    let key = declared.object.key();
    let deleter = history.steps[..=step.index].iter().rev().find_map(|step| step.deleter(&key));
    let unnamed = key.name.is_empty() || is_unstable(declared, &FieldPath::of(&["metadata", "name"]));
    // An engine may be set to leave out a whole kind, as Argo CD 3 does with EndpointSlices.
    let base_lacks_it = history.previous_delivery(step).is_some_and(|base| base.delivers_base() && base.declares(&key))
        && !step.before.contains_key(&key);
    if unnamed || base_lacks_it || deleter.is_some_and(|request| request.actor != Actor::Engine) {
        return None;
    }
    let cause = match step.deleter(&key) {
        Some(request) => format!("{} deleted it, although it is rendered.", actor(step, Some(request))),
        None => format!("{} did not create it, and reported success all the same.", step.engine_name()),
    };
    let finding = Finding::new(
        CheckId::UpgradeResidue,
        Severity::Error,
        step,
        &key,
        "An object is missing, although success is reported",
    )
    .evidence(format!("{} renders {key}, but the cluster lacks it after step {}.", source(step), step.name))
    .cause(cause)
    .for_author(
        "Give the object a name that no hook or other release has had, so that it is not deleted under its old role.",
    )
    .for_deployer(advice::redeliver(step))
    .template(Some(&declared.template));
    Some(finding.about(Topic::Removed))
}

/// One finding in the place of all that were `found`, for a step in which the engine wrote nothing.
fn nothing_delivered(history: &History, step: &Step, found: &[Finding]) -> Finding {
    let objects = list(found.iter().map(|finding| &finding.object));
    let headline = "Nothing is deployed, although success is reported";
    Finding::new(CheckId::UpgradeResidue, Severity::Error, step, &release_key(history, step), headline)
        .evidence(format!("After step {}, {objects} differ from what {} renders.", step.name, source(step)))
        .cause(format!("{} saw no change to deliver, and wrote nothing.", step.engine_name()))
        .faults(found.iter().map(|finding| (&finding.object, "is not delivered")))
        .for_author("Give every change to the chart a new version.")
        .for_deployer(advice::redeliver(step))
}

/// The finding for templates that render one thing for an install and another for an upgrade.
fn against_install(history: &History, step: &Step, release: &str, fresh: &Fresh) -> Option<Finding> {
    let declared = step.declared(release)?;
    let mut differences = Vec::new();
    for on_install in &fresh.on_install {
        let key = on_install.object.key();
        match declared.get(&key) {
            Some(delivered) => {
                let mut changes = diff(&on_install.object, &delivered.object);
                changes.retain(|change| {
                    is_content(&change.path)
                        && !is_unstable(on_install, &change.path)
                        && !is_filled_in(history, step, &key, change)
                });
                let paths = list(changes.iter().map(|change| &change.path));
                if !paths.is_empty() {
                    differences.push(format!("differ in {paths} of {key}"));
                }
            }
            None if !step.after.contains_key(&key) => differences.push(format!("have {key}")),
            None => {}
        }
    }
    differences.extend(fresh.upgrade_only.iter().map(|key| format!("lack {key}")));
    let evidence = format!(
        "Compared with the cluster after step {}, a fresh install of {} would {}.",
        step.name,
        source(step),
        list(&differences),
    );
    let headline = "An upgraded cluster differs from a fresh install";
    let finding = Finding::new(CheckId::UpgradeResidue, Severity::Warning, step, &release_key(history, step), headline)
        .evidence(evidence)
        .cause(format!(
            "The templates of release {release} render one thing for an install and another \
            for an upgrade."
        ))
        .for_author(
            "Let no lasting object depend on `.Release.IsInstall`, `.Release.IsUpgrade` or what `lookup` \
            finds of an older version.",
        )
        .for_deployer(
            "Compare with `helm template`, which renders as for an install, and apply by hand what you \
            need of the difference.",
        )
        .template(fresh.on_install.first().map(|declared| declared.template.as_str()));
    let whole = finding.object.clone();
    (!differences.is_empty()).then(|| finding.faults(differences.iter().map(|difference| (&whole, difference))))
}
