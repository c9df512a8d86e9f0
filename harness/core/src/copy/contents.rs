//! What a copy of a cluster holds.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};

use crate::{
    InputError,
    object::Object,
    recording::{CopyOrigin, Exchange, Substitutes},
    stored_release::StoredRelease,
};

/// The objects that decide how a change to some namespaces of a cluster ends.
#[derive(Clone, Default, PartialEq)]
pub struct ClusterCopy {
    pub origin: CopyOrigin,
    pub surroundings: Surroundings,
    pub substitutes: Substitutes,
    /// The objects as the cluster has them, but for their secrets. A node offers only the room that the pods of other
    /// namespaces leave.
    pub objects: Vec<Object>,
}

/// What a copy needs to know of the rest of its cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Surroundings {
    /// The namespace for a command that names none.
    pub default_namespace: String,
    /// The ranges from which Services get their addresses, the primary one first.
    pub service_ranges: Vec<String>,
    /// The Services of other namespaces that the API server calls and that have a ready pod, as pairs of a namespace
    /// and a name.
    pub serving: BTreeSet<(String, String)>,
}

/// Shows no object, since a copy may hold secrets that the user has given again.
impl fmt::Debug for ClusterCopy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.origin.fmt(f)
    }
}

impl ClusterCopy {
    /// The revision of a Helm release that its next upgrade starts from.
    pub fn release(&self, name: &str, namespace: &str) -> Result<StoredRelease, InputError> {
        let CopyOrigin { context, namespaces, .. } = &self.origin;
        if !namespaces.contains(namespace) {
            let held = Vec::from_iter(namespaces.iter().map(String::as_str)).join(", ");
            let error =
                InputError::new(format!("the snapshot holds nothing of namespace `{namespace}`, only of {held}"));
            return Err(error.help(format!("name one of those, or take a snapshot with `-n {namespace}`")));
        }
        let records = self.objects.iter().filter(|object| object.namespace() == Some(namespace));
        let records = Vec::from_iter(records.filter_map(StoredRelease::of));
        match StoredRelease::current(records.iter().filter(|stored| stored.name == name)) {
            Some(stored) if stored.status != "uninstalled" => Ok(stored.clone()),
            _ => {
                let running = records.iter().filter(|stored| stored.status != "uninstalled");
                let names: BTreeSet<&str> = running.map(|stored| stored.name.as_str()).collect();
                let help = match names.is_empty() {
                    true => "name its namespace with -n; `helm list -A` shows all releases".into(),
                    false => format!("that namespace has {}", Vec::from_iter(names).join(", ")),
                };
                let message = format!("context `{context}` has no Helm release `{name}` in namespace `{namespace}`");
                Err(InputError::new(message).help(help))
            }
        }
    }

    /// Refuses a namespace that the cluster is known not to have.
    pub fn ensure_namespace(&self, name: &str) -> Result<(), InputError> {
        let all = self.objects.iter().filter(|object| object.key().is("", "Namespace")).map(Object::name);
        match all.clone().next().is_some() && !all.clone().any(|own| own == name) {
            true => Err(InputError::unknown("namespace", name, all)),
            false => Ok(()),
        }
    }

    /// The copy with the texts of `exchange` replaced.
    pub fn exchanged(&self, exchange: &Exchange) -> Self {
        Self { objects: exchange.in_objects(&self.objects), ..self.clone() }
    }
}
