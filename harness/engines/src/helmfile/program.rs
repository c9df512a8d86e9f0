//! Asks the real Helmfile for the releases of one state of a repository.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use driftsim_core::{
    InputError,
    object::{items, text},
    yaml,
};
use driftsim_host::{
    clock::Wait,
    process::{Command, Network},
    programs::{Program, Programs},
    sources::{Sources, Tree, below},
};
use serde_json::Value;

use super::{
    discovery::helmfile_at,
    release::{HelmfileRelease, PrintedFile, in_order, without_lookups},
};

const LIMIT: Duration = Wait::BootstrapBuild.unscaled();
/// The line before each file in the output of `helmfile build`.
const SOURCE_LINE: &str = "---\n#  Source: ";

/// A helmfile in a private copy of its repository.
pub struct Helmfile {
    tree: Arc<Tree>,
    /// The helmfile's path from the repository's top folder.
    path: PathBuf,
    copy: PathBuf,
    command: Command,
}

/// What a helmfile comes to in one environment.
#[derive(Clone, Default)]
pub struct HelmfileState {
    /// The releases, each after those that it needs.
    pub releases: Vec<HelmfileRelease>,
    /// The helmfile and those that it includes, from the repository's top folder.
    pub files: BTreeSet<PathBuf>,
    /// The environments that those files declare.
    pub environments: BTreeSet<String>,
    /// Why `helmfile sync` would refuse the releases' `needs`.
    pub disorder: Option<String>,
}

impl Helmfile {
    /// The helmfile at `path`, if the tree has one there. It gets `variables` as its environment variables.
    pub fn at(
        path: &Path,
        tree: &Arc<Tree>,
        variables: &BTreeMap<String, String>,
        programs: &Programs,
        sources: &Sources,
    ) -> Result<Option<Self>> {
        let Some(path) = helmfile_at(tree, path) else { return Ok(None) };
        let copy = sources.scratch()?;
        tree.copy_to(&copy)?;
        let home = sources.scratch()?;
        fs::write(home.join("helm"), include_str!("helm"))?;
        fs::set_permissions(home.join("helm"), fs::Permissions::from_mode(0o700))?;
        let command = Command::new(programs.get(Program::Helmfile, None)?.path);
        let command = variables.iter().fold(command, |command, (name, value)| command.env(name, value));
        let command = command
            .args(["build", "--sequential-helmfiles", "--allow-no-matching-release", "--no-color"])
            .flag("file", copy.join(&path))
            .flag("helm-binary", home.join("helm"))
            .flag("kustomize-binary", programs.get(Program::Kustomize, None)?.path)
            .env("REAL_HELM", programs.get(Program::Helm, None)?.path)
            .env("HELMFILE_UPGRADE_NOTICE_DISABLED", "1")
            .env("HOME", &home)
            .env("TMPDIR", &home)
            .network(&Network::closed())
            .dir(copy.join(&path).parent().unwrap_or(&copy));
        Ok(Some(Self { tree: tree.clone(), path, copy, command }))
    }

    /// The releases in an environment.
    pub fn state(&self, environment: &str) -> Result<HelmfileState> {
        let command = self.command.clone().flag("environment", environment);
        // Only the first output names the values files, and only the second has what their templates give.
        let listed = self.print(&command)?;
        listed.iter().try_for_each(|(file, state)| self.spare_secrets(file, state))?;
        let embedded = self.print(&command.arg("--embed-values"))?;
        let repositories = Vec::from_iter(listed.iter().flat_map(|(_, state)| items(&state["repositories"])));
        let mut all = HelmfileState::default();
        for ((path, listed), (_, embedded)) in listed.iter().zip(&embedded) {
            let file = PrintedFile { tree: &self.tree, path, listed, embedded, repositories: &repositories };
            all.releases.extend(file.releases().map_err(|error| error.nested().in_file(path.display()))?);
            all.files.insert(path.clone());
            all.environments
                .extend(listed["environments"].as_object().into_iter().flatten().map(|(name, _)| name.clone()));
        }
        let (releases, disorder) = in_order(all.releases);
        Ok(HelmfileState { releases, disorder, ..all })
    }

    /// Runs `helmfile build`. Returns the path and the content of each file that it prints.
    fn print(&self, command: &Command) -> Result<Vec<(PathBuf, Value)>> {
        let output = command.output(LIMIT)?;
        if !output.success() {
            let said = output.stderr.trim().replace(&format!("{}/", self.copy.display()), "");
            let error = InputError::new(format!("it does not build: {said}")).in_file(self.path.display());
            let help = "`--var NAME=VALUE` sets a variable, and `bootstraps: {PATH: {environments: [NAME]}}` in \
                        driftsim.yaml chooses the environments; Helmfile gets no network, no login and no key";
            return Err(error.help(help).into());
        }
        let mut files = Vec::new();
        for printed in format!("\n{}", output.stdout).split(&format!("\n{SOURCE_LINE}")).skip(1) {
            let (source, content) = printed.split_once('\n').unwrap_or((printed, ""));
            for document in yaml::documents("the output of `helmfile build`", content)? {
                // For a file in a folder of several, Helmfile prints the source with its working folder twice.
                let names = [text(&document.value["filepath"]), source];
                let inside = names.map(|name| Path::new(name).strip_prefix(&self.copy).map(PathBuf::from));
                let stray =
                    || InputError::new("it includes a file from outside the repository").in_file(self.path.display());
                let path =
                    inside.into_iter().flatten().find(|path| self.copy.join(path).is_file()).ok_or_else(stray)?;
                files.push((below(Path::new(""), &path).ok_or_else(stray)?, document.value));
            }
        }
        Ok(files)
    }

    /// Edits the copy so that Helmfile looks up no secret and misses none. Files of secrets are often kept elsewhere.
    fn spare_secrets(&self, file: &Path, state: &Value) -> Result<()> {
        for release in items(&state["releases"]) {
            let paths = |list: &str| {
                let names = items(&release[list]).iter().filter_map(Value::as_str);
                let names = names.map(|name| format!("{}{name}", text(&release["valuesPathPrefix"])));
                Vec::from_iter(names.filter_map(|name| below(file.parent()?, Path::new(&name))))
            };
            for path in paths("values") {
                self.tree
                    .text(&path)
                    .map_or(Ok(()), |text| fs::write(self.copy.join(&path), &*without_lookups(&text)))?;
            }
            for path in paths("secrets").into_iter().map(|path| self.copy.join(path)).filter(|path| !path.exists()) {
                path.parent().map_or(Ok(()), fs::create_dir_all)?;
                fs::write(path, "{}")?;
            }
        }
        Ok(())
    }
}
