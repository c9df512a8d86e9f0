//! Holds a program's outgoing connections to its [`Network`].

use std::{
    io,
    net::{IpAddr, SocketAddr},
    os::unix::fs::FileExt,
};

use super::seccomp::SystemCall;
use crate::process::network::{ConnectionRoute, Network};

/// Answers a call of `connect`.
pub(super) fn connect(call: &SystemCall, network: &Network) -> io::Result<()> {
    let Some(destination) = destination(call)? else { return call.proceed() };
    if !call.protocol()?.starts_with(b"TCP") {
        return call.finish(libc::ENETUNREACH);
    }
    match network.route(destination)? {
        ConnectionRoute::Direct => call.proceed(),
        ConnectionRoute::Refused => call.finish(libc::ECONNREFUSED),
        ConnectionRoute::Tunnel(stream) => {
            stream.set_nonblocking(true)?;
            call.replace_file(&stream)?;
            call.finish(0)
        }
    }
}

/// Reads a `sockaddr_in` or a `sockaddr_in6`. `None` for another family, such as a Unix socket's.
fn destination(call: &SystemCall) -> io::Result<Option<SocketAddr>> {
    let [_, address, length, ..] = call.arguments();
    let mut bytes = [0; 24];
    let given = bytes.len().min(length as u32 as usize);
    call.memory()?.read_exact_at(&mut bytes[..given], address)?;
    let [family_0, family_1, port_0, port_1, a, b, c, d, ipv6 @ ..] = bytes;
    let ip = match i32::from(u16::from_ne_bytes([family_0, family_1])) {
        libc::AF_INET => IpAddr::from([a, b, c, d]),
        libc::AF_INET6 => IpAddr::from(ipv6),
        _ => return Ok(None),
    };
    Ok(Some(SocketAddr::new(ip, u16::from_be_bytes([port_0, port_1]))))
}
