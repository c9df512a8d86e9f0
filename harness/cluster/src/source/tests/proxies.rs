//! Reaching a server through HTTP and SOCKS5 proxies.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::mpsc::{self, Receiver},
    thread,
};

use super::support::{MockCluster, SECRET, assert_fails, base64};

/// A proxy that leads every tunnel to one source's server, whatever name it is given.
struct MockProxy {
    address: SocketAddr,
    /// What each client has said in its handshake.
    handshakes: Receiver<String>,
}

impl MockProxy {
    fn start(source: &MockCluster, handshake: fn(&mut TcpStream) -> String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let port = source.server.port;
        let (said, handshakes) = mpsc::channel();
        thread::spawn(move || {
            for mut client in listener.incoming().map(Result::unwrap) {
                said.send(handshake(&mut client)).unwrap();
                let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
                relay(&client, &server);
                relay(&server, &client);
            }
        });
        Self { address, handshakes }
    }
}

fn relay(from: &TcpStream, to: &TcpStream) {
    let mut from = from.try_clone().unwrap();
    let mut to = to.try_clone().unwrap();
    thread::spawn(move || io::copy(&mut from, &mut to));
}

fn read_head(client: &TcpStream) -> String {
    BufReader::new(client).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect()
}

fn accept_connect(client: &mut TcpStream) -> String {
    let head = read_head(client);
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
    head
}

fn refuse_connect(client: &mut TcpStream) -> String {
    let head = read_head(client);
    client.write_all(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n").unwrap();
    head
}

/// Answers the greeting, the password and the request of a SOCKS5 client.
fn accept_socks(client: &mut TcpStream) -> String {
    let mut said = String::new();
    for reply in [&[5, 2][..], &[1, 0], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]] {
        let mut message = [0; 512];
        let length = client.read(&mut message).unwrap();
        said += &String::from_utf8_lossy(&message[..length]);
        client.write_all(reply).unwrap();
    }
    said
}

#[test]
fn the_environments_proxy_is_used_except_for_loopback() {
    let mut source = MockCluster::new();
    let proxy = MockProxy::start(&source, accept_connect);
    let url = format!("ada:{SECRET}@!@{}", proxy.address);
    source.read(&[("HTTPS_PROXY", &url)]).unwrap();
    assert!(proxy.handshakes.try_recv().is_err());

    source.cluster["server"] = "https://api.test:6443".into();
    source.read(&[("HTTPS_PROXY", ""), ("https_proxy", &url), ("NO_PROXY", "other.test")]).unwrap();
    let head = proxy.handshakes.try_recv().unwrap();
    assert!(head.starts_with("CONNECT api.test:6443 ") && head.contains(&base64(&format!("ada:{SECRET}@!"))), "{head}");

    // A URL that cannot be used shows whether the proxy was chosen, with no connection made.
    let unusable = format!("ftp://ada:{SECRET}@{}", proxy.address);
    assert_fails(source.open(&[("HTTPS_PROXY", &unusable)]), &["HTTPS_PROXY cannot be used"]);
    source.open(&[("HTTPS_PROXY", &unusable), ("no_proxy", ".test")]).unwrap();
}

#[test]
fn the_kubeconfigs_proxy_is_always_used() {
    let mut source = MockCluster::new();
    let proxy = MockProxy::start(&source, accept_connect);
    source.cluster["proxy-url"] = format!("http://{}", proxy.address).into();
    source.read(&[("NO_PROXY", "*")]).unwrap();
    assert!(proxy.handshakes.try_recv().unwrap().starts_with("CONNECT 127.0.0.1:"));
}

#[test]
fn a_socks_proxy_gets_the_password_and_resolves_the_name() {
    let mut source = MockCluster::new();
    let proxy = MockProxy::start(&source, accept_socks);
    source.cluster["server"] = "https://api.test".into();
    source.cluster["proxy-url"] = format!("socks5://ada:{SECRET}@{}", proxy.address).into();
    source.read(&[]).unwrap();
    let said = proxy.handshakes.try_recv().unwrap();
    assert!(said.contains(SECRET) && said.contains("api.test"), "{said:?}");
}

#[test]
fn a_proxy_that_refuses_is_named_without_its_password() {
    let mut source = MockCluster::new();
    let proxy = MockProxy::start(&source, refuse_connect);
    source.cluster["proxy-url"] = format!("http://ada:{SECRET}@{}", proxy.address).into();
    assert_fails(source.read(&[]), &["context prod", &format!("through the proxy {}", proxy.address), "authoriz"]);
}
