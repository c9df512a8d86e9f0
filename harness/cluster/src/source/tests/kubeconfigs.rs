//! Which kubeconfig, context and namespace are chosen.

use driftsim_core::InputError;
use serde_json::json;

use super::support::{MockCluster, SECRET, assert_fails, environment};
use crate::{Reader, SourceChoice, authority::Authority, connection::Environment};

#[test]
fn the_listed_kubeconfigs_are_merged_and_the_first_wins() {
    let source = MockCluster::new();
    let first = json!({
        "current-context": "",
        "contexts": [{"name": "dev", "context": {"cluster": "c", "user": "u", "namespace": "shop"}}],
        "users": [{"name": "u", "user": {"tokenFile": "token"}}],
    });
    source.write("first/token", "first");
    let files = [
        source.folder.path().join("absent"),
        source.write("empty", ""),
        source.write("first/config", &first.to_string()),
        source.write("second", &source.kubeconfig().to_string()),
    ];
    let list = format!(":{}", std::env::join_paths(files).unwrap().display());
    for (flag, variable, namespace, expected) in [
        (None, "", "", ["prod", "default"]),
        (None, "dev", "", ["dev", "shop"]),
        (None, "dev", "other", ["dev", "other"]),
        (Some("prod"), "dev", "", ["prod", "default"]),
    ] {
        let variables = [("KUBECONFIG", &*list), ("HELM_KUBECONTEXT", variable), ("HELM_NAMESPACE", namespace)];
        let choice = SourceChoice { kubeconfig: None, context: flag.map(Into::into) };
        let reader = Reader::open_in(&choice, &environment(&variables)).unwrap();
        assert_eq!([reader.context(), reader.namespace()], expected);
        reader.get("/version").unwrap().unwrap();
        assert_eq!(source.header("authorization"), ["Bearer first"]);
    }
}

#[test]
fn the_flag_comes_first_then_the_variable_then_the_home_then_the_pod() {
    let authority = Authority::new().unwrap();
    let source = MockCluster::start(&authority.issue(vec!["127.0.0.1".into()]).unwrap(), &authority.pem(), Vec::new());
    let write = |file, context| source.write(file, &source.kubeconfig().to_string().replace("prod", context));
    source.write("account/token", "pod");
    source.write("account/namespace", "ci\n");
    source.write("account/ca.crt", &authority.pem());
    let port = source.server.port.to_string();
    let mut surroundings = Environment {
        home: Some(source.folder.path().into()),
        account: Some(source.folder.path().join("account")),
        ..environment(&[("KUBERNETES_SERVICE_HOST", "127.0.0.1"), ("KUBERNETES_SERVICE_PORT", &port)])
    };
    let mut choice = SourceChoice::default();

    let reader = Reader::open_in(&choice, &surroundings).unwrap();
    assert_eq!([reader.context(), reader.namespace()], ["in-cluster", "ci"]);
    reader.get("/version").unwrap().unwrap();
    assert_eq!(source.header("authorization"), ["Bearer pod"]);

    write(".kube/config", "home");
    assert_eq!(Reader::open_in(&choice, &surroundings).unwrap().context(), "home");
    surroundings.variables.insert("KUBECONFIG".into(), source.folder.path().join("listed").display().to_string());
    assert_fails(Reader::open_in(&choice, &surroundings), &["KUBECONFIG names no file"]);
    write("listed", "listed");
    assert_eq!(Reader::open_in(&choice, &surroundings).unwrap().context(), "listed");
    choice.kubeconfig = Some(write("flag", "flag"));
    assert_eq!(Reader::open_in(&choice, &surroundings).unwrap().context(), "flag");
}

#[test]
fn helms_variables_need_no_kubeconfig() {
    let source = MockCluster::new();
    let variables = [
        ("HELM_KUBEAPISERVER", source.cluster["server"].as_str().unwrap()),
        ("HELM_KUBEINSECURE_SKIP_TLS_VERIFY", "true"),
        ("HELM_KUBETOKEN", "helm"),
    ];
    Reader::open_in(&SourceChoice::default(), &environment(&variables)).unwrap().get("/version").unwrap().unwrap();
    assert_eq!(source.header("authorization"), ["Bearer helm"]);
}

#[test]
fn a_missing_or_bad_kubeconfig_is_the_users_mistake() {
    let source = MockCluster::new();
    let good = source.write("good", &source.kubeconfig().to_string());
    let bare = source.write("bare", "contexts: [{name: prod, context: {cluster: c}}]");
    for (kubeconfig, context, words) in [
        (None, None, "there is no kubeconfig"),
        (Some(source.folder.path().join("absent")), None, "cannot read it"),
        (Some(source.write("empty", "")), None, "it is no kubeconfig"),
        (Some(source.write("broken", &format!("users: [token: {SECRET}"))), None, "it is no kubeconfig"),
        (Some(good), Some("prd"), "`prod`"),
        (Some(bare.clone()), None, "no context is current"),
        (Some(bare), Some("prod"), "names no cluster with a server"),
    ] {
        let outcome =
            Reader::open_in(&SourceChoice { kubeconfig, context: context.map(Into::into) }, &environment(&[]));
        assert!(outcome.as_ref().is_err_and(|error| error.is::<InputError>()), "{words}");
        assert_fails(outcome, &[words]);
    }
}
