//! The server that answers for a chart's webhooks and aggregated APIs, since their pods do not run.

use std::{io::ErrorKind, net::TcpListener};

use super::{knock, only_error, service, simulated, webhook};
use crate::support::{Project, deployment};

const APIS: &str = "
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.metrics.example.com}
spec:
  {group: metrics.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100, service: {name: web, namespace: app}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {service: {name: web, namespace: app}}}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
    - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
";

#[test]
fn a_service_answers_exactly_while_it_has_a_ready_pod() {
    let project = Project::new();
    let hook = webhook("plain", "service: {name: web, namespace: app}");
    project.chart("a", "1.0.0", &[&deployment("web"), &service("web"), &hook, APIS]);
    let scenario = format!(
        "version: 1
releases: {{app: {{helm: {{wait: true, timeout: 3m}}}}}}
steps:
  - install: a
  - assert: {{object: APIService/v1.metrics.example.com, condition: Available}}
  - {admitted}
  - apply:
      objects:
        - {{apiVersion: example.com/v2, kind: Gadget, metadata: {{name: one}}}}
        - {{apiVersion: v1, kind: Namespace, metadata: {{name: scratch}}}}
  - upgrade
  - delete: Namespace/scratch
  - assert: {{object: Namespace/scratch, absent: true}}
  - delete: Gadget/one
  - outage: Deployment/web
  - {refused}
",
        admitted = knock("admitted", "open"),
        refused = knock("refused", "open"),
    );
    let run = project.run(&scenario, "").exits(1);
    assert!(only_error(&run, "refused").contains("Service app/web has no ready pod on port 443"), "{}", run.stdout);
    assert_eq!(simulated(&run), ["admission webhooks", "aggregated APIs", "conversion webhooks", "kubelet"]);
}

#[test]
#[ignore = "nightly: other tests call the webhook stand-in"]
fn no_kind_of_ca_bundle_turns_a_healthy_chart_red() {
    let own = format!(
        r#"{{{{- $ca := genCA "own" 1 }}}}
{{{{- $pair := genSignedCert "own" nil (list "own.app.svc") 1 $ca }}}}
apiVersion: v1
kind: Secret
metadata: {{name: own}}
type: kubernetes.io/tls
data: {{ca.crt: {{{{ b64enc $ca.Cert }}}}, tls.crt: {{{{ b64enc $pair.Cert }}}}, tls.key: {{{{ b64enc $pair.Key }}}} }}
---
{}"#,
        webhook("own", "service: {name: own, namespace: app}, caBundle: {{ b64enc $ca.Cert }}")
    );
    let web = "service: {name: web, namespace: app}";
    let templates = [
        own,
        webhook("own-but-empty", "service: {name: own, namespace: app}"),
        webhook("placeholder", &format!("{web}, caBundle: Cg==")),
        webhook("keyless", &format!(r#"{web}, caBundle: {{{{ (genCA "lost" 1).Cert | b64enc }}}}"#)),
        deployment("own"),
        service("own"),
        deployment("web"),
        service("web"),
    ];
    let project = Project::new();
    project.chart("a", "1.0.0", &templates.each_ref().map(String::as_str));
    let scenario = format!(
        "version: 1\nreleases: {{app: }}\nsteps:\n  - install: a\n  - {}\n  - upgrade\n  - {}\n  - rollback\n  - {}\n",
        knock("before", "open"),
        knock("after", "open"),
        knock("back", "open")
    );
    let run = project.run(&scenario, "").exits(0);
    assert_eq!(simulated(&run), ["CA injector", "admission webhooks", "kubelet"]);
}

#[test]
fn a_webhook_given_by_url_is_never_dialled() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let project = Project::new();
    project.chart("a", "1.0.0", &[&webhook("far", &format!("url: 'https://{}/'", listener.local_addr().unwrap()))]);
    let scenario = format!("version: 1\nreleases: {{app: }}\nsteps:\n  - install: a\n  - {}\n", knock("call", "open"));
    let run = project.run(&scenario, "");
    assert!(run.stdout.contains("driftsim dials no address outside"), "{}", run.stdout);
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
