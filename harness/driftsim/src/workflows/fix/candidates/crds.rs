//! Candidates that change CRDs. None deletes one.

use driftsim_core::{
    checks::{Cause, Topic},
    config::NoteStep,
    object::{FieldPath, Object, ObjectKey, diff, items, text},
    recording::Role,
    scenario::{EngineKind, PatchStep},
};
use serde_json::{Value, json};

use super::{Fault, Remedy, Transition, patch, patching, settings};
use crate::workflows::fix::{
    markup::code,
    route::{Candidate, CandidateKind, Cleanup, SameInVersions},
};

/// The new chart's CRDs in `crds/`, unless the engine applies them like templates.
fn shipped<'a>(transition: &'a Transition) -> impl Iterator<Item = &'a ObjectKey> {
    let in_folder = transition.new.iter().filter(|(key, declared)| key.is_crd() && declared.role == Role::CrdFolder);
    in_folder.map(|(key, _)| key).filter(|_| !transition.facts.manages_crd_folder)
}

/// Applies the CRDs in `crds/`, after migrating the objects that they would leave without their version.
pub fn apply(transition: &Transition) -> Remedy {
    let apply = Candidate::new(CandidateKind::Crds, "Apply the new CRDs", [NoteStep::ApplyCrds]);
    shipped(transition)
        .filter_map(|key| migration(transition, key))
        .chain(shipped(transition).next().map(|_| apply))
        .collect()
}

/// The remedy for a refused step that a CRD is to blame for.
pub fn for_refusal(transition: &Transition, fault: &Fault) -> Remedy {
    let migrations: Remedy =
        transition.new.keys().filter(|key| key.is_crd()).filter_map(|key| migration(transition, key)).collect();
    let is_blamed = |key: &ObjectKey| fault.causes.contains(&Cause(key.clone(), Topic::Schema));
    let differs = |key: &ObjectKey| {
        transition
            .live
            .get(key)
            .is_none_or(|live| live["spec"]["versions"] != transition.new[key].object["spec"]["versions"])
    };
    match fault.object.is_crd() || transition.refused.keys().any(ObjectKey::is_crd) {
        true => migrations,
        false if shipped(transition).any(|key| is_blamed(key) && differs(key)) => apply(transition),
        false => Vec::new(),
    }
}

fn versions(crd: &Value) -> &[Value] {
    items(&crd["spec"]["versions"])
}

/// Moves the objects out of the stored versions that the new CRD lacks.
fn migration(transition: &Transition, key: &ObjectKey) -> Option<Candidate> {
    let live = *transition.live.get(key)?;
    let new = &transition.new.get(key)?.object;
    let stays = |name: &Value| versions(new).iter().any(|version| version["name"] == *name);
    items(&live["status"]["storedVersions"]).iter().find(|name| !stays(name))?;
    let numbered = || versions(live).iter().enumerate();
    let (from, _) = numbered().find(|(_, version)| version["storage"] == true)?;
    let usable = numbered().filter(|(_, version)| version["served"] == true && stays(&version["name"]));
    let (to, target) = usable.max_by_key(|(index, _)| *index == from)?;
    // Without a conversion, the server drops the fields that the target's schema lacks.
    let fits = |version: &Value| {
        diff(&version["schema"], &target["schema"]).iter().all(|change| {
            change.old.is_none() && change.path.last_key() != Some("required")
                || (change.path.last_key() == Some("description") && change.old.as_ref().is_some_and(Value::is_string))
        })
    };
    let is_stored = |version: &&Value| items(&live["status"]["storedVersions"]).contains(&version["name"]);
    let may_drop_fields = !live.as_crd().converts_by_webhook() && !versions(live).iter().filter(is_stored).all(fits);
    let guard = SameInVersions {
        crd: key.name.clone(),
        versions: [&versions(live)[from], target].map(|version| text(&version["name"]).into()),
    };
    if may_drop_fields && (from == to || !reads_alike(transition, key, &guard.versions)) {
        return None;
    }
    let set = |index: usize, flag: &str, value: bool| {
        [
            json!({"op": "test", "path": format!("/spec/versions/{index}/name"), "value": versions(live)[index]["name"]}),
            json!({"op": "replace", "path": format!("/spec/versions/{index}/{flag}"), "value": value}),
        ]
    };
    let switch = (from != to).then(|| [set(from, "storage", false), set(to, "storage", true)].concat());
    // Helm must still be able to read the old release's own objects.
    let is_declared = |version: &Value| {
        let api = format!("{}/{}", text(&live["spec"]["group"]), text(&version["name"]));
        transition.old.values().any(|declared| {
            declared.object.api_version() == api && live["spec"]["names"]["kind"] == declared.object.kind()
        })
    };
    let leaving = numbered()
        .filter(|(_, version)| version["served"] == true && !stays(&version["name"]) && !is_declared(version));
    let retire = Some(Vec::from_iter(leaving.flat_map(|(index, _)| set(index, "served", false))))
        .filter(|operations| !operations.is_empty());
    let is_healed = (switch.is_some() || retire.is_some()) && transition.heals(key);
    let switch = switch.map(|operations| patching(key, operations.into()));
    let retire = retire.map(|operations| patching(key, operations.into()));
    let all = ObjectKey::new(text(&live["spec"]["group"]), text(&live["spec"]["names"]["kind"]), None, "*");
    let status = patch(key, json!({"status": {"storedVersions": [target["name"]]}}));
    // Even an empty patch makes the server store an object again, in the storage version.
    let rest = [patching(&all, json!({})), NoteStep::Patch(PatchStep { subresource: Some("status".into()), ..status })];
    let version = code(text(&target["name"]));
    let summary = format!("Migrate the stored objects of {} to {version}", code(&key.name));
    let candidate =
        Candidate::new(CandidateKind::Migration, summary, Vec::from_iter(switch.into_iter().chain(rest).chain(retire)));
    let mut caution = format!("First change your own manifests and clients to {version}, since the old version goes.");
    if may_drop_fields {
        caution += " The new version lacks some fields, so the commands stop if one of your objects would lose any.";
    }
    Some(Candidate { guard: may_drop_fields.then_some(guard), ..candidate.caution(caution).healed(is_healed) })
}

/// Whether the trial's objects of a CRD have the same content in both versions.
fn reads_alike(transition: &Transition, crd: &ObjectKey, versions: &[String; 2]) -> bool {
    let Some(reads) = transition.reads.get(crd) else { return true };
    let content = |object: &Object| {
        let mut content = object.to_value();
        for field in ["apiVersion", "status"] {
            FieldPath::of(&[field]).take(&mut content);
        }
        content
    };
    let [old, new] = versions.each_ref().map(|version| {
        let read = reads.iter().find(|read| read.version == *version && read.refusal.is_none())?;
        Some(Vec::from_iter(read.objects.iter().map(content)))
    });
    old.is_some() && old == new
}

/// Serves a version of a CRD again. Helm cannot read a stored release that names a version which is no longer served.
pub fn serve_again(transition: &Transition, fault: &Fault) -> Remedy {
    if !transition.facts.stores_manifest || fault.field != Some(FieldPath::of(&["apiVersion"])) {
        return Vec::new();
    }
    let candidate = |object: &Object| {
        let defines =
            |crd: &Object| crd["spec"]["group"] == object.group() && crd["spec"]["names"]["kind"] == object.kind();
        let (key, crd) = transition
            .live
            .iter()
            .find(|(key, crd)| key.is_crd() && defines(crd) && !crd.as_crd().converts_by_webhook())?;
        let (_, name) = object.api_version().split_once('/')?;
        let (add, remove) = match versions(crd).iter().position(|version| version["name"] == name) {
            Some(index) if versions(crd)[index]["served"] == true => return None,
            Some(index) => {
                let test = json!({"op": "test", "path": format!("/spec/versions/{index}/name"), "value": name});
                let path = format!("/spec/versions/{index}/served");
                let serve = |value: bool| json!([test, {"op": "replace", "path": path, "value": value}]);
                (serve(true), serve(false))
            }
            None => {
                let schema =
                    json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
                let version = json!({"name": name, "served": true, "storage": false, "schema": schema});
                (
                    json!([{"op": "add", "path": "/spec/versions/0", "value": version}]),
                    json!([
                        {"op": "test", "path": "/spec/versions/0/name", "value": name},
                        {"op": "remove", "path": "/spec/versions/0"},
                    ]),
                )
            }
        };
        let what = format!("{} of {}", code(name), code(&key.name));
        let cleanup =
            Cleanup { summary: format!("Stop serving {what}"), awaits: None, steps: vec![patching(key, remove)] };
        let summary = format!("Serve {what} again, so that Helm can read its stored release");
        let cleanup = Some(cleanup).filter(|_| !transition.is_template(key));
        Some(Candidate { cleanup, ..Candidate::new(CandidateKind::Patch, summary, [patching(key, add)]) })
    };
    transition
        .old
        .values()
        .filter(|declared| declared.role == Role::Resource)
        .filter_map(|declared| candidate(&declared.object))
        .collect()
}

/// Points a CRD's conversion webhook at the release's Service. A file in `crds/` is no template, so it names that
/// Service as if all releases had one name and namespace.
pub fn point_conversion(transition: &Transition, fault: &Fault) -> Remedy {
    let candidate = |key: &ObjectKey| {
        let named = &transition.new[key].object["spec"]["conversion"]["webhook"]["clientConfig"]["service"];
        let name = named["name"].as_str()?;
        let port = named["port"].as_u64().unwrap_or(443);
        // Any other Service may answer on that port, but there is no sign that it converts.
        let is_named_service = |own: &ObjectKey, service: &Object| {
            own.is("", "Service")
                && [name.to_string(), format!("{}-{name}", transition.release), transition.release.into()]
                    .contains(&own.name)
                && items(&service["spec"]["ports"]).iter().any(|listed| listed["port"] == port)
        };
        let (service, _) = transition.new.iter().find(|(own, declared)| is_named_service(own, &declared.object))?;
        let wanted = json!({"name": service.name, "namespace": service.namespace});
        (named["name"] != wanted["name"] || named["namespace"] != wanted["namespace"]).then_some(())?;
        let edit = json!({"spec": {"conversion": {"webhook": {"clientConfig": {"service": wanted}}}}});
        Some((service, patching(key, edit)))
    };
    let Some((service, _)) = shipped(transition).find(|key| **key == fault.object).and_then(candidate) else {
        return Vec::new();
    };
    let steps: Vec<NoteStep> = shipped(transition).filter_map(candidate).map(|(_, step)| step).collect();
    let summary = format!("Point the CRDs' conversion webhook at the release's own {}", code(service));
    let point = Candidate::new(CandidateKind::Patch, summary, steps)
        .caution("Do this again whenever you apply these CRDs. Conversions may fail until the upgrade is done.");
    let skip = (transition.engine == EngineKind::Flux).then(|| settings::flux_crds("Skip"));
    apply(transition).into_iter().chain([point]).chain(skip).collect()
}
