//! A data store that is swapped for another.

use super::*;

/// A StatefulSet and its Service, which share nothing with those of another name.
fn store(name: &str) -> [Value; 2] {
    let container =
        json!({"name": name, "image": name, "volumeMounts": [{"name": "data", "mountPath": format!("/{name}")}]});
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
    let spec = json!({"template": template, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]});
    [
        namespaced("apps/v1", "StatefulSet", name, json!({"spec": spec})),
        namespaced("v1", "Service", name, json!({"spec": {"selector": {"app": name}}})),
    ]
}

/// The findings of an upgrade from the store `old` to `new`, after which the client connects to `host`.
fn swapping(old: &str, new: &str, host: &str) -> Vec<Finding> {
    let client = |host: &str| web(json!({"containers": [{"args": [format!("--url=sql://{host}.app.svc:1")]}]}));
    let [old_set, old_service] = store(old);
    let [new_set, new_service] = store(new);
    let mut fixture = Fixture::helm();
    fixture.deliver(StepKind::Install, "install", &[&old_set, &old_service, &client(old)]);
    fixture.write(Actor::Kubernetes, "statefulset-controller", &claim(&format!("data-{old}-0"))).end();
    fixture.upgrading(&[&new_set, &new_service, &client(host)]);
    fixture.write(Actor::Kubernetes, "statefulset-controller", &claim(&format!("data-{new}-0")));
    fixture.delete(Actor::Engine, "helm", &old_set).delete(Actor::Engine, "helm", &old_service).end().findings(&CHECK)
}

#[test]
fn a_swap_shows_in_a_client_that_moves_or_in_two_databases_but_not_in_unrelated_stores() {
    let pieces = ["replaces StatefulSet/ledger with StatefulSet/vault, and points Deployment/web", "data-ledger-0"];
    assert_one(swapping("ledger", "vault", "vault"), Warning, "upgrade", &pieces);
    assert_one(
        swapping("mariadb", "mysql", "elsewhere"),
        Warning,
        "upgrade",
        &["StatefulSet/mysql. The data stays behind"],
    );
    assert_eq!(swapping("ledger", "vault", "elsewhere"), []);
}
