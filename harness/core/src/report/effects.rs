//! What the steps did to the cluster, in lines.

use super::{
    Report, TrialReport, counted,
    words::{distinct, short_list},
};
use crate::{
    judge::effect::{Effect, ImageChange, UnitEffect},
    object::ObjectKey,
    recording::{StepRole, probe::ServiceGap},
};

/// A line for what each step did, shared by steps that did the same. In brief, rollbacks and steps that changed nothing
/// are left out.
pub(super) fn lines(trial: &TrialReport, verbose: bool) -> Vec<String> {
    let mut told: Vec<(Vec<&str>, String)> = Vec::new();
    for effect in trial.judged.effects.iter().filter(|effect| verbose || !trial.is_rollback(&effect.step)) {
        for text in of_step(effect, verbose).into_iter().chain(gaps(effect)) {
            match told.iter_mut().find(|(_, known)| *known == text) {
                Some((steps, _)) => steps.push(&effect.step),
                None => told.push((vec![&effect.step], text)),
            }
        }
    }
    if told.len() > 1 && !verbose {
        told.retain(|(_, text)| text != NOTHING);
    }
    told.into_iter().map(|(steps, text)| format!("{}{text}", steps.join(", "))).collect()
}

/// Each image that the trial's upgrades replace, once.
pub(super) fn images(trial: &TrialReport) -> Vec<String> {
    let forward = trial.judged.effects.iter().filter(|effect| !trial.is_rollback(&effect.step));
    let line = |ImageChange { old, new }: &ImageChange| match (old.rsplit_once(':'), new.rsplit_once(':')) {
        (Some((name, _)), Some((same, tag))) if name == same && !tag.contains('/') && !name.contains('@') => {
            format!("{old} to {tag}")
        }
        _ => format!("{old} to {new}"),
    };
    distinct(forward.flat_map(|effect| &effect.images).map(line))
}

/// A sentence for each scenario whose change leaves the cluster as it was, under every engine.
pub(super) fn without_effect(report: &Report) -> Vec<String> {
    let is_idle = |trial: &TrialReport| {
        let mut effects = trial.judged.effects.iter();
        effects.any(|effect| effect.without_effect && trial.role_of(&effect.step) == Some(StepRole::Change))
    };
    let idle = report.scenarios().filter(|trials| trials.iter().all(is_idle));
    let names = Vec::from_iter(idle.map(|trials| trials[0].scenario.clone()));
    let sentence =
        |names| format!("{} changes nothing in the cluster, apart from any version labels.", short_list(names));
    Vec::from_iter(Some(names).filter(|names| !names.is_empty()).map(sentence))
}

const NOTHING: &str = ": no change";

/// A phrase for each list that has objects, such as `created A, B`. The lists are in the order of [`Effect`]'s fields.
fn deeds(lists: [&[ObjectKey]; 5], verbose: bool) -> Vec<String> {
    let verbs = ["created", "deleted", "recreated", "restarted", "changed"].into_iter().zip(lists);
    let names = |verb, keys: &[ObjectKey]| match keys {
        [_, _, _, ..] if !verbose => counted(keys.len(), if verb == "restarted" { "workload" } else { "object" }),
        _ => keys.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "),
    };
    verbs.filter(|(_, keys)| !keys.is_empty()).map(|(verb, keys)| format!("{verb} {}", names(verb, keys))).collect()
}

/// The text that follows the name of a step in which Services took no connection.
fn gaps(effect: &Effect) -> Option<String> {
    let phrase = |gap: &ServiceGap| {
        format!("{} for {}{}", gap.service, gap.length(), if gap.has_ended { "" } else { " and more" })
    };
    (!effect.gaps.is_empty())
        .then(|| format!(": no connection to {}", short_list(effect.gaps.iter().map(phrase).collect())))
}

/// The text that follows the step's name: one for each unit if there are several, or else one in all.
fn of_step(effect: &Effect, verbose: bool) -> Vec<String> {
    if effect.units.len() > 1 {
        let line = |unit: &UnitEffect| {
            let deeds = deeds([&unit.created, &unit.deleted, &unit.recreated, &unit.restarted, &unit.changed], verbose);
            format!(", {}: {}", unit.unit, deeds.join("; "))
        };
        return effect.units.iter().map(line).collect();
    }
    let mut parts =
        deeds([&effect.created, &effect.deleted, &effect.recreated, &effect.restarted, &effect.changed], verbose);
    let relabelled = effect.relabelled > 0 && (verbose || parts.is_empty());
    if relabelled {
        parts.push(format!("{} with new version labels only", effect.relabelled));
    }
    // Those that dip come first, so that a long list does not hide them.
    let mut services: Vec<_> = effect.endpoints.iter().filter(|own| verbose || own.fewest < own.before).collect();
    services.sort_by_key(|own| own.fewest == own.before);
    if !parts.is_empty() && !services.is_empty() {
        let counts = services.iter().map(|own| format!("{} {} of {}", own.service, own.fewest, own.before));
        parts.push(format!("fewest ready endpoints: {}", short_list(counts.collect())));
    }
    vec![if parts.is_empty() { NOTHING.into() } else { format!(": {}", parts.join("; ")) }]
}
