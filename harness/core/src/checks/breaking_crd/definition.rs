//! The incompatible differences between two definitions of a CRD.

use serde_json::Value;

use super::schema::narrowings;
use crate::{
    checks::shared::{converts_by_webhook, served_versions, version_of},
    object::{items, text},
};

/// Each as a clause. `old` is the live CRD, whose status says which versions hold objects.
pub(super) fn breaks(old: &Value, new: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for (what, pointer) in [("scope", "/spec/scope"), ("kind", "/spec/names/kind")] {
        let [before, now] = [old, new].map(|crd| crd.pointer(pointer).map_or("", text));
        if before != now {
            found.push(format!("its {what} changes from {before} to {now}"));
        }
    }
    for version in items(&old["spec"]["versions"]) {
        let name = text(&version["name"]);
        let successor = version_of(new, name);
        if successor.is_null() && is_stored(old, name) {
            found.push(format!("the stored version {name} is removed"));
        } else if version["served"] == true && successor["served"] != true {
            found.push(format!("version {name} is no longer served"));
        } else if version["served"] == true || version["storage"] == true {
            found.extend(
                narrowings(schema(version), schema(successor)).iter().map(|change| format!("in {name} {change}")),
            );
            let has = |version: &Value, subresource: &str| version["subresources"][subresource].is_object();
            let removed = ["status", "scale"].into_iter().filter(|one| has(version, one) && !has(successor, one));
            found.extend(removed.map(|subresource| format!("{name} loses its {subresource} subresource")));
        }
    }
    found.extend(conversion(old, new));
    found
}

/// The versions that `new` removes, and that hold no objects in the live `old`. In an older cluster they may.
pub(super) fn removed_unstored<'a>(old: &'a Value, new: &Value) -> Vec<&'a str> {
    let names = items(&old["spec"]["versions"]).iter().map(|version| text(&version["name"]));
    names.filter(|name| version_of(new, name).is_null() && !is_stored(old, name)).collect()
}

pub(super) fn is_stored(crd: &Value, version: &str) -> bool {
    items(&crd["status"]["storedVersions"]).iter().any(|stored| stored == version)
}

fn conversion(old: &Value, new: &Value) -> Vec<String> {
    let before = storage(old);
    let now = storage(new);
    match (converts_by_webhook(old), converts_by_webhook(new)) {
        (false, true) if served_versions(new).count() > 1 => {
            vec!["its objects now depend on a conversion webhook".into()]
        }
        (true, false) if items(&new["spec"]["versions"]).iter().any(|version| schema(version) != schema(now)) => {
            vec!["its conversion webhook is gone, though its versions differ".into()]
        }
        (_, false) if before["name"] != now["name"] => {
            let name = text(&now["name"]);
            let changes = narrowings(schema(before), schema(now));
            changes
                .iter()
                .map(|change| format!("in the new storage version {name}, with no conversion, {change}"))
                .collect()
        }
        _ => Vec::new(),
    }
}

fn storage(crd: &Value) -> &Value {
    items(&crd["spec"]["versions"]).iter().find(|version| version["storage"] == true).unwrap_or(&Value::Null)
}

fn schema(version: &Value) -> &Value {
    &version["schema"]["openAPIV3Schema"]
}
