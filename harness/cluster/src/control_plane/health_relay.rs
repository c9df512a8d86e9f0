//! The way on which a new controller manager gets past the API server's second of sleep.
//!
//! Two of the API server's start-up hooks sleep for a second before they make the built-in roles and priority classes. A
//! [seeded](super::seed) etcd has those already. The controller manager does nothing until the whole of `/healthz` passes,
//! and has no flag to leave a check out.

use std::{convert::Infallible, net::Ipv4Addr};

use anyhow::Result;
use http::{Request, Response, StatusCode, header};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{io::copy_bidirectional, net::TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::{authority::Authority, loopback::LoopbackServer, webhooks::KeyedCertificate};

/// The query that leaves the two hooks out of a health check.
pub(super) const WITHOUT_SLEEPERS: &str =
    "?exclude=poststarthook/rbac/bootstrap-roles&exclude=poststarthook/scheduling/bootstrap-system-priority-classes";

/// Opens a loopback port that leads to the API server at `target`, which authenticates each client as ever. The very
/// first request is sent back with a redirect, which adds [`WITHOUT_SLEEPERS`] to a health check.
pub(super) fn start(authority: &Authority, target: u16) -> Result<LoopbackServer> {
    let certificate = KeyedCertificate::new(&authority.issue(vec!["127.0.0.1".into()])?)?;
    let mut for_the_first = Some(TlsAcceptor::from(certificate.server));
    LoopbackServer::start(move |client| {
        let tls = for_the_first.take();
        async move {
            match tls {
                Some(tls) => redirect(tls, client).await,
                None => pass_on(client, target).await,
            }
        }
    })
}

/// Answers one request with a redirect, and closes the connection so that the client follows it on another.
async fn redirect(tls: TlsAcceptor, client: TcpStream) -> Result<()> {
    let answer = service_fn(|request: Request<Incoming>| async move {
        let response = Response::builder().status(StatusCode::TEMPORARY_REDIRECT);
        let response = response.header(header::LOCATION, onward_address(&request.uri().to_string()));
        Ok::<_, Infallible>(response.body(String::new()).expect("an address that has been parsed is a valid header"))
    });
    let stream = TokioIo::new(tls.accept(client).await?);
    Ok(http1::Builder::new().keep_alive(false).serve_connection(stream, answer).await?)
}

fn onward_address(asked: &str) -> String {
    if asked.starts_with("/healthz") { format!("/healthz{WITHOUT_SLEEPERS}") } else { asked.into() }
}

async fn pass_on(mut client: TcpStream, target: u16) -> Result<()> {
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, target)).await?;
    server.set_nodelay(true)?;
    copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_health_check_is_changed() {
        assert_eq!(onward_address("/healthz?timeout=32s"), format!("/healthz{WITHOUT_SLEEPERS}"));
        assert_eq!(onward_address("/api/v1/pods?watch=true"), "/api/v1/pods?watch=true");
    }
}
