//! The steps of a scenario, as they are written. The doc comments of their keys are the users' reference.

use std::{collections::BTreeMap, fmt, path::PathBuf};

use schemars::{JsonSchema, Schema, json_schema};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{Error, MapAccess, Visitor, value::MapAccessDeserializer},
};
use serde_json::{Map, Value};

use super::{
    OneOrMany, Repository, Span,
    engines::{ArgoCdOptions, FluxOptions, HelmOperatorOptions, HelmOptions, TerraformOptions},
    forms::{Shorthand, is_default, only_key, word_or_map, word_or_map_schema},
};
use crate::object::{FieldPath, ObjectPattern};

/// One step: a map with one of these keys. `upgrade`, `rollback`, `test`, `uninstall` and `platform` can be the bare word.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self", rename = "Step", rename_all = "camelCase")]
#[schemars(transform = allow_bare_words)]
pub enum WrittenStep {
    /// Delivers a release for the first time. A string is the chart.
    #[serde(deserialize_with = "word_or_map")]
    #[schemars(schema_with = "word_or_map_schema::<Deliver>")]
    Install(Deliver),
    /// Delivers another chart or other values. With neither, it delivers the same again. A string is the chart.
    #[serde(deserialize_with = "word_or_map")]
    #[schemars(schema_with = "word_or_map_schema::<Deliver>")]
    Upgrade(Deliver),
    /// Starts an upgrade, and kills the engine once it has changed the first object. A string is the chart.
    #[serde(deserialize_with = "word_or_map")]
    #[schemars(schema_with = "word_or_map_schema::<Deliver>")]
    Interrupt(Deliver),
    /// Goes back to the chart and values before the last change. A string is the release.
    #[serde(deserialize_with = "word_or_map")]
    #[schemars(schema_with = "word_or_map_schema::<ReleaseStep>")]
    Rollback(ReleaseStep),
    /// Runs `helm test`, under the `helm` engine on a cluster where pods run. A string is the release.
    #[serde(deserialize_with = "word_or_map")]
    #[schemars(schema_with = "word_or_map_schema::<ReleaseStep>")]
    Test(ReleaseStep),
    /// Removes a release. A string is the release.
    #[serde(deserialize_with = "word_or_map")]
    #[schemars(schema_with = "word_or_map_schema::<ReleaseStep>")]
    Uninstall(ReleaseStep),
    /// Makes the moves that the matrix's ranges ask for, while the releases stay. A string is the step's name.
    #[serde(deserialize_with = "word_or_map")]
    #[schemars(schema_with = "word_or_map_schema::<Platform>")]
    Platform(Platform),
    /// Applies the user's own objects. A string is the file.
    #[serde(deserialize_with = "word_or_map")]
    #[schemars(schema_with = "word_or_map_schema::<Apply>")]
    Apply(Apply),
    /// Edits objects as the user.
    Patch(PatchStep),
    /// Deletes objects as the user. A string is the object.
    #[serde(deserialize_with = "word_or_map")]
    #[schemars(schema_with = "word_or_map_schema::<Delete>")]
    Delete(Delete),
    /// Waits until objects are in a state.
    Wait(WaitStep),
    /// Requires objects to be in a state now.
    Assert(Assert),
    /// Edits or deletes one of a release's objects behind the engine's back, then lets the engine react.
    Drift(DriftStep),
    /// Makes a workload's pods unready until `restore`. A string is the workload.
    #[serde(deserialize_with = "word_or_map")]
    #[schemars(schema_with = "word_or_map_schema::<Workload>")]
    Outage(Workload),
    /// Ends an outage. A string is the workload.
    #[serde(deserialize_with = "word_or_map")]
    #[schemars(schema_with = "word_or_map_schema::<Workload>")]
    Restore(Workload),
    /// Runs a program with the trial's kubeconfig. Needs `--allow-exec`.
    Run(Run),
}

/// The steps that can be written as a word alone.
const BARE_WORDS: [&str; 5] = ["upgrade", "rollback", "test", "uninstall", "platform"];

/// Adds the bare words to the forms that the editor's schema accepts for a step.
fn allow_bare_words(schema: &mut Schema) {
    if let Some(Value::Array(forms)) = schema.get_mut("oneOf") {
        forms.push(json_schema!({"enum": BARE_WORDS}).into());
    }
}

impl Serialize for WrittenStep {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        WrittenStep::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for WrittenStep {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(StepVisitor)
    }
}

/// Reads a step from a bare word, or from a map with one key.
struct StepVisitor;

impl<'de> Visitor<'de> for StepVisitor {
    type Value = WrittenStep;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a step, such as `install: {chart: ./chart}` or `uninstall`")
    }

    fn visit_str<E: Error>(self, word: &str) -> Result<WrittenStep, E> {
        if ["patch", "wait", "assert", "drift", "run"].contains(&word) {
            return Err(Error::custom(format!("`{word}` needs keys; write `{word}: {{…}}`")));
        }
        let alone = serde::de::value::MapDeserializer::new([(word, ())].into_iter());
        WrittenStep::deserialize(MapAccessDeserializer::new(alone))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<WrittenStep, A::Error> {
        let step = WrittenStep::deserialize(MapAccessDeserializer::new(&mut map))?;
        only_key(map).map(|()| step)
    }
}

/// What one release is given: a chart and its values, a folder of manifests, or a whole repository.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Deliver {
    /// The step's name in reports. The default is its kind, numbered from the second on: `upgrade`, `upgrade-2`.
    pub name: Option<String>,
    /// Needed where the scenario has several releases.
    pub release: Option<String>,
    /// A chart reference, or `@VERSION` for another version of the previous one. The default is the previous chart.
    pub chart: Option<String>,
    /// In place of a chart: a folder of plain manifests, or one with a kustomization. Only the `argocd` engine delivers it.
    pub manifests: Option<PathBuf>,
    /// In place of a chart: a GitOps repository, whose own manifests say what is delivered. It needs `argocd` or `flux`.
    pub repository: Option<Repository>,
    /// Another copy of this chart, such as the git tag of a published version. If their files differ, that is a `version-mismatch`.
    pub same_as: Option<String>,
    /// The chart is a past release, or the repository is the base of a change. An error of this step is then only a warning.
    pub released: bool,
    /// Values files, merged in order. A step that gives no values in any form keeps the previous ones; one that gives any replaces them all.
    pub values_files: OneOrMany<PathBuf>,
    /// Values, merged over the files. `{}` clears the previous values.
    pub values: Option<Map<String, Value>>,
    /// `--set` expressions, applied over `values`.
    pub set: OneOrMany<String>,
    /// `--set-string` expressions, applied last.
    #[serde(skip_serializing_if = "<[String]>::is_empty")]
    pub set_string: OneOrMany<String>,
    /// Values that are read from Secrets just before this step. Later steps keep them for as long as they keep the other values.
    pub pin_values: Vec<PinValue>,
    /// Run the next steps even if this one fails.
    pub continue_on_failure: bool,
    /// Merged over the release's block, for this step only.
    pub helm: Option<HelmOptions>,
    /// Merged over the release's block, for this step only.
    pub argocd: Option<ArgoCdOptions>,
    /// Merged over the release's block, for this step only.
    pub flux: Option<FluxOptions>,
    /// Merged over the release's block, for this step only.
    pub terraform: Option<TerraformOptions>,
    /// Merged over the release's block, for this step only.
    #[serde(alias = "helm-operator")]
    pub helm_operator: Option<HelmOperatorOptions>,
}

impl Deliver {
    /// Whether the step gives values in any form, and so replaces the previous ones.
    pub fn gives_values(&self) -> bool {
        self.values.is_some() || !self.values_files.is_empty() || !self.set.is_empty() || !self.set_string.is_empty()
    }
}

/// A value that is set to what a Secret in the release's namespace holds. If there is no such key, it is not set.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PinValue {
    /// The chart's value, such as `auth.password`.
    pub value: FieldPath,
    /// The Secret's name.
    pub secret: String,
    /// The key in its `data`.
    pub key: String,
}

/// A step that needs only a release.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ReleaseStep {
    /// The step's name in reports.
    pub name: Option<String>,
    /// Needed where the scenario has several releases.
    pub release: Option<String>,
    /// Run the next steps even if this one fails.
    pub continue_on_failure: bool,
}

/// The moment at which Kubernetes, Helm or Argo CD gets another version, or another engine takes over.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Platform {
    /// The step's name in reports.
    pub name: Option<String>,
}

/// Objects to apply, as `kubectl apply` would.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Apply {
    /// The step's name in reports.
    pub name: Option<String>,
    /// A YAML or JSON file of objects.
    pub file: Option<PathBuf>,
    /// Objects written in place, applied after the file's.
    pub objects: Vec<Map<String, Value>>,
    /// The release whose namespace is the default. Needed where releases have different namespaces.
    pub release: Option<String>,
    /// The namespace for objects that name none.
    pub namespace: Option<String>,
    /// Apply on the server, taking conflicting fields over.
    pub server_side: bool,
    /// The field manager to write as.
    pub field_manager: Option<String>,
}

/// An edit. Give `merge` or `json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PatchStep {
    /// The step's name in reports.
    pub name: Option<String>,
    /// The objects to edit. At least one must exist.
    pub object: ObjectPattern,
    /// A JSON merge patch.
    pub merge: Option<Map<String, Value>>,
    /// JSON Patch operations.
    pub json: Option<Vec<Map<String, Value>>>,
    /// Such as `status` or `scale`.
    pub subresource: Option<String>,
    /// The field manager to write as.
    pub field_manager: Option<String>,
    /// It is no failure if there is no such object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_not_found: bool,
}

/// A deletion.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Delete {
    /// The step's name in reports.
    pub name: Option<String>,
    /// The objects to delete. At least one must exist.
    pub object: ObjectPattern,
    /// Only those with these labels, such as `app=web,tier!=cache`.
    pub selector: Option<String>,
    /// As kubectl's flag: `orphan` leaves what they own, such as a StatefulSet's pods.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cascade: Cascade,
    /// It is no failure if there is no such object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_not_found: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cascade {
    #[default]
    Background,
    Orphan,
}

/// A state to wait for. Unless `count` or `absent` says otherwise, at least one object must exist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "Wait", deny_unknown_fields)]
pub struct WaitStep {
    /// The step's name in reports.
    pub name: Option<String>,
    /// The objects to look at.
    pub object: ObjectPattern,
    /// None exists.
    #[serde(default)]
    pub absent: bool,
    /// Exactly this many exist.
    pub count: Option<usize>,
    /// In each, this status condition is `True`.
    pub condition: Option<String>,
    /// In each, these fields have these values. `null` means that the field is absent.
    #[serde(default)]
    pub fields: BTreeMap<FieldPath, Value>,
    /// The default is `30s`.
    pub timeout: Option<Span>,
}

/// A state that must hold. Unless `count` or `absent` says otherwise, at least one object must exist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Assert {
    /// The step's name in reports.
    pub name: Option<String>,
    /// The objects to look at.
    pub object: ObjectPattern,
    /// None exists.
    #[serde(default)]
    pub absent: bool,
    /// Exactly this many exist.
    pub count: Option<usize>,
    /// In each, this status condition is `True`.
    pub condition: Option<String>,
    /// In each, these fields have these values. `null` means that the field is absent.
    #[serde(default)]
    pub fields: BTreeMap<FieldPath, Value>,
    /// Assert it only under these engines.
    #[serde(default)]
    pub engine: OneOrMany<super::EngineKind>,
}

/// A manual change. Give `merge`, `json`, `nudge` or `delete`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DriftStep {
    /// The step's name in reports.
    pub name: Option<String>,
    /// Needed where the scenario has several releases.
    pub release: Option<String>,
    /// The objects to change. At least one must exist. Wildcards match only the release's own objects, without hooks.
    pub object: ObjectPattern,
    /// A JSON merge patch.
    pub merge: Option<Map<String, Value>>,
    /// JSON Patch operations.
    pub json: Option<Vec<Map<String, Value>>>,
    /// Change one field that the chart sets, of driftsim's choice: the replicas, a value, a label or an annotation.
    #[serde(default)]
    pub nudge: bool,
    /// Delete the objects.
    #[serde(default)]
    pub delete: bool,
}

/// A Deployment, StatefulSet or DaemonSet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Workload {
    /// The step's name in reports.
    pub name: Option<String>,
    /// Such as `Deployment/web`. It need not exist yet, but must by the end of the trial.
    pub workload: ObjectPattern,
}

/// A program to run in the scenario's folder. It gets `KUBECONFIG`, `PATH` and `env`, and no other variable of the user's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Run {
    /// The step's name in reports.
    pub name: Option<String>,
    /// The program and its arguments. No shell reads them.
    pub command: Vec<String>,
    /// More environment variables.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// The default is `60s`.
    pub timeout: Option<Span>,
}

/// The word of a step's short form. A step that is written without one has an empty word.
fn given(word: &str) -> Option<String> {
    (!word.is_empty()).then(|| word.into())
}

impl Shorthand for Deliver {
    const EXPECTING: &str = "a chart, or a map with `chart`";

    fn from_word(word: &str) -> Result<Self, String> {
        Ok(Self { chart: given(word), ..Self::default() })
    }
}

impl Shorthand for ReleaseStep {
    const EXPECTING: &str = "a release's name, or a map with `release`";

    fn from_word(word: &str) -> Result<Self, String> {
        Ok(Self { release: given(word), ..Self::default() })
    }
}

impl Shorthand for Platform {
    const EXPECTING: &str = "the step's name, or a map with `name`";

    fn from_word(word: &str) -> Result<Self, String> {
        Ok(Self { name: given(word) })
    }
}

impl Shorthand for Apply {
    const EXPECTING: &str = "a file, or a map with `file` or `objects`";

    fn from_word(word: &str) -> Result<Self, String> {
        Ok(Self { file: given(word).map(Into::into), ..Self::default() })
    }
}

impl Shorthand for Delete {
    const EXPECTING: &str = "Kind/name, or a map with `object`";

    fn from_word(word: &str) -> Result<Self, String> {
        Ok(Self {
            name: None,
            object: word.parse()?,
            selector: None,
            cascade: Cascade::default(),
            ignore_not_found: false,
        })
    }
}

impl Shorthand for Workload {
    const EXPECTING: &str = "Kind/name, or a map with `workload`";

    fn from_word(word: &str) -> Result<Self, String> {
        Ok(Self { name: None, workload: word.parse()? })
    }
}
