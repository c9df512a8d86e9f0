//! chart-testing's config file, with the meaning that `ct install` gives it.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use driftsim_core::{
    InputError,
    config::ConfigFile,
    object::{items, text},
    plan::{check_namespace, check_release_name},
    values, yaml,
};
use serde_json::{Map, Value, json};

use crate::workflows::config::{ConfigLayer, ConfigPlace, shown};

/// The names that ct looks for, in its order.
const NAMES: [&str; 3] = ["ct.json", "ct.yaml", "ct.yml"];

/// The keys about linting and about ct's own output. `upgrade` is among them because the gate always upgrades.
const IGNORED: [&str; 13] = [
    "additional-commands",
    "chart-yaml-schema",
    "check-version-increment",
    "debug",
    "github-groups",
    "helm-lint-extra-args",
    "lint-conf",
    "print-config",
    "print-logs",
    "upgrade",
    "validate-chart-schema",
    "validate-maintainers",
    "validate-yaml",
];

/// The settings of chart-testing that the gate honours. The paths in them are absolute.
#[derive(Debug, Default)]
pub(super) struct ChartTesting {
    pub file: Option<PathBuf>,
    /// The folders that hold charts. `None` without a file or a variable for them.
    pub chart_dirs: Option<Vec<PathBuf>>,
    pub charts: Vec<PathBuf>,
    pub all: bool,
    pub excluded: Vec<String>,
    pub exclude_deprecated: bool,
    pub use_helmignore: bool,
    pub remote: Option<String>,
    pub target_branch: Option<String>,
    pub since: Option<String>,
    /// The addresses of chart repositories by their names.
    pub repositories: BTreeMap<String, String>,
    /// What the file says of the release, as driftsim.yaml would.
    pub settings: Option<ConfigLayer>,
    /// A sentence that names the keys that are not honoured.
    pub remark: Option<String>,
}

/// The keys of ct's file that have not been read yet. As in ct, a variable such as `CT_TARGET_BRANCH` wins over the
/// file.
struct RemainingKeys {
    left: Map<String, Value>,
    place: ConfigPlace,
}

impl ChartTesting {
    /// Reads the `given` file, or else the one that ct would use. `root` is the repository's top folder.
    pub fn find(given: Option<&Path>, root: &Path) -> Result<Self, InputError> {
        let here = env::current_dir().ok().filter(|here| here.starts_with(root));
        let here = here.filter(|here| file_in(here).or(file_in(&here.join(".ct"))).is_some()).unwrap_or(root.into());
        let file = given.map(Into::into).or_else(|| search(&here, root)).map(|file| shown(&file));
        let source = file.as_deref().map(yaml::read_text).transpose()?.unwrap_or_default();
        let name = file.clone().unwrap_or("the variables for chart-testing".into());
        let read: Option<Map<String, Value>> =
            yaml::parse(&name.display().to_string(), &source).map_err(|error| error.quoting(&source))?;
        let left = read.into_iter().flatten().map(|(key, value)| (key.to_lowercase(), value)).collect();
        let own =
            Self::read(RemainingKeys { left, place: ConfigPlace::new(&name, &source) }, file.is_some(), &here, &name)?;
        Ok(Self { file: file.map(|file| std::path::absolute(&file).unwrap_or(file)), ..own })
    }

    /// Takes out the keys that the gate knows. Paths start from `here`, and `name` names the file in the remark.
    fn read(mut keys: RemainingKeys, has_file: bool, here: &Path, name: &Path) -> Result<Self, InputError> {
        let folders = |paths: Vec<String>| -> Vec<PathBuf> {
            paths.iter().map(|path| here.join(path)).map(|path| path.canonicalize().unwrap_or(path)).collect()
        };
        let chart_dirs = Some(keys.list("chart-dirs")?).filter(|dirs| !dirs.is_empty());
        let mut settings = ConfigFile {
            release: keys.name("release-name", check_release_name)?,
            namespace: keys.name("namespace", check_namespace)?,
            skip_missing_values: keys.switch("skip-missing-values")?.or(has_file.then_some(false)),
            ..ConfigFile::default()
        };
        let arguments = keys.word("helm-extra-set-args")?.unwrap_or_default();
        let mut unheeded = set_arguments(&arguments, here, &mut settings)
            .map_err(|error| keys.place.below("helm-extra-set-args").of(error))?;
        let mut repositories = BTreeMap::new();
        for entry in keys.list("chart-repos")? {
            let refuse =
                || keys.place.below("chart-repos").of(InputError::new("write each repository as NAME=ADDRESS"));
            let (name, address) = entry.split_once('=').ok_or_else(refuse)?;
            repositories.insert(name.into(), address.into());
        }
        let mut own = Self {
            file: None,
            chart_dirs: chart_dirs.or(has_file.then(|| vec!["charts".into()])).map(folders),
            charts: folders(keys.list("charts")?),
            all: keys.switch("all")? == Some(true),
            excluded: keys.list("excluded-charts")?,
            exclude_deprecated: keys.switch("exclude-deprecated")? == Some(true),
            use_helmignore: keys.switch("use-helmignore")? == Some(true),
            remote: keys.word("remote")?,
            target_branch: keys.word("target-branch")?,
            since: keys.word("since")?,
            repositories,
            settings: Some(ConfigLayer::new(settings, keys.place)),
            remark: None,
        };
        unheeded.extend(keys.left.keys().filter(|key| !IGNORED.contains(&key.as_str())).map(|key| format!("`{key}`")));
        own.remark =
            (!unheeded.is_empty()).then(|| format!("Not honoured in {}: {}.", name.display(), unheeded.join(", ")));
        Ok(own)
    }
}

impl RemainingKeys {
    /// Removes a key, and returns its variable or else its value.
    fn take(&mut self, key: &str) -> Value {
        let variable =
            env::var(format!("CT_{}", key.to_uppercase().replace('-', "_"))).ok().filter(|value| !value.is_empty());
        let written = self.left.remove(key);
        variable.map(Value::from).or(written).unwrap_or_default()
    }

    /// Takes a key that holds text. Empty text counts as none.
    fn word(&mut self, key: &str) -> Result<Option<String>, InputError> {
        let value = self.take(key);
        self.scalar(key, &value).map(|word| Some(word).filter(|word| !word.is_empty()))
    }

    /// Takes a key that holds a name, which must pass `check`.
    fn name(&mut self, key: &str, check: fn(&str) -> Result<(), InputError>) -> Result<Option<String>, InputError> {
        let name = self.word(key)?;
        name.as_deref().map_or(Ok(()), check).map_err(|error| self.place.below(key).of(error)).map(|()| name)
    }

    /// Takes a key that holds a list. One word may hold several items, split by commas.
    fn list(&mut self, key: &str) -> Result<Vec<String>, InputError> {
        match self.take(key) {
            Value::Array(list) => list.iter().map(|item| self.scalar(key, item)).collect(),
            word => Ok(self.scalar(key, &word)?.split_terminator(',').map(Into::into).collect()),
        }
    }

    /// Takes a key that holds `true` or `false`.
    fn switch(&mut self, key: &str) -> Result<Option<bool>, InputError> {
        match self.word(key)?.map(|word| word.to_lowercase()).as_deref() {
            None => Ok(None),
            Some("true" | "t" | "1") => Ok(Some(true)),
            Some("false" | "f" | "0") => Ok(Some(false)),
            Some(_) => Err(self.place.below(key).of(InputError::new(format!("`{key}` is `true` or `false`")))),
        }
    }

    fn scalar(&self, key: &str, value: &Value) -> Result<String, InputError> {
        match value {
            Value::Array(_) | Value::Object(_) => {
                Err(self.place.below(key).of(InputError::new(format!("`{key}` takes text here, not a list or a map"))))
            }
            Value::Null | Value::String(_) => Ok(text(value).into()),
            other => Ok(other.to_string()),
        }
    }
}

/// Reads Helm's flags for values into `settings`, and returns the names of any others. ct splits them at every space.
fn set_arguments(arguments: &str, here: &Path, settings: &mut ConfigFile) -> Result<Vec<String>, InputError> {
    let mut words = arguments.split_whitespace().peekable();
    let mut tree = json!({});
    let mut others = Vec::new();
    while let Some(word) = words.next() {
        let (flag, value) = match word.split_once('=') {
            Some((flag, value)) => (flag, value),
            None => (word, words.next_if(|next| !next.starts_with('-')).unwrap_or_default()),
        };
        match flag {
            "--set" => values::set(&mut json!({}), value, false).map(|()| settings.set.0.push(value.into()))?,
            "--set-string" => values::set(&mut tree, value, true)?,
            "--values" | "-f" => settings.values_files.0.extend(value.split(',').map(|file| here.join(file))),
            _ if flag.starts_with('-') => others.push(format!("`{flag}` in `helm-extra-set-args`")),
            _ => {
                return Err(
                    InputError::new("a word in it is no flag").help("ct splits it at every space, also in quotes")
                );
            }
        }
    }
    settings.values = tree.as_object().filter(|map| !map.is_empty()).cloned();
    Ok(others)
}

/// Looks for ct's file in ct's own places, of which the repository's come first, and where a workflow hands one to ct.
fn search(here: &Path, root: &Path) -> Option<PathBuf> {
    if let Some(dir) = env::var_os("CT_CONFIG_DIR") {
        return file_in(&here.join(dir));
    }
    let home = env::home_dir().map(|home| home.join(".ct"));
    let mut machine = home.into_iter().chain(["/usr/local/etc/ct".into(), "/etc/ct".into()]);
    (file_in(here).or_else(|| file_in(&here.join(".ct"))))
        .or_else(|| named_by_a_workflow(root))
        .or_else(|| machine.find_map(|dir| file_in(&dir)))
}

fn file_in(dir: &Path) -> Option<PathBuf> {
    NAMES.iter().map(|name| dir.join(name)).find(|file| file.is_file())
}

/// The `--config` of a ct command in a GitHub workflow. One that installs wins over one that lints.
fn named_by_a_workflow(root: &Path) -> Option<PathBuf> {
    const COMMANDS: [&str; 4] = ["install", "lint-and-install", "list-changed", "lint"];
    let mut found = Vec::new();
    for entry in fs::read_dir(root.join(".github/workflows")).ok()?.flatten() {
        let read = yaml::read_text(&entry.path()).and_then(|text| yaml::documents("", &text)).unwrap_or_default();
        let jobs = read.iter().filter_map(|document| document.value["jobs"].as_object()).flat_map(Map::values);
        for script in jobs.flat_map(|job| items(&job["steps"])).map(|step| text(&step["run"]).replace("\\\n", " ")) {
            found.extend(script.lines().filter_map(|line| {
                let words: Vec<&str> =
                    line.split([' ', '\t', '=', '(', ')', '"', '\'']).filter(|word| !word.is_empty()).collect();
                let after = |word| words.iter().skip_while(|own| **own != "ct").skip_while(|own| **own != word).nth(1);
                let rank = COMMANDS.iter().position(|command| Some(command) == after("ct"))?;
                let file = root.join(after("--config")?).canonicalize().ok()?;
                file.starts_with(root).then_some((rank, file))
            }));
        }
    }
    found.into_iter().min().map(|(_, file)| file)
}
