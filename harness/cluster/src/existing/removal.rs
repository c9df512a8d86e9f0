//! Deletes what a state file says a trial made, each object by its UID. The removal goes on through Ctrl-C.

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

/// Parts of the names of the engines' finalizers. The engines have stopped, so nothing else would remove those. Any
/// other finalizer may guard something in a cloud.
const ENGINES: [&str; 3] = ["argocd.argoproj.io", "finalizers.fluxcd.io", "helm.sdk.operatorframework.io"];

/// The order of removal, in which no dead webhook is in the way, and a controller outlives the objects that it must
/// finalize.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RemovalPhase {
    /// Webhook configurations and APIServices.
    Callers,
    /// CRDs and the user's own objects, which a controller may have to finalize.
    Managed,
    Rest,
    Namespaces,
}

/// Returns the phase for the object at this URL path.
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

/// An object that the trial made.
struct MadeObject {
    /// The object's URL path.
    path: String,
    uid: String,
    phase: RemovalPhase,
}

/// Deletes the objects, phase by phase. Returns a line on each one that would not go; later phases are then left alone.
pub fn remove(upstream: &Upstream, state: &StateFile) -> Result<Vec<String>> {
    use RemovalPhase::{Callers, Managed, Namespaces, Rest};
    for made in made_objects(state) {
        made.remove_engine_finalizers(upstream)?;
    }
    // The callers are removed twice, because a controller may have put its webhook back.
    for phase in [Callers, Managed, Rest, Namespaces, Callers] {
        let started = Instant::now();
        let mut due: Vec<MadeObject> = made_objects(state).filter(|made| made.phase == phase).collect();
        loop {
            let mut lines = Vec::new();
            for made in std::mem::take(&mut due) {
                if let Some(why) = made.delete(upstream)? {
                    lines.push(format!("{} is left on the cluster: {why}", made.path));
                    due.push(made);
                }
            }
            if due.is_empty() {
                break;
            }
            if started.elapsed() > PATIENCE {
                return Ok(lines);
            }
            std::thread::sleep(LOOK);
        }
    }
    Ok(Vec::new())
}

fn made_objects(state: &StateFile) -> impl Iterator<Item = MadeObject> {
    state.records().into_iter().filter_map(|record| match record {
        Record::Made { path, uid, by_user } => Some(MadeObject { phase: phase(&path, by_user), path, uid }),
        _ => None,
    })
}

impl MadeObject {
    fn ask(&self, upstream: &Upstream, method: Method, body: Option<&Value>) -> Result<(u16, Value)> {
        runtime().block_on(upstream.ask(method, &self.path, body))
    }

    /// Returns the server's answer about the object, unless that shows that it is gone or has been replaced.
    fn live(&self, upstream: &Upstream) -> Result<Option<Object>> {
        let (code, answer) = self.ask(upstream, Method::GET, None)?;
        let object = Object::from(answer);
        let is_gone = code == 404 || code == 200 && object.uid() != self.uid;
        Ok((!is_gone).then_some(object))
    }

    fn remove_engine_finalizers(&self, upstream: &Upstream) -> Result<()> {
        let Some(object) = self.live(upstream)? else { return Ok(()) };
        let is_engines = |name: &str| ENGINES.iter().any(|engine| name.contains(engine));
        if object.finalizers().any(is_engines) {
            let others: Vec<&str> = object.finalizers().filter(|name| !is_engines(name)).collect();
            self.ask(upstream, Method::PATCH, Some(&json!({"metadata": {"uid": self.uid, "finalizers": others}})))?;
        }
        Ok(())
    }

    /// Asks for the object's deletion. Returns why it is still there, if it is.
    fn delete(&self, upstream: &Upstream) -> Result<Option<String>> {
        let options = json!({"propagationPolicy": "Background", "preconditions": {"uid": self.uid}});
        let (code, answer) = self.ask(upstream, Method::DELETE, Some(&options))?;
        let Some(object) = self.live(upstream)? else { return Ok(None) };
        let finalizers = object.finalizers().collect::<Vec<_>>().join(", ");
        Ok(Some(if code >= 300 {
            text(&answer["message"]).into()
        } else if finalizers.is_empty() {
            "it is being deleted".into()
        } else {
            format!("it is held by {finalizers}")
        }))
    }
}
