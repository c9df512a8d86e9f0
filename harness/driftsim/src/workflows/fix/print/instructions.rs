//! A route as numbered instructions, and as upgrade notes for driftsim.yaml.

use driftsim_core::{config::NoteStep, object::ObjectPattern, scenario::EngineKind};
use driftsim_host::sources::Released;
use serde::Serialize;
use serde_json::json;

use super::{Snippet, UpgradeTarget, kubectl, upgrade};
use crate::workflows::{
    fix::{
        markup::code,
        route::{Candidate, CandidateKind, FixRoute},
    },
    save,
};

/// One numbered step for the user, with what to paste for it.
#[derive(Debug, Serialize)]
pub struct Instruction {
    /// What to do, in whole sentences.
    pub text: String,
    pub blocks: Vec<Snippet>,
}

/// The instructions for a route, in order.
pub fn of(route: &FixRoute, stops: &[Released], target: &UpgradeTarget) -> Vec<Instruction> {
    let commands = |steps: &[NoteStep]| Vec::from_iter(steps.iter().flat_map(|step| kubectl::commands(step, target)));
    let sentences = |candidate: &Candidate| match &candidate.caution {
        Some(caution) => format!("{}. {caution}", candidate.summary),
        None => format!("{}.", candidate.summary),
    };
    let mut all = Vec::new();
    let moves = target.moves.join(", and from ");
    if !moves.is_empty() && !route.moves_last() {
        let holds = match route.candidates.iter().flat_map(|candidate| &candidate.steps).any(NoteStep::shapes_upgrade) {
            true => " The settings and pinned values below must hold from the first delivery after that.",
            false => "",
        };
        all.push(Instruction { text: format!("Move from {moves}.{holds}"), blocks: Vec::new() });
    }
    for stop in stops {
        if route.applies_crds_on_the_way {
            let blocks = vec![Snippet::shell(kubectl::apply_crds(&stop.chart, target))];
            all.push(Instruction { text: format!("Apply the CRDs of {}.", code(&stop.version)), blocks });
        }
        let (how, blocks) = upgrade::to(&stop.chart, &[], target);
        let how = if target.engine == EngineKind::Helm { String::new() } else { format!(" {how}") };
        all.push(Instruction {
            text: format!("Upgrade to {} first, and let it roll out.{how}", code(&stop.version)),
            blocks,
        });
    }
    let (shaping, before): (Vec<_>, Vec<_>) = route
        .taken()
        .into_iter()
        .filter(|candidate| candidate.kind != CandidateKind::Order)
        .partition(|candidate| candidate.steps.iter().all(NoteStep::shapes_upgrade));
    all.extend(before.iter().map(|candidate| Instruction {
        text: sentences(candidate),
        blocks: vec![Snippet::shell(
            candidate.guard.iter().flat_map(kubectl::guard).chain(commands(&candidate.steps)).collect(),
        )],
    }));
    let (how, blocks) = upgrade::to(&target.chart, &route.notes(String::new()).steps, target);
    let mut text: Vec<String> = shaping.iter().map(sentences).collect();
    let changes_values = shaping.iter().flat_map(|candidate| &candidate.steps).any(NoteStep::changes_values);
    text.push(match target.engine {
        EngineKind::Helm if target.has_new_values => {
            let edited = if changes_values { ", with that change," } else { "" };
            format!("Put your new values{edited} in the file that `$new_values` names, and upgrade.")
        }
        EngineKind::Helm if changes_values => "This upgrades with that change. Make it in your own values too.".into(),
        EngineKind::Helm if !shaping.is_empty() => "This upgrades with that flag.".into(),
        _ => how,
    });
    all.push(Instruction { text: text.join(" "), blocks });
    for cleanup in route.candidates.iter().flat_map(|candidate| &candidate.cleanup) {
        let commands = cleanup.awaits.iter().map(kubectl::rollout_status).chain(commands(&cleanup.steps));
        let text = format!("{}, once the upgrade is done.", cleanup.summary);
        all.push(Instruction { text, blocks: vec![Snippet::shell(commands.collect())] });
    }
    if route.moves_last() {
        all.push(Instruction { text: format!("Only then move from {moves}."), blocks: Vec::new() });
    }
    if let Some((first, context)) = all.first_mut().zip(target.context.as_ref()) {
        first.text = format!("All commands are for the context {}. {}", code(context), first.text);
    }
    all
}

/// The route as YAML for driftsim.yaml. `None` if the route has no steps, or the old version is in no range.
pub fn config(route: &FixRoute, target: &UpgradeTarget) -> Option<String> {
    let mut notes = route
        .notes(target.range.clone().filter(|_| route.candidates.iter().any(|candidate| !candidate.steps.is_empty()))?);
    // A lock is one cluster's, and nothing for all users of a chart.
    notes.steps.retain(|step| !matches!(step, NoteStep::Unlock(_)));
    if notes.steps.is_empty() && notes.after.is_empty() {
        return None;
    }
    // The gate may install the chart into another namespace.
    let unplace = |object: &mut ObjectPattern| drop(object.namespace.take_if(|own| *own == target.namespace));
    for step in notes.steps.iter_mut().chain(&mut notes.after) {
        match step {
            NoteStep::Adopt(object) | NoteStep::Keep(object) => unplace(object),
            NoteStep::Patch(step) => unplace(&mut step.object),
            NoteStep::Delete(step) => unplace(&mut step.object),
            _ => {}
        }
    }
    let entry = json!({"from": notes.from, "steps": notes.steps, "after": notes.after});
    Some(save::block(json!({"upgrades": [entry]})))
}
