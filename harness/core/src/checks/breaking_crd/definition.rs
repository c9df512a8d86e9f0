//! The incompatible differences between two definitions of a CRD.

use serde_json::Value;

use super::schema::{Narrowing, narrowings};
use crate::object::views::{CrdVersionView, CrdView};

/// A version that a CRD lacks: it is not served, and has no schema.
const ABSENT: CrdVersionView<'static> = CrdVersionView(&Value::Null);

/// The incompatible differences. `old` is the live CRD, whose status says which versions hold
/// objects.
pub(super) fn breaks(old: CrdView, new: CrdView) -> Vec<Narrowing> {
    let mut found = Vec::new();
    for (what, before, now) in [("scope", old.scope(), new.scope()), ("kind", old.kind(), new.kind())] {
        if before != now {
            found.push(format!("its {what} changes from {before} to {now}").into());
        }
    }
    for version in old.versions() {
        let name = version.name();
        let successor = new.version(name).unwrap_or(ABSENT);
        if new.version(name).is_none() && old.stored_versions().contains(name) {
            found.push(format!("the stored version {name} is removed").into());
        } else if version.is_served() && !successor.is_served() {
            found.push(format!("version {name} is no longer served").into());
        } else if version.is_served() || version.is_storage() {
            let changes = narrowings(version.schema(), successor.schema());
            found.extend(changes.into_iter().map(|change| change.after(&format!("in {name}"))));
            let has = |version: CrdVersionView, subresource: &str| version.subresources()[subresource].is_object();
            let removed = ["status", "scale"].into_iter().filter(|one| has(version, one) && !has(successor, one));
            found.extend(removed.map(|subresource| format!("{name} loses its {subresource} subresource").into()));
        }
    }
    found.extend(conversion(old, new));
    found
}

/// The versions that `new` removes, and that hold no objects in the live `old`. In an older cluster they may.
pub(super) fn removed_unstored<'a>(old: CrdView<'a>, new: CrdView) -> Vec<&'a str> {
    let names = old.versions().map(CrdVersionView::name);
    names.filter(|name| new.version(name).is_none() && !old.stored_versions().contains(name)).collect()
}

/// The incompatible differences in how objects get from one version to another.
fn conversion(old: CrdView, new: CrdView) -> Vec<Narrowing> {
    let before = storage(old);
    let now = storage(new);
    match (old.converts_by_webhook(), new.converts_by_webhook()) {
        (false, true) if new.served_versions().count() > 1 => {
            vec!["its objects now depend on a conversion webhook".to_string().into()]
        }
        (true, false) if new.versions().any(|version| version.schema() != now.schema()) => {
            vec!["its conversion webhook is gone, though its versions differ".to_string().into()]
        }
        (_, false) if before.name() != now.name() => {
            let name = now.name();
            let changes = narrowings(before.schema(), now.schema());
            changes
                .into_iter()
                .map(|change| change.after(&format!("in the new storage version {name}, with no conversion,")))
                .collect()
        }
        _ => Vec::new(),
    }
}

/// The version in which the CRD stores its objects.
fn storage(crd: CrdView<'_>) -> CrdVersionView<'_> {
    crd.versions().find(|version| version.is_storage()).unwrap_or(ABSENT)
}
