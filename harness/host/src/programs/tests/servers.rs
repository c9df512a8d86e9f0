//! A scripted HTTP server and the real docker-registry, both on loopback.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::process::{Child, Command, Workspace, free_port};

pub const LIMIT: Duration = Duration::from_secs(120);

/// The one login that the servers accept: plain, as an address holds it, and as htpasswd does.
pub const LOGIN: &str = "me:open:se/same";
pub const ENCODED_LOGIN: &str = "me:open%3Ase%2Fsame";
pub const HTPASSWD: &str = "me:$2y$04$B5cF6zupa26Ii0nNehIiI.kGZDcQoAV4eI4B8uQ6TjBrtXCAtr9o2";

/// One request that the scripted server has read.
pub struct TestRequest {
    pub method: String,
    /// The request's path, with its query.
    pub path: String,
    /// The headers by their lower-case names.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl TestRequest {
    fn read(stream: &TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let head: Vec<String> =
            reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let mut words = head.first()?.split(' ').map(String::from);
        let headers = head.iter().filter_map(|line| line.split_once(": "));
        let headers: BTreeMap<_, String> = headers.map(|(name, value)| (name.to_lowercase(), value.into())).collect();
        let mut body = vec![0; headers.get("content-length").map_or(Some(0), |length| length.parse().ok())?];
        reader.read_exact(&mut body).ok()?;
        Some(Self { method: words.next()?, path: words.next()?, headers, body })
    }
}

/// The bytes of a whole HTTP response.
pub fn reply(status: u16, headers: &str, body: &[u8]) -> Vec<u8> {
    let head =
        format!("HTTP/1.1 {status} {}\r\n", http::StatusCode::from_u16(status).unwrap().canonical_reason().unwrap());
    [format!("{head}{headers}Connection: close\r\nContent-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

/// A scripted HTTP server, which serves until the test process ends.
pub struct TestServer {
    pub address: SocketAddr,
    paths: Arc<Mutex<Vec<String>>>,
}

impl TestServer {
    /// Starts a server. `answer` gets the number of earlier requests and returns raw bytes. If it returns none, the
    /// connection stays silent.
    pub fn start(answer: impl Fn(&TestRequest, usize) -> Vec<u8> + Send + 'static) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let server = Self { address: listener.local_addr().unwrap(), paths: Arc::default() };
        let paths = server.paths.clone();
        thread::spawn(move || {
            for (earlier, mut stream) in listener.incoming().flatten().enumerate() {
                let Some(request) = TestRequest::read(&stream) else { continue };
                paths.lock().unwrap().push(request.path.clone());
                let _ = match &*answer(&request, earlier) {
                    [] => io::copy(&mut stream, &mut io::sink()).map(drop),
                    bytes => stream.write_all(bytes),
                };
            }
        });
        server
    }

    /// Answers only requests that carry [`LOGIN`].
    pub fn with_password(answer: impl Fn(&TestRequest) -> Vec<u8> + Send + 'static) -> Self {
        let expected = format!("Basic {}", BASE64_STANDARD.encode(LOGIN));
        Self::start(move |request, _| match request.headers.get("authorization") == Some(&expected) {
            true => answer(request),
            false => reply(401, "WWW-Authenticate: Basic realm=\"test\"\r\n", b""),
        })
    }

    /// How many requests had `piece` in their path.
    pub fn count(&self, piece: &str) -> usize {
        self.paths.lock().unwrap().iter().filter(|path| path.contains(piece)).count()
    }
}

/// A running docker-registry.
pub struct Registry {
    pub host: String,
    _child: Child,
    pub storage: Workspace,
}

impl Registry {
    /// Starts a registry. `auth` is that section of its configuration.
    pub fn start(auth: &Value) -> Self {
        let storage = Workspace::new().unwrap();
        let host = format!("127.0.0.1:{}", free_port().unwrap());
        let config = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": storage.path()}},
            "http": {"addr": host},
            "auth": auth,
        });
        let config = storage.write("config.yaml", config.to_string()).unwrap();
        let child = Command::new("docker-registry").arg("serve").arg(config).start().unwrap();
        child.wait_until("the registry's port", LIMIT, || TcpStream::connect(&host).is_ok()).unwrap();
        Self { host, _child: child, storage }
    }
}
