//! What RBAC lets a ServiceAccount do. It is read from objects, because a hook's roles are gone once it has run.

use serde_json::Value;

use crate::object::{Object, ObjectKey, items, text};

const GROUP: &str = "rbac.authorization.k8s.io";

/// Whether a binding names the account.
pub fn is_subject(binding: &Object, account: &ObjectKey) -> bool {
    let names = |subject: &Value| {
        subject["kind"] == "ServiceAccount"
            && subject["name"] == account.name
            && subject["namespace"].as_str().or(binding.namespace()) == account.namespace.as_deref()
    };
    binding.group() == GROUP && items(&binding["subjects"]).iter().any(names)
}

/// The rules that the bindings and roles among `objects` give the account in `namespace`.
pub fn rules_of<'a>(account: &ObjectKey, namespace: Option<&str>, objects: &[&'a Object]) -> Vec<&'a Value> {
    let applies = |binding: &&&Object| binding.namespace().is_none_or(|own| Some(own) == namespace);
    let bindings = objects.iter().filter(|binding| is_subject(binding, account)).filter(applies);
    let roles = bindings.flat_map(|binding| {
        let kind = text(&binding["roleRef"]["kind"]);
        let name = text(&binding["roleRef"]["name"]);
        let key = ObjectKey::new(GROUP, kind, binding.namespace().filter(|_| kind == "Role"), name);
        objects.iter().filter(move |role| role.name() == key.name && role.key() == key)
    });
    roles.flat_map(|role| items(&role["rules"])).collect()
}

/// Whether a rule allows one of `verbs` on a resource, such as `secrets`.
pub fn allows(rule: &Value, verbs: &[&str], group: &str, resource: &str) -> bool {
    let lists = |field: &str, word: &str| items(&rule[field]).iter().any(|own| own == "*" || own == word);
    verbs.iter().any(|verb| lists("verbs", verb)) && lists("apiGroups", group) && lists("resources", resource)
}
