//! Questions about the units that a step acts on. One chart is a set of one, so checks ask the same of every source.

use super::{History, Step, StepUnit};
use crate::{
    recording::{Declared, Outcome, StepKind, UnitState, UnitStatus},
    scenario::EngineKind,
};

/// The part of a delivery that an object comes from. Two copies of an object overlap only if their declarers differ.
#[derive(Debug, PartialEq)]
pub struct Declarer<'r> {
    pub unit: &'r str,
    /// Which of the unit's charts ships the object, where the recording tells them apart.
    pub chart: Option<&'r str>,
}

impl<'r> Step<'r> {
    /// The units of a step that has ended. A release has no recorded state, because the step's outcome is its state.
    pub(super) fn find_units(&self) -> Vec<StepUnit<'r>> {
        if self.source_defines_units() || !self.unit_states.is_empty() {
            return self.unit_states.iter().copied().map(StepUnit::from).collect();
        }
        let Some(release) = &self.start.unit else { return Vec::new() };
        let status = match self.outcome {
            Outcome::Succeeded if self.kind == StepKind::Uninstall => UnitStatus::Removed,
            Outcome::Succeeded => UnitStatus::Ready,
            Outcome::Failed { .. } | Outcome::Stalled { .. } | Outcome::Interrupted => UnitStatus::Failed,
            Outcome::Skipped => return Vec::new(),
        };
        vec![StepUnit {
            name: release.clone(),
            definition: None,
            status,
            changed: self.kind.is_engine_step() && !self.unchanged,
            reason: self.outcome.failure().unwrap_or_default(),
            oversights: &[],
        }]
    }

    /// The units' states as the engine reported them, for the report. A release that the scenario names has none.
    pub fn recorded_units(&self) -> &[&'r UnitState] {
        &self.unit_states
    }

    /// The step's unit with this [name](StepUnit::name).
    pub fn unit_named(&self, name: &str) -> Option<&StepUnit<'r>> {
        self.units.iter().find(|unit| unit.name == name)
    }

    /// The name of the unit that declares an object of this step's source, in this or an earlier version of that
    /// source.
    pub fn unit_of(&self, declared: &'r Declared) -> &'r str {
        self.declarer_of(declared).unit
    }

    /// As [`Step::unit_of`], with the chart.
    pub fn declarer_of(&self, declared: &'r Declared) -> Declarer<'r> {
        match &declared.member {
            Some(unit) => Declarer { unit, chart: None },
            None => Declarer {
                unit: self.start.unit.as_deref().unwrap_or_default(),
                chart: declared.template.split('/').next(),
            },
        }
    }

    /// Whether the source itself defines the units and names their Helm releases, so that a change can add, remove or
    /// rename them. Otherwise the scenario names the one release.
    pub fn source_defines_units(&self) -> bool {
        self.start.repository
    }

    /// Whether the source is released to users, who can be told of a change in its upgrade notes.
    pub fn has_users(&self) -> bool {
        !self.source_defines_units()
    }

    /// Whether the step's objects may come from charts although it names none.
    pub fn has_unnamed_charts(&self) -> bool {
        self.chart.is_none() && self.source_defines_units()
    }

    /// Whether what the step declares is now in force. Where one of many units fails, the others have taken theirs.
    pub fn has_taken_effect(&self) -> bool {
        self.succeeded() || (self.source_defines_units() && self.kind.delivers())
    }

    /// Whether the step delivers the base of a change under test, as opposed to the change or to a past release.
    pub fn delivers_base(&self) -> bool {
        self.start.repository && self.released
    }

    /// What findings call the source that the step delivers, where they do not name a chart.
    pub fn source_noun(&self) -> &'static str {
        match self.chart {
            Some(_) => "chart",
            None if self.start.repository => "repository",
            None => "source",
        }
    }

    /// Whether one of the step's units holds the Helm release of this name.
    pub fn owns_release(&self, release: &str) -> bool {
        self.source_defines_units() || self.unit.as_deref() == Some(release)
    }

    /// Whether Flux's kustomize-controller applies the step's source, HelmReleases in it included.
    pub fn is_applied_by_kustomization(&self) -> bool {
        let is_one_release = !self.source_defines_units() && (self.chart.is_some() || !self.kind.delivers());
        self.engine.kind == EngineKind::Flux && !is_one_release
    }
}

impl History<'_> {
    /// Whether a namespace is the units' own during `step`, so that nobody else is expected to put objects into it.
    pub fn units_own_namespace(&self, step: &Step, namespace: &str) -> bool {
        if step.source_defines_units() {
            step.all_declared().any(|(_, key, _)| key.namespace.as_deref() == Some(namespace))
        } else {
            self.header.units.values().any(|own| own == namespace)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        history::fixture::{Fixture, RELEASE, namespaced, template},
        object::ObjectKey,
        recording::Event,
    };

    #[test]
    fn one_chart_is_a_set_of_one_unit_whose_status_is_the_steps_outcome() {
        let settings = namespaced("v1", "ConfigMap", "settings", json!({}));
        let mut fixture = Fixture::helm();
        fixture.install(&[&settings]).upgrading(&[]).fail("refused").uninstall_deleting(&[&settings]);
        let recording = fixture.begin(StepKind::Apply, "apply").end().finished();
        let history = History::new(&recording);
        let statuses = |step: &Step| Vec::from_iter(step.units.iter().map(|unit| unit.status));
        assert_eq!(
            Vec::from_iter(history.steps.iter().map(statuses)),
            [vec![UnitStatus::Ready], vec![UnitStatus::Failed], vec![UnitStatus::Removed], vec![]]
        );
        let upgrade = &history.steps[1];
        let declared = template(&settings);
        assert_eq!(upgrade.declarer_of(&declared), Declarer { unit: RELEASE, chart: Some("app") });
        assert_eq!(upgrade.unit_named(RELEASE).unwrap().reason, "refused");
        assert!(upgrade.owns_release(RELEASE) && !upgrade.owns_release("other"));
    }

    #[test]
    fn a_source_that_defines_units_has_those_that_the_engine_reported() {
        let definition = ObjectKey::new("kustomize.toolkit.fluxcd.io", "Kustomization", None, "web");
        let state = UnitState {
            unit: definition.clone(),
            status: UnitStatus::NotLoaded,
            changed: true,
            reason: "offline".into(),
            oversights: Vec::new(),
        };
        let mut fixture = Fixture::new(EngineKind::Flux);
        fixture.begin_with(StepKind::Install, "install", |start| start.repository = true);
        let recording = fixture.event(Event::Member(state)).end().finished();
        let history = History::new(&recording);
        let step = &history.steps[0];
        let [unit] = &step.units[..] else { panic!("{:?}", step.units) };
        assert_eq!(unit.definition, Some(&definition));
        assert_eq!(unit.status, UnitStatus::NotLoaded);
        let object = namespaced("v1", "ConfigMap", "settings", json!({}));
        let declared = Declared { member: Some("Kustomization/web".into()), ..template(&object) };
        assert_eq!(step.unit_named(step.unit_of(&declared)), Some(unit));
        assert!(step.is_applied_by_kustomization() && step.owns_release("any"));
    }
}
