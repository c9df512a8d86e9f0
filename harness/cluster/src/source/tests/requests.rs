//! Paging, retries, refusals and discovery.

use std::{net::TcpListener, thread, time::Duration};

use anyhow::{Result, bail};
use driftsim_host::process::Alarm;
use http::Response;
use kube::client::Body;
use serde_json::json;

use super::support::{MockCluster, SECRET, assert_fails};
use crate::{
    api::{Reply, Resource},
    tls_server::{json_response, status},
};

fn secrets() -> Resource {
    Resource {
        group: String::new(),
        version: "v1".into(),
        kind: "Secret".into(),
        plural: "secrets".into(),
        namespaced: true,
        watchable: true,
    }
}

fn page(name: &str, token: &str) -> Response<Body> {
    json_response(200, &json!({"metadata": {"continue": token}, "items": [{"metadata": {"name": name}}]}))
}

fn expired(token: &str) -> Response<Body> {
    json_response(410, &json!({"kind": "Status", "message": "too old", "metadata": {"continue": token}}))
}

fn busy(code: u16, seconds: u16) -> Response<Body> {
    let mut answer = status(code, "busy");
    answer.headers_mut().insert("retry-after", seconds.into());
    answer
}

fn names(source: &MockCluster, query: &str) -> Result<Reply<Vec<String>>> {
    let mut names = Vec::new();
    let reply = source.open(&[])?.list(&secrets(), Some("shop"), query, &mut |object| {
        assert!(object["apiVersion"] == "v1" && object["kind"] == "Secret");
        names.push(object.name().into());
        Ok(())
    })?;
    Ok(reply.map(|()| names))
}

#[test]
fn a_list_goes_on_through_throttling_and_an_expired_token() {
    let answers = vec![page("a", "x+="), busy(429, 0), busy(503, 0), page("b", "y"), expired("z"), page("c", "")];
    let source = MockCluster::answering(answers);
    assert_eq!(names(&source, "labelSelector=owner%3Dhelm").unwrap().unwrap(), ["a", "b", "c"]);
    let first = "/api/v1/namespaces/shop/secrets?limit=500&labelSelector=owner%3Dhelm";
    let tokens = ["", "&continue=x%2B%3D", "&continue=x%2B%3D", "&continue=x%2B%3D", "&continue=y", "&continue=z"];
    assert_eq!(source.paths(), tokens.map(|token| format!("{first}{token}")));
}

#[test]
fn a_list_that_cannot_go_on_is_refused() {
    for (answers, code) in [
        (vec![status(403, "forbidden")], 403),
        (vec![page("a", "x"), expired("")], 410),
        ((0..4).map(|_| expired("x")).collect(), 410),
        ((0..11).map(|_| busy(429, 0)).collect(), 429),
    ] {
        assert_eq!(names(&MockCluster::answering(answers), "").unwrap().unwrap_err().code, code);
    }
}

#[test]
fn an_answer_that_is_no_list_or_does_not_advance_is_an_error() {
    let login = Response::new(b"<html>Sign in</html>".to_vec().into());
    assert_fails(names(&MockCluster::answering(vec![login]), ""), &["prod", "no list"]);
    assert_fails(names(&MockCluster::answering(vec![page("a", "x"), page("a", "x")]), ""), &["repeats a page"]);
}

#[test]
fn the_caller_can_end_a_list() {
    let source = MockCluster::answering(vec![page("a", "x")]);
    assert_fails(source.open(&[]).unwrap().list(&secrets(), None, "", &mut |_| bail!("enough")), &["enough"]);
    assert_eq!(source.paths(), ["/api/v1/secrets?limit=500"]);
}

#[test]
fn a_401_says_to_log_in_and_an_error_page_is_not_quoted() {
    let echo = Response::builder().status(502).body(format!("Bearer {SECRET}").into_bytes().into()).unwrap();
    let source = MockCluster::answering(vec![status(401, "Unauthorized"), echo]);
    assert_fails(source.open(&[]).unwrap().get("/version"), &["context prod", "log in"]);
    assert_fails(source.read(&[]), &["502 Bad Gateway"]);
}

#[test]
fn a_path_in_the_servers_url_is_a_prefix() {
    let mut source = MockCluster::new();
    source.cluster["server"] = format!("https://127.0.0.1:{}/k8s/clusters/c@1/", source.server.port).into();
    source.read(&[]).unwrap();
    assert_eq!(source.paths(), ["/k8s/clusters/c@1/version"]);
}

#[test]
fn discovery_must_be_aggregated() {
    let resource = json!({
        "resource": "secrets", "responseKind": {"kind": "Secret"}, "scope": "Namespaced", "verbs": ["watch"],
    });
    let core = json!([{"metadata": {}, "versions": [{"version": "v1", "resources": [resource]}]}]);
    let lists = [core, json!([])].map(|items| json!({"kind": "APIGroupDiscoveryList", "items": items}));
    let source = MockCluster::answering(lists.iter().map(|list| json_response(200, list)).collect());
    let reader = source.open(&[]).unwrap();
    assert_eq!(reader.discover().unwrap(), [secrets()]);
    assert!(source.header("accept")[0].contains("as=APIGroupDiscoveryList"));
    assert_fails(reader.discover(), &["context prod", "no aggregated discovery"]);
}

#[test]
fn a_broken_connection_is_tried_again_and_then_named() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let mut source = MockCluster::new();
    source.cluster["server"] = format!("https://admin:{SECRET}@{address}").into();
    let reader = source.open(&[]).unwrap();
    let server = thread::spawn(move || listener.incoming().take(3).for_each(drop));
    let place = format!("cannot reach context prod at https://{address}: ");
    assert_fails(reader.get("/version"), &[&place, "closed"]);
    server.join().unwrap();
    assert_fails(reader.get("/version"), &[&place, "refused"]);
}

#[test]
fn an_interrupt_ends_the_wait_for_a_busy_server() {
    let source = MockCluster::answering(vec![busy(429, 10)]);
    let alarm = Alarm::default();
    let _heeding = alarm.heed();
    thread::scope(|scope| {
        scope.spawn(|| {
            while source.paths().is_empty() {
                thread::sleep(Duration::from_millis(5));
            }
            alarm.raise("stopped".into());
        });
        assert_fails(source.read(&[]), &["stopped"]);
    });
    assert_eq!(source.paths().len(), 1);
}
