//! Tests of the reader against servers on loopback.

mod certificates;
mod credentials;
mod kubeconfigs;
mod proxies;
mod requests;
mod support;
