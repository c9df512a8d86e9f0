//! An upgrade as its notes describe it.

use anyhow::Result;
use driftsim_core::{
    InputError,
    config::{EngineSettings, NoteStep, UpgradeNotes},
    object::ObjectPattern,
    recording::StepRole,
    scenario::{
        Apply, Delete, Deliver, OneOrMany, PatchStep, PinValue, ReleaseStep, WrittenStep, engines::ArgoCdOptions,
    },
    values, yaml,
};
use driftsim_host::sources::Chart;
use semver::Version;
use serde_json::{Value, json};

use super::Draft;
use crate::workflows::config::{ConfigPlace, holds};

/// What the names of the notes' steps start with.
pub const STEP: &str = "notes-";

/// The merge patch of `adopt`, which gives an object Helm's marks of ownership.
pub fn ownership(release: &str, namespace: &str) -> Value {
    json!({"metadata": {
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {"meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": namespace},
    }})
}

/// The annotations of `keep`: Helm's, and then Argo CD's, which would otherwise stay out of sync over the object.
pub const KEEP: [(&str, &str); 3] = [
    ("helm.sh/resource-policy", "keep"),
    ("argocd.argoproj.io/sync-options", "Prune=false"),
    ("argocd.argoproj.io/compare-options", "IgnoreExtraneous"),
];

/// The merge patch of `stopAutoSync`. Without self-healing alone, Argo CD would still sync once for a commit that had
/// changed nothing.
pub fn no_auto_sync() -> Value {
    json!({"spec": {"syncPolicy": {"automated": null}}})
}

/// The values that `steps` pin to what a Secret holds.
fn pins<'s>(steps: impl Iterator<Item = &'s NoteStep>) -> Vec<PinValue> {
    steps.filter_map(|step| if let NoteStep::PinValue(pin) = step { Some(pin.clone()) } else { None }).collect()
}

impl<'a> Draft<'a> {
    /// The notes for the version that is upgraded from.
    pub fn notes(&self) -> Vec<(&'a UpgradeNotes, ConfigPlace)> {
        let mut notes = self.config.upgrades();
        notes.retain(|(notes, _)| self.from.as_ref().is_some_and(|from| holds(&notes.from, from)));
        notes
    }

    /// Does the same as [`Self::move_and_redeliver`], and makes the settings and the pinned values of `notes` hold from
    /// here on.
    pub fn move_by(&mut self, notes: &[(&UpgradeNotes, ConfigPlace)], released: bool) -> Result<()> {
        let steps = || notes.iter().flat_map(|(notes, _)| &notes.steps);
        self.configure(steps())?;
        self.move_and_redeliver(Deliver { pin_values: pins(steps()), released, ..Deliver::default() })
    }

    /// Adds the upgrade to `chart`, with the steps of `notes` before and after it. Returns whether any of those steps
    /// touches the cluster.
    pub fn upgrade_by(&mut self, notes: &[(&UpgradeNotes, ConfigPlace)], step: Deliver, chart: &Chart) -> Result<bool> {
        let listed = |name: &str, list: fn(&UpgradeNotes) -> &[NoteStep]| {
            let mut all = Vec::new();
            for (notes, place) in notes {
                let steps = list(notes).iter().enumerate();
                all.extend(steps.map(|(index, step)| (step.clone(), place.below(&format!("{name}.{index}")))));
            }
            all
        };
        let (edits, before): (Vec<_>, Vec<_>) =
            listed("steps", |notes| &notes.steps).into_iter().partition(|(step, _)| step.shapes_upgrade());
        let after = listed("after", |notes| &notes.after);
        let mut steps = before.iter().chain(&after).zip(1..);
        let mut take = |draft: &mut Self, count| {
            steps
                .by_ref()
                .take(count)
                .try_for_each(|((step, place), number)| draft.add_note_step(step, number, place, chart))
        };
        take(self, before.len())?;
        self.configure(edits.iter().map(|(step, _)| step))?;
        self.upgrade(Deliver { pin_values: pins(edits.iter().map(|(step, _)| step)), ..step })?;
        if !edits.is_empty() {
            self.edit_values(&edits)?;
        }
        take(self, after.len())?;
        Ok(before.len() + after.len() > 0)
    }

    /// Adds one step of the notes to the scenario. Notes hold for every user, so a step may name an object that these
    /// values do not make.
    fn add_note_step(&mut self, step: &NoteStep, number: usize, place: &ConfigPlace, chart: &Chart) -> Result<()> {
        let name = Some(format!("{STEP}{number}"));
        match step.clone() {
            NoteStep::ApplyCrds => {
                if !self.apply_crds(name, chart)? {
                    let error = InputError::new(format!("{} has nothing in a crds/ folder", chart.info.name));
                    return Err(place.of(error.help("name the file of its CRDs with `apply`")).into());
                }
            }
            NoteStep::Apply(step) => self.apply(Apply { name, ..step }),
            NoteStep::Patch(step) => {
                self.scenario.steps.push(WrittenStep::Patch(PatchStep { name, ignore_not_found: true, ..step }))
            }
            NoteStep::Delete(step) => {
                self.scenario.steps.push(WrittenStep::Delete(Delete { name, ignore_not_found: true, ..step }))
            }
            NoteStep::Adopt(object) => self.merge(name, object, ownership(&self.release, self.namespace())),
            NoteStep::Keep(object) => {
                self.merge(name, object, json!({"metadata": {"annotations": Value::from_iter(KEEP)}}))
            }
            // The next delivery writes the whole Application, which turns it on again.
            NoteStep::StopAutoSync => {
                let application = format!("Application.argoproj.io/{}", self.release);
                self.merge(name, application.parse().map_err(InputError::new)?, no_auto_sync())
            }
            // A rollback is a delivery, so it cannot count as a part of the upgrade as other notes do.
            NoteStep::Unlock(_) if self.flags.copy.is_some() => {
                let step = ReleaseStep { name, release: self.release_key(), continue_on_failure: false };
                self.scenario.steps.push(WrittenStep::Rollback(step));
                self.mark_last(StepRole::Hop);
                return Ok(());
            }
            NoteStep::Unlock(_)
            | NoteStep::MoveValue(_)
            | NoteStep::RemoveValue(_)
            | NoteStep::Set(_)
            | NoteStep::PinValue(_)
            | NoteStep::Configure(_) => return Ok(()),
        }
        self.mark_last(StepRole::Note);
        Ok(())
    }

    /// Adds a step that applies the CRDs of a release on the way to the one under test, if that has any in `crds/`.
    pub fn apply_crds_of_hop(&mut self, version: &Version, chart: &Chart) -> Result<()> {
        if self.apply_crds(Some(format!("{STEP}crds-{version}")), chart)? {
            self.mark_last(StepRole::Hop);
        }
        Ok(())
    }

    /// Adds a step that applies the chart's `crds/` folders on the server. Returns whether they hold anything.
    fn apply_crds(&mut self, name: Option<String>, chart: &Chart) -> Result<bool> {
        let mut crds = String::new();
        for (file, text) in chart.crd_files()? {
            crds.extend(yaml::objects(&file, &text)?.iter().map(|crd| format!("---\n{}\n", crd.value)));
        }
        if !crds.is_empty() {
            let file = Some(self.runner.scratch_file(&crds)?);
            self.apply(Apply { name, file, server_side: true, ..Apply::default() });
        }
        Ok(!crds.is_empty())
    }

    fn namespace(&self) -> &str {
        self.scenario.releases[&self.release].namespace.as_deref().unwrap_or(&self.release)
    }

    /// Adds a step that merges `patch` into the matching objects, if there are any.
    fn merge(&mut self, name: Option<String>, object: ObjectPattern, patch: Value) {
        let merge = patch.as_object().cloned();
        let step = PatchStep {
            name,
            object,
            merge,
            json: None,
            subresource: None,
            field_manager: None,
            ignore_not_found: true,
        };
        self.scenario.steps.push(WrittenStep::Patch(step));
    }

    /// Gives the upgrades from now on the settings of `steps`.
    fn configure<'s>(&mut self, steps: impl Iterator<Item = &'s NoteStep>) -> Result<()> {
        self.settings = serde_json::from_value(EngineSettings::sum(steps))?;
        // In a scenario, a policy without `automated` asks for manual syncs.
        if let Some(policy) = self.settings.argocd.as_mut().and_then(|argocd| argocd.sync_policy.as_mut()) {
            policy.automated = policy.automated.take().or(ArgoCdOptions::default().automated());
        }
        Ok(())
    }

    /// Gives the last step the values that it would have had, after `edits`.
    fn edit_values(&mut self, edits: &[(NoteStep, ConfigPlace)]) -> Result<()> {
        let given = self.latest_values()?;
        let mut tree = given.tree().clone();
        edits.iter().try_for_each(|(step, place)| step.edit(&mut tree).map_err(|error| place.of(error)))?;
        // Helm keeps an integer whole only in `--set`.
        let was_set = given.set_integers();
        let now = values::integers(&tree);
        let set =
            now.iter().filter(|integer| was_set.contains(integer)).map(|(name, number)| format!("{name}={number}"));
        let file = (tree != *given.tree()).then(|| self.runner.scratch_file(&tree.to_string())).transpose()?;
        if let (Some(file), Some(WrittenStep::Upgrade(step))) = (file, self.scenario.steps.last_mut()) {
            step.values_files = OneOrMany(vec![file]);
            step.values = None;
            step.set = OneOrMany(set.collect());
            step.set_string = OneOrMany::default();
        }
        Ok(())
    }
}
