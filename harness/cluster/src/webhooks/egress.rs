//! Serves the connections that the API server opens to Services.

use std::{net::Ipv4Addr, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use driftsim_host::{clock::Wait, runtime::runtime};
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpStream, UnixListener, UnixStream},
    task::{JoinHandle, spawn_blocking},
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::{WebhookServer, answers::answer, claim_resize};

/// The HTTP proxy through which the API server opens every connection. It dials nothing but a real controller on loopback.
pub struct EgressProxy(JoinHandle<()>);

impl EgressProxy {
    pub fn listen(socket: &Path, server: Arc<WebhookServer>) -> Result<Self> {
        let _context = runtime().enter();
        // An earlier trial on this control plane may have left its socket.
        let _ = std::fs::remove_file(socket);
        let listener = UnixListener::bind(socket).with_context(|| format!("cannot listen on {}", socket.display()))?;
        Ok(Self(runtime().spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                // A call that breaks off is the API server's to report.
                tokio::spawn(serve(stream, server.clone()));
            }
        })))
    }

    pub fn ensure_running(&self) -> Result<()> {
        ensure!(!self.0.is_finished(), "the webhook stand-in can accept no more connections");
        Ok(())
    }
}

impl Drop for EgressProxy {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Serves one `CONNECT` request: refuses it, passes it on to a real controller, or answers in the pod's place.
async fn serve(stream: UnixStream, server: Arc<WebhookServer>) -> Result<()> {
    let mut stream = BufReader::new(stream);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        ensure!(stream.read_line(&mut head).await? > 0, "the request was cut short");
    }
    let target = head.split(' ').nth(1).unwrap_or_default().to_owned();
    let router = server.clone();
    let route = match spawn_blocking(move || router.accept(&target)).await? {
        Ok(route) => route,
        Err(reason) => return refuse(stream, &reason.to_string()).await,
    };
    let onward = match route.onward {
        None => None,
        Some((port, client)) => {
            let dial = async {
                let plain = connect(&server, port).await?;
                anyhow::Ok(TlsConnector::from(Arc::new(client)).connect(route.host.clone().try_into()?, plain).await?)
            };
            match dial.await {
                Ok(controller) => Some(controller),
                Err(error) => return refuse(stream, &format!("the controller on port {port}: {error}")).await,
            }
        }
    };
    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    let mut caller = TlsAcceptor::from(route.pair.server.clone()).accept(stream).await?;
    match onward {
        Some(mut controller) => drop(copy_bidirectional(&mut caller, &mut controller).await?),
        // A connection serves one request, so that each is held against the pods of its own moment.
        None => {
            let service = service_fn(|request| respond(request, &route.host, &server));
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(caller), service).await?;
        }
    }
    Ok(())
}

/// Connects to a real controller. Its pod counts as ready before the process listens, so a controller that is starting
/// gets a moment.
async fn connect(server: &WebhookServer, port: u16) -> std::io::Result<TcpStream> {
    let deadline = server.simulation.clock.start(Wait::WebhookListening);
    loop {
        match TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await {
            Ok(stream) => return Ok(stream),
            Err(error) if deadline.has_expired() => {
                *server.silent_port.lock().unwrap() = Some(port);
                return Err(error);
            }
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

/// Refuses a connection. The API server quotes the status line in its error, so the reason reaches the engine and the
/// report.
async fn refuse(mut stream: BufReader<UnixStream>, reason: &str) -> Result<()> {
    let reason = reason.replace(char::is_control, " ");
    let response = format!("HTTP/1.1 503 connection refused: {reason}\r\ncontent-length: 0\r\n\r\n");
    Ok(stream.write_all(response.as_bytes()).await?)
}

/// Answers one request in a pod's place.
async fn respond(request: Request<Incoming>, host: &str, server: &WebhookServer) -> Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let body: Value = serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or_default();
    let (status, reply) = match answer(head.uri.path(), &body) {
        _ if host == claim_resize::HOST => {
            let simulation = server.simulation.clone();
            (StatusCode::OK, spawn_blocking(move || claim_resize::review(&simulation, &body)).await??)
        }
        Some((reply, [name, detail])) => {
            server.simulation.disclose(name, detail);
            (StatusCode::OK, reply)
        }
        None => {
            let missing =
                json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404});
            (StatusCode::NOT_FOUND, missing)
        }
    };
    Ok(Response::builder().status(status).header("content-type", "application/json").body(reply.to_string().into())?)
}
