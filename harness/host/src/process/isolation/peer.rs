//! Who holds the other end of a loopback connection: see sock_diag(7).
//!
//! /proc/net/tcp says the same, but can skip lines while other sockets come and go.

use std::{io, net::SocketAddrV4};

use rustix::net::{AddressFamily, SocketFlags, SocketType, netlink, socket_with};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const TCP_LISTEN: u8 = 10;
const REQUEST_BYTES: u32 = 72;
/// The size of `nlmsghdr`, which comes before each message.
const HEADER_BYTES: usize = 16;

/// Returns the user whose socket at `client` is connected to `server`, or `None` if no process holds that socket any
/// more.
pub(super) fn user(client: SocketAddrV4, server: SocketAddrV4) -> io::Result<Option<u32>> {
    let request = [
        // nlmsghdr: length, type, flags, then the sequence number and the sender.
        &REQUEST_BYTES.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 8],
        // inet_diag_req_v2: family, protocol, no extensions, every state.
        &[libc::AF_INET as u8, libc::IPPROTO_TCP as u8, 0, 0],
        &[0xff; 4],
        // inet_diag_sockid: ports, addresses with room for IPv6, any interface, no cookie.
        &client.port().to_be_bytes(),
        &server.port().to_be_bytes(),
        &client.ip().octets(),
        &[0; 12],
        &server.ip().octets(),
        &[0; 12],
        &[0; 4],
        &[0xff; 8],
    ];
    let kernel =
        socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, Some(netlink::SOCK_DIAG))?;
    rustix::io::write(&kernel, &request.concat())?;
    let mut reply = [0; 512];
    rustix::io::read(&kernel, &mut reply)?;
    let (header, body) = reply.split_at(HEADER_BYTES);
    let word = |at: usize| u32::from_ne_bytes([body[at], body[at + 1], body[at + 2], body[at + 3]]);
    if header[4..6] != SOCK_DIAG_BY_FAMILY.to_ne_bytes() {
        let errno = -word(0).cast_signed();
        return if errno == libc::ENOENT { Ok(None) } else { Err(io::Error::from_raw_os_error(errno)) };
    }
    // inet_diag_msg. A closed socket has no inode and shows as root's, and a listener can match in a lost one's place.
    let state = body[1];
    let user = word(64);
    let inode = word(68);
    Ok((state != TCP_LISTEN && inode != 0).then_some(user))
}
