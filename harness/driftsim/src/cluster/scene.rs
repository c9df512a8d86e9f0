use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant, SystemTime},
};

use driftsim_core::{
    object::{Object, ObjectPattern},
    recording::Simulated,
    scenario::ClusterKind,
};

use super::{authority::Authority, owners::lineage, pods::Pulls};
use crate::{
    api::{Api, Reply},
    mirror::Mirror,
};

const RETRY: Duration = Duration::from_secs(1);

/// What the simulated parts of a cluster share.
pub struct Scene {
    pub kind: ClusterKind,
    /// Writes as Kubernetes itself.
    pub api: Api,
    pub mirror: Mirror,
    pub authority: Authority,
    pub attempts: Attempts,
    pub pulls: Pulls,
    outages: Mutex<Vec<ObjectPattern>>,
    simulated: Mutex<BTreeMap<String, String>>,
}

impl Scene {
    pub fn new(kind: ClusterKind, api: Api, mirror: Mirror, authority: Authority) -> Arc<Self> {
        let (attempts, pulls, outages, simulated) = Default::default();
        Arc::new(Self { kind, api, mirror, authority, attempts, pulls, outages, simulated })
    }

    pub fn set_outage(&self, workload: &ObjectPattern, down: bool) {
        let mut outages = self.outages.lock().unwrap();
        outages.retain(|other| other != workload);
        outages.extend(down.then(|| workload.clone()));
        self.mirror.wake();
    }

    /// Whether an outage covers this pod or workload.
    pub fn is_down(&self, object: &Object) -> bool {
        let outages = self.outages.lock().unwrap().clone();
        !outages.is_empty()
            && lineage(&self.mirror, object).iter().any(|key| outages.iter().any(|outage| outage.matches(key)))
    }

    /// Notes for the report that something was simulated.
    pub fn disclose(&self, name: &str, detail: &str) {
        self.simulated.lock().unwrap().insert(name.into(), detail.into());
    }

    pub fn simulated(&self) -> Vec<Simulated> {
        self.simulated.lock().unwrap().iter().map(|(name, detail)| Simulated::new(name, detail)).collect()
    }
}

/// The last write made on account of each object. The mirror trails the
/// server, so without this a write would be made again before it shows.
#[derive(Default)]
pub struct Attempts(Mutex<BTreeMap<String, Attempt>>);

struct Attempt {
    at: Instant,
    /// The object's resource version from which on the write shows.
    shows_at: u64,
    refusal: Option<String>,
}

impl Attempts {
    pub fn is_due(&self, object: &Object) -> bool {
        self.0.lock().unwrap().get(object.uid()).is_none_or(|last| {
            last.at.elapsed() > RETRY || last.refusal.is_none() && object.resource_version() >= last.shows_at
        })
    }

    /// `reply` holds the object's new state, if the write was to the object itself.
    pub fn note(&self, object: &Object, reply: Reply<Option<Object>>) {
        let written = reply.as_ref().ok().and_then(Option::as_ref).map_or(0, Object::resource_version);
        // Not found and conflict mean only that the object has moved on.
        let refusal = reply.err().filter(|refusal| ![404, 409].contains(&refusal.code)).map(|refusal| refusal.message);
        let attempt = Attempt { at: Instant::now(), shows_at: written.max(object.resource_version() + 1), refusal };
        self.0.lock().unwrap().insert(object.uid().into(), attempt);
    }

    pub fn refusal(&self, object: &Object) -> Option<String> {
        self.0.lock().unwrap().get(object.uid())?.refusal.clone()
    }
}

/// A timestamp as Kubernetes writes them.
pub fn seconds_ago(seconds: u64) -> String {
    let time = SystemTime::now() - Duration::from_secs(seconds);
    humantime::format_rfc3339_seconds(time.max(SystemTime::UNIX_EPOCH)).to_string()
}
