//! A listener on a free loopback port.

use std::net::Ipv4Addr;

use anyhow::Result;
use driftsim_host::runtime::runtime;
use tokio::{
    net::{TcpListener, TcpStream},
    task::{JoinHandle, JoinSet},
};

/// A server on a free loopback port. Dropping it closes every connection.
pub struct LoopbackServer {
    pub port: u16,
    task: JoinHandle<()>,
}

impl LoopbackServer {
    /// Starts the server, which runs `serve` in a task of its own for each connection.
    pub fn start<Connection>(mut serve: impl FnMut(TcpStream) -> Connection + Send + 'static) -> Result<Self>
    where
        Connection: Future<Output = Result<()>> + Send + 'static,
    {
        let listener = runtime().block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        let port = listener.local_addr()?.port();
        let task = runtime().spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                let _ = stream.set_nodelay(true);
                connections.spawn(serve(stream));
            }
        });
        Ok(Self { port, task })
    }

    pub fn is_running(&self) -> bool {
        !self.task.is_finished()
    }
}

impl Drop for LoopbackServer {
    fn drop(&mut self) {
        self.task.abort();
    }
}
