//! A scenario about one release, put together step by step.

pub(super) mod notes;
mod values;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use anyhow::Result;
use driftsim_core::{
    InputError,
    chart_ref::ChartRef,
    copy::ClusterCopy,
    plan::{Plan, RepositorySource, Selection},
    recording::StepRole,
    scenario::{
        self, Apply, Deliver, DriftStep, EngineKind, EngineRange, OneOrMany, Platform, ReleaseStep, Repository,
        SCENARIO_VERSION, Scenario, ScenarioFile, WrittenStep, engines::HelmOptions,
    },
    values::Values,
};
use semver::Version;
use serde_json::Value;

use super::{
    config::{Config, holds},
    save::save,
};
use crate::{runner::Runner, trial::Trial};

/// The step that delivers the installed version again, on the new platform.
pub const REDELIVER: &str = "redeliver";

/// The names of the steps of all commands. One config file serves them all, so an `allow` entry may name a step that
/// this scenario lacks.
const STEPS: [&str; 16] = [
    "install",
    "copy",
    "apply",
    "platform",
    REDELIVER,
    "upgrade",
    "test",
    "repeat",
    "rollback",
    "roll-forward",
    "uninstall",
    "fresh-install",
    "fresh-test",
    "fresh-uninstall",
    "edit",
    "delete",
];

/// What the user says about the release under test.
#[derive(Clone, Debug, Default)]
pub struct ReleaseOptions {
    /// The release's name.
    pub release: Option<String>,
    /// The release's namespace.
    pub namespace: Option<String>,
    /// Values files, of which later ones win.
    pub values: Vec<PathBuf>,
    /// `--set` expressions, as for helm.
    pub set: Vec<String>,
    /// `--set-string` expressions, as for helm.
    pub set_string: Vec<String>,
    /// Values files for the old version, in place of `values`, `set` and `set_string`.
    pub old_values: Vec<PathBuf>,
    /// `--set` expressions for the old version, in place of `set` and `set_string`.
    pub old_set: Vec<String>,
    /// The flags of each `helm upgrade`.
    pub helm: HelmOptions,
    /// Whether Helm 4 applies on the server, whatever the release was made with.
    pub server_side: bool,
    /// Files of the user's own objects, applied after the install.
    pub objects: Vec<PathBuf>,
    /// The file of settings.
    pub config: Option<PathBuf>,
    /// A file to write the scenario to as well, or a folder for several, so that `run` can take them.
    pub save: Option<PathBuf>,
    /// The copy of the cluster on which the release runs, to start from in place of an install.
    pub copy: Option<Arc<ClusterCopy>>,
}

impl ReleaseOptions {
    /// Whether the flags give the new version any values.
    pub fn gives_values(&self) -> bool {
        !self.values.is_empty() || !self.set.is_empty() || !self.set_string.is_empty()
    }

    /// Lays the flags' values for the new version over `values`.
    pub fn add_values_to(&self, values: &mut Values) -> Result<(), InputError> {
        self.values.iter().try_for_each(|file| values.push_file(file))?;
        self.set.iter().try_for_each(|expression| values.push_set(expression))?;
        self.set_string.iter().try_for_each(|expression| values.push_set_string(expression))
    }
}

/// The part of a scenario's name that tells its two versions, which may have one number.
pub fn transition(old: &str, new: &str, differs: bool) -> String {
    match (old == new, differs) {
        (false, _) => format!("{old} to {new}"),
        (true, true) => format!("{old} to its changed copy"),
        (true, false) => format!("{old} to itself"),
    }
}

/// A release name made from a chart's name, which may hold characters that a release's name may not.
pub fn release_name(chart: &str) -> String {
    let name: String = chart.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    name[..name.len().min(53)].trim_matches('-').into()
}

/// A scenario about one release that a command is putting together, with the user's flags and settings applied to each
/// step.
pub struct Draft<'a> {
    pub scenario: Scenario,
    /// The version that is upgraded from, for the settings that hold only for some.
    pub from: Option<Version>,
    /// The roles of the steps that have one, by index.
    roles: BTreeMap<usize, StepRole>,
    release: String,
    /// The engines' blocks that upgrade notes have set for all later upgrades.
    settings: Deliver,
    /// The install step as it was given, before the user's values were laid over its own.
    installed: Deliver,
    runner: &'a Runner,
    flags: &'a ReleaseOptions,
    config: &'a Config,
}

impl<'a> Draft<'a> {
    /// Starts a scenario with the prerequisites' steps. The flags, and then the settings file, override the release's
    /// `name` and the namespace in `block`.
    pub fn new(
        runner: &'a Runner,
        name: &str,
        mut block: scenario::Release,
        flags: &'a ReleaseOptions,
        config: &'a Config,
    ) -> Result<Self> {
        let release = flags.release.clone().or(config.get(|keys| &keys.release)).unwrap_or_else(|| release_name(name));
        block.namespace = flags.namespace.clone().or(config.get(|keys| &keys.namespace)).or(block.namespace);
        if flags.server_side || config.get(|keys| &keys.server_side) == Some(true) {
            block.helm.get_or_insert_default().server_side = Some(true);
        }
        let releases = [(release.clone(), block)].into();
        let images = config.list(&[], |keys| &keys.images);
        let snapshot = flags.copy.as_ref().and(runner.options().provision.snapshot.clone());
        let api_server = config.get(|keys| &keys.api_server).unwrap_or_default();
        let architecture = config.get(|keys| &keys.architecture).unwrap_or_default();
        let scenario = Scenario {
            version: SCENARIO_VERSION,
            releases,
            images,
            snapshot,
            api_server,
            architecture,
            ..Scenario::default()
        };
        let mut draft = Self {
            scenario,
            from: None,
            roles: BTreeMap::new(),
            release,
            settings: Deliver::default(),
            installed: Deliver::default(),
            runner,
            flags,
            config,
        };
        // A copy has the real prerequisites.
        for (index, (entry, place)) in config.prerequisites().into_iter().enumerate().filter(|_| flags.copy.is_none()) {
            let name = Some(format!("prerequisite-{}", index + 1));
            let Some(chart) = &entry.chart else {
                let file = entry.objects.clone();
                let namespace = entry.namespace.clone();
                draft.apply(Apply { name, file, namespace, server_side: true, ..Apply::default() });
                continue;
            };
            let place = |error| place.below("chart").of(error);
            let fetched = runner.sources().installable(&ChartRef::parse(chart, "".as_ref(), None)?).map_err(place)?;
            let own_name =
                fetched.map_or_else(|| format!("prerequisite-{}", index + 1), |chart| release_name(&chart.info.name));
            let release = entry.release.clone().unwrap_or(own_name);
            let block = scenario::Release { namespace: entry.namespace.clone(), ..Default::default() };
            if draft.scenario.releases.insert(release.clone(), block).is_some() {
                let error = InputError::new(format!("two releases are named `{release}`"));
                return Err(place(error.help("give this one another `release`")).into());
            }
            draft.scenario.steps.push(WrittenStep::Install(Deliver {
                name,
                release: Some(release),
                chart: Some(chart.clone()),
                values_files: entry.values_files.clone(),
                values: entry.values.clone(),
                ..Deliver::default()
            }));
        }
        Ok(draft)
    }

    /// The `release` key for a step. A step must name its release only if a prerequisite is a release too.
    fn release_key(&self) -> Option<String> {
        self.config.prerequisites().iter().any(|(entry, _)| entry.chart.is_some()).then(|| self.release.clone())
    }

    /// Gives the step that was added last its role.
    fn mark_last(&mut self, role: StepRole) {
        self.roles.insert(self.scenario.steps.len() - 1, role);
    }

    /// Adds a step of a further release, or of the first, as it is given.
    pub fn add_step(&mut self, step: WrittenStep, role: StepRole) {
        self.scenario.steps.push(step);
        self.mark_last(role);
    }

    /// Adds a step that applies objects.
    pub fn apply(&mut self, step: Apply) {
        self.scenario.steps.push(WrittenStep::Apply(Apply { release: self.release_key(), ..step }));
    }

    /// Adds the install, followed by steps that apply the user's objects.
    pub fn install(&mut self, step: Deliver) -> Result<()> {
        self.installed = step.clone();
        let is_copied = self.flags.copy.is_some();
        let takes_over = is_copied && (step.repository.is_none() || step.released);
        let mut step = if is_copied { step } else { self.with_old_values(step)? };
        // Whoever skips the CRDs in an upgrade has never had them from the chart.
        if self.upgrade_flags().skip_crds == Some(true) && step.repository.is_none() {
            step.helm.get_or_insert_default().skip_crds = Some(true);
        }
        self.scenario.steps.push(WrittenStep::Install(Deliver {
            name: Some(if takes_over { "copy" } else { "install" }.into()),
            release: self.release_key(),
            ..step
        }));
        self.mark_last(StepRole::Baseline);
        let objects = self.config.get(|keys| &keys.objects).filter(|_| !is_copied).unwrap_or_default();
        for (index, file) in objects.iter().chain(&self.flags.objects).enumerate() {
            let name = if index == 0 { "apply".into() } else { format!("apply-{}", index + 1) };
            self.apply(Apply { name: Some(name), file: Some(file.clone()), ..Apply::default() });
        }
        Ok(())
    }

    /// Adds the upgrade that delivers the change under test.
    pub fn upgrade(&mut self, step: Deliver) -> Result<()> {
        self.add_upgrade("upgrade", StepRole::Change, step)
    }

    /// Adds an upgrade to a version on the way to the one under test.
    pub fn hop(&mut self, version: &Version, step: Deliver) -> Result<()> {
        self.add_upgrade(&format!("via-{version}"), StepRole::Hop, step)
    }

    /// Adds an upgrade that delivers the same chart and values again.
    pub fn repeat(&mut self) -> Result<()> {
        self.add_upgrade("repeat", StepRole::Repeat, Deliver::default())
    }

    /// Adds an upgrade with this name and role. A step without values keeps the previous ones.
    fn add_upgrade(&mut self, name: &str, role: StepRole, step: Deliver) -> Result<()> {
        let Deliver { helm, argocd, flux, .. } = self.settings.clone();
        let helm = helm.unwrap_or_default().over(self.upgrade_flags());
        let step = self.with_upgrade_values(step, role, &helm)?;
        let helm = Some(helm).filter(|helm| *helm != HelmOptions::default());
        let step =
            Deliver { helm: step.helm.or(helm), argocd: step.argocd.or(argocd), flux: step.flux.or(flux), ..step };
        self.scenario.steps.push(WrittenStep::Upgrade(Deliver {
            name: Some(name.into()),
            release: self.release_key(),
            ..step
        }));
        self.mark_last(role);
        Ok(())
    }

    /// The flags of each `helm upgrade`: those of the command line over those of the settings.
    fn upgrade_flags(&self) -> HelmOptions {
        let nearest_first = self.config.layers().iter().rev();
        nearest_first.fold(self.flags.helm.clone(), |flags, layer| flags.over(layer.keys.upgrade_flags()))
    }

    /// Adds the step that moves the platform to the other end of its ranges.
    pub fn move_platform(&mut self) {
        self.scenario.steps.push(WrittenStep::Platform(Platform::default()));
    }

    /// Moves the platform, and delivers what is installed again. A new version may mend what fails in that.
    pub fn move_and_redeliver(&mut self, step: Deliver) -> Result<()> {
        self.move_platform();
        self.add_upgrade(REDELIVER, StepRole::Redeliver, Deliver { continue_on_failure: true, ..step })
    }

    /// Adds a rollback.
    pub fn rollback(&mut self) {
        self.scenario
            .steps
            .push(WrittenStep::Rollback(ReleaseStep { release: self.release_key(), ..ReleaseStep::default() }));
    }

    /// Adds the change under test once more, to follow a rollback.
    pub fn roll_forward(&mut self) {
        let change = self.roles.iter().find(|(_, role)| **role == StepRole::Change);
        if let Some(WrittenStep::Upgrade(step)) = change.map(|(index, _)| &self.scenario.steps[*index]) {
            let again = Deliver { name: Some("roll-forward".into()), ..step.clone() };
            self.scenario.steps.push(WrittenStep::Upgrade(again));
        }
    }

    /// Adds a step that runs `helm test`. The scenario goes on if it fails.
    pub fn test(&mut self, name: &str) {
        let step = ReleaseStep { name: Some(name.into()), release: self.release_key(), continue_on_failure: true };
        self.scenario.steps.push(WrittenStep::Test(step));
    }

    /// Adds an uninstall.
    pub fn uninstall(&mut self) {
        self.scenario
            .steps
            .push(WrittenStep::Uninstall(ReleaseStep { release: self.release_key(), ..ReleaseStep::default() }));
    }

    /// Adds a fresh install as it is given, such as the one step of a scenario for an empty cluster.
    pub fn install_only(&mut self, step: Deliver) {
        self.scenario.steps.push(WrittenStep::Install(Deliver {
            name: Some("fresh-install".into()),
            release: self.release_key(),
            ..step
        }));
        self.mark_last(StepRole::FreshInstall);
    }

    /// Installs a release that is not there, or no longer, and uninstalls it.
    pub fn install_afresh(&mut self, step: Deliver, with_test: bool) -> Result<()> {
        self.install_only(self.with_new_values(step)?);
        if with_test {
            self.test("fresh-test");
        }
        let step =
            ReleaseStep { name: Some("fresh-uninstall".into()), release: self.release_key(), ..ReleaseStep::default() };
        self.scenario.steps.push(WrittenStep::Uninstall(step));
        Ok(())
    }

    /// Adds a step that edits or deletes objects behind the engine's back.
    pub fn drift(&mut self, step: DriftStep) {
        self.scenario.steps.push(WrittenStep::Drift(DriftStep { release: self.release_key(), ..step }));
    }

    /// Plans the scenario, with the accepted findings that can apply under `engines`, or under Helm if there are none.
    pub fn finish(mut self, name: String, engines: &[EngineRange]) -> Result<Arc<Plan>, InputError> {
        let engines = if engines.is_empty() { vec![EngineKind::Helm.into()] } else { engines.to_vec() };
        self.scenario.matrix.engine = OneOrMany(engines.clone());
        let engines: Vec<EngineKind> = engines.iter().flat_map(|engine| [engine.first, engine.last]).collect();
        let bare =
            Plan::built(ScenarioFile::built(&name, self.scenario.clone()), &self.roles, self.flags.copy.clone())?;
        for (entry, place) in self.config.allow() {
            let steps = || bare.steps.iter().map(|step| step.name.as_str());
            let lacking = entry.step.as_deref().filter(|step| !steps().any(|own| own == *step));
            if let Some(step) =
                lacking.filter(|step| !STEPS.contains(step) && !step.starts_with(notes::STEP) && !step.contains(' '))
            {
                return Err(place.below("step").of(InputError::unknown("step", step, STEPS)));
            }
            let engine: Vec<_> = entry.engine.iter().copied().filter(|engine| engines.contains(engine)).collect();
            let runs = (entry.engine.is_empty() || !engine.is_empty())
                && (entry.helm.is_none() || engines.contains(&EngineKind::Helm));
            let in_range = entry.from.iter().all(|range| self.from.as_ref().is_some_and(|from| holds(range, from)));
            if runs && in_range && lacking.is_none() {
                self.scenario.allow.push(scenario::Allow { engine: OneOrMany(engine), ..entry.entry() });
            }
        }
        Ok(Plan::built(ScenarioFile::built(name, self.scenario), &self.roles, self.flags.copy.clone())?.into())
    }
}

/// A step that gives only a chart.
pub fn deliver(chart: &ChartRef) -> Deliver {
    Deliver { chart: Some(chart.expose()), ..Deliver::default() }
}

/// A step that gives one state of a repository.
pub fn deliver_repository(source: &RepositorySource) -> Deliver {
    let RepositorySource { root, revision, branch, path, objects, urls, units, variables, by_hand, copy: _ } =
        source.clone();
    let objects = path.is_none().then(|| objects.iter().filter_map(Value::as_object).cloned().collect());
    let by_hand = Some(by_hand).filter(|by_hand| *by_hand != scenario::ByHand::default());
    let units = units.map(|units| units.into_iter().collect());
    let repository =
        Repository { root, revision, branch, path, objects, url: OneOrMany(urls), units, variables, by_hand };
    Deliver { repository: Some(repository), ..Deliver::default() }
}

/// The trials of all `plans`, which are saved first if the flags ask for it.
pub fn trials(
    runner: &Runner,
    plans: &[Arc<Plan>],
    flags: &ReleaseOptions,
    selection: &Selection,
) -> Result<Vec<Trial>> {
    let trials = plans.iter().map(|plan| runner.trials(plan, selection)).collect::<Result<Vec<_>, _>>()?;
    if let Some(path) = &flags.save {
        let ready =
            |(plan, trials): (&Arc<Plan>, &Vec<Trial>)| trials.first().map_or(plan, |trial| &trial.plan).clone();
        save(runner, &Vec::from_iter(plans.iter().zip(&trials).map(ready)), selection, path)?;
    }
    Ok(trials.concat())
}
