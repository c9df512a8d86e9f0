//! What a Kustomization builds, and the copy of it that its controller gets.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use driftsim_core::{
    object::{Object, ObjectKey, items},
    recording::{Declared, Oversight, Role},
};
use driftsim_host::sources::Tree;
use serde_json::{Value, json};

use super::{
    artifacts,
    secrets::{self, STAND_IN},
    variables::{self, variables_in},
};
use crate::{
    flux::{
        builder::{self, Keeping, KustomizationBuilder},
        objects::{HELM_GROUP, is_flux_crd, source_key},
        setup::Setup,
        values,
    },
    repository::{Content, Declarations, KustomizationPlan, Problem, RepositoryOrigin, UnitDefinition, digest},
};

/// Gives a Kustomization its namespace, its needs, its files and its fingerprint.
pub(super) fn describe(
    definition: &mut UnitDefinition,
    artifact: Result<Arc<Tree>, Problem>,
    origin: &RepositoryOrigin,
    declared: &Declarations,
    builder: &KustomizationBuilder,
) {
    let unit = &definition.object;
    let spec = &definition.object["spec"];
    let source = source_key(&spec["sourceRef"], unit.namespace());
    definition.needs.push(artifacts::generator(&source, declared).map_or(source, |(generator, _)| generator.key()));
    let named = items(&spec["postBuild"]["substituteFrom"])
        .iter()
        .map(|entry| (values::named_by(entry, unit.namespace()), entry["optional"] == true));
    definition
        .needs
        .extend(named.filter(|(key, is_optional)| !is_optional || declared.contains_key(key)).map(|(key, _)| key));
    definition.namespace = spec["targetNamespace"].as_str().map(Into::into);
    definition.may_be_parent = true;
    match artifact.and_then(|tree| builder.inputs(&tree, spec).map_err(Problem::Unavailable)) {
        Ok(inputs) => definition.inputs.push(inputs),
        Err(problem) => definition.problem = Some(problem),
    }
    let needed = definition.needed_objects(declared);
    definition.fingerprint =
        digest(&(unit, needed, definition.inputs.first().map(|inputs| inputs.digest()), &origin.variables));
}

/// What is settled about a Kustomization's builds before the first of them.
pub(super) struct PreparedBuild {
    pub plan: KustomizationPlan,
    /// The spec with all its variables in `postBuild.substitute`.
    pub spec: Value,
    /// The spec without `postBuild`, if the files name variables that nothing gives.
    pub unsubstituted: Option<Value>,
    /// The ConfigMaps and Secrets whose variables are stood in for.
    pub stand_ins: Vec<ObjectKey>,
}

/// Gives a Kustomization its variables, with stand-ins for those that only the user's cluster has.
pub(super) fn prepare(
    unit: &UnitDefinition,
    artifact: Arc<Tree>,
    origin: &RepositoryOrigin,
    declared: &Declarations,
) -> Result<PreparedBuild> {
    let is_missing = |key: &&ObjectKey| ["ConfigMap", "Secret"].contains(&&*key.kind) && !declared.contains_key(key);
    let stand_ins = Vec::from_iter(unit.needs.iter().filter(is_missing).cloned());
    let mut plan =
        KustomizationPlan { artifact, variables: BTreeMap::new(), patches: Vec::new(), unset_variables: Vec::new() };
    let mut unsubstituted = None;
    let post_build = &unit.object["spec"]["postBuild"];
    if post_build.is_object() {
        plan.variables = origin.variables.clone();
        if post_build["substituteStrategy"] == "Always" {
            // Flux 2.8 substitutes only if it has a variable.
            plan.variables.insert("_".into(), String::new());
        }
        let mut spec = resolved(unit, &plan, &stand_ins, declared)?;
        let given = spec["postBuild"]["substitute"].take();
        let texts = unit.inputs.iter().flat_map(|inputs| inputs.texts()).chain([unit.object["spec"].to_string()]);
        let named = texts.flat_map(|text| Vec::from_iter(variables_in(&text)));
        let open = Vec::from_iter(named.filter(|name| given.get(name).is_none()));
        let is_declared = |entry: &Value| declared.contains_key(&values::named_by(entry, unit.object.namespace()));
        let knows_all = items(&post_build["substituteFrom"]).iter().all(is_declared);
        let substitutes = given.as_object().is_some_and(|given| !given.is_empty());
        if !stand_ins.is_empty() {
            // Only the missing objects know which variables they give, so any that nothing else gives is taken for theirs.
            plan.variables.extend(open.into_iter().map(|name| (name, STAND_IN.into())));
        } else if knows_all && substitutes && !open.is_empty() {
            // The files also have variables in comments, and in what a patch removes.
            spec["postBuild"] = Value::Null;
            unsubstituted = Some(spec);
        }
    }
    let spec = resolved(unit, &plan, &stand_ins, declared)?;
    Ok(PreparedBuild { plan, spec, unsubstituted, stand_ins })
}

/// The unit's spec under `plan`, with the variables of its ConfigMaps and Secrets written into it.
fn resolved(
    unit: &UnitDefinition,
    plan: &KustomizationPlan,
    missing: &[ObjectKey],
    declared: &Declarations,
) -> Result<Value> {
    let get = |key: &ObjectKey| Ok(declared.get(key).map(|(object, _)| object.clone()));
    let mut spec = spec_of(&unit.object, plan, missing);
    values::substitute_from(&get, unit.object.namespace(), &mut spec).map(|_| spec)
}

/// Builds a Kustomization.
pub(super) fn load(
    unit: &UnitDefinition,
    prepared: PreparedBuild,
    keeping: Keeping,
    declared: &Declarations,
    builder: &KustomizationBuilder,
) -> Result<Content> {
    let PreparedBuild { mut plan, spec, unsubstituted, stand_ins } = prepared;
    let commit = plan.artifact.commit.clone();
    if let Some(unsubstituted) = unsubstituted {
        let objects = builder.build(&commit, &unsubstituted, keeping)?.unwrap_or_default();
        plan.unset_variables = variables::unset(&objects, &spec["postBuild"]["substitute"]);
    }
    if let Some(why) = strict_refusal(&plan.unset_variables, declared) {
        return Ok(Problem::Broken(why).into());
    }
    let mut built = builder.build(&commit, &spec, keeping)?;
    let withheld = built.iter().flatten().filter(|object| is_flux_crd(object)).cloned().collect();
    plan.patches = built.iter().flatten().filter_map(patch_for).collect();
    if !plan.patches.is_empty() {
        built = builder.build(&commit, &resolved(unit, &plan, &stand_ins, declared)?, keeping)?;
    }
    let file = builder::folder_of(&unit.object["spec"]).display().to_string();
    Ok(match built.and_then(|objects| secrets::refuse_undecrypted(&unit.object, &objects).map(|()| objects)) {
        Ok(objects) => {
            let objects = objects.into_iter().map(|object| Declared::new(object, &file, Role::Resource)).collect();
            Content { objects, withheld, stand_ins, kustomization: Some(plan), ..Content::default() }
        }
        Err(message) => Problem::Broken(message).into(),
    })
}

/// Why the repository's Flux fails a build with these unset variables, if it does.
fn strict_refusal(unset: &[Oversight], declared: &Declarations) -> Option<String> {
    let Some(Oversight::UnsetVariable { name, object }) = unset.first() else { return None };
    Setup::of(declared).is_strict().then(|| {
        format!(
            "{object} uses the variable ${{{name}}}, which has no value and no default, and the repository's Flux \
             substitutes strictly"
        )
    })
}

/// The patch that an object needs in a trial, if any. Flux's own CRDs must stay those of the controllers that run, and
/// every cluster is the trial's.
fn patch_for(object: &Object) -> Option<Value> {
    let target = json!({"kind": object.kind(), "name": regex::escape(object.name()), "namespace": object.namespace().unwrap_or_default()});
    let patch = if is_flux_crd(object) {
        json!({"$patch": "delete", "apiVersion": object.api_version(), "kind": object.kind(), "metadata": {"name": object.name()}})
    } else if object.group() == HELM_GROUP && object["spec"]["kubeConfig"].is_object() {
        json!([{"op": "remove", "path": "/spec/kubeConfig"}])
    } else {
        return None;
    };
    Some(json!({"target": target, "patch": patch.to_string()}))
}

/// The user's spec without what only their cluster has. `missing` are the objects whose variables are stood in for.
pub(super) fn spec_of(unit: &Object, plan: &KustomizationPlan, missing: &[ObjectKey]) -> Value {
    let mut spec = unit["spec"].as_object().cloned().unwrap_or_default();
    spec.retain(|field, _| !["suspend", "decryption", "kubeConfig", "healthCheckExprs"].contains(&field.as_str()));
    let mut spec = Value::from(spec);
    if !plan.patches.is_empty() {
        spec["patches"] = items(&spec["patches"]).iter().chain(&plan.patches).cloned().collect();
    }
    if let Some(settings) = spec.get_mut("postBuild").filter(|settings| settings.is_object()) {
        let present = items(&settings["substituteFrom"])
            .iter()
            .filter(|entry| !missing.contains(&values::named_by(entry, unit.namespace())));
        settings["substituteFrom"] = present.cloned().collect();
        plan.variables.iter().for_each(|(name, value)| settings["substitute"][name] = value.as_str().into());
    }
    spec
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flux::setup::tests::{controller, declarations};

    #[test]
    fn an_unset_variable_fails_the_build_from_flux_2_9_on() {
        let object = ObjectKey::new("", "ConfigMap", Some("web"), "settings");
        let unset = [Oversight::UnsetVariable { name: "HOST".into(), object }];
        let flux = |tag| declarations(&[controller("kustomize-controller", tag, &[])]);
        let refusal = strict_refusal(&unset, &flux("v1.9.4")).unwrap();
        assert!(refusal.starts_with("ConfigMap/settings uses the variable ${HOST},"), "{refusal}");
        assert_eq!(strict_refusal(&unset, &flux("v1.8.5")), None);
        assert_eq!(strict_refusal(&[], &flux("v1.9.4")), None);
    }
}
