//! kustomize-controller takes over the fields that were written with kubectl, so its next apply removes those that the
//! source lacks.

use driftsim_core::{
    object::{Object, items, text},
    values::merge,
};
use serde_json::{Value, json};

use super::WRITE;
use crate::flux::objects::says;

/// The JSON patch that hands these fields to kustomize-controller. `None` if there are none, or the object opts out.
pub(super) fn take_over(live: &Object) -> Option<Value> {
    let is_taken = |entry: &Value| {
        let manager = text(&entry["manager"]);
        entry["subresource"].is_null() && (manager.starts_with("kubectl") || manager == "before-first-apply")
    };
    let is_own = |entry: &Value| entry["manager"] == WRITE.manager && entry["subresource"].is_null();
    let all = items(&live["metadata"]["managedFields"]);
    if says(live, "ssa", "merge") || !all.iter().any(is_taken) {
        return None;
    }
    let (joined, mut kept): (Vec<Value>, Vec<Value>) =
        all.iter().cloned().partition(|entry| is_taken(entry) || is_own(entry));
    let mut own = joined.iter().find(|entry| is_own(entry)).or(joined.first())?.clone();
    for entry in &joined {
        merge(&mut own["fieldsV1"], &entry["fieldsV1"]);
    }
    own["manager"] = WRITE.manager.into();
    own["operation"] = "Apply".into();
    kept.push(own);
    Some(json!([{"op": "replace", "path": "/metadata/managedFields", "value": kept}]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubectls_fields_are_taken_over_but_not_those_of_a_scale_or_another_program() {
        let entry = |manager: &str, field: &str| json!({"manager": manager, "fieldsV1": {"f:spec": {field: {}}}});
        let mut scale = entry("kubectl", "f:replicas");
        scale["subresource"] = "scale".into();
        let others = [scale, entry("reloader", "f:c")];
        let all = [&others[..], &[entry(WRITE.manager, "f:a"), entry("kubectl-set", "f:b")]].concat();
        let patch = take_over(&json!({"metadata": {"managedFields": all}}).into()).unwrap();
        assert_eq!(items(&patch[0]["value"])[..2], others);
        assert_eq!(patch[0]["value"][2]["fieldsV1"], json!({"f:spec": {"f:a": {}, "f:b": {}}}));
        assert_eq!(take_over(&json!({"metadata": {"managedFields": others}}).into()), None);
    }
}
