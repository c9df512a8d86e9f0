//! From a step's source to the units that it runs.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use driftsim_core::{
    object::{Object, ObjectKey},
    plan::RepositorySource,
    recording::unit_name,
};

use super::{
    copied::lacking_values,
    evidence::{Precedent, ReferenceEvidence},
    footprint::Footprint,
    reach::awaited,
    unit_loader::UnitLoader,
};
use crate::repository::{Content, Problem, StepScope, UnitDefinition, UnitGraph, key_of};

/// Where a step stands among those of its trial.
pub(super) struct Position<'a> {
    /// The scope of the step before.
    pub previous: Option<&'a StepScope>,
    /// The units of the trial's first step.
    pub first: &'a UnitGraph,
    /// The units of the trial's last step.
    pub last: &'a UnitGraph,
    /// No other step of the trial delivers the repository.
    pub is_alone: bool,
    /// What the trial changes from its first step to its last.
    pub footprint: &'a Footprint,
}

impl Position<'_> {
    /// Whether a later step takes the unit's suspension off. The unit then runs from the start, so that the step
    /// upgrades it.
    fn resumes(&self, unit: &UnitDefinition) -> bool {
        let is_as_at_first = self.first.units.get(&unit.key).is_some_and(|first| first.fingerprint == unit.fingerprint);
        is_as_at_first && self.last.units.get(&unit.key).is_some_and(|last| !last.is_suspended)
    }
}

impl UnitLoader {
    /// Decides which units a step runs, and why the others that it names cannot.
    pub(super) fn scope(
        &self,
        unit_graph: Arc<UnitGraph>,
        source: &RepositorySource,
        position: &Position,
    ) -> Result<StepScope> {
        let previous = position.previous;
        let is_named = |key: &ObjectKey| {
            let is_among = |units: &BTreeSet<String>| {
                // Saved scenarios may name any unit of Argo CD without its namespace.
                let is_short = || {
                    key.group == "argoproj.io"
                        && !unit_graph.units.contains_key(&ObjectKey { namespace: None, ..key.clone() })
                };
                units.contains(&unit_name(key)) || (units.contains(&key.to_string()) && is_short())
            };
            key.kind == "Bootstrap" || source.units.as_ref().is_none_or(is_among)
        };
        let is_under_test = position.is_alone && source.units.is_none();
        let precedent = match previous {
            Some(previous) => Some(Precedent::Base(&previous.unit_graph)),
            None if is_under_test => Some(Precedent::None),
            // The step is itself a base, which runs on the user's cluster.
            None => position.is_alone.then_some(Precedent::Elsewhere),
        };
        let is_complete = self.unloaded_parents(&unit_graph)?.is_empty();
        let evidence = precedent.map(|precedent| ReferenceEvidence::new(&unit_graph, precedent, is_complete));
        let mut running = BTreeMap::new();
        let mut problems = BTreeMap::new();
        let mut changed = BTreeSet::new();
        for unit in unit_graph.units.values().filter(|unit| is_named(&unit.key)) {
            let key = &unit.key;
            let is_changed =
                previous.map_or(Ok(true), |previous| self.differs(&previous.unit_graph, &unit_graph, key))?;
            if is_changed {
                changed.insert(key.clone());
            }
            if unit.is_suspended && !position.resumes(unit) {
                problems.insert(key.clone(), Problem::Suspended);
                continue;
            }
            let content = self.load(&unit_graph, key)?;
            let inherited = previous.and_then(|previous| inherited_problem(previous, &unit_graph, key));
            let contradicted = || evidence.as_ref()?.against(unit);
            if let Some(problem) = inherited.or_else(contradicted).or(content.problem.clone()) {
                problems.insert(key.clone(), problem);
            } else {
                running.insert(key.clone(), content);
            }
        }
        let lacking = |(key, content): (&ObjectKey, &Arc<Content>)| {
            Some((key.clone(), lacking_values(source.copy.as_ref()?, content, &running)?))
        };
        for (key, problem) in Vec::from_iter(running.iter().filter_map(lacking)) {
            running.remove(&key);
            problems.insert(key, problem);
        }
        // Nothing makes the units inside one that does not run.
        let stranded = |key: &ObjectKey| {
            let idle = Vec::from_iter(unit_graph.ancestors(key).filter(|above| !running.contains_key(above)));
            let is_frozen = idle.iter().any(|above| problems.get(above) == Some(&Problem::Suspended));
            let problem = match idle.first()? {
                _ if is_frozen && (previous.is_none() || !changed.contains(key)) => Problem::Suspended,
                above => Problem::Unavailable(format!("it is inside {}, which does not run", unit_name(above))),
            };
            Some((key.clone(), problem))
        };
        for (key, problem) in Vec::from_iter(running.keys().chain(problems.keys()).filter_map(stranded)) {
            if running.remove(&key).is_some() || problem == Problem::Suspended {
                problems.insert(key, problem);
            }
        }
        let providers = self.providers(&unit_graph, &running.keys().cloned().collect(), position.footprint)?;
        let borrowed = providers.crds.into_iter().map(|(_, crd)| crd).collect();
        let known_kinds = providers.used_elsewhere;
        let oversights = match previous {
            Some(previous) => {
                let removed = previous.running.keys().filter(|unit| !unit_graph.units.contains_key(unit));
                self.harm_to_shared_names(
                    &previous.unit_graph,
                    &unit_graph,
                    &changed.iter().chain(removed).cloned().collect(),
                )?
            }
            None => BTreeMap::new(),
        };
        Ok(StepScope { running, problems, changed, oversights, borrowed, known_kinds, is_under_test, unit_graph })
    }
}

/// The problem of a unit that only the comparison with the step before shows.
fn inherited_problem(previous: &StepScope, unit_graph: &UnitGraph, key: &ObjectKey) -> Option<Problem> {
    // Such as an ExternalSecret or a SealedSecret in place of a Secret.
    let may_make = |need: &ObjectKey, object: &Object| {
        !object.key().is_built_in()
            && object.namespace() == need.namespace.as_deref()
            && (object.name() == need.name || object["spec"]["target"]["name"] == need.name)
    };
    let is_made = |need: &ObjectKey| {
        need.kind == "Secret"
            && unit_graph
                .declared
                .values()
                .any(|(object, _)| object.kind().contains("Secret") && may_make(need, object))
    };
    let is_lost = |need: &&ObjectKey| {
        previous.unit_graph.declared.contains_key(need) && !unit_graph.declared.contains_key(need) && !is_made(need)
    };
    match (unit_graph.units[key].needs.iter().find(is_lost), previous.problems.get(key)) {
        (Some(need), _) => Some(Problem::Broken(format!("it needs {need}, which the repository no longer declares"))),
        // Installing it now would pass for a test of its upgrade.
        (_, Some(unavailable @ Problem::Unavailable(_))) => Some(unavailable.clone()),
        _ => None,
    }
}

/// The units that take an object over from another. The race between the two is decided the worse way: the other lets go first.
pub(super) fn adopting_units(previous: &StepScope, scope: &StepScope) -> BTreeSet<ObjectKey> {
    let owners = |scope: &StepScope| -> BTreeSet<(ObjectKey, ObjectKey)> {
        scope
            .running
            .iter()
            .flat_map(|(unit, content)| content.all().map(move |object| (key_of(object), unit.clone())))
            .collect()
    };
    let before = owners(previous);
    let now = owners(scope);
    let givers: BTreeMap<&ObjectKey, &ObjectKey> =
        before.difference(&now).map(|(object, unit)| (object, unit)).collect();
    let takes = now.difference(&before).filter(|(object, unit)| {
        givers.get(object).is_some_and(|giver| !awaited(&scope.unit_graph, giver).contains(unit))
    });
    takes.map(|(_, unit)| unit.clone()).collect()
}
