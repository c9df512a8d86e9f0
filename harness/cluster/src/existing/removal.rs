//! Deletes what a state file says a trial made, each object by its UID. It waits through Ctrl-C.

use std::time::{Duration, Instant};

use anyhow::Result;
use driftsim_core::object::{Object, text};
use driftsim_host::{clock::Wait, runtime::runtime};
use http::Method;
use serde_json::{Value, json};

use super::Upstream;
use crate::state_file::{Record, StateFile};

const PATIENCE: Duration = Wait::ExistingClusterCleanUp.unscaled();
const LOOK: Duration = Duration::from_millis(200);

/// The engines have stopped, so nothing else would remove their finalizers. Any other may guard something in a cloud.
const ENGINES: [&str; 3] = ["argocd.argoproj.io", "finalizers.fluxcd.io", "helm.sdk.operatorframework.io"];

/// In this order, so that no dead webhook is in the way, and a controller outlives the objects that it must finalize.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RemovalPhase {
    Callers,
    Managed,
    Rest,
    Namespaces,
}

fn phase(path: &str, by_user: bool) -> RemovalPhase {
    match path.rsplit('/').nth(1).unwrap_or_default() {
        "validatingwebhookconfigurations" | "mutatingwebhookconfigurations" | "apiservices" => RemovalPhase::Callers,
        "namespaces" => RemovalPhase::Namespaces,
        "customresourcedefinitions" => RemovalPhase::Managed,
        // A user's claim may be mounted until its workload goes.
        "persistentvolumeclaims" | "persistentvolumes" => RemovalPhase::Rest,
        _ if by_user => RemovalPhase::Managed,
        _ => RemovalPhase::Rest,
    }
}

/// Returns a line on each object that would not go. Later phases are then left alone.
pub fn remove(upstream: &Upstream, state: &StateFile) -> Result<Vec<String>> {
    let made = || {
        state.records().into_iter().filter_map(|record| match record {
            Record::Made { path, uid, by_user } => Some((phase(&path, by_user), path, uid)),
            _ => None,
        })
    };
    let ask = |method, path: &str, body: Option<&Value>| runtime().block_on(upstream.ask(method, path, body));
    let live = |path: &str, uid: &str| {
        let (code, answer) = ask(Method::GET, path, None)?;
        let object = Object::from(answer);
        anyhow::Ok((code != 404 && (code != 200 || object.uid() == uid)).then_some(object))
    };
    let is_engines = |name: &&str| ENGINES.iter().any(|engine| name.contains(engine));
    for (_, path, uid) in made() {
        if let Some(object) = live(&path, &uid)?.filter(|object| object.finalizers().any(|name| is_engines(&name))) {
            let others: Vec<&str> = object.finalizers().filter(|name| !is_engines(name)).collect();
            ask(Method::PATCH, &path, Some(&json!({"metadata": {"uid": uid, "finalizers": others}})))?;
        }
    }
    // Callers twice, because a controller may have put its webhook back.
    for now in [
        RemovalPhase::Callers,
        RemovalPhase::Managed,
        RemovalPhase::Rest,
        RemovalPhase::Namespaces,
        RemovalPhase::Callers,
    ] {
        let started = Instant::now();
        let mut due: Vec<_> =
            made().filter(|(phase, ..)| *phase == now).map(|(_, path, uid)| (path, uid, String::new())).collect();
        while !due.is_empty() {
            for (path, uid, _) in std::mem::take(&mut due) {
                let options = json!({"propagationPolicy": "Background", "preconditions": {"uid": uid}});
                let (code, answer) = ask(Method::DELETE, &path, Some(&options))?;
                if let Some(object) = live(&path, &uid)? {
                    let finalizers = object.finalizers().collect::<Vec<_>>().join(", ");
                    let why = match (code, finalizers.is_empty()) {
                        (300.., _) => text(&answer["message"]).into(),
                        (_, true) => "it is being deleted".into(),
                        (_, false) => format!("it is held by {finalizers}"),
                    };
                    due.push((path, uid, why));
                }
            }
            if !due.is_empty() && started.elapsed() > PATIENCE {
                return Ok(due.iter().map(|(path, _, why)| format!("{path} is left on the cluster: {why}")).collect());
            }
            std::thread::sleep(if due.is_empty() { Duration::ZERO } else { LOOK });
        }
    }
    Ok(Vec::new())
}
