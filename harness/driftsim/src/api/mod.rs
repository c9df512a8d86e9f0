//! Blocking access to an API server, with objects as plain JSON.
//!
//! Trials are ordinary threads. Only the HTTP client, the watches and our own
//! small servers are asynchronous, on one shared runtime.

mod client;
mod discovery;
mod requests;

use std::sync::LazyLock;

pub use client::{Api, Refusal, Reply};
pub use discovery::Resource;
pub use requests::{Patch, Write};
use tokio::runtime::Runtime;

/// The shared runtime. Code that runs on it must not call [`Api`]'s blocking methods, except in `spawn_blocking`.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        install_tls_provider();
        Runtime::new().expect("the system has threads and file descriptors to spare at start-up")
    });
    &RUNTIME
}

#[allow(deprecated, reason = "ring is the one provider, because it builds with a C compiler alone")]
pub fn install_tls_provider() {
    // Fails only if the program that embeds us has chosen a provider already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}
