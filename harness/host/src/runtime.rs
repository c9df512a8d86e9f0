//! The one asynchronous runtime. Trials are ordinary threads; HTTP clients, watches and our own small servers run here.

use std::sync::LazyLock;

use rustls::crypto::{
    CryptoProvider,
    ring::{self, kx_group},
};
use tokio::runtime::Runtime;

/// Code that runs on it must not call blocking methods, except in `spawn_blocking`.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        install_tls_provider();
        Runtime::new().expect("the system has threads and file descriptors to spare at start-up")
    });
    &RUNTIME
}

#[allow(deprecated, reason = "ring is the one provider, because it builds with a C compiler alone")]
pub fn install_tls_provider() {
    // The fastest first, since a client starts every handshake with it.
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    // Fails only if the program that embeds us has chosen a provider already.
    let _ = CryptoProvider { kx_groups, ..ring::default_provider() }.install_default();
}
