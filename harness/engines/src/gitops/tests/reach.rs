//! Which units run to test a change.

use super::*;

/// The units that run, without the root.
fn selected(site: &RepositoryFixture) -> Vec<String> {
    let SiteChange { unit_loader, old, new } = site.change();
    let selections = unit_loader.reach(Some(&old), &new, false).unwrap().selections;
    let keys = selections.into_values().flatten().filter(|key| key.kind != "Bootstrap" && key.name != "cluster");
    keys.map(|key| key.name).collect()
}

#[test]
fn whatever_refers_to_something_that_goes_is_reached() {
    let class = object("scheduling.k8s.io/v1", "PriorityClass", "high", "value: 10");
    let service = object("v1", "Service", "api/front", "spec: {ports: [{port: 80}]}");
    let route = "spec: {rules: [{backendRefs: [{name: front, namespace: api, port: 80}]}]}";
    let site = RepositoryFixture::new();
    site.unit("classes", "", &class).unit("api", "", &service);
    site.unit("pods", "", &object("v1", "Pod", "pods/one", "spec: {priorityClassName: high}"));
    site.unit("routes", "", &object("gateway.networking.k8s.io/v1", "HTTPRoute", "routes/one", route));
    site.unit("checks", ", healthChecks: [{kind: Service, name: front, namespace: api}]", &settings("checks", "red"));
    site.unit("first", "", &settings("first", "red")).unit(
        "waits",
        ", dependsOn: [{name: first}]",
        &settings("waits", "red"),
    );
    site.commit();
    for (file, old, new, expected) in [
        ("classes/all.yaml", "high", "top", &["classes", "pods"][..]),
        ("api/all.yaml", "front", "back", &["api", "checks", "routes"]),
        ("routes/all.yaml", "80", "81", &["api", "routes"]),
        ("cluster/first.yaml", "name: first", "name: early", &["early", "first", "waits"]),
        ("first/all.yaml", "red", "blue", &["first"]),
    ] {
        assert_eq!(selected(site.replace(file, old, new)), expected, "{file}");
        site.git("checkout .");
    }
}

#[test]
fn an_admission_policy_reaches_every_unit() {
    let binding =
        object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", "a", "spec: {policyName: a}");
    let site = RepositoryFixture::new();
    site.unit("rules", "", "").unit("shop", "", &settings("shop", "red")).commit().write("rules/all.yaml", &binding);
    assert_eq!(selected(&site), ["rules", "shop"]);
}

#[test]
fn a_suspended_unit_delivers_nothing_while_the_units_inside_it_go_on() {
    let site = RepositoryFixture::new();
    site.unit("apps", ", suspend: true", &kustomization("shop", ""))
        .write("shop/all.yaml", &settings("shop", "red"))
        .commit();
    assert!(selected(site.replace("apps/all.yaml", "1h", "2h")).is_empty());
    assert_eq!(selected(site.replace("shop/all.yaml", "red", "blue")), ["apps", "shop"]);
}

#[test]
fn a_unit_that_the_change_resumes_runs_in_the_base_too() {
    let site = RepositoryFixture::new();
    site.unit("shop", ", suspend: true", &settings("shop", "red")).unit(
        "wiki",
        ", suspend: true",
        &settings("wiki", "red"),
    );
    site.commit().replace("cluster/shop.yaml", ", suspend: true", "");
    for scope in site.change().scopes() {
        assert_eq!(Vec::from_iter(scope.problems.keys().map(|key| &key.name)), ["wiki"]);
    }
}

#[test]
fn a_changed_unit_brings_what_it_cannot_come_up_without() {
    let crd = object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "tills.example.test",
        "spec: {group: example.test, names: {kind: Till}}",
    );
    let variables = object("v1", "ConfigMap", "flux-system/variables", "data: {A: b}");
    let till = object("example.test/v1", "Till", "shop/front", "spec: {}");
    let reader = "spec: {volumes: [configMap: {name: settings}]}";
    for (case, shop_spec, shop_objects, other_spec, other_objects, expected) in [
        ("nothing in common", "", "", "", settings("other", "red"), &["shop"][..]),
        ("a dependent", "", "", ", dependsOn: [{name: shop}]", settings("other", "red"), &["shop"]),
        ("its namespace", "", "", "", object("v1", "Namespace", "shop", ""), &["other", "shop"]),
        ("only a namespace in common", "", "", "", object("v1", "Secret", "shop/login", ""), &["shop"]),
        ("a reader", "", "", "", object("v1", "Pod", "shop/one", reader), &["other", "shop"]),
        (
            "its variables",
            ", postBuild: {substituteFrom: [{kind: ConfigMap, name: variables}]}",
            "",
            "",
            variables,
            &["other", "shop"],
        ),
        ("a CRD that can be borrowed", "", &till, "", crd.clone(), &["shop"]),
        ("a CRD whose unit waits for it", "", &till, ", dependsOn: [{name: shop}]", crd, &["other", "shop"]),
    ] {
        let site = RepositoryFixture::new();
        site.unit("shop", shop_spec, &(settings("shop", "red") + shop_objects));
        site.unit("other", other_spec, &other_objects).commit();
        site.replace("shop/all.yaml", "red", "blue").write("shop/more.yaml", &object("v1", "Service", "shop/more", ""));
        assert_eq!(selected(&site), expected, "{case}");
    }
}

#[test]
fn a_change_that_builds_the_same_objects_reaches_nothing() {
    let site = RepositoryFixture::new();
    site.unit("shop", "", &settings("shop", "red")).commit();
    assert!(selected(site.replace("shop/all.yaml", "\ndata:", "\n# A remark.\ndata:")).is_empty());
}

#[test]
fn units_for_different_clusters_are_selected_apart() {
    let site = RepositoryFixture::for_argo_cd(&(application("shop", "in-cluster") + &application("till", "edge")));
    site.write("shop/all.yaml", &settings("shop", "red")).write("till/all.yaml", &settings("till", "red")).commit();
    site.replace("shop/all.yaml", "red", "blue").replace("till/all.yaml", "red", "blue");
    let SiteChange { unit_loader, old, new } = site.change();
    let selections = unit_loader.reach(Some(&old), &new, false).unwrap().selections;
    for (destination, expected) in [("", "shop"), ("edge", "till")] {
        let units = selections[destination].iter().filter(|key| key.kind == "Application");
        assert_eq!(Vec::from_iter(units.map(|key| &key.name)), [expected]);
    }
}

#[test]
fn the_application_that_creates_a_namespace_is_found_however_it_is_written() {
    for (namespace, expected) in [
        ("apiVersion: v1\nkind: Namespace\nmetadata:\n  name: shop\n", &["base", "shop"][..]),
        (r#"{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}"#, &["base", "shop"]),
        ("apiVersion: v1\nkind: Namespace\nmetadata: {name: shop-two}\n", &["shop"]),
    ] {
        let site =
            RepositoryFixture::for_argo_cd(&(application("base", "in-cluster") + &application("shop", "in-cluster")));
        site.write("base/all.yaml", namespace).write("shop/all.yaml", &settings("shop", "red")).commit();
        assert_eq!(selected(site.replace("shop/all.yaml", "red", "blue")), expected, "{namespace}");
    }
}

#[test]
fn a_new_object_bears_on_a_start_where_a_setting_does_not() {
    let site = RepositoryFixture::new();
    site.unit("shop", "", &settings("shop", "red"))
        .unit("other", "", &object("v1", "Secret", "shop/login", ""))
        .commit();
    let affects_start = || {
        let SiteChange { unit_loader, old, new } = site.change();
        unit_loader.reach(Some(&old), &new, false).unwrap().affects_start
    };
    site.replace("shop/all.yaml", "red", "blue");
    assert!(!affects_start());
    site.write("shop/more.yaml", &object("v1", "Service", "shop/front", ""));
    assert!(affects_start());
    site.write("shop/more.yaml", "").replace(
        "cluster/shop.yaml",
        "prune: true",
        "prune: true, dependsOn: [{name: other}]",
    );
    assert!(affects_start());
}

#[test]
fn a_neighbour_runs_for_what_it_shares_with_a_changed_object_and_not_for_its_namespace() {
    let pod = "spec:
  template:
    metadata: {labels: {app: front}}
    spec: {volumes: [secret: {secretName: books-app}, configMap: {name: colours}]}";
    let custom = |name: &str, spec: &str| object("example.test/v1", "Store", &format!("shop/{name}"), spec);
    let own = |kind: &str, spec: &str| object("v1", kind, "shop/theirs", spec);
    for (case, objects, runs) in [
        ("nothing but the namespace", own("Service", "spec: {selector: {app: back}}") + &custom("till", ""), false),
        ("a Service for its pods", own("Service", "spec: {selector: {app: front}}"), true),
        ("a policy for all pods", custom("policy", "spec: {podSelector: {}}"), true),
        ("an operator's Secret", custom("books", ""), true),
        ("a Secret that a custom resource names", custom("vault", "spec: {target: {name: books-app}}"), true),
        ("a ConfigMap that it mounts", object("v1", "ConfigMap", "shop/colours", ""), true),
        ("an autoscaler of it", own("Scaler", "spec: {scaleTargetRef: {name: web}}"), true),
        (
            "a Job that only reads the same Secret",
            object("batch/v1", "Job", "shop/load", &pod.replace("front", "load")),
            false,
        ),
        ("limits", own("LimitRange", ""), true),
    ] {
        let site = RepositoryFixture::new();
        site.unit("shop", "", &settings("shop", "red")).unit("other", "", &objects).commit();
        site.write("shop/web.yaml", &object("apps/v1", "Deployment", "shop/web", pod));
        assert_eq!(selected(&site).contains(&"other".into()), runs, "{case}");
    }
}

#[test]
fn a_quota_makes_neighbours_of_all_units_in_its_namespace() {
    let site = RepositoryFixture::new();
    site.unit("shop", "", &settings("shop", "red")).unit("other", "", &object("v1", "Pod", "shop/one", ""));
    site.unit("rules", "", &object("v1", "ResourceQuota", "shop/pods", "")).commit();
    site.write("shop/more.yaml", &object("v1", "Pod", "shop/two", ""));
    assert_eq!(selected(&site), ["other", "rules", "shop"]);
}

#[test]
fn a_dependency_runs_only_if_it_can_decide_what_becomes_of_the_change() {
    let policy = object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "images", "");
    let class = object("storage.k8s.io/v1", "StorageClass", "fast", "");
    let claim = object("v1", "PersistentVolumeClaim", "shop/data", "spec: {storageClassName: fast}");
    let crd = "spec: {group: example.test, names: {kind: Till}}";
    let crd = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "tills.example.test", crd);
    let own = settings("shop", "red") + &crd + &object("example.test/v1", "Till", "shop/front", "");
    for (case, base_spec, base_objects, expected) in [
        ("nothing in common", "", settings("base", "red"), &["shop"][..]),
        ("a policy", "", policy, &["base", "shop"]),
        ("a class that the change uses", "", class, &["base", "shop"]),
        ("a CRD that would else come late", "", crd, &["base", "shop"]),
        ("a circle", ", dependsOn: [{name: shop}]", settings("base", "red"), &["base", "middle", "shop"]),
    ] {
        let site = RepositoryFixture::new();
        site.unit("shop", ", dependsOn: [{name: middle}]", &own);
        site.unit("middle", ", dependsOn: [{name: base}]", &settings("middle", "red"));
        site.unit("base", base_spec, &base_objects).commit();
        assert_eq!(selected(site.write("shop/more.yaml", &claim)), expected, "{case}");
    }
}

#[test]
fn an_edit_of_a_custom_resource_does_not_run_the_custom_resources_that_name_it() {
    let gateway = object("gateway.networking.k8s.io/v1", "Gateway", "edge/front", "spec: {listeners: [{port: 80}]}");
    let route = "spec: {parentRefs: [{name: front, namespace: edge}]}";
    let site = RepositoryFixture::new();
    site.unit("edge", "", &gateway);
    site.unit("shop", "", &object("gateway.networking.k8s.io/v1", "HTTPRoute", "shop/one", route)).commit();
    assert_eq!(selected(site.replace("edge/all.yaml", "80", "81")), ["edge"]);
    assert_eq!(selected(site.replace("edge/all.yaml", "front", "back")), ["edge", "shop"]);
}
