//! The variables of a Kustomization's `postBuild`.

use std::{collections::BTreeMap, sync::LazyLock};

use anyhow::Result;
use driftsim_core::{
    object::{Object, ObjectKey, items, text},
    recording::Oversight,
};
use driftsim_host::sources::Sources;
use regex::Regex;
use serde_json::{Value, json};

use crate::flux::{
    builder::{Built, Keeping, KustomizationBuilder},
    objects::KUSTOMIZE_GROUP,
    values,
};

/// The names of the variables in `text` that have no default.
pub(super) fn variables_in(text: &str) -> impl Iterator<Item = String> {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(\$+)\{([A-Za-z_]\w*)\}").unwrap());
    VARIABLE.captures_iter(text).filter(|found| found[1].len() % 2 == 1).map(|found| found[2].into())
}

/// The variables that have no default and are not `given`, for each object of a build that has substituted nothing yet.
pub(super) fn unset(objects: &[Object], given: &Value) -> Vec<Oversight> {
    let switch = format!("{KUSTOMIZE_GROUP}/substitute");
    let is_substituted =
        |object: &&Object| ![object.label(&switch), object.annotation(&switch)].contains(&Some("disabled"));
    let in_object = |object: &Object| {
        let mut names = Vec::from_iter(variables_in(&object.to_string()).filter(|name| given.get(name).is_none()));
        names.sort();
        names.dedup();
        let key = object.key();
        names.into_iter().map(move |name| Oversight::UnsetVariable { name, object: key.clone() })
    };
    objects.iter().filter(is_substituted).flat_map(in_object).collect()
}

/// The variables that a Kustomization gives itself, or takes from the objects that `find` knows.
pub fn given_variables(unit: &Object, find: &dyn Fn(&ObjectKey) -> Option<Object>) -> Result<Vec<(String, String)>> {
    let mut spec = unit["spec"].clone();
    let is_known = |entry: &&Value| find(&values::named_by(entry, unit.namespace())).is_some();
    let known = items(&unit["spec"]["postBuild"]["substituteFrom"]).iter().filter(is_known);
    spec["postBuild"]["substituteFrom"] = known.cloned().collect();
    let _ = values::substitute_from(&|key: &ObjectKey| Ok(find(key)), unit.namespace(), &mut spec)?;
    let given = spec["postBuild"]["substitute"].as_object().into_iter().flatten();
    Ok(given.map(|(name, value)| (name.clone(), text(value).into())).collect())
}

/// What a `postBuild` with these variables makes of `objects`. Other variables that have no default stay as they are
/// written.
pub fn substitute(
    objects: &[Object],
    variables: &[(String, String)],
    sources: &Sources,
    builder: &KustomizationBuilder,
) -> Result<Built> {
    let stream: String = objects.iter().map(|object| format!("---\n{}\n", **object)).collect();
    if !stream.contains("${") {
        return Ok(Ok(objects.to_vec()));
    }
    let dir = sources.scratch()?;
    std::fs::write(dir.join("objects.yaml"), &stream)?;
    // Flux substitutes only if it has a variable.
    let open = variables_in(&stream)
        .filter(|name| !stream.contains(&format!("${{{name}:")) && !stream.contains(&format!("${{{name}=")))
        .chain(["_".into()]);
    let all: BTreeMap<String, String> =
        open.map(|name| (name.clone(), format!("${{{name}}}"))).chain(variables.iter().cloned()).collect();
    builder.build(&builder.add(dir)?.commit, &json!({"postBuild": {"substitute": all}}), Keeping::ForThisRun)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_variable_that_flux_would_empty_is_unset() {
        let unset_in = |text: &str, switch: &str| {
            let metadata = json!({"name": "a", "annotations": {format!("{KUSTOMIZE_GROUP}/substitute"): switch}});
            let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": text}});
            unset(&[map.into()], &json!({"HOST": "", "PORT": "80"})).len()
        };
        assert_eq!(unset_in("${HOST}:${PROT} ${PROT}", ""), 1);
        assert_eq!(unset_in("${HOST}:${PORT} ${PATH:=/} $${HOME} $USER", ""), 0);
        assert_eq!(unset_in("${PROT}", "disabled"), 0);
    }
}
