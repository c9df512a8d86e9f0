//! The candidates for hand-built faults.

use driftsim_core::object::Object;
use serde_json::json;

use super::*;
use crate::workflows::fix::{lookup::WantedValue, route::CandidateKind};

/// A chart with a value for everything, or for nothing.
struct Offers(Option<&'static str>);

impl Lookup for Offers {
    fn value_for(&self, _: WantedValue) -> Option<FieldPath> {
        self.0.map(|path| path.parse().unwrap())
    }

    fn values_for_shape(&self, _: &[&Object]) -> Option<Vec<String>> {
        None
    }
}

struct CandidateFixture {
    engine: EngineKind,
    /// Live too.
    old: Vec<Declared>,
    new: Vec<Declared>,
    /// Live, though no version declares them.
    others: Vec<Object>,
    ignored: Vec<IgnoredValue>,
    /// How the objects of the first old CRD read.
    reads: Vec<Read>,
    offers: Offers,
}

fn object(api: &str, kind: &str, name: &str, mut rest: Value) -> Object {
    let namespace = (kind != "CustomResourceDefinition").then_some("ns");
    let head =
        json!({"apiVersion": api, "kind": kind, "metadata": {"name": name, "namespace": namespace, "uid": name}});
    driftsim_core::values::merge(&mut rest, &head);
    rest.into()
}

fn workload(kind: &str, labels: Value, mut spec: Value) -> Object {
    let own = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    driftsim_core::values::merge(&mut spec, &own);
    object("apps/v1", kind, "web", json!({"spec": spec}))
}

fn crd(versions: Value, stored: Value) -> Object {
    let spec = json!({"group": "a.test", "names": {"kind": "Pool"}, "versions": versions});
    let rest = json!({"spec": spec, "status": {"storedVersions": stored}});
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "pools.a.test", rest)
}

fn fault(check: CheckId, object: &Object, field: Option<&str>, topics: &[Topic]) -> Fault {
    let field: Option<FieldPath> = field.map(|field| field.parse().unwrap());
    let topics = topics.iter().cloned().chain(field.clone().map(Topic::Field));
    Fault {
        check,
        object: object.key(),
        causes: topics.map(|topic| Cause(object.key(), topic)).collect(),
        field,
        blames_value: false,
    }
}

impl CandidateFixture {
    fn new(old: &[&Object], new: &[&Object]) -> Self {
        let declared =
            |all: &[&Object]| all.iter().map(|object| Declared::new((*object).clone(), "", Role::Resource)).collect();
        let old = declared(old);
        let new = declared(new);
        Self {
            engine: EngineKind::Helm,
            old,
            new,
            others: Vec::new(),
            ignored: Vec::new(),
            reads: Vec::new(),
            offers: Offers(None),
        }
    }

    fn remedies(&self, fault: Fault) -> Vec<Remedy> {
        let live = self.old.iter().map(|declared| &declared.object).chain(&self.others);
        let first = self.old.first().map(|declared| declared.object.key());
        let transition = Transition {
            engine: self.engine,
            facts: if self.engine == EngineKind::ArgoCd { EngineFacts::ARGO_CD } else { EngineFacts::HELM },
            release: "app",
            namespace: "ns",
            live: live.map(|object| (object.key(), object)).collect(),
            old: self.old.iter().map(|declared| (declared.object.key(), declared)).collect(),
            new: self.new.iter().map(|declared| (declared.object.key(), declared)).collect(),
            refused: BTreeMap::new(),
            ignored: self.ignored.iter().collect(),
            locked_at: None,
            keeps_old_defaults: false,
            reads: first.iter().map(|key| (key, &self.reads[..])).collect(),
            values_for_shape: OnceCell::new(),
            lookup: &self.offers,
        };
        transition.remedies(&[fault])
    }

    fn summaries(&self, fault: Fault) -> Vec<String> {
        let summary = |remedy: &Remedy| Vec::from_iter(remedy.iter().map(|candidate| &*candidate.summary)).join("; ");
        self.remedies(fault).iter().map(summary).collect()
    }

    fn on_refusal_of(&self, object: &Object) -> Vec<String> {
        self.summaries(fault(CheckId::FailedStep, object, Some("spec"), &[Topic::Refused]))
    }
}

const NONE: [&str; 0] = [];

#[test]
fn a_deployment_is_orphaned_first_and_its_old_pods_go_afterwards() {
    let old = workload("Deployment", json!({"app": "web"}), json!({}));
    let new = workload("Deployment", json!({"app": "web", "tier": "front"}), json!({}));
    let case = CandidateFixture::new(&[&old], &[&new]);
    assert_eq!(
        case.on_refusal_of(&old),
        ["Delete `Deployment/web` and leave its pods running", "Delete `Deployment/web`"]
    );
    let remedies = case.remedies(fault(CheckId::FailedStep, &old, Some("spec.selector"), &[]));
    let cleanup = json!(remedies[0][0].cleanup.as_ref().unwrap().steps);
    assert_eq!(cleanup[0]["delete"]["selector"], "app=web,tier!=front");
}

#[test]
fn pods_are_not_orphaned_where_that_is_useless_or_unsafe() {
    let deployment = |labels, spec: &Value| workload("Deployment", labels, spec.clone());
    let old = json!({"app": "web"});
    let new = json!({"app": "web", "tier": "front"});
    let with = |spec: Value, more: [&[&Object]; 2]| {
        let old = deployment(old.clone(), &spec);
        let new = deployment(new.clone(), &spec);
        CandidateFixture::new(&[&[&old], more[0]].concat(), &[&[&new], more[1]].concat()).on_refusal_of(&old)
    };
    let service = |labels: &Value| object("v1", "Service", "web", json!({"spec": {"selector": labels}}));
    let labels = json!({"app": "web", "tier": "back"});
    let sibling =
        object("apps/v1", "Deployment", "worker", json!({"spec": {"template": {"metadata": {"labels": labels}}}}));
    let claim = json!({"template": {"spec": {"volumes": [{"persistentVolumeClaim": {}}]}}});
    for found in [
        with(claim, [&[], &[]]),
        with(json!({}), [&[&service(&old)], &[&service(&new)]]),
        with(json!({}), [&[&sibling], &[&sibling]]),
    ] {
        assert_eq!(found, ["Delete `Deployment/web`"]);
    }
}

#[test]
fn nothing_is_deleted_that_holds_data_or_an_address() {
    for held in [
        object("v1", "PersistentVolumeClaim", "a", json!({})),
        object("v1", "Secret", "a", json!({"immutable": true})),
        object("v1", "ConfigMap", "a", json!({})),
        object("v1", "Namespace", "a", json!({})),
        object("v1", "Service", "a", json!({"spec": {"type": "LoadBalancer"}})),
        object("a.test/v1", "Database", "a", json!({})),
        crd(json!([]), json!([])),
    ] {
        assert_eq!(CandidateFixture::new(&[&held], &[&held]).on_refusal_of(&held), NONE, "{}", held.key());
        assert_eq!(
            CandidateFixture::new(&[&held], &[]).summaries(fault(CheckId::LeakedObject, &held, None, &[])),
            NONE
        );
    }
    let job = object("batch/v1", "Job", "a", json!({}));
    let mut case = CandidateFixture::new(&[&job], &[&job]);
    assert_eq!(case.on_refusal_of(&job), ["Delete `Job/a`"]);
    case.others.push(object("v1", "Secret", "b", json!({"metadata": {"ownerReferences": [{"uid": "a"}]}})));
    assert_eq!(case.on_refusal_of(&job), NONE);
}

#[test]
fn a_stateful_set_goes_only_if_its_claims_stay_in_use() {
    let set = |app: &str, claim: &str, when_deleted: &str| {
        let policy = json!({"whenDeleted": when_deleted});
        let claims = json!([{"metadata": {"name": claim}}]);
        let spec = json!({"volumeClaimTemplates": claims, "persistentVolumeClaimRetentionPolicy": policy});
        workload("StatefulSet", json!({"app": app}), spec)
    };
    let found = |old: Object, new: Object| CandidateFixture::new(&[&old], &[&new]).on_refusal_of(&old);
    let orphan = "Delete `StatefulSet/web` and leave its pods running";
    let outright = "Delete `StatefulSet/web`";
    assert_eq!(found(set("a", "data", "Retain"), set("a", "data", "Retain")), [orphan, outright]);
    assert_eq!(found(set("a", "data", "Delete"), set("a", "data", "Delete")), [orphan]);
    assert_eq!(found(set("a", "data", "Retain"), set("b", "data", "Retain")), [outright]);
    assert_eq!(found(set("a", "data", "Retain"), set("a", "files", "Retain")), NONE);
}

#[test]
fn all_unowned_objects_are_adopted_but_none_of_another_release() {
    let map = |name, annotations| object("v1", "ConfigMap", name, json!({"metadata": {"annotations": annotations}}));
    let all = [map("a", json!({})), map("b", json!({})), map("c", json!({"meta.helm.sh/release-name": "other"}))];
    let case = CandidateFixture { others: all.to_vec(), ..CandidateFixture::new(&[], &all.each_ref()) };
    let found = |object| case.summaries(fault(CheckId::FailedStep, object, None, &[]));
    assert_eq!(found(&all[0]), ["Adopt `ConfigMap/a` and `ConfigMap/b` into the release"]);
    assert_eq!(found(&all[2]), NONE);
}

#[test]
fn objects_are_migrated_before_the_crds_unless_fields_would_be_dropped() {
    let found = |properties: Value, in_v1: Value| {
        let version =
            |name, storage, properties| json!({"name": name, "served": true, "storage": storage, "schema": properties});
        let old = crd(
            json!([version("v0", true, json!({"a": {"type": "string"}})), version("v1", false, properties.clone())]),
            json!(["v0"]),
        );
        let mut case = CandidateFixture::new(&[&old], &[&crd(json!([version("v1", true, properties)]), json!([]))]);
        case.new[0].role = Role::CrdFolder;
        let read = |version: &str, spec| Read {
            version: version.into(),
            objects: vec![object("a.test/v0", "Pool", "mine", json!({"spec": spec}))],
            refusal: None,
        };
        case.reads = vec![read("v0", json!({"a": "x"})), read("v1", in_v1)];
        let remedy = case.remedies(fault(CheckId::StaleCrd, &old, None, &[])).remove(0);
        Vec::from_iter(remedy.iter().map(|candidate| (candidate.kind, candidate.guard.is_some())))
    };
    let apply = (CandidateKind::Crds, false);
    let wider = json!({"a": {"type": "string"}, "b": {"type": "string"}});
    assert_eq!(found(wider, json!({"a": "x"})), [(CandidateKind::Migration, false), apply]);
    assert_eq!(found(json!({"b": {"type": "string"}}), json!({})), [apply]);
    // The trial's objects lose nothing, but the user's cluster may have others.
    assert_eq!(found(json!({"b": {"type": "string"}}), json!({"a": "x"})), [(CandidateKind::Migration, true), apply]);
}

#[test]
fn a_conversion_webhook_is_pointed_only_at_its_namesake() {
    let service = json!({"name": "pools", "namespace": "kube-system", "port": 8443});
    let spec = json!({"spec": {"conversion": {"webhook": {"clientConfig": {"service": service}}}}});
    let crd = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "pools.a.test", spec);
    let found = |name: &str, port: u16| {
        let mut case = CandidateFixture::new(
            &[],
            &[&crd, &object("v1", "Service", name, json!({"spec": {"ports": [{"port": port}]}}))],
        );
        case.new[0].role = Role::CrdFolder;
        case.summaries(fault(CheckId::UnreachableWebhook, &crd, None, &[])).len()
    };
    assert_eq!([found("app-pools", 8443), found("app-pools", 80), found("metrics", 8443)], [1, 0, 0]);
}

#[test]
fn argo_cd_leaves_a_field_only_if_it_is_generated_or_another_writers() {
    let secret = object("v1", "Secret", "a", json!({"data": {"a/b": ""}}));
    let mut case = CandidateFixture { engine: EngineKind::ArgoCd, ..CandidateFixture::new(&[&secret], &[&secret]) };
    let on = |check| fault(check, &secret, Some("data[\"a/b\"]"), &[]);
    for check in [CheckId::DataLoss, CheckId::EndlessUpgrade, CheckId::FailedStep, CheckId::UpgradeResidue] {
        assert_eq!(case.summaries(on(check)), NONE);
    }
    assert_eq!(case.summaries(on(CheckId::OwnershipConflict)).len(), 1);
    case.new[0].unstable.extend(on(CheckId::DataLoss).field);
    let steps = json!(case.remedies(on(CheckId::DataLoss))[0][0].steps);
    let settings = &steps[0]["configure"]["argocd"];
    assert_eq!(settings["ignoreDifferences"][0]["jsonPointers"], json!(["/data/a~1b"]));
    assert_eq!(settings["syncPolicy"]["syncOptions"], json!(["RespectIgnoreDifferences=true"]));
}

#[test]
fn a_renamed_secret_is_pinned_and_never_merely_kept() {
    let secret = |name| object("v1", "Secret", name, json!({"data": {"password": ""}}));
    let old = secret("old");
    let new = secret("new");
    let found = |offers| {
        let lost = fault(CheckId::DataLoss, &old, Some("data.password"), &[Topic::Removed]);
        CandidateFixture { offers, ..CandidateFixture::new(&[&old], &[&new]) }.summaries(lost)
    };
    assert_eq!(
        found(Offers(Some("auth.pass"))),
        ["Set the value `auth.pass` to what `password` of `Secret/old` holds now"]
    );
    assert_eq!(found(Offers(None)), NONE);
}

#[test]
fn an_ignored_value_is_moved_and_never_removed() {
    let value = |path: &str, successor: Option<&str>| IgnoredValue {
        path: path.parse().unwrap(),
        shaped: Vec::new(),
        superseded_by: None,
        is_charts_own: false,
        successor: successor.map(|path| path.parse().unwrap()),
    };
    let case = CandidateFixture {
        ignored: vec![value("a", Some("b.c")), value("gone", None)],
        ..CandidateFixture::new(&[], &[])
    };
    let release = object("", "Release", "app", json!({}));
    assert_eq!(case.summaries(fault(CheckId::IgnoredValues, &release, None, &[])), ["Move the value `a` to `b.c`"]);
}

#[test]
fn neither_a_users_data_nor_a_generated_file_is_given_up() {
    let map = |value| object("v1", "ConfigMap", "a", json!({"data": {"key": value}}));
    let case = CandidateFixture { others: vec![map("mine")], ..CandidateFixture::new(&[], &[&map("the chart's")]) };
    assert_eq!(case.summaries(fault(CheckId::FailedStep, &map(""), None, &[])), NONE);

    let secret = object("v1", "Secret", "a", json!({"data": {"app.yaml": ""}}));
    let lost = fault(CheckId::DataLoss, &secret, Some("data[\"app.yaml\"]"), &[]);
    let mut case = CandidateFixture { engine: EngineKind::ArgoCd, ..CandidateFixture::new(&[&secret], &[&secret]) };
    case.new[0].unstable.extend(lost.field.clone());
    assert_eq!(case.summaries(lost), NONE);
}
