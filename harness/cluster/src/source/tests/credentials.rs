//! Tokens, client certificates, credential plugins and impersonation.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::Arc,
    thread,
};

use rcgen::CertificateParams;
use rustls::{
    ServerConfig, ServerConnection, StreamOwned,
    pki_types::{PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use serde_json::{Value, json};

use super::support::{MockCluster, SECRET, assert_fails, base64};
use crate::{
    authority::{Authority, Identity, new_key},
    trust::{certificates, provider, roots},
};

/// Returns a user whose credential plugin is a shell script.
fn plugin(script: &str) -> Value {
    json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script],
        "interactiveMode": "Never", "provideClusterInfo": true,
    }})
}

fn print_status(status: &Value) -> String {
    format!("printf %s '{}'", json!({"kind": "ExecCredential", "status": status}))
}

/// Points a source at a server that answers only a client with the returned certificate.
fn demand_certificate(source: &mut MockCluster) -> Identity {
    let key = new_key().unwrap();
    let certificate = CertificateParams::default().self_signed(&key).unwrap().pem();
    let authority = Authority::new().unwrap();
    let own = authority.issue(vec!["127.0.0.1".into()]).unwrap();
    let clients = WebPkiClientVerifier::builder_with_provider(roots(&certificate).into(), provider()).build().unwrap();
    let config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(clients)
        .with_single_cert(certificates(&own.certificate), PrivateKeyDer::from_pem_slice(own.key.as_bytes()).unwrap());
    let config = Arc::new(config.unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("https://{}", listener.local_addr().unwrap());
    source.cluster = json!({"server": address, "certificate-authority-data": base64(&authority.pem())});
    thread::spawn(move || {
        for stream in listener.incoming() {
            let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream.unwrap());
            if BufReader::new(&mut stream).lines().map_while(Result::ok).any(|line| line.is_empty()) {
                write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n7").unwrap();
            }
        }
    });
    Identity { certificate, key: key.serialize_pem() }
}

#[test]
fn a_plugin_runs_once_and_not_before_the_first_request() {
    let mut source = MockCluster::new();
    let runs = source.write("runs", "");
    let status = json!({"token": SECRET, "expirationTimestamp": "3000-01-01T00:00:00Z"});
    source.user = plugin(&format!("echo \"$KUBERNETES_EXEC_INFO\" >>{}; {}", runs.display(), print_status(&status)));
    let reader = source.open(&[]).unwrap();
    assert_eq!(fs::read_to_string(&runs).unwrap(), "");
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| reader.get("/version").unwrap().unwrap());
        }
    });
    assert_eq!(source.header("authorization"), [format!("Bearer {SECRET}")]);
    let only_run: Value = serde_json::from_str(&fs::read_to_string(&runs).unwrap()).unwrap();
    assert_eq!(only_run["spec"]["cluster"]["server"], source.cluster["server"]);
}

#[test]
fn a_client_certificate_comes_from_data_files_or_a_plugin() {
    let mut source = MockCluster::new();
    let Identity { certificate, key } = demand_certificate(&mut source);
    assert_fails(source.read(&[]), &["cannot reach context prod"]);
    source.write("user.crt", &certificate);
    source.write("user.key", &key);
    for user in [
        json!({"client-certificate-data": base64(&certificate), "client-key-data": base64(&key)}),
        json!({"client-certificate": "user.crt", "client-key": "user.key"}),
        plugin(&print_status(&json!({"clientCertificateData": certificate, "clientKeyData": key}))),
    ] {
        source.user = user;
        assert_eq!(source.read(&[]).unwrap(), 7);
    }
}

#[test]
fn a_credential_that_cannot_be_used_is_not_quoted() {
    let mut source = MockCluster::new();
    let certificate = base64(&Authority::new().unwrap().pem());
    let expiring = print_status(&json!({"token": "old", "expirationTimestamp": "2001-01-01T00:00:00Z"}));
    let fails_to_refresh = format!("mkdir {}/ran && {expiring} || ! echo {SECRET}", source.folder.path().display());
    for (user, words) in [
        (plugin(&format!("echo {SECRET}; echo {SECRET} >&2; exit 3")), "plugin sh failed (exit status: 3)"),
        (plugin(&format!("echo '{{\"status\": [{SECRET}'")), "plugin sh printed no credential"),
        (plugin(&print_status(&json!({}))), "gave no token or certificate"),
        (plugin(&print_status(&json!({"token": format!("{SECRET}\n")}))), "cannot log in"),
        (plugin(&fails_to_refresh), "plugin sh failed"),
        (json!({"exec": {"command": "./absent", "installHint": "Install it."}}), "Install it."),
        (json!({"token": format!("{SECRET}\n")}), "line break"),
        (json!({"tokenFile": "absent"}), "cannot read the token file"),
        (json!({"client-certificate-data": certificate, "client-key-data": base64(SECRET)}), "key cannot be used"),
        (json!({"auth-provider": {"name": "azure", "config": {"access-token": SECRET}}}), "auth-provider azure"),
    ] {
        source.user = user;
        assert_fails(source.read(&[]), &["context prod", words]);
    }
    assert!(source.paths().is_empty());
}

#[test]
fn a_token_file_wins_over_a_token_and_helms_token_over_both() {
    let mut source = MockCluster::new();
    source.user = json!({"token": "inline", "tokenFile": "token"});
    for text in ["filed", "filed\n"] {
        source.write("token", text);
        source.read(&[("HELM_KUBETOKEN", "")]).unwrap();
        assert_eq!(source.header("authorization"), ["Bearer filed"]);
    }
    source.read(&[("HELM_KUBETOKEN", "helm"), ("HELM_KUBEASUSER", "ada"), ("HELM_KUBEASGROUPS", "a,b")]).unwrap();
    assert_eq!(source.header("authorization"), ["Bearer helm"]);
    assert_eq!(source.header("impersonate-user"), ["ada"]);
    assert_eq!(source.header("impersonate-group"), ["a", "b"]);
}

#[test]
fn no_credential_is_sent_in_the_clear() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut source = MockCluster::new();
    source.cluster = json!({"server": format!("http://{}", listener.local_addr().unwrap())});
    let server = thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let head: String = lines.take_while(|line| !line.is_empty()).collect();
        write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n7").unwrap();
        head
    });
    assert_eq!(source.read(&[]).unwrap(), 7);
    assert!(!server.join().unwrap().contains(SECRET));
}
