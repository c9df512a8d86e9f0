use std::{
    collections::{BTreeMap, BTreeSet},
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    sync::Arc,
};

use anyhow::{Result, anyhow};
use driftsim_cluster::{Cluster, Pool, Provision, Reuse, ServiceRange, api::Write, controllers::Controllers};
use driftsim_core::{
    config::ControllerChoice,
    judge::Policy,
    plan::{Action, Cell, Plan, version_fits},
    recording::{Actor, FORMAT_VERSION, Fidelity, Header, Moved, Recording, Redactor, Traces},
    scenario::{ClusterKind, EngineKind, ends},
};
use driftsim_engines as engines;
use driftsim_engines::{Context, UnitLoader};
use driftsim_host::{process::check_interrupted, programs::Programs, sources::Sources};
use serde_json::json;

use super::{kept, preflight, session::Session, slot::Slot};
use crate::recorder::Recorder;

/// How much of the end of each program's log is kept.
const LOG_BYTES: usize = 1 << 20;

/// What all trials of a run share.
#[derive(Clone)]
pub struct Tools {
    pub programs: Arc<Programs>,
    pub sources: Arc<Sources>,
    pub unit_loader: Arc<UnitLoader>,
    pub provision: Provision,
    /// How many clusters may run at once, over all of this user's driftsim processes.
    pub max_clusters: usize,
    pub keep_logs: bool,
    pub planes: Arc<Pool>,
}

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

/// What a trial has learnt of where secrets are.
#[derive(Default)]
struct Secrets {
    traces: Traces,
    values: Vec<serde_json::Value>,
}

impl Trial {
    pub fn name(&self) -> String {
        format!("{} [{}]", self.plan.file.name, self.cell.label())
    }

    /// Never fails: what goes wrong ends the recording, which is then inconclusive.
    pub fn run(&self, tools: &Tools, reuse: Option<Reuse>, progress: &dyn Fn(&str)) -> Finished {
        self.run_with(ServiceRange::default(), tools, reuse, progress)
    }

    fn run_with(&self, range: ServiceRange, tools: &Tools, reuse: Option<Reuse>, progress: &dyn Fn(&str)) -> Finished {
        // Other processes have the slots, and so the memory that idle control planes would take.
        let waiting = |stage: &str| {
            tools.planes.clear();
            progress(stage);
        };
        let slot = check_interrupted()
            .and_then(|()| Slot::take(tools.programs.cache(), self.cell.cluster, tools.max_clusters, &waiting));
        let mut recorder = Recorder::new();
        let mut header = self.header(tools.provision.keep);
        let mut logs = BTreeMap::new();
        let mut secrets = Secrets::default();
        let result = slot.and_then(|_slot| {
            let attempt = || {
                self.plan.charts.keys().try_for_each(|chart| tools.sources.chart(chart).map(drop))?;
                progress("starting the cluster");
                let cluster = Cluster::provide(&tools.programs, &tools.provision, &self.plan, &self.cell, range, reuse);
                let cluster = Arc::new(cluster?);
                header.reused_control_plane = cluster.is_reused();
                let result = self.on_cluster(&cluster, tools, &mut recorder, &mut header, &mut secrets, progress);
                header.programs = cluster.programs().into_iter().chain(std::mem::take(&mut header.programs)).collect();
                header.simulated.splice(..0, cluster.simulated());
                if result.is_err() {
                    cluster.save_logs();
                }
                if tools.keep_logs || cluster.fidelity() == Fidelity::RealPods {
                    logs = read_logs(&cluster.workspace().path().join("logs"));
                }
                // A program that has died explains whatever failed after it.
                let result = cluster.ensure_running().and(result);
                if !kept::holds(&cluster) {
                    progress("cleaning up");
                    header.remarks.extend(cluster.clean_up());
                }
                result
            };
            without_panic(attempt)
        });
        if let Some(range) = result.as_ref().err().and_then(ServiceRange::needed_by) {
            return self.run_with(range, tools, reuse, progress);
        }
        keep_applicable(&mut header);
        let entries = recorder.finish(result.err().map(|error| format!("{error:#}")));
        let recording = self.redactor(secrets).redact(Recording { header, entries }, logs.values_mut());
        Finished { recording, logs }
    }

    fn on_cluster(
        &self,
        cluster: &Arc<Cluster>,
        tools: &Tools,
        recorder: &mut Recorder,
        header: &mut Header,
        secrets: &mut Secrets,
        progress: &dyn Fn(&str),
    ) -> Result<()> {
        let _heeding = cluster.heed_failures();
        if self.cell.cluster == ClusterKind::Existing {
            preflight::ensure_absent(cluster, tools, &self.plan)?;
        }
        self.create_namespaces(cluster)?;
        progress(&format!("starting {}", self.cell.engine.first.title()));
        let [usual, _] = self.cell.engine_specs();
        let context = Context {
            cluster: cluster.clone(),
            programs: tools.programs.clone(),
            sources: tools.sources.clone(),
            plan: self.plan.clone(),
            network: tools.unit_loader.network()?,
            engine: self.plan.steps.first().and_then(|step| step.engine.clone()).unwrap_or(usual),
            controllers: self.controllers,
        };
        let engine = engines::start(context.clone(), &tools.unit_loader)?;
        let mut session = Session::new(
            context,
            tools.unit_loader.clone(),
            &self.cell,
            engine,
            Controllers::start(cluster, &self.plan)?,
            recorder,
        );
        let result = without_panic(|| session.run(&self.plan.steps[..header.steps.len()], progress));
        *secrets =
            Secrets { traces: std::mem::take(&mut session.prober.traces), values: std::mem::take(&mut session.values) };
        for engine in session.engine.descriptions() {
            header.programs.extend(engine.programs);
            header.remarks.extend(engine.remarks);
            header.simulated.extend(engine.simulated);
        }
        header.programs.extend(cluster.programs());
        session.moved.span(&mut header.programs);
        header.remarks.extend(session.moved.remarks.iter().chain(&self.plan.remarks).cloned());
        header.simulated.extend(session.controllers.simulated());
        if cluster.fidelity() == Fidelity::RealPods && !self.plan.file.scenario.controllers.is_empty() {
            header.remarks.push("The scenario's `controllers` were not used, because the chart's own pods ran.".into());
        }
        if tools.provision.keep && check_interrupted().is_ok() && !cluster.needs_other_service_range() {
            header.remarks.extend(kept::hold(self.name(), cluster, session.controllers).err());
        }
        result
    }

    /// Each carries Helm's marks of ownership, so that a chart that ships its own namespace can adopt it.
    fn create_namespaces(&self, cluster: &Cluster) -> Result<()> {
        for (release, namespace) in &self.plan.namespaces {
            let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {
                "name": namespace,
                "labels": {"app.kubernetes.io/managed-by": "Helm"},
                "annotations": {"meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": namespace},
            }});
            match cluster.api(Actor::Harness).create(&object, Write::by("driftsim"))? {
                Err(refusal) if refusal.code != 409 => return Err(refusal.into()),
                _ => {}
            }
        }
        let namespaces: BTreeSet<&str> = self.plan.namespaces.values().map(String::as_str).chain(["default"]).collect();
        namespaces.into_iter().try_for_each(|namespace| cluster.introduce_companions(namespace))
    }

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
            known: Vec::new(),
            may_be_empty: false,
            reused_control_plane: false,
            gated_chart: None,
            successor: cell.engine.is_handover().then_some(cell.engine.last),
            moves: cell.moves().into_iter().map(|it| Moved { title: it.title, causes: Vec::new() }).collect(),
        }
    }

    fn redactor(&self, Secrets { traces, values }: Secrets) -> Redactor {
        let mut key = [0; 32];
        getrandom::fill(&mut key).expect("the system has a source of random numbers");
        let mut redactor = Redactor::new(key, traces);
        let scenario = serde_json::to_value(&self.plan.file.scenario).unwrap_or_default();
        redactor.learn_credentials(&scenario);
        values.iter().for_each(|values| redactor.learn_values(values));
        self.plan
            .repositories()
            .flat_map(|it| &it.objects)
            .for_each(|object| redactor.learn_object(&object.clone().into()));
        for step in &self.plan.steps {
            match &step.action {
                Action::Deliver(delivery) => {
                    delivery.source.values().iter().for_each(|values| redactor.learn_values(values.tree()))
                }
                Action::Apply(applied) => {
                    applied.objects.iter().for_each(|object| redactor.learn_object(&object.clone().into()))
                }
                _ => {}
            }
        }
        redactor
    }
}

fn without_panic(work: impl FnOnce() -> Result<()>) -> Result<()> {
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
