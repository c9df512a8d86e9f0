//! Tiny recordings built by hand, for tests.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    object::{Object, ObjectKey},
    recording::*,
    scenario::EngineKind,
    values,
};

/// The release and namespace of every fixture, unless a test says otherwise.
pub const RELEASE: &str = "app";

/// An object in the fixture's namespace, with `rest` merged over it.
pub fn namespaced(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    let mut object = clusterwide(api_version, kind, name, json!({"metadata": {"namespace": RELEASE}}));
    values::merge(&mut object, &rest);
    object
}

/// An object without a namespace, with `rest` merged over it.
pub fn clusterwide(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    values::merge(&mut object, &rest);
    object
}

pub fn key(object: &Value) -> ObjectKey {
    Object::from(object.clone()).key()
}

/// The object as a template of the fixture's chart. A `helm.sh/hook` annotation makes it a hook.
pub fn template(object: &Value) -> Declared {
    let object = Object::from(object.clone());
    let role = if object.annotation("helm.sh/hook").is_some() { Role::Hook } else { Role::Resource };
    let file = format!("app/templates/{}.yaml", object.kind().to_lowercase());
    Declared::new(object, file, role)
}

/// A recording under construction. It keeps the live objects, so that UIDs, versions and inventories add up.
pub struct Fixture {
    pub recording: Recording,
    live: BTreeMap<ObjectKey, Object>,
    version: u64,
}

impl Fixture {
    pub fn new(engine: EngineKind) -> Self {
        let header = Header {
            controls: Vec::new(),
            known: Vec::new(),
            may_be_empty: false,
            reused_control_plane: false,
            copy: None,
            gated_chart: None,
            format: FORMAT_VERSION,
            scenario: "fixture".into(),
            cell: engine.to_string(),
            description: None,
            engine,
            fidelity: Fidelity::RealPods,
            units: [(RELEASE.into(), RELEASE.into())].into(),
            steps: Vec::new(),
            programs: BTreeMap::new(),
            simulated: Vec::new(),
            remarks: Vec::new(),
            expect: Vec::new(),
            allow: Vec::new(),
            not_checked: Vec::new(),
            successor: None,
            moves: Vec::new(),
        };
        Self { recording: Recording { header, entries: Vec::new() }, live: BTreeMap::new(), version: 0 }
    }

    pub fn helm() -> Self {
        Self::new(EngineKind::Helm)
    }

    /// Turns the fixture into the recording of a cluster whose pods are simulated.
    pub fn without_pods(&mut self) -> &mut Self {
        self.recording.header.fidelity = Fidelity::SimulatedPods;
        self.recording.header.simulated.push(Simulated::new("kubelet", "pods turn ready without running"));
        self
    }

    pub fn event(&mut self, event: Event) -> &mut Self {
        self.recording.entries.push(Entry { at: self.recording.entries.len() as u64, event });
        self
    }

    pub fn begin(&mut self, kind: StepKind, name: &str) -> &mut Self {
        self.begin_with(kind, name, |_| {})
    }

    /// Begins a step, after `adjust` has changed its start. Each delivery gets a chart version of its own.
    pub fn begin_with(&mut self, kind: StepKind, name: &str, adjust: impl FnOnce(&mut StepStart)) -> &mut Self {
        let version = format!("{}.0.0", self.recording.header.steps.len() + 1);
        let digest = version.clone();
        let chart =
            kind.delivers().then(|| ChartInfo { name: RELEASE.into(), version, digest, ..ChartInfo::default() });
        let unit = (kind.is_engine_step() || kind == StepKind::Drift).then(|| RELEASE.into());
        let mut start = StepStart {
            name: name.into(),
            kind,
            role: StepRole::Other,
            engine: self.engine(),
            unit,
            chart,
            targets: Vec::new(),
            unchanged: false,
            released: false,
            repository: false,
            copied: false,
        };
        adjust(&mut start);
        self.recording.header.steps.push(name.into());
        self.event(Event::StepStart(start))
    }

    fn engine(&self) -> EngineInfo {
        let kind = self.recording.header.engine;
        let facts = match kind {
            EngineKind::Helm | EngineKind::Terraform => EngineFacts::HELM,
            EngineKind::Flux | EngineKind::HelmOperator => EngineFacts { reconciles: true, ..EngineFacts::HELM },
            EngineKind::ArgoCd => EngineFacts::ARGO_CD,
        };
        EngineInfo { kind, facts, programs: BTreeMap::new() }
    }

    /// Records how the engine reports one of the units that the source defines.
    pub fn unit_is(&mut self, state: UnitState) -> &mut Self {
        self.event(Event::Member(state))
    }

    pub fn manifest(&mut self, origin: Origin, objects: Vec<Declared>) -> &mut Self {
        self.event(Event::Manifest(Manifest { unit: RELEASE.into(), origin, objects }))
    }

    /// Begins a step that renders `objects` and writes each as the engine. What it deletes is for the test to say.
    pub fn deliver(&mut self, kind: StepKind, name: &str, objects: &[&Value]) -> &mut Self {
        self.begin(kind, name).manifest(Origin::Rendered, objects.iter().map(|object| template(object)).collect());
        objects.iter().fold(self, |fixture, object| fixture.write(Actor::Engine, "helm", object))
    }

    /// A whole install that succeeds.
    pub fn install(&mut self, objects: &[&Value]) -> &mut Self {
        self.deliver(StepKind::Install, "install", objects).end()
    }

    /// Creates or replaces an object, with the request and the change.
    pub fn write(&mut self, actor: Actor, client: &str, object: &Value) -> &mut Self {
        let key = key(object);
        let uid = self.live.get(&key).map(|old| old.uid().to_string());
        let (verb, word, code) =
            if uid.is_some() { (Verb::Modified, "patch", 200) } else { (Verb::Added, "create", 201) };
        self.version += 1;
        let mut object = object.clone();
        object["metadata"]["uid"] = uid.unwrap_or_else(|| format!("uid-{}", self.version)).into();
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.live.insert(key.clone(), object.clone().into());
        self.request(actor, client, word, key, code, None).event(Event::Change { verb, object: object.into() })
    }

    pub fn delete(&mut self, actor: Actor, client: &str, object: &Value) -> &mut Self {
        self.request(actor, client, "delete", key(object), 200, None).vanish(object)
    }

    /// A deletion without a request, as when a CRD takes its objects with it.
    pub fn vanish(&mut self, object: &Value) -> &mut Self {
        let object = self.live.remove(&key(object)).expect("the fixture holds the object");
        self.event(Event::Change { verb: Verb::Deleted, object })
    }

    pub fn request(
        &mut self,
        actor: Actor,
        client: &str,
        verb: &str,
        object: ObjectKey,
        code: u16,
        message: Option<&str>,
    ) -> &mut Self {
        let client = client.into();
        let verb = verb.into();
        let message = message.map(Into::into);
        self.event(Event::Request(Request { actor, client, verb, object, subresource: None, code, message }))
    }

    pub fn end(&mut self) -> &mut Self {
        self.end_with(Outcome::Succeeded)
    }

    pub fn fail(&mut self, message: &str) -> &mut Self {
        self.end_with(Outcome::Failed { message: message.into() })
    }

    pub fn end_with(&mut self, outcome: Outcome) -> &mut Self {
        let inventory =
            self.live.values().map(|object| Item { uid: object.uid().into(), version: object.resource_version() });
        self.event(Event::StepEnd { outcome, inventory: inventory.collect() })
    }

    /// The recording so far, with an end marker.
    pub fn finished(&self) -> Recording {
        let mut recording = self.recording.clone();
        recording.entries.push(Entry { at: recording.entries.len() as u64, event: Event::End { error: None } });
        recording
    }
}
