//! A Service with a fixed address moves the trial to a cluster whose range holds that address.

use super::{knock, service, simulated, webhook};
use crate::support::{Project, deployment};

/// A Service with a fixed `clusterIP`.
fn fixed(name: &str, address: &str) -> String {
    service(name).replace("spec: {", &format!("spec: {{clusterIP: {address}, "))
}

#[test]
fn a_fixed_address_gets_a_range_that_holds_it_and_its_webhook_is_still_the_stand_in() {
    let project = Project::new();
    let hook = webhook("plain", "service: {name: web, namespace: app}");
    project.chart("a", "1.0.0", &[&deployment("web"), &fixed("web", "172.20.0.10"), &hook]);
    let scenario = format!("version: 1\nreleases: {{app: }}\nsteps:\n  - install: a\n  - {}\n", knock("call", "open"));
    let run = project.run(&scenario, "").exits(0);
    assert_eq!(simulated(&run), ["Service range", "admission webhooks", "kubelet"]);
}

#[test]
#[ignore = "nightly: another test covers the restart for a range"]
fn addresses_that_no_one_range_holds_are_inconclusive() {
    let project = Project::new();
    project.chart("a", "1.0.0", &[&fixed("one", "10.96.0.53"), &fixed("two", "172.20.0.10")]);
    let run = project.run("version: 1\nreleases: {app: }\nsteps:\n  - install: a\n", "").exits(3);
    assert!(run.stdout.contains("one range for Services") && run.findings().is_empty(), "{}", run.stdout);
}
