//! A change that would prune one of Flux's own CRDs. A trial never delivers those, since its controllers need them.

use std::collections::BTreeMap;

use driftsim_core::object::{Object, ObjectKey, text};

use crate::{
    flux::{
        objects::{KUSTOMIZE_GROUP, deletes_its_objects, says},
        setup::Setup,
    },
    repository::{StepScope, declared_of_kind},
};

/// The Kustomizations that would prune a CRD whose kind is still in use, each with that harm in words.
pub(super) fn pruners(previous: &StepScope, scope: &StepScope) -> BTreeMap<ObjectKey, String> {
    let unit_graph = &scope.unit_graph;
    // The Flux Operator takes the CRDs over.
    if Setup::of(&unit_graph.declared).has_operator() {
        return BTreeMap::new();
    }
    let prunes = |unit: &ObjectKey| match unit_graph.units.get(unit) {
        Some(definition) => scope.running.contains_key(unit) && definition.object["spec"]["prune"] == true,
        None => {
            let parent = previous.parent(unit).and_then(|parent| unit_graph.units.get(parent));
            let is_deleted = parent.is_none_or(|parent| parent.object["spec"]["prune"] != false);
            is_deleted && deletes_its_objects(&previous.unit_graph.units[unit].object)
        }
    };
    let harm = |crd: &Object| {
        let kind = text(&crd["spec"]["names"]["kind"]);
        let is_pruned = unit_graph.declarer(&crd.key()).is_none() && !says(crd, "prune", "disabled");
        let user =
            declared_of_kind(&unit_graph.declared, text(&crd["spec"]["group"]), kind).next().filter(|_| is_pruned)?;
        Some(format!(
            "it would prune Flux's own CRD {}, and with that every {kind}, such as {}",
            crd.name(),
            user.key()
        ))
    };
    let units = previous.running.iter().filter(|(unit, _)| unit.group == KUSTOMIZE_GROUP && prunes(unit));
    units.filter_map(|(unit, content)| Some((unit.clone(), content.withheld.iter().find_map(harm)?))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        flux::{
            setup::tests::release_crd,
            units::fixture::{delivering, kustomization, release, scope},
        },
        repository::Content,
    };

    #[test]
    fn only_the_pruning_of_a_crd_in_use_is_a_harm() {
        let chart = release("chart", json!({}));
        let harms = |prune: bool, objects: &[&Object], keeps_crd: bool| {
            let unit = kustomization("flux", json!({"prune": prune}));
            let with_crd = Content { withheld: vec![release_crd(json!([])).into()], ..delivering(objects) };
            let now = if keeps_crd { with_crd.clone() } else { delivering(objects) };
            pruners(&scope(&[(&unit, with_crd)], &[]), &scope(&[(&unit, now)], &[])).len()
        };
        assert_eq!(harms(true, &[&chart], false), 1);
        assert_eq!([harms(false, &[&chart], false), harms(true, &[], false), harms(true, &[&chart], true)], [0, 0, 0]);
    }
}
