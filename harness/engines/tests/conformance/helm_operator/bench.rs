//! One release in a namespace of its own, on a cluster that the cases running at the same time share.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use driftsim_cluster::{
    Cluster,
    api::{Api, Patch, Reply, Write},
};
use driftsim_core::{
    object::{Object, ObjectPattern},
    recording::{Actor, Outcome},
    scenario::{Span, engines::HelmOperatorOptions},
};
use driftsim_engines::{
    helm::Helm,
    helm_operator_internals::{OperatorHost, OperatorRelease, PassEnd, PassVerdict, WatchEntry, resource_key},
};
use driftsim_host::programs::{Program, Programs};
use serde_json::{Value, json};

use crate::MACHINE;

const LIMIT: Duration = Duration::from_secs(180);
const USER: Write = Write::by("user");

/// Drives one operator and its release, as a user would.
pub struct OperatorBench {
    pub installation: OperatorRelease,
    /// The operator's settings for the next chart. No pass comes from the period unless a case shortens it.
    pub options: HelmOperatorOptions,
    /// The values for the next chart, which become the `spec` of the custom resource.
    pub spec: Value,
    /// The case's namespace. The names of the case's cluster-scoped objects begin with it too.
    pub namespace: String,
    /// How many charts have been set, which is the major version of the latest.
    charts: usize,
    _turn: std::sync::RwLockReadGuard<'static, ()>,
}

/// The cluster of the cases that are running, or a new one if there are none.
fn shared_cluster(programs: &Programs) -> Arc<Cluster> {
    static SHARED: Mutex<Weak<Cluster>> = Mutex::new(Weak::new());
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    let cluster = shared.upgrade().unwrap_or_else(|| Arc::new(Cluster::start(programs, None).unwrap()));
    *shared = Arc::downgrade(&cluster);
    cluster
}

impl OperatorBench {
    /// `case` is a name such as `row_01_…`, and `real` chooses the real program in place of the model.
    pub fn new(case: &str, real: bool) -> Self {
        let _turn = MACHINE.read().unwrap_or_else(PoisonError::into_inner);
        let hidden = indicatif::MultiProgress::with_draw_target(indicatif::ProgressDrawTarget::hidden());
        let programs = Programs::from_env(false, hidden).unwrap();
        let namespace = format!("{}-{}", if real { "real" } else { "model" }, &case[4..6]);
        let real = real.then(|| programs.find(Program::HelmOperator).unwrap().expect("helm-operator is not installed"));
        let cluster = shared_cluster(&programs);
        let helm = Helm::new(programs.get(Program::Helm, Some("3")).unwrap(), &cluster).unwrap();
        let reconcile_period = Some(Span(Duration::from_secs(3600)));
        let timeout = Some(Span(LIMIT));
        let options = HelmOperatorOptions { reconcile_period, timeout, ..Default::default() };
        let watch = WatchEntry {
            resource: resource_key(&namespace, "app"),
            chart: PathBuf::new(),
            chart_name: "app".into(),
            options: options.clone(),
        };
        let installation = OperatorRelease::new(OperatorHost { cluster, helm, real }, watch).unwrap();
        let bench = Self { installation, options, spec: json!({}), namespace, charts: 0, _turn };
        bench.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": bench.namespace}})).unwrap();
        bench
    }

    fn cluster(&self) -> &Cluster {
        &self.installation.host.cluster
    }

    fn api(&self) -> &Api {
        self.cluster().api(Actor::User)
    }

    /// Hands a new version of the chart to a stopped operator. A template that begins with `# PATH` goes there.
    /// `NS` stands for the case's namespace.
    pub fn set(&mut self, templates: &[&str]) {
        self.charts += 1;
        let workspace = self.cluster().workspace();
        let dir = format!("charts/{}/{}", self.namespace, self.charts);
        let metadata = format!("apiVersion: v2\nname: app\nversion: {}.0.0\n", self.charts);
        workspace.write(&format!("{dir}/Chart.yaml"), metadata).unwrap();
        for (index, template) in templates.iter().enumerate() {
            let own = template.strip_prefix("# ").and_then(|rest| rest.lines().next());
            let path = own.map_or(format!("templates/{index}.yaml"), Into::into);
            workspace.write(&format!("{dir}/{path}"), template.replace("NS", &self.namespace)).unwrap();
        }
        let chart = workspace.path().join(dir);
        let options = self.options.clone();
        let watch = WatchEntry { chart, options, ..self.installation.watch.clone() };
        self.installation.set(watch, &self.spec).unwrap();
    }

    /// Sets a chart and leaves the operator to itself.
    pub fn start(&mut self, templates: &[&str]) {
        self.set(templates);
        self.installation.start().unwrap();
    }

    /// Delivers a chart, which must succeed and come to rest.
    #[track_caller]
    pub fn deliver(&mut self, templates: &[&str]) {
        self.set(templates);
        assert_eq!(self.installation.deliver().unwrap(), (Outcome::Succeeded, true));
    }

    /// Forces a pass. Returns its reason, and after a failure the message too.
    #[track_caller]
    pub fn pass(&mut self) -> String {
        match self.installation.pass().unwrap() {
            PassEnd::Verdict(PassVerdict::Deployed(reason)) => reason,
            PassEnd::Verdict(PassVerdict::Failed { reason, message }) => format!("{reason}: {message}"),
            end => panic!("{end:?}"),
        }
    }

    /// Forces a pass that must fail with all these words, and stops the operator after the try in progress.
    #[track_caller]
    pub fn fails_with(&mut self, words: &[&str]) {
        let verdict = self.pass();
        self.installation.stop();
        assert!(words.iter().all(|word| verdict.contains(word)), "{verdict}");
    }

    #[track_caller]
    pub fn uninstall(&mut self) {
        assert_eq!(self.installation.uninstall().unwrap(), Outcome::Succeeded);
    }

    pub fn revision(&self) -> u64 {
        self.installation.revision().unwrap()
    }

    /// The stored revisions, such as `1 deployed, 2 failed`.
    pub fn history(&self) -> String {
        let revisions = self.installation.revisions().unwrap();
        revisions.iter().map(|stored| format!("{} {}", stored.revision, stored.status)).collect::<Vec<_>>().join(", ")
    }

    pub fn resource(&self) -> Object {
        self.installation.resource().unwrap().expect("the custom resource exists")
    }

    /// Reads `Kind.group/name`, or `Kind.group/namespace/name`, from the server.
    pub fn find(&self, name: &str) -> Option<Object> {
        let pattern: ObjectPattern = name.replace("NS", &self.namespace).parse().unwrap();
        let resource =
            self.api().resource(pattern.group.as_deref().unwrap_or_default(), None, &pattern.kind).unwrap()?;
        let namespace = pattern.namespace.as_deref().unwrap_or(&self.namespace);
        match self.api().get_path(&resource.object_path(Some(namespace), &pattern.name)).unwrap() {
            Err(refusal) if refusal.code == 404 => None,
            reply => Some(reply.unwrap().into()),
        }
    }

    #[track_caller]
    pub fn get(&self, name: &str) -> Object {
        self.find(name).unwrap_or_else(|| panic!("{name} does not exist"))
    }

    /// The objects among `names` that exist.
    pub fn existing<'a>(&self, names: &[&'a str]) -> Vec<&'a str> {
        names.iter().copied().filter(|name| self.find(name).is_some()).collect()
    }

    pub fn create(&self, object: &Value) -> Reply<Object> {
        self.api().create(object, USER).unwrap()
    }

    #[track_caller]
    pub fn patch(&self, name: &str, patch: Value) -> Object {
        self.api().patch(&self.get(name).key(), Patch::Merge(&patch), USER).unwrap().unwrap()
    }

    #[track_caller]
    pub fn delete(&self, name: &str) {
        self.api().delete(&self.get(name).key()).unwrap().unwrap();
    }

    /// The UIDs that the object has had, in order. The cases share the cluster's journal, so one keeps it for all.
    pub fn incarnations(&self, kind: &str, name: &str) -> Vec<String> {
        static SEEN: Mutex<Vec<Object>> = Mutex::new(Vec::new());
        let mut seen = SEEN.lock().unwrap_or_else(PoisonError::into_inner);
        seen.extend(self.cluster().mirror().drain().0.into_iter().filter_map(|(_, notice)| match notice {
            driftsim_cluster::mirror::Notice::Change(driftsim_core::recording::Verb::Added, object) => Some(object),
            _ => None,
        }));
        let own = seen.iter().filter(|object| object.namespace() == Some(&self.namespace));
        own.filter(|object| object.kind() == kind && object.name() == name).map(|object| object.uid().into()).collect()
    }

    #[track_caller]
    pub fn wait(&self, what: &str, holds: impl Fn(&Self) -> bool) {
        let look = || self.installation.ensure_running().map(|()| holds(self).then_some(()));
        let reached = self.cluster().mirror().wait_for(LIMIT, look).unwrap();
        assert!(reached.is_some(), "waited in vain until {what}; the revisions are {}", self.history());
    }

    /// Waits until the operator has stopped writing. Only time can show that nothing happens, but
    /// a slow machine can only make a case miss a late write, never fail.
    pub fn rest(&self) {
        let state = || (self.resource().resource_version(), self.history(), self.installation.log.end());
        let is_idle = |history: &str| history.contains("deployed") && !history.contains("pending");
        self.wait("the operator rests", |_| {
            let before = state();
            let (_, history, _) = &before;
            std::thread::sleep(Duration::from_millis(1500));
            is_idle(history) && state() == before
        });
    }
}

impl Drop for OperatorBench {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", std::fs::read_to_string(self.installation.log.path()).unwrap_or_default());
        }
    }
}
