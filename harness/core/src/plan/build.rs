//! Turns a scenario as written into a plan, and refuses what cannot work.

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

use serde_json::{Map, Value, json};

use super::{
    Action, Applied, Condition, Edit, Plan, PlannedStep, Selection, Source,
    clusters::check_clusters,
    mistake::{below, mistake},
    release::ReleaseTracker,
    repository,
};
use crate::{
    InputError,
    copy::ClusterCopy,
    object::{FieldPath, ObjectPattern},
    recording::{StepKind, StepRole},
    scenario::{Apply, Cascade, EngineKind, ScenarioFile, WrittenStep, engines::Mistake},
    yaml,
};

const DEFAULT_WAIT: Duration = Duration::from_secs(30);

impl Plan {
    /// Reads the files that the scenario names and refuses what cannot work.
    pub fn new(file: ScenarioFile) -> Result<Self, InputError> {
        let snapshot = file.scenario.snapshot.as_ref().map(|path| ClusterCopy::read(&file.dir.join(path)));
        let copy = snapshot.transpose().map_err(|error| file.place("snapshot", error))?;
        Self::built(file, &BTreeMap::new(), copy.map(Arc::new))
    }

    /// As [`Self::new`], for a scenario that a command has built. `roles` are by the step's index, and `copy` takes
    /// the place of the scenario's snapshot.
    pub fn built(
        file: ScenarioFile,
        roles: &BTreeMap<usize, StepRole>,
        copy: Option<Arc<ClusterCopy>>,
    ) -> Result<Self, InputError> {
        let dir = std::path::absolute(file.dir.join(".")).map_err(|error| InputError::new(error.to_string()))?;
        let mut plan = Self {
            file: file.clone(),
            dir,
            namespaces: BTreeMap::new(),
            steps: Vec::new(),
            charts: BTreeMap::new(),
            manifests: BTreeMap::new(),
            executes: None,
            remarks: Vec::new(),
            copy,
            context: Default::default(),
        };
        plan.fill(&file, roles)
            .and_then(|()| plan.check_accepted())
            .map_err(|(path, error)| file.place(&path, error))?;
        plan.check_moves(&plan.combinations(&Selection::default())?).map_err(|error| file.place("matrix", error))?;
        Ok(plan)
    }

    /// Adds the scenario's releases and steps to an empty plan.
    fn fill(&mut self, file: &ScenarioFile, roles: &BTreeMap<usize, StepRole>) -> Result<(), Mistake> {
        let scenario = &file.scenario;
        let copy = self.copy.clone();
        let mut builder = ActionBuilder { dir: &file.dir, trackers: Vec::new() };
        for (name, block) in &scenario.releases {
            let tracker =
                ReleaseTracker::new(name, block, copy.as_ref()).map_err(below(&format!("releases.{name}")))?;
            self.namespaces.insert(name.clone(), tracker.namespace.into());
            builder.trackers.push(tracker);
        }
        for (index, controller) in scenario.controllers.iter().enumerate() {
            let path = format!("controllers.{index}");
            controller.check(&file.dir).map_err(below(&path))?;
            if controller.executes() {
                self.executes.get_or_insert(path);
            }
        }
        check_clusters(scenario)?;
        if let Some(name) = scenario.companions.keys().next() {
            self.executes.get_or_insert(format!("companions.{name}"));
        }
        for (index, step) in scenario.steps.iter().enumerate() {
            let (word, kind, given) = head(step);
            let path = format!("steps.{index}.{word}");
            let name = self.step_name(word, kind, given).map_err(below(&path))?;
            let (action, continue_on_failure) = builder.action(step, kind, &name).map_err(below(&path))?;
            if kind == StepKind::Platform && self.moves_platform() {
                return Err(mistake(&path, "the platform has moved already", "keep one `platform` step"));
            }
            let mut executes = kind == StepKind::Run;
            if let Action::Deliver(delivery) = &action {
                executes = delivery.unit.settings.helm.post_renderer.is_some();
                self.note_source(&delivery.source, &path);
            }
            if executes {
                self.executes.get_or_insert(path);
            }
            let role = roles.get(&index).copied().unwrap_or_default();
            self.steps.push(PlannedStep { name, kind, role, action, engine: None, continue_on_failure });
        }
        repository::arrange(&mut self.steps, &scenario.steps, |step| head(step).0)?;
        self.remarks = builder.trackers.into_iter().flat_map(|tracker| tracker.remarks).collect();
        let unused = self.namespaces.keys().find(|name| self.deliveries().all(|delivery| delivery.unit.name != **name));
        match unused {
            Some(name) => Err(mistake(
                &format!("releases.{name}"),
                format!("no step installs release `{name}`"),
                "add an `install` step",
            )),
            None if self.namespaces.is_empty() => {
                Err(mistake("releases", "the scenario has no release", "add one, and an `install` step"))
            }
            None => Ok(()),
        }
    }

    /// Remembers where the scenario first mentions each chart or folder of a source.
    fn note_source(&mut self, source: &Source, path: &str) {
        match source {
            Source::Chart(source) => {
                for chart in std::iter::once(&source.chart)
                    .chain(source.other_charts.values())
                    .filter(|chart| chart.release().is_none())
                {
                    self.charts.entry(chart.clone()).or_insert_with(|| format!("{path}.chart"));
                }
            }
            Source::Manifests(dir) => {
                self.manifests.entry(dir.clone()).or_insert_with(|| format!("{path}.manifests"));
            }
            Source::Repository(_) => {}
        }
    }

    /// The name that a step is `given`, or else its `word`, numbered from the second of its kind on.
    fn step_name(&self, word: &str, kind: StepKind, given: &Option<String>) -> Result<String, Mistake> {
        let taken = |name: &String| self.steps.iter().any(|step| step.name == *name);
        match given {
            Some(name) if taken(name) => Err(mistake("name", format!("two steps are named `{name}`"), "rename one")),
            Some(name) => Ok(name.clone()),
            None => {
                let number = self.steps.iter().filter(|step| step.kind == kind).count() + 1;
                let names = (number..).map(|number| if number == 1 { word.into() } else { format!("{word}-{number}") });
                Ok(names.into_iter().find(|name| !taken(name)).unwrap_or_default())
            }
        }
    }

    /// Refuses an `expect` or `allow` entry that can never apply, since the scenario would pass without testing what it says.
    fn check_accepted(&self) -> Result<(), Mistake> {
        let scenario = &self.file.scenario;
        let expected = scenario
            .expect
            .iter()
            .enumerate()
            .map(|(i, entry)| (format!("expect.{i}"), &entry.step, &entry.engine, &entry.helm));
        let allowed = scenario
            .allow
            .iter()
            .enumerate()
            .map(|(i, entry)| (format!("allow.{i}"), &entry.step, &entry.engine, &entry.helm));
        for (path, step, engines, helm) in expected.chain(allowed) {
            let names = || self.steps.iter().map(|step| step.name.as_str());
            if let Some(step) = step.as_deref().filter(|step| !names().any(|name| name == *step)) {
                return Err((format!("{path}.step"), InputError::unknown("step", step, names())));
            }
            if let Some(major) = helm.as_deref().filter(|major| !["3", "4"].contains(major)) {
                return Err((format!("{path}.helm"), InputError::unknown("major version of Helm", major, ["3", "4"])));
            }
            let matrix = &scenario.matrix.engine;
            let mut named = engines.iter().chain(helm.as_ref().map(|_| &EngineKind::Helm));
            if let Some(engine) = named.find(|engine| !matrix.is_empty() && !matrix.iter().any(|own| own.has(**engine)))
            {
                let message = format!("the matrix never runs `{engine}`");
                return Err(mistake(&format!("{path}.engine"), message, "add it to `matrix.engine`"));
            }
        }
        match scenario.allow.iter().position(|entry| entry.reason.trim().is_empty()) {
            Some(index) => Err(mistake(
                &format!("allow.{index}.reason"),
                "the reason is empty",
                "say why the finding is acceptable",
            )),
            None => Ok(()),
        }
    }
}

/// The key with which a step is written, its kind, and the name that it is given.
fn head(step: &WrittenStep) -> (&'static str, StepKind, &Option<String>) {
    match step {
        WrittenStep::Install(step) => ("install", StepKind::Install, &step.name),
        WrittenStep::Upgrade(step) => ("upgrade", StepKind::Upgrade, &step.name),
        WrittenStep::Interrupt(step) => ("interrupt", StepKind::Interrupt, &step.name),
        WrittenStep::Rollback(step) => ("rollback", StepKind::Rollback, &step.name),
        WrittenStep::Uninstall(step) => ("uninstall", StepKind::Uninstall, &step.name),
        WrittenStep::Test(step) => ("test", StepKind::Test, &step.name),
        WrittenStep::Platform(step) => ("platform", StepKind::Platform, &step.name),
        WrittenStep::Apply(step) => ("apply", StepKind::Apply, &step.name),
        WrittenStep::Patch(step) => ("patch", StepKind::Patch, &step.name),
        WrittenStep::Delete(step) => ("delete", StepKind::Delete, &step.name),
        WrittenStep::Wait(step) => ("wait", StepKind::Wait, &step.name),
        WrittenStep::Assert(step) => ("assert", StepKind::Assert, &step.name),
        WrittenStep::Drift(step) => ("drift", StepKind::Drift, &step.name),
        WrittenStep::Outage(step) => ("outage", StepKind::Outage, &step.name),
        WrittenStep::Restore(step) => ("restore", StepKind::Restore, &step.name),
        WrittenStep::Run(step) => ("run", StepKind::Run, &step.name),
    }
}

/// Turns written steps into actions, one after the other.
struct ActionBuilder<'a> {
    /// The folder from which the scenario's paths start.
    dir: &'a Path,
    trackers: Vec<ReleaseTracker<'a>>,
}

impl<'a> ActionBuilder<'a> {
    /// The action, and whether the trial goes on if it fails.
    fn action(&mut self, step: &WrittenStep, kind: StepKind, name: &str) -> Result<(Action, bool), Mistake> {
        let dir = self.dir;
        Ok(match step {
            WrittenStep::Install(step) | WrittenStep::Upgrade(step) | WrittenStep::Interrupt(step) => {
                let delivery = self.tracker(&step.release)?.deliver(kind, name, step, dir)?;
                (Action::Deliver(delivery.into()), step.continue_on_failure)
            }
            WrittenStep::Rollback(step) => {
                (Action::Deliver(self.tracker(&step.release)?.roll_back(name)?.into()), step.continue_on_failure)
            }
            WrittenStep::Uninstall(step) => {
                (Action::Uninstall(self.tracker(&step.release)?.uninstall()?.into()), step.continue_on_failure)
            }
            WrittenStep::Test(step) => {
                (Action::Test(self.tracker(&step.release)?.current()?.unit.clone().into()), step.continue_on_failure)
            }
            WrittenStep::Platform(_) => (Action::Platform, false),
            WrittenStep::Apply(step) => (Action::Apply(self.applied(step)?), false),
            WrittenStep::Patch(step) => {
                let edit = edit(&step.merge, &step.json, false, "`merge` and `json`")?;
                let subresource = step.subresource.clone();
                let manager = step.field_manager.clone();
                let object = step.object.clone();
                let ignore_not_found = step.ignore_not_found;
                (Action::Edit { object, selector: None, edit, subresource, manager, ignore_not_found }, false)
            }
            WrittenStep::Delete(step) => (
                Action::Edit {
                    object: step.object.clone(),
                    selector: step.selector.as_deref().map(selector).transpose()?,
                    edit: Edit::Delete(step.cascade),
                    subresource: None,
                    manager: None,
                    ignore_not_found: step.ignore_not_found,
                },
                false,
            ),
            WrittenStep::Wait(step) => {
                let condition = condition(&step.object, step.absent, step.count, &step.condition, &step.fields)?;
                (
                    Action::Expect {
                        condition,
                        within: step.timeout.map_or(DEFAULT_WAIT, |span| span.0),
                        engines: Vec::new(),
                    },
                    false,
                )
            }
            WrittenStep::Assert(step) => {
                let condition = condition(&step.object, step.absent, step.count, &step.condition, &step.fields)?;
                (Action::Expect { condition, within: Duration::ZERO, engines: step.engine.to_vec() }, true)
            }
            WrittenStep::Drift(step) => {
                let unit = self.tracker(&step.release)?.current()?.unit.clone().into();
                let edit = match (step.nudge, step.merge.is_some() || step.json.is_some() || step.delete) {
                    (true, false) => None,
                    (true, true) => {
                        return Err(mistake("nudge", "`nudge` chooses the edit itself", "remove the other edit"));
                    }
                    (false, _) => {
                        Some(edit(&step.merge, &step.json, step.delete, "`merge`, `json`, `nudge` and `delete`")?)
                    }
                };
                (Action::Drift { unit, object: step.object.clone(), edit }, false)
            }
            WrittenStep::Outage(step) | WrittenStep::Restore(step) => {
                (Action::Outage { workload: step.workload.clone(), down: kind == StepKind::Outage }, false)
            }
            WrittenStep::Run(step) if step.command.is_empty() => {
                return Err(mistake("command", "the command is empty", "list the program and its arguments"));
            }
            WrittenStep::Run(step) => (Action::Run(step.clone()), false),
        })
    }

    /// The release that a step names. A step need not name the only one.
    fn tracker(&mut self, name: &Option<String>) -> Result<&mut ReleaseTracker<'a>, Mistake> {
        let names: Vec<&str> = self.trackers.iter().map(|tracker| tracker.name).collect();
        let index = match name {
            Some(name) => (names.iter().position(|known| known == name))
                .ok_or_else(|| ("release".to_string(), InputError::unknown("release", name, names.iter().copied())))?,
            None if names.len() == 1 => 0,
            None if names.is_empty() => {
                return Err(mistake("", "the scenario has no release", "name one under `releases`"));
            }
            None => {
                return Err(mistake(
                    "",
                    "this step does not say which release it is for",
                    &format!("add `release`: one of {}", names.join(", ")),
                ));
            }
        };
        Ok(&mut self.trackers[index])
    }

    /// Reads the objects of an `apply` step, from its file and then from the step itself.
    fn applied(&mut self, step: &Apply) -> Result<Applied, Mistake> {
        let mut objects = Vec::new();
        let unnamed = |object: &Value| !object["metadata"]["name"].is_string();
        if let Some(file) = &step.file {
            let path = self.dir.join(file);
            let name = path.display().to_string();
            let documents = yaml::read_text(&path).and_then(|text| yaml::objects(&name, &text));
            for document in documents.map_err(|error| ("file".to_string(), error))? {
                if unnamed(&document.value) {
                    return Err((
                        "file".into(),
                        InputError::new("this object has no `metadata.name`").at(name, document.line, 1),
                    ));
                }
                objects.push(document.value);
            }
        }
        for (index, object) in step.objects.iter().cloned().map(Value::from).enumerate() {
            if unnamed(&object) || !object["apiVersion"].is_string() || !object["kind"].is_string() {
                return Err(mistake(
                    &format!("objects.{index}"),
                    "this object is incomplete",
                    "give `apiVersion`, `kind` and `metadata.name`",
                ));
            }
            objects.push(object);
        }
        if objects.is_empty() {
            let error =
                InputError::new("there is no object to apply").help("give a file that holds objects, or `objects`");
            return Err(("file".into(), step.file.iter().fold(error, |error, file| error.in_file(file.display()))));
        }
        let shared = self
            .trackers
            .first()
            .filter(|first| self.trackers.iter().all(|tracker| tracker.namespace == first.namespace));
        let namespace = match (&step.namespace, shared) {
            (Some(namespace), _) => namespace,
            (None, Some(first)) if step.release.is_none() => first.namespace,
            _ => self.tracker(&step.release)?.namespace,
        };
        Ok(Applied {
            objects,
            namespace: namespace.into(),
            server_side: step.server_side,
            manager: step.field_manager.clone(),
        })
    }
}

type Fields = Map<String, Value>;

/// The one edit that a step gives. `choices` lists the step's keys for an edit, for the error if it gives none or several.
fn edit(merge: &Option<Fields>, json: &Option<Vec<Fields>>, delete: bool, choices: &str) -> Result<Edit, Mistake> {
    match (merge, json, delete) {
        (Some(merge), None, false) => Ok(Edit::Merge(merge.clone().into())),
        (None, Some(operations), false) => {
            let operations = Value::from(operations.clone());
            match serde_json::from_value::<json_patch::Patch>(operations.clone()) {
                Ok(_) => Ok(Edit::Json(operations)),
                Err(error) => Err(mistake(
                    "json",
                    format!("this is not a JSON Patch: {error}"),
                    "write [{op: replace, path: /spec/replicas, value: 2}]",
                )),
            }
        }
        (None, None, true) => Ok(Edit::Delete(Cascade::default())),
        _ => Err(mistake("", "the step does not say exactly what to change", &format!("give one of {choices}"))),
    }
}

/// Parses a label selector such as `app=web,tier!=cache` into the form that objects hold.
fn selector(text: &str) -> Result<Value, Mistake> {
    let is_plain = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    let requirement = |part: &str| {
        let (key, value) = part.trim().split_once('=')?;
        let (key, operator) = key.strip_suffix('!').map_or((key, "In"), |key| (key, "NotIn"));
        (!key.is_empty() && is_plain(key) && is_plain(value))
            .then(|| json!({"key": key, "operator": operator, "values": [value]}))
    };
    let requirements: Option<Vec<Value>> = text.split(',').map(requirement).collect();
    let wrong = || mistake("selector", format!("`{text}` is no label selector"), "write app=web,tier!=cache");
    Ok(json!({"matchExpressions": requirements.ok_or_else(wrong)?}))
}

/// The condition of a `wait` or an `assert` step, from its keys.
fn condition(
    object: &ObjectPattern,
    absent: bool,
    count: Option<usize>,
    status: &Option<String>,
    fields: &BTreeMap<FieldPath, Value>,
) -> Result<Condition, Mistake> {
    if (absent && count.is_some()) || ((absent || count == Some(0)) && (status.is_some() || !fields.is_empty())) {
        return Err(mistake(
            "absent",
            "an object that is absent has nothing else to check",
            "split this into two steps",
        ));
    }
    Ok(Condition {
        object: object.clone(),
        count: if absent { Some(0) } else { count },
        status: status.clone(),
        fields: fields.clone(),
    })
}
