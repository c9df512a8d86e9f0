//! The Kustomization that stands for a ResourceSet of flux-operator.

use std::{collections::BTreeSet, sync::PoisonError};

use anyhow::Result;
use driftsim_core::{
    object::{Object, items, picks, text},
    recording::unit_name,
};
use serde_json::{Value, json};

use super::{Expansion, FLUX_OPERATOR, flux_object, templates};
use crate::{
    gitops::unit_loader::UnitLoader,
    repository::{Declarations, EXPANDED_FILES, KUSTOMIZE_GROUP, NOT_EXPANDED, SOURCE_GROUP, declared_of_kind, digest},
};

const PROVIDER: &str = "ResourceSetInputProvider";
/// The one file that the Kustomization applies.
const FILE: &str = "driftsim-expanded.yaml";
/// The operator's annotations that mean the same to kustomize-controller, under its own group.
const SHARED_SWITCHES: [&str; 2] = ["force", "prune"];

impl UnitLoader {
    /// Expands a ResourceSet, with the inputs of its static providers.
    pub(super) fn expand_resource_set(&self, set: &Object, declared: &Declarations) -> Result<Expansion> {
        let providers = providers_of(set, declared);
        let inputs = providers.clone().map(|providers| inputs_of(set, &providers));
        let name = digest(&(set, &inputs));
        let mut known = self.expanded_sets.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains_key(&name) {
            let files = match inputs {
                Ok(inputs) => self.render_set(set, &inputs)?,
                Err(obstacle) => Err(obstacle),
            };
            known.insert(name.clone(), kustomization(set, files));
        }
        let source = json!({"interval": "1h", "url": "https://expanded.driftsim.invalid/set"});
        Ok(Expansion {
            unit: known[&name].clone(),
            source: Some(flux_object(SOURCE_GROUP, "GitRepository", &metadata_for(set), source)),
            inputs: providers.into_iter().flatten().map(Object::key).collect(),
        })
    }

    /// Makes an artifact of a set's objects, and returns its commit. The inner error says why there is none.
    fn render_set(&self, set: &Object, inputs: &[Value]) -> Result<Result<String, String>> {
        let spec = &set["spec"];
        let parts = Vec::from_iter([spec].into_iter().chain(items(&spec["steps"])));
        // A set without inputs is rendered once.
        let inputs = if inputs.is_empty() { &[json!({})] } else { inputs };
        if let Some(key) = templates::lacking_key(&parts, inputs) {
            return Ok(Err(format!("asks for `inputs.{key}`, which an input lacks")));
        }
        let rendered = match templates::render(&parts, inputs, &self.helm(None)?, &self.sources.scratch()?)? {
            Ok(rendered) => rendered,
            Err(error) => return Ok(Err(format!("does not render with Helm's template engine: {error}"))),
        };
        let mut seen = BTreeSet::new();
        let mut stream = String::new();
        for object in rendered.iter().filter(|object| !is_disabled(object) && seen.insert(object.key())) {
            let mut value = object.to_value();
            for (name, setting) in object["metadata"]["annotations"].as_object().into_iter().flatten() {
                match name.strip_prefix(&format!("{FLUX_OPERATOR}/")) {
                    Some(switch) if SHARED_SWITCHES.contains(&switch) => {
                        value["metadata"]["annotations"][format!("{KUSTOMIZE_GROUP}/{switch}")] = setting.clone()
                    }
                    Some(copy) if copy.ends_with("From") => {
                        return Ok(Err(format!("fills {} from the cluster, through `{copy}`", object.key())));
                    }
                    _ => {}
                }
            }
            stream += &format!("---\n{value}\n");
        }
        let dir = self.sources.scratch()?;
        std::fs::write(dir.join(FILE), stream)?;
        std::fs::write(dir.join("kustomization.yaml"), format!("resources: [{FILE}]\n"))?;
        let (_, builder) = self.tools()?;
        Ok(Ok(builder.add(dir)?.commit.clone()))
    }
}

fn is_disabled(object: &Object) -> bool {
    object.annotation(&format!("{FLUX_OPERATOR}/reconcile")) == Some("disabled")
}

fn metadata_for(set: &Object) -> Value {
    json!({"name": format!("resourceset-{}", set.name()), "namespace": set.namespace()})
}

/// The Kustomization that applies the artifact with the commit in `files`, or that says why there is none.
fn kustomization(set: &Object, files: Result<String, String>) -> Object {
    let mut metadata = metadata_for(set);
    let mut spec = json!({
        "interval": "1h", "prune": true, "sourceRef": {"kind": "GitRepository", "name": metadata["name"]},
        "suspend": is_disabled(set), "force": set.annotation(&format!("{FLUX_OPERATOR}/force")) == Some("enabled"),
    });
    for field in ["commonMetadata", "serviceAccountName", "wait"] {
        if let Some(setting) = set["spec"].get(field) {
            spec[field] = setting.clone();
        }
    }
    metadata["annotations"] = match files {
        Ok(commit) => json!({EXPANDED_FILES: commit}),
        Err(obstacle) => json!({NOT_EXPANDED: format!("{} {obstacle}", unit_name(&set.key()))}),
    };
    flux_object(KUSTOMIZE_GROUP, "Kustomization", &metadata, spec)
}

/// The providers that a set takes inputs from, in the order of their names. The error says why their inputs are unknown.
fn providers_of<'a>(set: &Object, declared: &'a Declarations) -> Result<Vec<&'a Object>, String> {
    if set["spec"]["inputStrategy"]["name"] == "Permute" {
        return Err("permutes its inputs".into());
    }
    let references = items(&set["spec"]["inputsFrom"]);
    let is_meant = |provider: &Object, reference: &Value| {
        reference["name"] == provider.name() || picks(&reference["selector"], &provider["metadata"]["labels"])
    };
    let mut providers = Vec::from_iter(declared_of_kind(declared, FLUX_OPERATOR, PROVIDER));
    providers.retain(|provider| {
        provider.namespace() == set.namespace() && references.iter().any(|reference| is_meant(provider, reference))
    });
    if references.iter().any(|reference| !providers.iter().any(|provider| is_meant(provider, reference))) {
        return Err("takes inputs from a provider that is not in the repository".into());
    }
    match providers.iter().find(|provider| provider["spec"]["type"] != "Static") {
        Some(provider) => Err(format!("takes inputs from a service of the type {}", text(&provider["spec"]["type"]))),
        None => Ok(providers),
    }
}

/// The set's own inputs and then those of its providers, each with the `id` and the `provider` that the operator adds.
fn inputs_of(set: &Object, providers: &[&Object]) -> Vec<Value> {
    let own = items(&set["spec"]["inputs"]).iter().map(|input| (set, input));
    let provided = providers.iter().map(|provider| (*provider, &provider["spec"]["defaultValues"]));
    let complete = |(index, (giver, input)): (usize, (&Object, &Value))| {
        let mut input = input.as_object().cloned().unwrap_or_default();
        // The operator's own is a checksum of an object's UID, which no other cluster has.
        input.entry("id").or_insert((index + 1).to_string().into());
        let provider = json!({
            "apiVersion": giver.api_version(), "kind": giver.kind(), "name": giver.name(), "namespace": giver.namespace(),
        });
        input.insert("provider".into(), provider);
        input.into()
    };
    own.chain(provided).enumerate().map(complete).collect()
}
