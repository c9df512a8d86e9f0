//! What the simulated nodes and settling know of the copy that their cluster started from.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::OnceLock,
    time::Duration,
};

use driftsim_core::{
    copy::ClusterCopy,
    object::{Object, items, text},
    recording::{CopyOrigin, Need},
};

/// The reasons for which a container waits that no simulated kubelet could find out.
const FAILURES: [&str; 5] =
    ["CrashLoopBackOff", "CreateContainerError", "ErrImagePull", "ImagePullBackOff", "RunContainerError"];
/// A running pod that has been unready for longer than this is not merely starting.
const LONGEST_START: Duration = Duration::from_secs(600);

/// An object's UID and generation, with the words for the state that it is in.
pub type RestlessState = (String, Option<u64>, String);

/// The copy as it was loaded.
pub struct CopiedState {
    pub origin: CopyOrigin,
    /// The UID of each copied object, with whether it was being deleted.
    uids: BTreeMap<String, bool>,
    /// What the real kubelet said of each pod that fails, by its UID.
    failures: BTreeMap<String, String>,
    /// The needs that a ready pod shows to be met, and that are no objects.
    pub met_needs: BTreeSet<Need>,
    /// What did not come to rest before any step. No later wait is held up by it.
    pub restless: OnceLock<BTreeSet<RestlessState>>,
}

impl CopiedState {
    pub fn of(copy: &ClusterCopy) -> Self {
        let pods = || copy.objects.iter().filter(|object| object.key().is("", "Pod"));
        let failure = |pod: &Object| Some((pod.uid().into(), failure_of(pod, &copy.origin.taken_at)?));
        let needs = pods().filter(|pod| pod.is_ready_pod()).flat_map(|pod| {
            let gates = items(&pod["spec"]["readinessGates"]).iter();
            let gates = gates.map(|gate| Need::ReadinessGate(text(&gate["conditionType"]).into()));
            gates.chain([Need::Scheduler(text(&pod["spec"]["schedulerName"]).into())])
        });
        Self {
            origin: copy.origin.clone(),
            uids: copy.objects.iter().map(|object| (object.uid().into(), object.is_terminating())).collect(),
            failures: pods().filter_map(failure).collect(),
            met_needs: needs.collect(),
            restless: OnceLock::new(),
        }
    }

    pub fn holds(&self, uid: &str) -> bool {
        self.uids.contains_key(uid)
    }

    /// Whether an object comes from the copy, and has been deleted only since.
    pub fn was_deleted_here(&self, object: &Object) -> bool {
        object.is_terminating() && self.uids.get(object.uid()) == Some(&false)
    }

    /// Why a copied pod does not come up on the user's cluster.
    pub fn failure(&self, pod: &Object) -> Option<&String> {
        self.failures.get(pod.uid())
    }

    pub fn restless_state(object: &Object, state: &str) -> RestlessState {
        (object.uid().into(), object["metadata"]["generation"].as_u64(), state.into())
    }

    /// Whether an object is still in a state in which it did not come to rest before any step.
    pub fn was_restless(&self, object: &Object, state: &str) -> bool {
        self.restless.get().is_some_and(|all| all.contains(&Self::restless_state(object, state)))
    }
}

/// What keeps a pod from being ready, if that lies in what its containers do. The copy was made at `taken_at`.
fn failure_of(pod: &Object, taken_at: &str) -> Option<String> {
    let status = &pod["status"];
    let mut containers = items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
    let failing = containers.find_map(|container| {
        let reason = container["state"]["waiting"]["reason"].as_str().filter(|reason| FAILURES.contains(reason))?;
        Some(format!("the container {} is in {reason}", text(&container["name"])))
    });
    failing.or_else(|| {
        let unready =
            pod.condition("Ready").filter(|ready| ready["status"] == "False" && status["phase"] == "Running")?;
        let since = humantime::parse_rfc3339(text(&unready["lastTransitionTime"])).ok()?;
        let lasted = humantime::parse_rfc3339(taken_at).ok()?.duration_since(since).ok()?;
        (lasted > LONGEST_START).then(|| "a pod runs, and has long been unready".into())
    })
}
