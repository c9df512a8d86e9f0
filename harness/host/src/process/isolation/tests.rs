//! Isolates threads of the test itself, against servers that the test starts on loopback.

use std::{
    io::{ErrorKind, Read, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    os::unix::net::{UnixListener, UnixStream},
    path::Path,
};

use rustix::event::{PollFd, PollFlags, poll};

use super::{Confinement, Isolation, peer};
use crate::process::{Network, own_port};

#[test]
fn a_sealed_thread_listens_on_nothing_and_finds_no_shared_memory() {
    let sealed = || {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        assert_eq!(TcpStream::connect(listener.local_addr()?).unwrap_err().kind(), ErrorKind::ConnectionRefused);
        assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
        Ok(["/dev/shm", "/dev"].map(|path| Path::new(path).exists()))
    };
    assert_eq!(Isolation::Sealed.apply(sealed).unwrap(), [false, true]);
    assert!(Path::new("/dev/shm").exists());
}

#[test]
fn a_listener_moves_to_loopback_and_serves_its_owner() {
    let serve = || {
        let listener = TcpListener::bind("127.0.0.2:0")?;
        assert_eq!(listener.local_addr()?.ip(), Ipv4Addr::LOCALHOST);
        let mut client = TcpStream::connect(listener.local_addr()?)?;
        poll(&mut [PollFd::new(&listener, PollFlags::IN)], None)?;
        let (mut served, address) = listener.accept()?;
        assert_eq!(address, client.local_addr()?);
        served.write_all(b"hello")?;
        drop(served);
        let mut answer = String::new();
        client.read_to_string(&mut answer)?;

        let dir = tempfile::tempdir()?;
        let unix = UnixListener::bind(dir.path().join("s"))?;
        let _client = UnixStream::connect(dir.path().join("s"))?;
        unix.accept()?;
        Ok(answer)
    };
    assert_eq!(Isolation::OwnerOnly { port: 0 }.apply(serve).unwrap(), "hello");
}

#[test]
fn a_closed_connection_is_nobodys() {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let Ok(SocketAddr::V4(from)) = client.local_addr() else { panic!("the client has no IPv4 address") };
    let Ok(SocketAddr::V4(to)) = client.peer_addr() else { panic!("the server has no IPv4 address") };
    assert_eq!(peer::user(from, to).unwrap(), Some(rustix::process::geteuid().as_raw()));
    drop(client);
    // Another test's child holds a copy of the socket from its fork to its exec.
    assert!((0..100_000).any(|_| peer::user(from, to).unwrap().is_none()));
}

#[test]
fn the_check_passes_here_and_names_a_refusal() {
    Isolation::check().unwrap();
    // The kernel allows one supervisor for a thread.
    let refusal = Isolation::Sealed.apply(Isolation::check).unwrap_err();
    assert_eq!(refusal.to_string(), "the kernel refuses a seccomp filter with a supervisor");
}

/// Starts a server that is not driftsim's own. Its address is not 127.0.0.1, where another test may have had its port
/// as one of driftsim's.
fn stranger() -> TcpListener {
    let listener = TcpListener::bind("127.0.0.2:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    listener
}

#[test]
fn a_closed_network_has_only_our_own_ports() {
    let stranger = stranger();
    let own = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    own_port(own.local_addr().unwrap().port());
    let connect = || {
        TcpStream::connect(own.local_addr()?)?;
        Ok(TcpStream::connect(stranger.local_addr()?).unwrap_err().kind())
    };
    let confinement = Confinement { isolation: None, network: Some(Network::closed()) };
    assert_eq!(confinement.apply(connect).unwrap(), ErrorKind::ConnectionRefused);
    assert!(stranger.accept().is_err());
}

#[test]
fn the_proxy_answers_in_the_place_of_a_server_on_loopback() {
    let stranger = stranger();
    let proxy = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let network = Network::behind(proxy.local_addr().unwrap(), "me:word");
    let serving = std::thread::spawn(move || {
        let (mut stream, _) = proxy.accept().unwrap();
        let mut request = [0; 512];
        let length = stream.read(&mut request).unwrap();
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\nfrom the proxy").unwrap();
        String::from_utf8_lossy(&request[..length]).into_owned()
    });
    let read = || {
        let stream = TcpStream::connect(stranger.local_addr()?)?;
        stream.set_nonblocking(false)?;
        Ok(std::io::read_to_string(stream)?)
    };
    assert_eq!(Confinement { isolation: None, network: Some(network) }.apply(read).unwrap(), "from the proxy");
    assert!(serving.join().unwrap().starts_with(&format!("CONNECT {} ", stranger.local_addr().unwrap())));
    assert!(stranger.accept().is_err());
}
