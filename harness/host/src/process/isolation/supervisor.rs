//! Answers the system calls of an isolated program.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    net::{Ipv4Addr, SocketAddr, SocketAddrV4, TcpListener, TcpStream},
    os::unix::fs::{FileExt, MetadataExt},
    process::{Command, Stdio},
    sync::{LazyLock, mpsc},
    thread,
};

use anyhow::{Context, Result, ensure};
use libc::{SYS_accept, SYS_accept4, SYS_connect, SYS_listen, SYS_newfstatat, SYS_statx};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{
    Confinement, Isolation, connections, peer,
    seccomp::{Notifier, SystemCall},
};

impl Isolation {
    /// Tries all that isolation needs of this machine, and says what is missing.
    pub fn check() -> Result<()> {
        Self::OwnerOnly { port: 0 }.apply(|| {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot replace a program's socket")?;
            let client = TcpStream::connect(listener.local_addr()?).context("cannot connect on loopback")?;
            let ours = is_ours(client.local_addr()?, listener.local_addr()?).context("cannot ask sock_diag")?;
            ensure!(ours, "the kernel does not tell whose a connection is (it lacks the module tcp_diag)");
            poll(&mut [PollFd::new(&listener, PollFlags::IN)], Some(&Timespec { tv_sec: 10, tv_nsec: 0 }))?;
            listener.accept().context("cannot hand a connection to a program, which needs Linux 5.14")?;

            let mut child = Command::new("/bin/sh").env_clear().stdin(Stdio::piped()).spawn()?;
            let memory = File::options().read(true).write(true).open(format!("/proc/{}/mem", child.id()));
            child.wait()?;
            memory.map(drop).context("cannot open a child's memory, which kernel.yama.ptrace_scope above 1 forbids")
        })
    }

    /// Runs `start` under this isolation alone.
    pub(super) fn apply<T: Send>(self, start: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        Confinement { isolation: Some(self), network: None }.apply(start)
    }
}

impl Confinement {
    /// Runs `start`, on a thread of its own if there is anything to hold it to. That thread and every program that it starts
    /// are confined for good.
    pub fn apply<T: Send>(&self, start: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        static CAN_SUPERVISE: LazyLock<bool> = LazyLock::new(|| Isolation::check().is_ok());
        let mut calls = match self.isolation {
            Some(Isolation::Sealed) => vec![SYS_listen, SYS_accept, SYS_accept4, SYS_newfstatat, SYS_statx],
            Some(Isolation::OwnerOnly { .. }) => vec![SYS_listen, SYS_accept, SYS_accept4],
            None => Vec::new(),
        };
        if self.network.is_some() && *CAN_SUPERVISE {
            calls.push(SYS_connect);
        }
        if calls.is_empty() {
            return start();
        }
        let (sender, receiver) = mpsc::channel();
        let own = self.clone();
        // The supervisor is started from here, so that it is not under the filter itself.
        let supervise = move || receiver.recv().map(|notifier| own.supervise(notifier));
        thread::Builder::new().name("isolation".into()).spawn(supervise)?;
        let confined = move || {
            let notifier =
                Notifier::install(&calls).context("the kernel refuses a seccomp filter with a supervisor")?;
            sender.send(notifier).ok().context("the seccomp supervisor has ended")?;
            start()
        };
        thread::scope(|scope| scope.spawn(confined).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Answers the filtered calls until nothing runs under the filter.
    fn supervise(&self, notifier: Notifier) -> io::Result<()> {
        let mut listeners = Listeners::default();
        notifier.serve(|call| {
            let number = call.number();
            let answered = match (self.isolation, &self.network) {
                (_, Some(network)) if number == SYS_connect => connections::connect(call, network),
                (Some(Isolation::Sealed), _) if number == SYS_listen => call.finish(0),
                (Some(Isolation::Sealed), _) if [SYS_accept, SYS_accept4].contains(&number) => {
                    call.finish(libc::EAGAIN)
                }
                (Some(Isolation::Sealed), _) => stat(call),
                (Some(Isolation::OwnerOnly { port }), _) if number == SYS_listen => listeners.listen(call, port),
                _ => listeners.accept(call),
            };
            if let Err(error) = answered {
                // This fails in turn if the call was withdrawn.
                let _ = call.finish(error.raw_os_error().unwrap_or(libc::EIO));
            }
        })
    }
}

/// Answers a call of `stat`, and hides /dev/shm. Argo CD writes each object that it applies to a file there if it finds
/// that folder, and else in TMPDIR.
fn stat(call: &SystemCall) -> io::Result<()> {
    const SHARED: &[u8] = b"/dev/shm\0";
    let mut path = [0; SHARED.len()];
    let whole = call.memory()?.read_exact_at(&mut path, call.arguments()[1]).is_ok();
    if whole && path == SHARED { call.finish(libc::ENOENT) } else { call.proceed() }
}

/// The sockets that took the place of a program's own, by inode.
#[derive(Default)]
struct Listeners(BTreeMap<u64, Listener>);

/// One of the supervisor's own sockets on loopback.
struct Listener {
    socket: TcpListener,
    /// An accepted connection of this user's. It is kept over a withdrawn call, which the program makes again.
    vetted: Option<(TcpStream, SocketAddrV4)>,
}

impl Listeners {
    /// Answers a call of `listen` by putting a socket on loopback in the place of the program's own.
    fn listen(&mut self, call: &SystemCall, port: u16) -> io::Result<()> {
        // A Unix socket is as private as its folder.
        if call.protocol()?.starts_with(b"UNIX") || self.0.contains_key(&fs::metadata(call.file())?.ino()) {
            return call.proceed();
        }
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        socket.set_nonblocking(true)?;
        let inode = rustix::fs::fstat(&socket)?.st_ino;
        call.replace_file(&socket)?;
        self.0.insert(inode, Listener { socket, vetted: None });
        call.finish(0)
    }

    /// Answers a call of `accept` with the next connection of this user's, and drops those of others.
    fn accept(&mut self, call: &SystemCall) -> io::Result<()> {
        let Some(listener) = self.0.get_mut(&fs::metadata(call.file())?.ino()) else { return call.proceed() };
        let (stream, client) = loop {
            if let Some(vetted) = &listener.vetted {
                break vetted;
            }
            // With no connection left, the socket's EAGAIN is the call's answer.
            if let (stream, client @ SocketAddr::V4(address)) = listener.socket.accept()?
                && is_ours(client, stream.local_addr()?).unwrap_or(false)
            {
                listener.vetted = Some((stream, address));
            }
        };
        let [_, address, length, flags, ..] = call.arguments();
        stream.set_nonblocking(call.number() == SYS_accept4 && flags as i32 & libc::SOCK_NONBLOCK != 0)?;
        if address != 0 {
            write_address(&call.memory()?, *client, address, length)?;
        }
        call.return_file(stream)?;
        listener.vetted = None;
        Ok(())
    }
}

/// Whether the client's end of a loopback connection belongs to this user.
fn is_ours(client: SocketAddr, server: SocketAddr) -> io::Result<bool> {
    let (SocketAddr::V4(client), SocketAddr::V4(server)) = (client, server) else { return Ok(false) };
    Ok(peer::user(client, server)? == Some(rustix::process::geteuid().as_raw()))
}

/// Fills a `sockaddr_in` and its length, as `accept` does.
fn write_address(memory: &File, client: SocketAddrV4, address: u64, length: u64) -> io::Result<()> {
    let family = (libc::AF_INET as u16).to_ne_bytes();
    let bytes = [&family[..], &client.port().to_be_bytes(), &client.ip().octets(), &[0; 8]].concat();
    let mut room = [0; 4];
    memory.read_exact_at(&mut room, length)?;
    memory.write_all_at(&bytes[..bytes.len().min(u32::from_ne_bytes(room) as usize)], address)?;
    memory.write_all_at(&(bytes.len() as u32).to_ne_bytes(), length)
}
