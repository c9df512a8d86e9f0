//! What a change breaks among the names that units share.

use driftsim_core::{products::ExclusiveName, recording::Oversight};

use super::*;

const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";

/// Each oversight of the upgrade, after the name of its unit.
fn harms(site: &RepositoryFixture) -> Vec<String> {
    let [_, upgrade] = site.change().scopes();
    let all =
        upgrade.oversights.iter().flat_map(|(unit, own)| own.iter().map(move |oversight| (&unit.name, oversight)));
    let line = |(unit, oversight): (&String, &Oversight)| match oversight {
        Oversight::DanglingName { name, was_there: true, .. } => format!("{unit} loses {name}"),
        Oversight::DanglingName { name, .. } => format!("{unit} lacks {name}"),
        Oversight::TakenTwice { name, other, .. } => format!("{unit} takes {} from {other}", name.text()),
        other => panic!("{other:?}"),
    };
    all.map(line).collect()
}

fn route(name: &str, host: &str) -> String {
    let spec = format!(
        "spec: {{parentRefs: [{{name: edge, namespace: net, sectionName: https}}], hostnames: [{host}], rules: [{{}}]}}"
    );
    object(GATEWAY_API, "HTTPRoute", &format!("{name}/{name}"), &spec)
}

fn balancer(name: &str, address: &str) -> String {
    object(
        "v1",
        "Service",
        &format!("{name}/{name}"),
        &format!("spec: {{type: LoadBalancer, loadBalancerIP: {address}}}"),
    )
}

#[test]
fn only_what_the_change_breaks_is_reported() {
    let gateway = object(GATEWAY_API, "Gateway", "net/edge", "spec: {listeners: [name: https]}");
    let issuer = object("cert-manager.io/v1", "ClusterIssuer", "public", "");
    let certificate = |place: &str, name: &str| {
        object(
            "cert-manager.io/v1",
            "Certificate",
            place,
            &format!("spec: {{issuerRef: {{kind: ClusterIssuer, name: {name}}}}}"),
        )
    };
    let client = object("v1", "ConfigMap", "shop/client", "data: {url: 'db.db.svc:5432', class: none}");
    let site = RepositoryFixture::new();
    site.unit("net", "", &(gateway + &issuer)).unit("db", "", &balancer("db", "192.0.2.1"));
    site.unit("shop", "", &(route("shop", "shop.example.test") + &certificate("shop/tls", "public") + &client));
    site.unit("wiki", "", &(route("wiki", "wiki.example.test") + &certificate("wiki/tls", "by-hand")));
    site.unit("mail", "", &balancer("mail", "192.0.2.2")).commit();
    let listener = "the listener `https` of Gateway/edge in net";
    for (file, old, new, expected) in [
        ("net/all.yaml", "https", "tls", vec![format!("shop loses {listener}"), format!("wiki loses {listener}")]),
        ("net/all.yaml", "public", "acme", vec!["shop loses ClusterIssuer/public".into()]),
        ("shop/all.yaml", "https", "htps", vec!["shop lacks the listener `htps` of Gateway/edge in net".into()]),
        ("shop/all.yaml", "public", "other", vec!["shop lacks ClusterIssuer/other".into()]),
        ("shop/all.yaml", "public", "by-hand", vec![]),
        ("db/all.yaml", "name: db", "name: pg", vec!["shop loses Service/db in db".into()]),
        ("shop/all.yaml", "db.db.svc", "pg.db.svc", vec!["shop lacks Service/pg in db".into()]),
        ("shop/all.yaml", "db.db.svc", "db.elsewhere.svc", vec![]),
        ("mail/all.yaml", "2.2", "2.1", vec!["mail takes 192.0.2.1 from Service/db".into()]),
        (
            "wiki/all.yaml",
            "wiki.example",
            "shop.example",
            vec!["wiki takes shop.example.test from HTTPRoute/shop".into()],
        ),
        ("wiki/all.yaml", "wiki.example", "docs.example", vec![]),
    ] {
        assert_eq!(harms(site.replace(file, old, new)), expected, "{file}: {new}");
        site.git("checkout .");
    }
}

#[test]
fn a_name_that_moves_to_another_unit_is_not_lost() {
    let gateway = object(GATEWAY_API, "Gateway", "net/edge", "spec: {listeners: [name: https]}");
    let site = RepositoryFixture::new();
    site.unit("net", "", &gateway).unit("shop", "", &route("shop", "shop.example.test")).commit();
    assert_eq!(harms(site.write("net/all.yaml", "").unit("edge", "", &gateway)), [""; 0]);
}

#[test]
fn a_shared_port_is_told_in_place_of_the_address_and_a_gateway_may_have_its_services_address() {
    let with_port = |name, address| balancer(name, address).replace("type:", "ports: [port: 80], type:");
    let site = RepositoryFixture::new();
    site.unit("db", "", &with_port("db", "192.0.2.1")).commit();
    site.unit("edge", "", &object(GATEWAY_API, "Gateway", "net/edge", "spec: {addresses: [value: 192.0.2.1]}"));
    let [_, upgrade] = site.unit("mail", "", &with_port("mail", "192.0.2.1")).change().scopes();
    let found = Vec::from_iter(upgrade.oversights.values().flatten());
    let [Oversight::TakenTwice { name: ExclusiveName::Address { port, .. }, .. }] = found[..] else {
        panic!("{found:?}")
    };
    assert_eq!(port.as_deref(), Some("80/TCP"));
}
