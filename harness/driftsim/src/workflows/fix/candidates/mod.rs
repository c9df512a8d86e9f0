//! The steps that might clear a fault. They come from its check, object, field and causes, and from the recording.

mod crds;
pub mod moves;
mod objects;
mod replace;
mod settings;
#[cfg(test)]
mod tests;
mod values;

use std::{cell::OnceCell, collections::BTreeMap};

use driftsim_core::{
    checks::{Cause, CheckId, Finding, Topic, says_locked},
    config::NoteStep,
    history::{History, State},
    object::{FieldPath, ObjectKey, items},
    recording::{
        Actor, Declared, EngineFacts, Origin, Role, StepRole,
        probe::{IgnoredValue, Probe, Read},
    },
    scenario::{EngineKind, PatchStep},
};
use serde_json::Value;

use super::{
    lookup::Lookup,
    route::{Candidate, CandidateKind},
};

/// Candidates that are tried together, as one answer to a fault.
pub type Remedy = Vec<Candidate>;

/// All that candidates may know of a finding.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub check: CheckId,
    pub object: ObjectKey,
    pub field: Option<FieldPath>,
    pub causes: Vec<Cause>,
    /// Whether a line of the user's values is to blame, which no deletion gets past.
    pub blames_value: bool,
}

impl From<&Finding> for Fault {
    fn from(Finding { check, object, field, causes, value_place, .. }: &Finding) -> Self {
        Self {
            check: *check,
            object: object.clone(),
            field: field.clone(),
            causes: causes.iter().cloned().collect(),
            blames_value: value_place.is_some(),
        }
    }
}

impl Fault {
    /// Whether `topic` is what is wrong with the fault's own object.
    fn is_about(&self, topic: &Topic) -> bool {
        self.causes.iter().any(|Cause(object, own)| *object == self.object && own == topic)
    }

    /// The fields of the fault's own object that are at fault.
    fn fields(&self) -> impl Iterator<Item = &FieldPath> {
        self.causes.iter().filter_map(|cause| match cause {
            Cause(object, Topic::Field(field)) if *object == self.object => Some(field),
            _ => None,
        })
    }
}

/// All that candidates may know of a trial: what its upgrade or its redelivery found, and what that step tried.
pub struct Transition<'a> {
    pub engine: EngineKind,
    pub facts: EngineFacts,
    pub release: &'a str,
    pub namespace: &'a str,
    /// The cluster before the step.
    pub live: State<'a>,
    /// What the release declared before the step.
    pub old: BTreeMap<ObjectKey, &'a Declared>,
    /// What the step tried to deliver.
    pub new: BTreeMap<ObjectKey, &'a Declared>,
    /// The status with which the server refused the engine's write to an object.
    pub refused: BTreeMap<ObjectKey, u16>,
    /// The user's values that the new chart does not read.
    pub ignored: Vec<&'a IgnoredValue>,
    /// Whether the step went without the new chart's defaults.
    pub keeps_old_defaults: bool,
    /// The revision that the release runs with, if Helm has refused the step because a later one is pending.
    pub locked_at: Option<u64>,
    /// How the objects of each CRD read in each of its versions, before the step.
    pub reads: BTreeMap<&'a ObjectKey, &'a [Read]>,
    pub lookup: &'a dyn Lookup,
    /// What `lookup` has found for the old shape, once that has been asked.
    pub values_for_shape: OnceCell<Option<Vec<String>>>,
}

impl<'a> Transition<'a> {
    /// Reads the step with this role. `None` if the trial did not get as far.
    pub fn of(history: &'a History<'a>, role: StepRole, lookup: &'a dyn Lookup) -> Option<Self> {
        let step = history.ran().find(|step| step.role == role)?;
        let release = step.start.unit.as_deref()?;
        let deliveries = history.steps[step.index..]
            .iter()
            .filter(|later| later.index == step.index || later.role == StepRole::Repeat);
        let requests = deliveries.flat_map(|delivery| &delivery.requests).map(|(_, request)| request);
        // A creation is refused with 409 too, if the object exists.
        let refused = requests.filter(|request| {
            request.actor == Actor::Engine && (request.code == 422 || request.code == 409 && request.verb == "patch")
        });
        let ignored = step.probes.iter().flat_map(|probe| match probe {
            Probe::Values(effects) => &effects.ignored[..],
            _ => &[],
        });
        let reads =
            history.steps[..step.index].iter().flat_map(|earlier| &earlier.probes).filter_map(|probe| match probe {
                Probe::Resources(resources) => Some((&resources.crd, &resources.reads[..])),
                _ => None,
            });
        Some(Self {
            engine: step.engine.kind,
            facts: step.facts(),
            release,
            namespace: history.header.units.get(release)?,
            live: State::clone(&step.before),
            old: history.previous_delivery(step)?.declared(release)?.clone(),
            new: step.attempted().clone(),
            refused: refused.map(|request| (request.object.clone(), request.code)).collect(),
            ignored: ignored.collect(),
            keeps_old_defaults: step.probes.iter().any(|probe| matches!(probe, Probe::UnusedDefaults(_))),
            locked_at: match history.previous_delivery(step)?.stored().map(|manifest| manifest.origin) {
                Some(Origin::Stored { revision }) if step.outcome.failure().is_some_and(says_locked) => Some(revision),
                _ => None,
            },
            reads: reads.collect(),
            lookup,
            values_for_shape: OnceCell::new(),
        })
    }

    /// The remedies for `faults` that share a cause. The least invasive comes first.
    pub fn remedies(&self, faults: &[Fault]) -> Vec<Remedy> {
        let mut all: Vec<Remedy> = Vec::new();
        for remedy in faults.iter().flat_map(|fault| self.derive(fault)) {
            if !remedy.is_empty() && !all.contains(&remedy) {
                all.push(remedy);
            }
        }
        all.sort_by_key(|remedy| remedy.iter().map(|candidate| candidate.kind).max());
        all
    }

    /// The remedies that the fault's check suggests. Some may be empty.
    fn derive(&self, fault: &Fault) -> Vec<Remedy> {
        // A step would take such a name for a pattern.
        if fault.object.name.contains(['*', '?']) {
            return Vec::new();
        }
        match fault.check {
            CheckId::FailedStep if self.locked_at.is_some() => vec![Vec::from_iter(self.locked_at.map(unlock))],
            CheckId::FailedStep => {
                let own = [
                    values::new_defaults(self),
                    values::old_shape(self),
                    objects::adopt(self, fault),
                    crds::for_refusal(self, fault),
                    crds::serve_again(self, fault),
                    settings::for_refusal(self, fault),
                ];
                own.into_iter().chain(replace::refused(self, fault)).collect()
            }
            CheckId::StaleCrd => vec![settings::update_crds(self), crds::apply(self)],
            CheckId::UnreachableWebhook => vec![crds::point_conversion(self, fault)],
            CheckId::IgnoredValues => vec![values::new_defaults(self), values::moves(self), values::old_shape(self)],
            CheckId::Downtime => vec![values::old_shape(self)],
            CheckId::DataLoss => {
                vec![
                    values::old_shape(self),
                    settings::leave_fields(self, fault),
                    values::pins(self, fault),
                    objects::keep(self, fault),
                ]
            }
            CheckId::OwnershipConflict | CheckId::EndlessUpgrade => vec![settings::leave_fields(self, fault)],
            CheckId::LeakedWebhook | CheckId::LeakedObject => vec![replace::leftover(self, fault)],
            CheckId::StuckRollout => vec![replace::stuck(self, fault)],
            _ => Vec::new(),
        }
    }

    /// Whether the new chart has the object as an ordinary resource.
    fn is_template(&self, key: &ObjectKey) -> bool {
        self.new.get(key).is_some_and(|declared| declared.role == Role::Resource)
    }

    /// Whether the engine puts the object back as the old version has it, without being asked.
    fn heals(&self, key: &ObjectKey) -> bool {
        self.engine == EngineKind::ArgoCd && self.old.get(key).is_some_and(|declared| declared.role != Role::Hook)
    }
}

/// Rolls back to the revision that a locked release runs with. Deleting the pending record would leave behind whatever
/// that operation had applied.
fn unlock(revision: u64) -> Candidate {
    let summary = format!("Unlock the release by rolling it back to revision {revision}");
    Candidate::new(CandidateKind::Unlock, summary, [NoteStep::Unlock(revision)])
        .caution("Make sure first that no other Helm command is still at work on it.")
}

/// A step that patches an object. A map is a merge patch, and a list a JSON Patch.
fn patch(key: &ObjectKey, patch: Value) -> PatchStep {
    let operations = patch.is_array().then(|| items(&patch).iter().filter_map(Value::as_object).cloned().collect());
    let object = key.into();
    let merge = patch.as_object().cloned();
    PatchStep {
        name: None,
        object,
        merge,
        json: operations,
        subresource: None,
        field_manager: None,
        ignore_not_found: false,
    }
}

/// As [`patch`], as a step of upgrade notes.
fn patching(key: &ObjectKey, edit: Value) -> NoteStep {
    NoteStep::Patch(patch(key, edit))
}
