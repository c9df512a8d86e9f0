//! The program in `driftsim.invalid/stand-in`, the image of the bundled charts. With no flag it just stays up.
//!
//! With flags it is a small real operator: it serves a webhook, injects its certificate, adds an owner reference and
//! holds a finalizer. It can also be a hook that ends at once, a companion, and a companion's client.

mod operator;
mod webhook;

use std::{io::Read, net::Ipv4Addr, time::Duration};

use anyhow::{Result, ensure};
use clap::Parser;
use tokio::{
    io::AsyncWriteExt,
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

/// What a companion says to each client, and what a client expects to hear.
const GREETING: &str = "hello from the companion";

/// Stands in for a chart's program.
#[derive(Parser)]
struct Flags {
    /// End at once, with this code
    #[arg(long)]
    exit: Option<i32>,
    /// Greet whoever connects to this port
    #[arg(long)]
    greet: Option<u16>,
    /// Connect to HOST:PORT, and succeed if greeted
    #[arg(long)]
    visit: Option<String>,
    /// Admit and convert everything on this port, and inject the certificate into all that calls this namespace
    #[arg(long)]
    webhook: Option<u16>,
    #[command(flatten)]
    duties: operator::Duties,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let flags = Flags::parse();
    if let Some(address) = &flags.visit {
        let mut stream = std::net::TcpStream::connect(address)?;
        let mut answer = String::new();
        stream.set_read_timeout(Some(Duration::from_secs(10)))?;
        stream.read_to_string(&mut answer)?;
        println!("{address} says: {answer}");
        ensure!(answer == GREETING, "that is not the greeting");
        return Ok(());
    }
    if let Some(code) = flags.exit {
        println!("exiting with code {code}");
        std::process::exit(code);
    }
    // Process 1 gets no signal that it does not ask for.
    let mut stop = signal(SignalKind::terminate())?;
    tokio::select! {
        _ = stop.recv() => Ok(()),
        outcome = work(flags) => outcome,
    }
}

/// Runs the companion or the operator that the flags ask for. Servers listen on every interface of their own container.
async fn work(flags: Flags) -> Result<()> {
    if let Some(port) = flags.greet {
        let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await?;
        loop {
            let _ = listener.accept().await?.0.write_all(GREETING.as_bytes()).await;
        }
    }
    if flags.webhook.is_none() && flags.duties.finalizer.is_none() {
        return std::future::pending().await;
    }
    let client = kube::Client::try_default().await?;
    let bundle = match flags.webhook {
        Some(port) => {
            Some(webhook::serve(TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await?, client.default_namespace())?)
        }
        None => None,
    };
    operator::StandInOperator { client, bundle, duties: flags.duties }.run().await
}
