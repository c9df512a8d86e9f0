//! From what `helmfile build` prints to what Helm is given for each release.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use driftsim_core::{
    InputError,
    chart_ref::ChartRef,
    object::{items, text},
    pods::STAND_IN_VALUE,
    scenario::engines::HelmOptions,
    values::Values,
};
use driftsim_host::sources::{Inputs, Tree, below};
use regex::{Captures, Regex};
use serde_json::{Value, json};

use crate::{flux::units::without_encryption, repository::digest};

/// The keys for which Helmfile generates a chart of its own, or starts a program on what Helm renders.
const GENERATING_KEYS: [&str; 7] =
    ["adopt", "dependencies", "forceNamespace", "jsonPatches", "postRenderer", "strategicMergePatches", "transformers"];
/// The keys that bear on what Helm does, and that a trial does not pass on.
const UNUSED_KEYS: [&str; 7] = [
    "createNamespace",
    "disableOpenAPIValidation",
    "env",
    "recreatePods",
    "skipSchemaValidation",
    "updateStrategy",
    "verify",
];

/// What tells a release from all others.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReleaseId {
    /// The kubeconfig's context, or nothing for the current one.
    pub context: String,
    pub namespace: String,
    pub name: String,
}

/// Where a release's chart is.
#[derive(Clone, Debug, PartialEq)]
pub enum HelmfileChart {
    /// A folder or an archive, from the repository's top folder.
    Own(PathBuf),
    Published(ChartRef),
}

/// One layer of a release's values.
#[derive(Clone, Debug, PartialEq)]
pub struct ValuesText {
    pub text: String,
    /// The file of the repository that has exactly this text, if one has.
    pub file: Option<PathBuf>,
}

/// One release of a helmfile.
#[derive(Clone, Debug)]
pub struct HelmfileRelease {
    pub id: ReleaseId,
    pub needs: Vec<ReleaseId>,
    /// Without this, Helmfile uninstalls the release.
    pub is_installed: bool,
    /// The chart, or why driftsim cannot deliver the release.
    pub chart: Result<HelmfileChart, String>,
    pub values: Vec<ValuesText>,
    /// The `--set` expressions.
    pub set: Vec<String>,
    pub flags: HelmOptions,
    /// The files that the release is known to read, from the repository's top folder.
    pub files: BTreeSet<PathBuf>,
    /// What Helmfile would do for the release and a trial does not, each with the text that says how.
    pub omissions: BTreeMap<&'static str, String>,
    /// A digest of the files of its own chart, and of what Helmfile would generate a chart from.
    sources: String,
}

impl fmt::Display for ReleaseId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Release/{}/{}", self.namespace, self.name)
    }
}

impl HelmfileRelease {
    /// Whether Helmfile would do the same for both.
    pub fn is_like(&self, other: &Self) -> bool {
        let merged = |release: &Self| layers(&release.values).map(|values| values.tree().clone());
        self.is_installed == other.is_installed
            && (!self.is_installed
                || (self.chart == other.chart
                    && self.sources == other.sources
                    && self.set == other.set
                    && self.flags == other.flags
                    && self.needs == other.needs
                    && self.omissions == other.omissions
                    && merged(self) == merged(other)))
    }
}

fn layers(texts: &[ValuesText]) -> Result<Values, InputError> {
    let mut values = Values::default();
    for ValuesText { text, file } in texts {
        values.push_text(&file.as_ref().map_or("values".into(), |file| file.display().to_string()), text)?;
    }
    Ok(values)
}

/// Puts a stand-in for each `ref+BACKEND://…`, by which Helmfile would look up a secret. Two look-ups get two stand-ins.
pub(super) fn without_lookups(text: &str) -> Cow<'_, str> {
    static LOOKUP: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(secret)?ref\+[a-z0-9]+://(\{\{.*?\}\}|[^\s"'+,}\]])*\+?"#).expect("the pattern is valid")
    });
    LOOKUP.replace_all(text, |found: &Captures| format!("{STAND_IN_VALUE}-{}", &digest(&&found[0])[..8]))
}

/// One file as `helmfile build` prints it.
pub(super) struct PrintedFile<'a> {
    pub tree: &'a Arc<Tree>,
    /// The file's path from the repository's top folder.
    pub path: &'a Path,
    /// The file with the names of its values files.
    pub listed: &'a Value,
    /// The file with their content in place of their names.
    pub embedded: &'a Value,
    /// The chart repositories of all files. Helm knows those that an earlier file has added.
    pub repositories: &'a [&'a Value],
}

impl PrintedFile<'_> {
    /// The releases whose `condition` holds.
    pub fn releases(&self) -> Result<Vec<HelmfileRelease>, InputError> {
        let is_enabled = |listed: &Value| {
            let pointer = listed["condition"].as_str().map(|condition| format!("/{}", condition.replace('.', "/")));
            pointer.is_none_or(|pointer| self.listed["renderedvalues"].pointer(&pointer) == Some(&json!(true)))
        };
        let all = items(&self.listed["releases"]);
        let disabled = Vec::from_iter(all.iter().filter(|listed| !is_enabled(listed)).map(|listed| self.id(listed)));
        let mut releases = Vec::new();
        for (listed, embedded) in
            all.iter().zip(items(&self.embedded["releases"])).filter(|(listed, _)| is_enabled(listed))
        {
            let mut release = self.release(listed, embedded)?;
            release.needs.retain(|need| !disabled.contains(need));
            releases.push(release);
        }
        Ok(releases)
    }

    fn id(&self, listed: &Value) -> ReleaseId {
        ReleaseId {
            context: text(self.setting(listed, "kubeContext")).into(),
            namespace: listed["namespace"].as_str().unwrap_or("default").into(),
            name: text(&listed["name"]).into(),
        }
    }

    fn release(&self, listed: &Value, embedded: &Value) -> Result<HelmfileRelease, InputError> {
        let id = self.id(listed);
        let chart = self.chart(listed);
        let generating = Vec::from_iter(GENERATING_KEYS.map(|key| self.setting(listed, key)));
        let named = generating.iter().flat_map(|setting| items(setting).iter().chain([*setting]));
        let patches = named.filter_map(Value::as_str);
        // Without a chart to compare, only its name tells that a release has changed.
        let naming = [&listed["chart"], &listed["version"], self.setting(listed, "postRendererArgs")];
        let naming = chart.is_err().then(|| (naming, self.repository(listed).map(|own| &own["url"])));
        let read = [text(&listed["chart"])]
            .into_iter()
            .filter(|name| !name.is_empty())
            .chain(patches)
            .filter_map(|name| self.file(name));
        let inputs = Vec::from_iter(read.map(|path| Inputs::despite_refusals(self.tree, &path)));
        let lists = ["values", "secrets"].into_iter().flat_map(|list| items(&listed[list]));
        let set_files = items(&listed["set"]).iter().filter_map(|entry| self.file(entry["file"].as_str()?));
        let mut files = BTreeSet::from_iter(lists.filter_map(|entry| self.values_file(listed, entry)).chain(set_files));
        files.extend(inputs.iter().flat_map(Inputs::files).map(PathBuf::from));
        Ok(HelmfileRelease {
            needs: items(&listed["needs"]).iter().map(|need| needed(text(need), &id)).collect(),
            id,
            is_installed: listed["installed"] != false,
            chart,
            values: self.values(listed, embedded)?,
            set: items(&listed["set"]).iter().filter_map(expression).collect(),
            flags: self.flags(listed),
            files,
            omissions: self.omissions(listed, embedded),
            sources: digest(&(naming, generating, Vec::from_iter(inputs.iter().map(Inputs::digest)))),
        })
    }

    /// A release's own setting, or else the file's default.
    fn setting<'v>(&'v self, release: &'v Value, key: &str) -> &'v Value {
        release.get(key).unwrap_or(&self.listed["helmDefaults"][key])
    }

    /// The file or folder of the repository that the helmfile calls `name`, if there is one.
    fn file(&self, name: &str) -> Option<PathBuf> {
        below(self.path.parent()?, Path::new(name)).filter(|path| self.tree.dir.join(path).exists())
    }

    fn values_file(&self, release: &Value, entry: &Value) -> Option<PathBuf> {
        self.file(&format!("{}{}", text(&release["valuesPathPrefix"]), entry.as_str()?))
    }

    fn repository(&self, release: &Value) -> Option<&Value> {
        let (prefix, _) = text(&release["chart"]).split_once('/')?;
        self.repositories.iter().copied().find(|repository| repository["name"] == prefix)
    }

    fn chart(&self, release: &Value) -> Result<HelmfileChart, String> {
        if let Some(key) = GENERATING_KEYS.iter().find(|key| !self.setting(release, key).is_null()) {
            return Err(format!("its `{key}` needs Helmfile's own handling of the chart, which no trial has"));
        }
        let name = text(&release["chart"]);
        if let Some(path) = self.file(name).filter(|_| !name.is_empty()) {
            let is_chart =
                self.tree.dir.join(&path).is_file() || self.tree.dir.join(&path).join("Chart.yaml").is_file();
            let refusal = || format!("{} is no chart, and only Helmfile can make one of it", path.display());
            return is_chart.then(|| HelmfileChart::Own(path.clone())).ok_or_else(refusal);
        }
        let version = release["version"].as_str().unwrap_or("*");
        let (prefix, chart) = name.split_once('/').unwrap_or_default();
        let reference = match self
            .repository(release)
            .map(|own| (text(&own["url"]).trim_end_matches('/'), own["oci"] == true))
        {
            Some((url, true)) => in_registry(&format!("oci://{}/{chart}", url.trim_start_matches("oci://")), version),
            Some((url, false)) => format!("{url}#{chart}@{version}"),
            None if prefix == "oci:" => in_registry(name, version),
            None => {
                return Err(
                    "its chart is neither in the repository, nor in a declared chart repository or a registry".into()
                );
            }
        };
        ChartRef::parse(&reference, Path::new(""), None)
            .map(HelmfileChart::Published)
            .map_err(|error| error.to_string())
    }

    /// The values in Helmfile's order: `values`, `secrets`, and then the entries that Helm takes as text.
    fn values(&self, listed: &Value, embedded: &Value) -> Result<Vec<ValuesText>, InputError> {
        let made = |values: &Value| ValuesText { text: without_lookups(&values.to_string()).into(), file: None };
        let names = items(&listed["values"]);
        let contents = items(&embedded["values"]);
        // A plain file is given to Helm as it is written. The two lists differ if Helmfile has skipped a missing file.
        let as_written = |index: usize| {
            let file = self.values_file(listed, names.get(index).filter(|_| names.len() == contents.len())?)?;
            let text = self.tree.text(&file).filter(|text| without_lookups(text) == *text)?;
            file.extension().is_none_or(|ending| ending != "gotmpl").then_some(ValuesText { text, file: Some(file) })
        };
        let given = contents.iter().enumerate().filter(|(_, values)| values.is_object());
        let mut all = Vec::from_iter(given.map(|(index, values)| as_written(index).unwrap_or_else(|| made(values))));
        let secrets = items(&embedded["secrets"]).iter().filter(|secrets| secrets.is_object());
        all.extend(secrets.map(|secrets| made(&without_encryption(secrets.clone()))));

        let mut values = layers(&all)?;
        let known = values.files().len();
        for entry in items(&listed["set"]).iter().filter(|entry| entry["value"].is_null()) {
            let Some(name) = entry["file"].as_str() else { continue };
            let lack = || InputError::new(format!("the repository lacks {name}, which `set` names"));
            let content = self.file(name).and_then(|file| self.tree.text(&file)).ok_or_else(lack)?;
            values.push_strings_as_file(&format!(
                "{}={}",
                escaped(&entry["name"]),
                escaped(&content.replace('\\', r"\\").into())
            ))?;
        }
        items(&listed["setString"])
            .iter()
            .filter_map(expression)
            .try_for_each(|entry| values.push_strings_as_file(&entry))?;
        all.extend(values.files()[known..].iter().map(|text| ValuesText { text: text.to_string(), file: None }));
        Ok(all)
    }

    /// The flags that `helmfile sync` gives to `helm upgrade --install`.
    fn flags(&self, release: &Value) -> HelmOptions {
        let switch = |key: &str| (self.setting(release, key) == true).then_some(true);
        HelmOptions {
            wait: switch("wait"),
            wait_for_jobs: switch("waitForJobs"),
            atomic: switch("atomic"),
            force: switch("force"),
            force_conflicts: switch("forceConflicts"),
            cleanup_on_fail: switch("cleanupOnFail"),
            take_ownership: switch("takeOwnership"),
            skip_crds: switch("skipCRDs"),
            reuse_values: switch("reuseValues"),
            reset_values: switch("reuseValues").is_none().then_some(true),
            ..HelmOptions::default()
        }
    }

    fn omissions(&self, listed: &Value, embedded: &Value) -> BTreeMap<&'static str, String> {
        let runs_in_a_sync = |hook: &&Value| items(&hook["events"]).iter().any(|event| event != "cleanup");
        let hooks = items(&listed["hooks"]).iter().chain(items(&self.listed["hooks"])).filter(runs_in_a_sync);
        let arguments = ["args", "syncArgs"].into_iter().flat_map(|key| items(&self.listed["helmDefaults"][key]));
        let secrets = items(&listed["secrets"]).iter().chain(items(&embedded["secrets"]));
        let usual = |key: &str| key == "createNamespace";
        let is_unusual = |key: &&&str| !self.setting(listed, key).is_null() && *self.setting(listed, key) != usual(key);
        let settings = UNUSED_KEYS.iter().filter(is_unusual).map(|key| digest(&(key, self.setting(listed, key))));
        let all = [
            ("other settings", settings.collect()),
            ("hooks", Vec::from_iter(hooks.map(Value::to_string))),
            ("further arguments for Helm", arguments.map(Value::to_string).collect()),
            ("real secrets", secrets.map(digest).collect()),
        ];
        all.into_iter().filter(|(_, texts)| !texts.is_empty()).map(|(what, texts)| (what, texts.concat())).collect()
    }
}

/// The reference for a chart in a registry, whose address may end in its tag or its digest.
fn in_registry(address: &str, version: &str) -> String {
    let (folder, last) = address.rsplit_once('/').unwrap_or_default();
    let (name, own) = last.split_once('@').or(last.split_once(':')).unwrap_or((last, version));
    format!("{folder}/{}@{own}", name.split(':').next().unwrap_or_default())
}

/// The release that `[[CONTEXT/]NAMESPACE/]NAME` names in the `needs` of `own`.
fn needed(entry: &str, own: &ReleaseId) -> ReleaseId {
    let mut parts = entry.rsplitn(3, '/');
    let mut next =
        |usual: &String| parts.next().filter(|part| !part.is_empty()).map_or_else(|| usual.clone(), String::from);
    ReleaseId { name: next(&own.name), namespace: next(&own.namespace), context: next(&own.context) }
}

/// The argument that Helmfile makes of an entry of `set` or `setString`, unless that names a file.
fn expression(entry: &Value) -> Option<String> {
    let list = || Some(format!("{{{}}}", Vec::from_iter(entry["values"].as_array()?.iter().map(escaped)).join(",")));
    let value = entry.get("value").map(escaped).or_else(list)?;
    Some(format!("{}={value}", escaped(&entry["name"])))
}

fn escaped(word: &Value) -> String {
    without_lookups(text(word)).replace('{', r"\{").replace('}', r"\}").replace(',', r"\,")
}

/// Puts each release after those that it needs, and says what is wrong with the `needs`, if anything is.
pub(super) fn in_order(declared: Vec<HelmfileRelease>) -> (Vec<HelmfileRelease>, Option<String>) {
    let mut waiting: Vec<HelmfileRelease> = Vec::new();
    for release in declared {
        let Some(first) = waiting.iter_mut().find(|own| own.id == release.id) else {
            waiting.push(release);
            continue;
        };
        first.sources = digest(&format!("{first:?}{release:?}"));
        first.chart = Err("two files declare it, and each sync delivers one over the other".into());
        first.files.extend(release.files);
    }
    let ids = BTreeSet::from_iter(waiting.iter().map(|release| release.id.clone()));
    let mut disorder = waiting.iter().find_map(|release| {
        let unknown = release.needs.iter().find(|need| !ids.contains(need))?;
        Some(format!("{} needs {unknown}, which is not declared", release.id))
    });
    let mut ordered = Vec::new();
    while let Some(first) = waiting.first() {
        let is_free = |release: &HelmfileRelease| waiting.iter().all(|other| !release.needs.contains(&other.id));
        let next = waiting.iter().position(is_free);
        if next.is_none() {
            disorder.get_or_insert(format!("the `needs` of {} lead in a circle", first.id));
        }
        ordered.push(waiting.remove(next.unwrap_or(0)));
    }
    (ordered, disorder)
}
