//! A scenario's `controllers`: what a workload's pods would do, on a cluster where pods do not run.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use wildmatch::WildMatch;

use super::engines::Mistake;
use crate::{
    InputError,
    object::{FieldPath, Object, ObjectPattern, items, text},
    yaml,
};

const WORKLOADS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];

/// What a workload's pods would do. Give any of `own`, `finalize`, `keep` and `create`, or else `run`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Controller {
    /// A Deployment, StatefulSet or DaemonSet. The controller acts only while it has a ready pod.
    #[serde(rename = "while")]
    pub workload: ObjectPattern,
    /// Only pods with such an image count, as in `*:1.0.*`. For behaviour that only some versions have.
    pub image: Option<String>,
    /// The field manager to write as. The default is the workload's name.
    pub field_manager: Option<String>,
    /// Adds an owner reference to objects.
    pub own: Option<Own>,
    /// Adds a finalizer to objects, and removes it when they are deleted.
    pub finalize: Option<Finalize>,
    /// Sets a field of objects, and sets it again whenever it changes.
    pub keep: Option<Keep>,
    /// Creates objects, and creates them again whenever they are missing.
    pub create: Option<Create>,
    /// Runs the real controller as a host process. Needs `--allow-exec`.
    pub run: Option<HostProcess>,
}

/// An owner reference to add.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Own {
    /// The objects that get an owner.
    pub objects: ObjectPattern,
    /// The owner: an object without a namespace, or one in the same namespace.
    pub by: ObjectPattern,
}

/// A finalizer to add and to release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Finalize {
    /// The objects that get the finalizer.
    pub objects: ObjectPattern,
    /// Such as `example.com/cleanup`.
    pub finalizer: String,
    /// A deleted object is held until nothing matches this. The default is to release it at once.
    pub until_gone: Option<ObjectPattern>,
}

/// A field to keep at a value. Give `value` or `ca`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Keep {
    /// The objects to watch over.
    pub objects: ObjectPattern,
    /// Such as `spec.replicas` or `webhooks[0].clientConfig.caBundle`.
    pub field: FieldPath,
    /// The field's whole value.
    pub value: Option<Value>,
    /// The value is a `caBundle` that trusts the cluster's simulated webhooks.
    #[serde(default)]
    pub ca: bool,
}

/// Objects to create. Those that name no namespace go into the workload's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Create {
    /// A YAML or JSON file of objects.
    pub file: Option<PathBuf>,
    /// Objects written in place, created after the file's.
    pub objects: Vec<Map<String, Value>>,
}

/// A program to run in the scenario's folder, with the rights of the workload's ServiceAccount.
/// It gets `KUBECONFIG`, `POD_NAME`, `POD_NAMESPACE`, `WEBHOOK_PORT` and `WEBHOOK_CERT_DIR`,
/// and `$(NAME)` in `command` and `env` stands for one of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HostProcess {
    /// The program and its arguments. No shell reads them.
    pub command: Vec<String>,
    /// More environment variables.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// The loopback port that it serves webhooks on, if it cannot be told one. The default is a free port.
    pub port: Option<u16>,
}

/// An error about the key at the dotted `path`.
fn mistake<T>(path: &str, message: impl Into<String>, help: &str) -> Result<T, Mistake> {
    Err((path.into(), InputError::new(message).help(help)))
}

impl Controller {
    /// Refuses an entry that cannot work. `dir` is the scenario's folder.
    pub fn check(&self, dir: &Path) -> Result<(), Mistake> {
        if !WORKLOADS.iter().any(|kind| self.workload.matches_kind("apps", kind)) {
            let message = format!("`{}` is not a workload", self.workload);
            return mistake("while", message, "name a Deployment, StatefulSet or DaemonSet");
        }
        if self.field_manager.as_ref().is_some_and(|name| name.is_empty() || name.len() > 128) {
            return mistake("fieldManager", "this is not a field manager's name", "use 1 to 128 characters");
        }
        let declares = self.own.is_some() || self.finalize.is_some() || self.keep.is_some() || self.create.is_some();
        match &self.run {
            None if !declares => {
                let help = "add `own`, `finalize`, `keep`, `create` or `run`";
                return mistake("while", "the controller does nothing", help);
            }
            Some(_) if declares || self.field_manager.is_some() => {
                let help = "move declared behaviour and its `fieldManager` to an entry of its own";
                return mistake("run", "`run` starts the real controller, which decides what it writes", help);
            }
            Some(run) if run.command.first().is_none_or(String::is_empty) => {
                return mistake("run.command", "`command` names no program", "write it like [./controller, --flag]");
            }
            Some(run) if run.port == Some(0) => {
                return mistake("run.port", "0 is not a port", "leave `port` out to get a free one");
            }
            _ => {}
        }
        if self.keep.as_ref().is_some_and(|keep| keep.value.is_some() == keep.ca) {
            return mistake("keep", "`keep` needs one value", "give either `value` or `ca: true`");
        }
        if let Some(Finalize { finalizer, .. }) = &self.finalize
            && finalizer.split_once('/').is_none_or(|(domain, name)| domain.is_empty() || name.is_empty())
        {
            let message = format!("`{finalizer}` is not a finalizer's name");
            return mistake("finalize.finalizer", message, "write it with a domain, such as example.com/cleanup");
        }
        self.create.as_ref().map_or(Ok(()), |create| create.read(dir).map(drop))
    }

    /// Whether the entry starts a program, and so needs `--allow-exec`.
    pub fn executes(&self) -> bool {
        self.run.is_some()
    }

    /// Whether this pod of the workload runs the controller.
    pub fn runs_in(&self, pod: &Object) -> bool {
        let images = || items(&pod["spec"]["containers"]).iter().map(|container| text(&container["image"]));
        self.image.as_ref().is_none_or(|pattern| images().any(|image| WildMatch::new(pattern).matches(image)))
    }
}

impl Create {
    /// Reads the objects of the file, followed by the objects written in place. `dir` is the scenario's folder.
    pub fn read(&self, dir: &Path) -> Result<Vec<Value>, Mistake> {
        let mut objects = match &self.file {
            Some(file) => {
                let path = dir.join(file);
                let documents =
                    yaml::read_text(&path).and_then(|text| yaml::objects(&path.display().to_string(), &text));
                let documents = documents.map_err(|error| ("create.file".to_owned(), error))?;
                documents.into_iter().map(|document| document.value).collect()
            }
            None => Vec::new(),
        };
        objects.extend(self.objects.iter().cloned().map(Value::Object));
        let complete = |object: &Value| {
            [&object["apiVersion"], &object["kind"], &object["metadata"]["name"]]
                .iter()
                .all(|part| !text(part).is_empty())
        };
        match objects.iter().position(|object| !complete(object)) {
            Some(index) => {
                let help = "give it `apiVersion`, `kind` and `metadata.name`";
                mistake("create", format!("object {} is incomplete", index + 1), help)
            }
            None if objects.is_empty() => mistake("create", "`create` has no objects", "give `file` or `objects`"),
            None => Ok(objects),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mistake_is_placed_at_its_key() {
        let own = json!({"objects": "A/a", "by": "B/b"});
        for (mut entry, place) in [
            (json!({"own": own}), None),
            (json!({"own": own, "while": "Service/web"}), Some("while")),
            (json!({}), Some("while")),
            (json!({"own": own, "run": {"command": ["x"]}}), Some("run")),
            (json!({"run": {"command": []}}), Some("run.command")),
            (json!({"keep": {"objects": "A/a", "field": "spec.a"}}), Some("keep")),
            (json!({"keep": {"objects": "A/a", "field": "spec.a", "value": false}}), None),
            (json!({"finalize": {"objects": "A/a", "finalizer": "hold"}}), Some("finalize.finalizer")),
            (json!({"create": {"objects": [{"kind": "Secret"}]}}), Some("create")),
            (json!({"create": {"file": "missing.yaml"}}), Some("create.file")),
        ] {
            entry.as_object_mut().unwrap().entry("while").or_insert("Deployment/web".into());
            let controller: Controller = serde_json::from_value(entry.clone()).unwrap();
            assert_eq!(controller.check(Path::new(".")).err().map(|(path, _)| path).as_deref(), place, "{entry}");
        }
    }
}
