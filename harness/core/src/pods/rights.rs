//! What RBAC lets a ServiceAccount do. It is read from objects, because a hook's roles are gone once it has run.

use serde_json::Value;

use crate::object::{
    Object, ObjectKey,
    views::{ReferenceView, RuleView, ViewList},
};

const GROUP: &str = "rbac.authorization.k8s.io";

/// Whether a binding names the account.
pub fn is_subject(binding: &Object, account: &ObjectKey) -> bool {
    let is_account = |subject: ReferenceView| {
        subject.kind() == Some("ServiceAccount")
            && subject.name() == account.name
            && subject.namespace().or(binding.namespace()) == account.namespace.as_deref()
    };
    binding.group() == GROUP && binding.as_binding().subjects().any(is_account)
}

/// The Role or ClusterRole that a binding gives.
pub fn role_of(binding: &Object) -> ObjectKey {
    let role = binding.as_binding().role();
    let kind = role.kind().unwrap_or_default();
    ObjectKey::new(GROUP, kind, binding.namespace().filter(|_| kind == "Role"), role.name())
}

/// The rules that the bindings and roles among `objects` give the account in `namespace`.
pub fn rules_of<'a>(account: &ObjectKey, namespace: Option<&str>, objects: &[&'a Object]) -> Vec<&'a Value> {
    let applies = |binding: &&&Object| binding.namespace().is_none_or(|own| Some(own) == namespace);
    let bindings = objects.iter().filter(|binding| is_subject(binding, account)).filter(applies);
    let roles = bindings.flat_map(|binding| {
        let key = role_of(binding);
        objects.iter().filter(move |role| role.name() == key.name && role.key() == key)
    });
    roles.copied().flat_map(|role| role.as_role().rules()).map(|rule| rule.0).collect()
}

/// Whether a rule allows one of `verbs` on a resource, such as `secrets`.
pub fn allows(rule: &Value, verbs: &[&str], group: &str, resource: &str) -> bool {
    let rule = RuleView(rule);
    verbs.iter().any(|verb| covers(rule.verbs(), verb))
        && covers(rule.api_groups(), group)
        && covers(rule.resources(), resource)
}

/// Whether a rule's list of verbs, groups or resources has `word` or the wildcard.
pub fn covers<'a>(mut listed: ViewList<'a, &'a str>, word: &str) -> bool {
    listed.any(|own| own == "*" || own == word)
}
