//! The way to the network for a program that reads a chart or a manifest, either of which may name any address.
//!
//! Variables send its requests to a proxy. Go programs pass over those for an address on loopback, so where the kernel
//! allows [isolation](super::Isolation), each of its connections is vetted too.

use std::{
    collections::BTreeSet,
    fmt,
    io::{self, Read, Write},
    net::{Ipv4Addr, SocketAddr, TcpStream},
    sync::Mutex,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::clock::Wait;

pub(crate) const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];
/// A proxy address that refuses every connection, since no user of the machine can listen on its port.
pub(crate) const DEAD_PROXY: &str = "http://127.0.0.1:1";
const TUNNEL_LIMIT: Duration = Wait::ProxyTunnel.unscaled();

/// The loopback ports of driftsim's own servers.
static OWN_PORTS: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());

/// Lets every program connect to this port of 127.0.0.1, on which one of driftsim's own servers listens.
pub fn own_port(port: u16) {
    OWN_PORTS.lock().unwrap().insert(port);
}

/// A program's access to the network. It always includes driftsim's [own ports](own_port).
#[derive(Clone)]
pub struct Network {
    pub(super) variables: Vec<(&'static str, String)>,
    proxy: Option<TunnelProxy>,
}

/// The HTTP proxy that answers for other addresses.
#[derive(Clone)]
struct TunnelProxy {
    address: SocketAddr,
    /// The proxy's login, as `USER:PASSWORD`.
    login: String,
}

/// What becomes of one connection.
pub(super) enum ConnectionRoute {
    Direct,
    /// The proxy answers on this stream, in the destination's place.
    Tunnel(TcpStream),
    Refused,
}

impl Network {
    /// Returns a network on which every address but driftsim's own ports refuses the connection.
    pub fn closed() -> Self {
        Self { variables: PROXY_VARIABLES.map(|name| (name, DEAD_PROXY.into())).into(), proxy: None }
    }

    /// Returns a network on which the HTTP proxy at `address` answers for every other address. `login` is
    /// `USER:PASSWORD`.
    pub fn behind(address: SocketAddr, login: &str) -> Self {
        own_port(address.port());
        Self {
            variables: PROXY_VARIABLES.map(|name| (name, format!("http://{login}@{address}"))).into(),
            proxy: Some(TunnelProxy { address, login: login.into() }),
        }
    }

    /// Adds a variable for the program. It replaces an earlier one of that name.
    pub fn with(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    /// Decides what becomes of a connection to `destination`.
    pub(super) fn route(&self, destination: SocketAddr) -> io::Result<ConnectionRoute> {
        let ip = destination.ip().to_canonical();
        if ip == Ipv4Addr::LOCALHOST && OWN_PORTS.lock().unwrap().contains(&destination.port()) {
            return Ok(ConnectionRoute::Direct);
        }
        match &self.proxy {
            Some(proxy) if ip.is_loopback() => {
                proxy.tunnel(SocketAddr::new(ip, destination.port())).map(ConnectionRoute::Tunnel)
            }
            _ => Ok(ConnectionRoute::Refused),
        }
    }
}

impl TunnelProxy {
    /// Opens a connection through the proxy with `CONNECT`.
    fn tunnel(&self, destination: SocketAddr) -> io::Result<TcpStream> {
        let mut stream = TcpStream::connect(self.address)?;
        stream.set_read_timeout(Some(TUNNEL_LIMIT))?;
        let login = BASE64_STANDARD.encode(&self.login);
        let request = format!(
            "CONNECT {destination} HTTP/1.1\r\nHost: {destination}\r\nProxy-Authorization: Basic {login}\r\n\r\n"
        );
        stream.write_all(request.as_bytes())?;
        // The head is read byte by byte, since whatever follows the head is the program's to read.
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            let mut byte = [0];
            stream.read_exact(&mut byte)?;
            head.extend(byte);
        }
        if head.starts_with(b"HTTP/1.1 200") { Ok(stream) } else { Err(io::ErrorKind::ConnectionRefused.into()) }
    }
}

/// The debug form leaves out the proxy's password.
impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Network").field(&self.proxy.as_ref().map(|proxy| proxy.address)).finish()
    }
}
