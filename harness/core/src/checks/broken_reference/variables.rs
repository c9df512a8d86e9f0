//! The variables of a Kustomization that nothing gives a value.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    checks::{CheckId, Finding, Severity, shared::list},
    history::History,
    object::ObjectKey,
    recording::Oversight,
};

/// One finding for each object, at the first step in which it uses the variable.
pub(super) fn findings(history: &History) -> Vec<Finding> {
    let mut told = BTreeSet::new();
    let mut findings = Vec::new();
    for step in history.ran() {
        for unit in &step.units {
            let mut unset: BTreeMap<&ObjectKey, Vec<String>> = BTreeMap::new();
            for oversight in unit.oversights {
                if let Oversight::UnsetVariable { name, object } = oversight
                    && told.insert(oversight)
                {
                    unset.entry(object).or_default().push(format!("${{{name}}}"));
                }
            }
            let unit = &unit.name;
            findings.extend(unset.into_iter().map(|(object, names)| {
                let headline = "A variable has no value, and becomes empty text";
                Finding::new(CheckId::BrokenReference, Severity::Warning, step, object, headline)
                    .evidence(format!("In step {}, Flux delivers {object} with empty text in its place.", step.name))
                    .faults(names.iter().map(|name| (object, name)))
                    .cause(format!("Neither `substitute` nor `substituteFrom` of {unit} gives {}.", list(names)))
                    .for_author("Correct the name, or define the variable. To keep the text as it is, double the `$`.")
                    .for_deployer(
                        "Define the variable before you merge. Flux 2.9 fails the whole Kustomization for it.",
                    )
            }));
        }
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        history::fixture::Fixture,
        recording::{StepKind, UnitState, UnitStatus},
        scenario::EngineKind,
    };

    #[test]
    fn a_variable_is_told_of_only_at_the_step_that_brings_it() {
        let object = ObjectKey::new("", "ConfigMap", Some("web"), "settings");
        let mut fixture = Fixture::new(EngineKind::Flux);
        for (kind, step, names) in
            [(StepKind::Install, "install", &["OLD"][..]), (StepKind::Upgrade, "upgrade", &["NEW", "OLD"])]
        {
            let unset = |name: &&str| Oversight::UnsetVariable { name: name.to_string(), object: object.clone() };
            let state = UnitState {
                unit: ObjectKey::new("kustomize.toolkit.fluxcd.io", "Kustomization", Some("flux-system"), "web"),
                status: UnitStatus::Ready,
                changed: true,
                reason: String::new(),
                oversights: names.iter().map(unset).collect(),
            };
            fixture.begin(kind, step).unit_is(state).end();
        }
        let found = fixture.findings(&super::super::CHECK);
        assert_eq!(Vec::from_iter(found.iter().map(|finding| &*finding.step)), ["install", "upgrade"]);
        assert!(found[1].message.contains("gives ${NEW}.") && found[1].severity == Severity::Warning);
    }
}
