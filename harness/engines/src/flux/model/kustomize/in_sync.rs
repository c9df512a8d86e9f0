//! Spares the dry runs whose answer is known. A parent of many units has a HelmRelease and a Namespace for each, and
//! every pass would try them all again.

use std::{collections::BTreeMap, sync::Mutex};

use driftsim_cluster::mirror::Snapshot;
use driftsim_core::{
    history::edits,
    object::{Object, ObjectKey, items, text},
};
use serde_json::Value;

use crate::repository::is_engines;

const ADMISSION: &str = "admissionregistration.k8s.io";

/// The last apply of each object whose dry run can be predicted.
#[derive(Default)]
pub(super) struct InSyncCache(Mutex<BTreeMap<ObjectKey, LastApply>>);

/// The last apply of one object.
struct LastApply {
    /// What was sent.
    asked: Object,
    /// What the server made of it.
    result: Object,
}

impl InSyncCache {
    /// Whether the cache can be trusted for `unit`: the server's answer must depend on the object alone, and on no
    /// webhook, policy or account's rights.
    pub fn is_reliable(unit: &Object, cluster: &Snapshot) -> bool {
        unit["spec"]["serviceAccountName"].is_null() && !cluster.all().any(may_admit)
    }

    /// Notes the apply of one of the engine's own objects or of a Namespace. Other kinds are not cached, because they
    /// may meet a changed CRD, a quota or a namespace's policy.
    pub fn remember(&self, wanted: &Object, result: &Object) {
        let key = wanted.key();
        if is_engines(&key) || key.is("", "Namespace") {
            self.0.lock().unwrap().insert(key, LastApply { asked: wanted.clone(), result: result.clone() });
        }
    }

    /// Whether `wanted` is what was applied last and `live` is still its result, so that an apply would change nothing.
    pub fn holds(&self, wanted: &Object, live: &Object) -> bool {
        self.0.lock().unwrap().get(&wanted.key()).is_some_and(|LastApply { asked, result }| {
            asked == wanted && result.uid() == live.uid() && !live.is_terminating() && edits(result, live).is_empty()
        })
    }
}

/// Whether the object is a webhook or a policy that may have a say on a Namespace or a unit. The local cluster always
/// has a webhook for claims, which has none.
fn may_admit(object: &Object) -> bool {
    let is_of_other_core_kinds = |rule: &Value| {
        items(&rule["apiGroups"]).iter().all(|group| group == "")
            && items(&rule["resources"]).iter().map(text).all(|name| !name.starts_with('*') && name != "namespaces")
    };
    let rules = || items(&object["webhooks"]).iter().flat_map(|webhook| items(&webhook["rules"]));
    object.group() == ADMISSION && !(object.key().is_webhook_configuration() && rules().all(is_of_other_core_kinds))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(kind: &str, uid: &str, team: &str) -> Object {
        json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "a", "uid": uid, "labels": {"team": team}}})
            .into()
    }

    #[test]
    fn only_a_webhook_for_other_kinds_leaves_the_answers_known() {
        let is_reliable = |(kind, group, resource): (&str, &str, &str)| {
            let admission = json!({
                "apiVersion": format!("{ADMISSION}/v1"),
                "kind": kind,
                "metadata": {"name": "a"},
                "webhooks": [{"rules": [{"apiGroups": [group], "resources": [resource]}]}],
            });
            InSyncCache::is_reliable(&json!({}).into(), &Snapshot::from_iter([Object::from(admission)]))
        };
        let webhook = "ValidatingWebhookConfiguration";
        let cases = [
            (webhook, "", "persistentvolumeclaims"),
            (webhook, "", "namespaces"),
            (webhook, "", "*/*"),
            (webhook, "*", "helmreleases"),
            ("ValidatingAdmissionPolicy", "", "pods"),
        ];
        assert_eq!(cases.map(is_reliable), [true, false, false, false, false]);
    }

    #[test]
    fn any_change_on_either_side_needs_a_dry_run() {
        let known = InSyncCache::default();
        let same = object("Namespace", "1", "a");
        let claim = object("PersistentVolumeClaim", "1", "a");
        known.remember(&same, &same);
        known.remember(&claim, &claim);
        let edited = object("Namespace", "1", "b");
        let recreated = object("Namespace", "2", "a");
        let pairs = [(&same, &same), (&edited, &same), (&same, &edited), (&same, &recreated), (&claim, &claim)];
        assert_eq!(pairs.map(|(wanted, live)| known.holds(wanted, live)), [true, false, false, false, false]);
    }
}
