//! Objects and assertions that the tests of several checks use.

use serde_json::{Value, json};

use super::form::assert_well_formed;
use crate::{
    checks::{Check, Finding, Judgement, Severity},
    history::{
        History,
        fixture::{Fixture, RELEASE, clusterwide, key, namespaced, template},
    },
    recording::{
        Actor, EngineState, Event, Origin, Phase, StepKind,
        probe::{DryRun, Operation, Probe, Read, Resources},
    },
    values,
};

/// A copy of `object` with `rest` merged over it.
pub fn with(object: &Value, rest: Value) -> Value {
    let mut object = object.clone();
    values::merge(&mut object, &rest);
    object
}

pub fn annotated(object: &Value, name: &str, value: &str) -> Value {
    with(object, json!({"metadata": {"annotations": {name: value}}}))
}

pub fn hook(object: &Value) -> Value {
    annotated(object, "helm.sh/hook", "post-install,post-upgrade")
}

pub fn kept(object: &Value) -> Value {
    annotated(object, "helm.sh/resource-policy", "keep")
}

pub fn terminating(object: &Value, finalizer: &str) -> Value {
    with(object, json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z", "finalizers": [finalizer]}}))
}

pub fn config_map(name: &str) -> Value {
    namespaced("v1", "ConfigMap", name, json!({}))
}

pub fn deployment(spec: Value) -> Value {
    namespaced("apps/v1", "Deployment", "web", json!({"spec": spec}))
}

pub fn service() -> Value {
    namespaced("v1", "Service", "web", json!({}))
}

/// A webhook configuration that [`service`] serves.
pub fn webhook() -> Value {
    let client = json!({"service": {"name": "web", "namespace": RELEASE}});
    let hooks = json!([{"name": "check.example.com", "clientConfig": client, "rules": [{"resources": ["pods"]}]}]);
    clusterwide(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "guard",
        json!({"webhooks": hooks}),
    )
}

/// The CRD of the kind Gadget.
pub fn crd() -> Value {
    let spec =
        json!({"group": "example.com", "names": {"kind": "Gadget"}, "versions": [{"name": "v1", "served": true}]});
    clusterwide("apiextensions.k8s.io/v1", "CustomResourceDefinition", "gadgets.example.com", json!({"spec": spec}))
}

/// [`crd`] with two versions, converted by [`service`].
pub fn converting_crd() -> Value {
    let conversion = json!({"webhook": {"clientConfig": {"service": {"name": "web", "namespace": RELEASE}}}});
    let versions = json!([{"name": "v1", "served": true}, {"name": "v2", "served": true}]);
    with(&crd(), json!({"spec": {"versions": versions, "conversion": conversion}}))
}

pub fn gadget(name: &str) -> Value {
    namespaced("example.com/v1", "Gadget", name, json!({}))
}

/// A Deployment whose pods have the label `app: web` and this spec.
pub fn web(pod: Value) -> Value {
    deployment(json!({"template": {"metadata": {"labels": {"app": "web"}}, "spec": pod}}))
}

/// [`web`] with three replicas, Kubernetes' default rolling update, and `image` in a container that has the port 8080.
pub fn rolling(image: &str, pod: Value) -> Value {
    let container = json!({"name": "main", "image": image, "ports": [{"name": "http", "containerPort": 8080}]});
    let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}});
    let rest = json!({"spec": {"replicas": 3, "strategy": strategy}, "status": {"readyReplicas": 3}});
    with(&web(with(&json!({"containers": [container]}), pod)), rest)
}

/// A ready pod from the workload's template, which the workload controls.
pub fn running(workload: &Value, name: &str) -> Value {
    let owner = json!({"kind": workload["kind"], "name": workload["metadata"]["name"], "controller": true});
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    let rest = with(&workload["spec"]["template"], json!({"metadata": {"ownerReferences": [owner]}, "status": status}));
    namespaced("v1", "Pod", name, rest)
}

/// A Service on port 443 for the pods with the label `app: NAME`.
pub fn service_for(name: &str) -> Value {
    with(&service(), json!({"spec": {"selector": {"app": name}, "ports": [{"port": 443}]}}))
}

/// A version, served and stored, in which a Gadget's `spec` has this schema.
pub fn version(name: &str, spec: Value) -> Value {
    let schema = json!({"type": "object", "properties": {"spec": spec}});
    json!({"name": name, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}})
}

/// The Gadget CRD with these fields in the `spec` of v1.
pub fn crd_with(fields: Value) -> Value {
    with(&crd(), json!({"spec": {"versions": [version("v1", json!({"type": "object", "properties": fields}))]}}))
}

/// The Gadget `mine`, with this spec.
pub fn users_gadget(spec: Value) -> Value {
    with(&gadget("mine"), json!({"spec": spec}))
}

impl Fixture {
    /// What one check says, before findings with one cause are merged.
    pub fn judge(&self, check: &Check) -> Judgement {
        let mut judgement = Judgement::default();
        (check.run)(&History::new(&self.finished()), &mut judgement);
        judgement.findings.iter().for_each(assert_well_formed);
        judgement
    }

    pub fn findings(&self, check: &Check) -> Vec<Finding> {
        self.judge(check).findings
    }

    pub fn probe(&mut self, probe: Probe) -> &mut Self {
        self.event(Event::Probe(probe))
    }

    /// A whole install, in which each workload gets the running pod `NAME-old`.
    pub fn install_running(&mut self, objects: &[&Value]) -> &mut Self {
        self.deliver(StepKind::Install, "install", objects);
        for workload in objects.iter().filter(|object| object["apiVersion"] == "apps/v1") {
            self.write(Actor::Kubernetes, "kubelet", &running(workload, &format!("{}-old", key(workload).name)));
        }
        self.end()
    }

    /// Begins the step `upgrade`, which renders and writes `objects`.
    pub fn upgrading(&mut self, objects: &[&Value]) -> &mut Self {
        self.deliver(StepKind::Upgrade, "upgrade", objects)
    }

    /// A whole step in which the user makes a Gadget, and every probe of it succeeds.
    pub fn user_makes(&mut self, gadget: &Value) -> &mut Self {
        self.begin(StepKind::Apply, "apply").write(Actor::User, "kubectl", gadget).reads(gadget, &[], "").end()
    }

    /// Probes that read `gadget` in its version, and of which those `refused` get `refusal`.
    pub fn reads(&mut self, gadget: &Value, refused: &[Operation], refusal: &str) -> &mut Self {
        let version = gadget["apiVersion"].as_str().unwrap().trim_start_matches("example.com/");
        let write = |operation| DryRun {
            object: key(gadget),
            version: version.into(),
            operation,
            refusal: refused.contains(&operation).then(|| refusal.into()),
            dropped: Vec::new(),
        };
        self.probe(Probe::Resources(Resources {
            crd: key(&crd()),
            reads: vec![Read { version: version.into(), objects: vec![gadget.clone().into()], refusal: None }],
            writes: [Operation::Update, Operation::RemoveFinalizers, Operation::Delete, Operation::Create]
                .map(write)
                .into(),
        }))
    }

    /// Begins a step that renders `objects` and writes nothing.
    pub fn attempt(&mut self, kind: StepKind, name: &str, objects: &[&Value]) -> &mut Self {
        self.begin(kind, name).manifest(Origin::Rendered, objects.iter().map(|object| template(object)).collect())
    }

    /// Begins the step `repeat`, which delivers the same again and writes nothing.
    pub fn repeating(&mut self) -> &mut Self {
        self.begin_with(StepKind::Upgrade, "repeat", |start| start.unchanged = true)
    }

    /// A whole step in which the engine removes the release and deletes `objects`.
    pub fn uninstall_deleting(&mut self, objects: &[&Value]) -> &mut Self {
        self.begin(StepKind::Uninstall, "uninstall");
        objects.iter().fold(self, |fixture, object| fixture.delete(Actor::Engine, "helm", object)).end()
    }

    pub fn engine_replaces(&mut self, old: &Value, new: &Value) -> &mut Self {
        self.delete(Actor::Engine, "helm", old).write(Actor::Engine, "helm", new)
    }

    pub fn plain_round(&mut self, number: u32) -> &mut Self {
        self.event(Event::Round { number, new_commit: false })
    }

    pub fn engine_is(&mut self, phase: Phase) -> &mut Self {
        let summary = format!("{phase:?}");
        self.event(Event::Engine(EngineState { unit: RELEASE.into(), phase, summary, differing: Vec::new() }))
    }
}

/// Asserts that there is exactly one finding, with this severity and step, whose message holds every piece.
#[track_caller]
pub fn assert_one(findings: Vec<Finding>, severity: Severity, step: &str, pieces: &[&str]) -> Finding {
    let [finding] = &findings[..] else { panic!("expected one finding: {findings:#?}") };
    assert_eq!((finding.severity, finding.step.as_str()), (severity, step), "{}", finding.message);
    for piece in pieces {
        assert!(finding.message.contains(piece), "`{piece}` is not in: {}", finding.message);
    }
    assert_well_formed(finding);
    finding.clone()
}
