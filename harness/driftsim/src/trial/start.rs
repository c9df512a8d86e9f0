//! Runs one trial from its start to its redacted recording.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    sync::Arc,
};

use anyhow::{Result, anyhow};
use driftsim_cluster::{Cluster, Reuse, ServiceRange};
use driftsim_core::{
    checks::list,
    config::ControllerChoice,
    judge::Policy,
    plan::{Action, Cell, Plan, version_fits},
    recording::{FORMAT_VERSION, Fidelity, Header, Moved, Recording, Redactor},
    scenario::{ClusterKind, EngineKind, ends},
};
use driftsim_engines::Context;
use driftsim_host::process::check_interrupted;

use super::{baseline, kept, session::Session, slot::ClusterSlot, testbed::Testbed, tools::Tools};
use crate::{probes::KnownSecrets, recorder::Recorder};

/// How much of the end of each program's log is kept.
const LOG_BYTES: usize = 1 << 20;

/// One plan in one cell of its matrix.
#[derive(Clone)]
pub struct Trial {
    pub plan: Arc<Plan>,
    pub cell: Cell,
    pub controllers: ControllerChoice,
    pub policy: Policy,
}

/// What a trial leaves, without secrets.
pub struct Finished {
    pub recording: Recording,
    /// Each program's log, by file name.
    pub logs: BTreeMap<String, String>,
}

/// What a trial gathers while it runs. All of it may hold secrets.
struct Gathered {
    header: Header,
    recorder: Recorder,
    logs: BTreeMap<String, String>,
    secrets: KnownSecrets,
}

/// How one attempt at a trial ended, unless it ended with an error.
enum Attempt {
    Complete,
    /// A Service asks for an address outside the cluster's range, so the trial starts again with this range.
    NeedsServiceRange(ServiceRange),
}

impl Trial {
    pub fn name(&self) -> String {
        format!("{} [{}]", self.plan.file.name, self.cell.label())
    }

    /// Runs the trial and tells `progress` of each stage. It never fails: what goes wrong ends the recording, which is then
    /// inconclusive.
    pub fn run(&self, tools: &Tools, reuse: Option<Reuse>, progress: &dyn Fn(&str)) -> Finished {
        let mut range = ServiceRange::default();
        loop {
            let mut gathered = Gathered {
                header: self.header(tools.provision.keep),
                recorder: Recorder::new(),
                logs: BTreeMap::new(),
                secrets: KnownSecrets::default(),
            };
            match without_panic(|| self.attempt(tools, range, reuse, &mut gathered, progress)) {
                Ok(Attempt::NeedsServiceRange(needed)) => range = needed,
                Ok(Attempt::Complete) => return self.finish(gathered, None),
                Err(error) => return self.finish(gathered, Some(format!("{error:#}"))),
            }
        }
    }

    /// Starts a cluster, runs the plan on it, and removes the cluster unless it is kept.
    fn attempt(
        &self,
        tools: &Tools,
        range: ServiceRange,
        reuse: Option<Reuse>,
        gathered: &mut Gathered,
        progress: &dyn Fn(&str),
    ) -> Result<Attempt> {
        check_interrupted()?;
        // Other processes have the slots, and so the memory that idle control planes would take.
        let waiting = |stage: &str| {
            tools.planes.clear();
            progress(stage);
        };
        let _slot = ClusterSlot::take(tools.programs.cache(), self.cell.cluster, tools.max_clusters, &waiting)?;
        // The times in a recording do not count the wait for a slot.
        gathered.recorder = Recorder::new();
        for chart in self.plan.charts.keys() {
            tools.sources.chart(chart)?;
        }
        progress("starting the cluster");
        let cluster =
            Arc::new(Cluster::provide(&tools.programs, &tools.provision, &self.plan, &self.cell, range, reuse)?);
        gathered.header.reused_control_plane = cluster.is_reused();
        let result = self.on_cluster(&cluster, tools, gathered, progress);
        let header = &mut gathered.header;
        for (name, version) in cluster.programs() {
            header.programs.entry(name).or_insert(version);
        }
        header.simulated.splice(..0, cluster.simulated());
        if result.is_err() {
            cluster.save_logs();
        }
        if tools.keep_logs || cluster.fidelity() == Fidelity::RealPods {
            gathered.logs = read_logs(&cluster.workspace().path().join("logs"));
        }
        let attempt = match cluster.wanted_service_range() {
            Some(needed) => Ok(Attempt::NeedsServiceRange(needed)),
            // A program that has died explains whatever failed after it.
            None => cluster.ensure_running().and(result).map(|()| Attempt::Complete),
        };
        if !kept::holds(&cluster) {
            progress("cleaning up");
            header.remarks.extend(cluster.clean_up());
        }
        attempt
    }

    /// Starts the engine, brings about the baseline, and runs the steps of the change.
    fn on_cluster(
        &self,
        cluster: &Arc<Cluster>,
        tools: &Tools,
        gathered: &mut Gathered,
        progress: &dyn Fn(&str),
    ) -> Result<()> {
        let Gathered { header, recorder, secrets, .. } = gathered;
        let plan = &self.plan;
        let _heeding = cluster.heed_failures();
        baseline::prepare_cluster(cluster, tools, plan, &self.cell)?;
        progress(&format!("starting {}", self.cell.engine.first.title()));
        let [usual, _] = self.cell.engine_specs();
        let context = Context {
            cluster: cluster.clone(),
            programs: tools.programs.clone(),
            sources: tools.sources.clone(),
            plan: plan.clone(),
            network: tools.unit_loader.network()?,
            engine: plan.steps.first().and_then(|step| step.engine.clone()).unwrap_or(usual),
            controllers: self.controllers,
        };
        let mut session = Session::new(Testbed::start(context, tools.unit_loader.clone(), recorder)?, &self.cell);
        let result = without_panic(|| {
            baseline::establish(&mut session, plan, progress)?;
            // The header lists only the steps that run, and `--keep` may leave out the last ones.
            session.run(&plan.steps[plan.baseline().step_count()..header.steps.len()], progress)?;
            session.ensure_all_took_effect()
        });
        let result = result.and(without_panic(|| session.testbed.recorder.await_pending()));
        *secrets = std::mem::take(&mut session.prober.secrets);
        self.describe(&session, header);
        if tools.provision.keep && check_interrupted().is_ok() && cluster.wanted_service_range().is_none() {
            header.remarks.extend(kept::hold(self.name(), cluster, session.testbed.controllers).err());
        }
        result
    }

    /// Adds to the header which programs ran, what was simulated, and what else a reader should know.
    fn describe(&self, session: &Session, header: &mut Header) {
        let Session { testbed, platform, .. } = session;
        for engine in testbed.engine.descriptions() {
            header.programs.extend(engine.programs);
            header.remarks.extend(engine.remarks);
            header.simulated.extend(engine.simulated);
        }
        header.programs.extend(testbed.cluster().programs());
        platform.write_ranges(&mut header.programs);
        header.remarks.extend(platform.remarks.iter().chain(&self.plan.remarks).cloned());
        header.simulated.extend(testbed.controllers.simulated());
        let absent = list(testbed.cluster().absent_webhooks());
        if !absent.is_empty() {
            header.not_checked.push(format!("what other projects' webhooks would change or refuse: {absent}"));
        }
        if testbed.cluster().fidelity() == Fidelity::RealPods && !self.plan.file.scenario.controllers.is_empty() {
            header.remarks.push("The scenario's `controllers` were not used, because the chart's own pods ran.".into());
        }
    }

    /// Ends the recording, with `error` if the trial could not be finished, and takes the secrets out of it and the logs.
    fn finish(&self, gathered: Gathered, error: Option<String>) -> Finished {
        let Gathered { mut header, recorder, mut logs, secrets } = gathered;
        keep_applicable(&mut header);
        let entries = recorder.finish(error);
        let recording = self.redactor(secrets).redact(Recording { header, entries }, logs.values_mut());
        Finished { recording, logs }
    }

    /// The header as far as it is known before the trial starts.
    fn header(&self, keep: bool) -> Header {
        let scenario = &self.plan.file.scenario;
        let cell = &self.cell;
        let (steps, spared) =
            self.plan.steps.split_at(if keep { kept::steps_to_run(&self.plan) } else { self.plan.steps.len() });
        let mut not_checked = scenario.not_checked.clone();
        not_checked.extend(spared.iter().map(|step| format!("step {}: left out for --keep", step.name)));
        if cell.cluster == ClusterKind::Existing {
            not_checked
                .push("objects that the trial did not make, and who inside the cluster deleted an object".into());
        }
        Header {
            format: FORMAT_VERSION,
            scenario: self.plan.file.name.clone(),
            cell: cell.label(),
            description: scenario.description.clone(),
            engine: cell.engine.first,
            fidelity: if cell.cluster.runs_pods() { Fidelity::RealPods } else { Fidelity::SimulatedPods },
            units: self.plan.namespaces.clone(),
            steps: steps.iter().map(|step| step.name.clone()).collect(),
            programs: BTreeMap::new(),
            simulated: Vec::new(),
            remarks: Vec::new(),
            expect: scenario.expect.clone(),
            allow: scenario.allow.clone(),
            not_checked,
            controls: Vec::new(),
            known: Vec::new(),
            may_be_empty: false,
            reused_control_plane: false,
            copy: self.plan.copy.as_ref().map(|copy| copy.origin.clone()),
            gated_chart: None,
            successor: cell.engine.is_handover().then_some(cell.engine.last),
            moves: cell.moves().into_iter().map(|one| Moved { title: one.title, causes: Vec::new() }).collect(),
        }
    }

    /// A redactor that knows the trial's `secrets` and every credential in the plan.
    fn redactor(&self, secrets: KnownSecrets) -> Redactor {
        let mut key = [0; 32];
        getrandom::fill(&mut key).expect("the system has a source of random numbers");
        let mut redactor = Redactor::new(key, secrets.traces);
        redactor.learn_credentials(&serde_json::to_value(&self.plan.file.scenario).unwrap_or_default());
        let given = self.plan.deliveries().filter_map(|delivery| delivery.source.values()).map(|values| values.tree());
        for values in secrets.values.iter().chain(given) {
            redactor.learn_values(values);
        }
        let bootstraps = self.plan.repositories().flat_map(|repository| &repository.objects);
        let applied = self.plan.steps.iter().flat_map(|step| match &step.action {
            Action::Apply(applied) => applied.objects.as_slice(),
            _ => &[],
        });
        for object in bootstraps.chain(applied) {
            redactor.learn_object(&object.clone().into());
        }
        redactor
    }
}

/// Turns a panic in `work` into an error, so that the trial still leaves a recording.
fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("driftsim itself crashed; please report this")))
}

/// Drops the `expect` and `allow` entries for other engines and other versions of Helm. Both ends of a move count.
fn keep_applicable(header: &mut Header) {
    let own = header.engines();
    let helm = header.programs.get("helm").filter(|_| own.first == EngineKind::Helm).map(|version| ends(version));
    // After a handover, the second version is the next engine's.
    let helm: Vec<&str> = helm.into_iter().flatten().take(if own.is_handover() { 1 } else { 2 }).collect();
    let applies = |engines: &[EngineKind], major: &Option<String>| {
        (engines.is_empty() || engines.iter().any(|engine| own.has(*engine)))
            && major.as_deref().is_none_or(|major| helm.iter().any(|helm| version_fits(major, helm)))
    };
    header.expect.retain(|entry| applies(&entry.engine, &entry.helm));
    header.allow.retain(|entry| applies(&entry.engine, &entry.helm));
}

/// The end of each file in `dir`, by its name.
fn read_logs(dir: &Path) -> BTreeMap<String, String> {
    let read = |entry: std::fs::DirEntry| {
        let bytes = std::fs::read(entry.path()).ok()?;
        // From the start of a line, so that no secret is cut in two and missed.
        let cut = bytes
            .len()
            .checked_sub(LOG_BYTES)
            .map(|cut| cut + bytes[cut..].iter().take_while(|byte| **byte != b'\n').count());
        Some((entry.file_name().to_string_lossy().into(), String::from_utf8_lossy(&bytes[cut.unwrap_or(0)..]).into()))
    };
    std::fs::read_dir(dir).into_iter().flatten().flatten().filter_map(read).collect()
}
