//! Argo CD's CRDs with the rules for a `spec`, so that the API server refuses and prunes what the user's would.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use driftsim_cluster::{Cluster, api::Reply};
use driftsim_core::{
    object::{Object, items},
    recording::Actor,
    yaml,
};
use serde_json::{Map, Value, json};

use super::set_spec::SET_KIND;
use crate::{
    argocd::{instance::WRITE, settings},
    repository::Declarations,
};

const SCHEMA: &str = "/schema/openAPIV3Schema";

/// The fields of each kind's `spec`, in the short form that [`schema`] expands.
static OUTLINE: LazyLock<Value> = LazyLock::new(|| {
    yaml::documents("schema.yaml", include_str!("schema.yaml")).expect("the outline is valid YAML").remove(0).value
});

/// Installs the CRDs of Applications, ApplicationSets and projects. Where `declared` has one, its rules are taken.
pub(super) fn install(cluster: &Cluster, declared: &Declarations) -> Result<()> {
    let api = cluster.api(Actor::Harness);
    let crds = ["Application", "AppProject", SET_KIND].map(|kind| crd(kind, declared));
    for crd in &crds {
        api.create(crd, WRITE)?.with_context(|| format!("cannot create Argo CD's CRD {}", crd.name()))?;
    }
    cluster.await_served(api, &crds)
}

/// Returns one of Argo CD's objects with its spec as the API server would store it, without nulls and unknown fields.
pub fn admitted(cluster: &Cluster, object: &Object) -> Result<Reply<Object>> {
    // Nothing keeps one of these objects in that namespace, so the name is free.
    let metadata = json!({"name": object.name(), "namespace": "kube-node-lease"});
    let mut trial = json!({"apiVersion": object.api_version(), "kind": object.kind(), "metadata": metadata});
    trial["spec"] = object["spec"].clone();
    Ok(cluster.api(Actor::Harness).create(&trial, WRITE.dry_run())?.map(|stored| {
        let mut admitted = object.to_value();
        admitted["spec"] = stored["spec"].clone();
        admitted.into()
    }))
}

/// Returns the CRD of a kind. Only its spec has rules: the rest is written by the controller that runs here, whose
/// version may be another.
fn crd(kind: &str, declared: &Declarations) -> Object {
    let mut crd = settings::crd(kind);
    let own = declared.get(&Object::from(crd.clone()).key()).and_then(|(own, _)| {
        let version = items(&own["spec"]["versions"]).iter().find(|version| version["name"] == "v1alpha1")?;
        version.pointer(SCHEMA)?["properties"].get("spec").cloned()
    });
    let version = &mut crd["spec"]["versions"][0];
    let root = version.pointer_mut(SCHEMA).expect("the minimal CRD has a schema");
    root["properties"] = json!({"spec": own.unwrap_or_else(|| schema(&OUTLINE[kind]))});
    root["required"] = json!(["spec"]);
    if kind == SET_KIND {
        version["subresources"] = json!({"status": {}});
    }
    crd.into()
}

/// Expands an outline into an OpenAPI schema. A name that ends in `!` is required, and the name `*` makes a map.
fn schema(outline: &Value) -> Value {
    match outline {
        Value::Array(item) => json!({"type": "array", "items": schema(&item[0])}),
        Value::Object(fields) if fields.contains_key("*") => {
            json!({"type": "object", "additionalProperties": schema(&fields["*"])})
        }
        Value::Object(fields) => {
            let required = Vec::from_iter(fields.keys().filter_map(|name| name.strip_suffix('!')));
            let properties = fields.iter().map(|(name, field)| (name.trim_end_matches('!').into(), schema(field)));
            json!({"type": "object", "required": required, "properties": Map::from_iter(properties)})
        }
        word => match word.as_str().unwrap_or_default() {
            "text" => json!({"type": "string"}),
            "flag" => json!({"type": "boolean"}),
            "number" => json!({"type": "integer"}),
            "count" => json!({"x-kubernetes-int-or-string": true}),
            "open" => json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}),
            "any" => json!({"x-kubernetes-preserve-unknown-fields": true}),
            words => json!({"type": "string", "enum": Vec::from_iter(words.split('|'))}),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::repository::bootstrap_key;

    fn rules(kind: &str, declared: &Declarations) -> Value {
        crd(kind, declared)["spec"]["versions"][0].pointer(SCHEMA).unwrap()["properties"]["spec"].clone()
    }

    #[test]
    fn an_application_needs_a_project_and_takes_parameters_as_text() {
        let application = rules("Application", &Declarations::new());
        assert!(items(&application["required"]).contains(&"project".into()));
        let parameter = "/properties/source/properties/helm/properties/parameters/items/properties/value/type";
        assert_eq!(application.pointer(parameter).unwrap(), "string");
        let set = rules(SET_KIND, &Declarations::new());
        assert_eq!(set["properties"]["template"]["properties"]["spec"], application);
        assert_eq!(set.to_string().matches("\"enum\"").count(), 1, "any other is a misspelt word of the outline");
        assert!(!rules("AppProject", &Declarations::new()).to_string().contains("\"enum\""));
    }

    #[test]
    fn the_repositorys_own_crd_has_the_say() {
        let mut own = settings::crd("Application");
        let spec = json!({"type": "object", "required": ["source"]});
        own["spec"]["versions"][0].pointer_mut(SCHEMA).unwrap()["properties"] = json!({"spec": spec});
        let own = Object::from(own);
        assert_eq!(rules("Application", &[(own.key(), (own, bootstrap_key()))].into()), spec);
    }
}
