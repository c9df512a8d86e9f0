//! Runs the real `flux build kustomization`.

use std::{fs, path::Path, time::Duration};

use anyhow::Result;
use driftsim_core::{
    object::{Object, text},
    pods::STAND_IN_VALUE,
    yaml,
};
use driftsim_host::{
    clock::Wait,
    process::{Command, Network},
    sources::Sources,
};
use serde_json::{Value, json};

use crate::repository::{KUSTOMIZE_GROUP, digest, placed};

const LIMIT: Duration = Wait::FluxBuild.unscaled();
/// The name of the Kustomization that the program is asked for. Those inside it are named by their numbers.
const TOP: &str = "unit";

/// The flux program, at work in one copy of an artifact.
pub(super) struct FluxBuild<'a> {
    pub flux: &'a Path,
    pub network: &'a Network,
    pub sources: &'a Sources,
    /// The copy's folder. Nothing else may use it meanwhile.
    pub root: &'a Path,
}

impl FluxBuild<'_> {
    /// The objects or the error for each spec. If there are several specs, none may declare a Kustomization.
    pub fn build(&self, specs: &[&Value]) -> Result<Vec<Result<Vec<Object>, String>>> {
        if let [spec] = specs {
            return Ok(vec![self.alone(spec)?]);
        } else if let Some(all) = self.together(specs)? {
            return Ok(all.into_iter().map(Ok).collect());
        }
        // The program stops at the first failure, and does not say whose it is.
        let (first, second) = specs.split_at(specs.len() / 2);
        Ok([self.build(first)?, self.build(second)?].concat())
    }

    fn alone(&self, spec: &Value) -> Result<Result<Vec<Object>, String>> {
        let command =
            self.command(&self.sources.scratch()?, spec)?.flag("path", self.root.join(super::folder_of(spec)));
        let built = self.objects(&command)?.map(|objects| objects.into_iter().map(unowned).collect());
        Ok(built.map_err(|message| with_names_for_values(message, &spec["postBuild"]["substitute"])))
    }

    /// Builds all specs in one run, as the Kustomizations inside another. Returns `None` if any of them fails.
    fn together(&self, specs: &[&Value]) -> Result<Option<Vec<Vec<Object>>>> {
        let home = self.sources.scratch()?;
        let folder = self.sources.scratch()?;
        // The program builds any path for a Kustomization with this source, so no repository may be able to name it.
        let source = &digest(&home)[..20];
        let inside = specs.iter().enumerate().map(|(index, spec)| kustomization(&index.to_string(), spec, source));
        fs::write(folder.join("units.yaml"), String::from_iter(inside.map(|unit| format!("---\n{unit}\n"))))?;
        let command = self.command(&home, &json!({}))?.flag("path", &folder).arg("--recursive");
        let command = command.flag("local-sources", format!("GitRepository/flux-system/{source}=."));
        let Ok(objects) = self.objects(&command)? else { return Ok(None) };
        let mut all = vec![Vec::new(); specs.len()];
        for object in objects.into_iter().skip(specs.len()) {
            let owner = text(&object["metadata"]["labels"][format!("{KUSTOMIZE_GROUP}/name")]).parse::<usize>();
            let Some(own) = owner.ok().and_then(|index| all.get_mut(index)) else { return Ok(None) };
            own.push(unowned(object));
        }
        Ok(Some(all))
    }

    /// The command that builds a Kustomization with `spec`, without its `--path`.
    fn command(&self, home: &Path, spec: &Value) -> Result<Command> {
        fs::write(home.join("unit.json"), kustomization(TOP, spec, TOP).to_string())?;
        let command = Command::new(self.flux).args(["build", "kustomization", TOP, "--dry-run"]);
        let command = command.flag("kustomization-file", home.join("unit.json")).network(self.network);
        Ok(command.env("HOME", home).env("TMPDIR", home).dir(self.root))
    }

    /// Runs a command, and returns the objects that it prints or its error.
    fn objects(&self, command: &Command) -> Result<Result<Vec<Value>, String>> {
        let output = command.output(LIMIT)?;
        if !output.success() {
            let message = output.stderr.trim().trim_start_matches("✗ ");
            return Ok(Err(message.replace(&format!("{}/", self.root.display()), "")));
        }
        let documents = yaml::objects("the build", &output.stdout).map_err(|error| error.to_string());
        Ok(documents.map(|documents| documents.into_iter().map(|document| document.value).collect()))
    }
}

/// A Kustomization with `spec`, whose files come from the GitRepository named `source`.
fn kustomization(name: &str, spec: &Value, source: &str) -> Value {
    let mut spec = spec.clone();
    spec["interval"] = "1h".into();
    spec["prune"] = true.into();
    spec["sourceRef"] = json!({"kind": "GitRepository", "name": source});
    let metadata = json!({"name": name, "namespace": "flux-system"});
    json!({"apiVersion": format!("{KUSTOMIZE_GROUP}/v1"), "kind": "Kustomization", "metadata": metadata, "spec": spec})
}

/// Puts each variable's name in the place of its value. A failed build may quote a value, and nothing has shown by then
/// whether that is a secret.
fn with_names_for_values(message: String, variables: &Value) -> String {
    let all = variables.as_object().into_iter().flatten().map(|(name, value)| (name, text(value)));
    let mut long = Vec::from_iter(all.filter(|(_, value)| value.len() >= 6 && *value != STAND_IN_VALUE));
    long.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
    long.into_iter().fold(message, |message, (name, value)| message.replace(value, &format!("${{{name}}}")))
}

/// Removes the labels with which the flux program marks an object as that of the Kustomization it built.
fn unowned(mut object: Value) -> Object {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        let mut labels = metadata.remove("labels").and_then(|labels| labels.as_object().cloned()).unwrap_or_default();
        labels.retain(|label, _| {
            ![format!("{KUSTOMIZE_GROUP}/name"), format!("{KUSTOMIZE_GROUP}/namespace")].contains(label)
        });
        metadata.extend((!labels.is_empty()).then(|| ("labels".into(), labels.into())));
    }
    placed(object, None)
}
