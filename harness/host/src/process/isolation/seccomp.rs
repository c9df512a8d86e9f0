//! The kernel's interface for answering another thread's system calls: see seccomp_unotify(2). All `unsafe` is here.
#![allow(unsafe_code)]

use std::{
    fs::File,
    io,
    mem::{offset_of, zeroed},
    os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd},
};

use libc::{c_long, c_ulong, seccomp_data, seccomp_notif, seccomp_notif_addfd, seccomp_notif_resp, sock_filter};
use rustix::event::{PollFd, PollFlags, poll};

/// This machine's `AUDIT_ARCH_*` of linux/audit.h.
const ARCHITECTURE: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xc000_003e)
} else if cfg!(target_arch = "aarch64") {
    Some(0xc000_00b7)
} else {
    None
};

/// The receiving end of a filter. Once it is dropped, the filtered calls fail with ENOSYS.
pub struct Notifier(OwnedFd);

/// A system call whose thread waits for an answer. A signal can withdraw it, and the thread then makes it again.
pub struct SystemCall<'a> {
    notifier: &'a Notifier,
    notice: seccomp_notif,
}

impl Notifier {
    /// Filters `calls` for this thread and all that it starts, for good. Other threads are not touched.
    pub fn install(calls: &[c_long]) -> io::Result<Self> {
        let step = |code: u32, k: u32, jt: usize| sock_filter { code: code as u16, jt: jt as u8, jf: 0, k };
        let load = |offset: usize| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0);
        let skip_if = |value, steps| step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, value, steps);
        let end = |action| step(libc::BPF_RET | libc::BPF_K, action, 0);
        let mut steps = vec![
            load(offset_of!(seccomp_data, arch)),
            skip_if(ARCHITECTURE.ok_or(io::ErrorKind::Unsupported)?, 1),
            // Another architecture numbers its calls differently, and would pass unseen.
            end(libc::SECCOMP_RET_KILL_PROCESS),
            load(offset_of!(seccomp_data, nr)),
        ];
        steps.extend(calls.iter().enumerate().map(|(index, call)| skip_if(*call as u32, calls.len() - index)));
        steps.extend([end(libc::SECCOMP_RET_ALLOW), end(libc::SECCOMP_RET_USER_NOTIF)]);
        let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
        rustix::thread::set_no_new_privs(true)?;
        let mode = c_ulong::from(libc::SECCOMP_SET_MODE_FILTER);
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        // SAFETY: `program` points at `len` live instructions, which the kernel only copies.
        match unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: with NEW_LISTENER the result is a new descriptor, which nothing else owns.
            fd => Ok(Self(unsafe { OwnedFd::from_raw_fd(fd as i32) })),
        }
    }

    /// Passes each call to `answer`, until nothing runs under the filter. Blocks this thread's signals for good,
    /// because the kernel lets an interrupted [`SystemCall::return_file`] return 0 to the caller, with no file.
    pub fn serve(self, mut answer: impl FnMut(&SystemCall)) -> io::Result<()> {
        // SAFETY: a signal set is plain data, which `sigfillset` fills before it is read. The old set may be null.
        unsafe {
            let mut all = zeroed();
            libc::sigfillset(&raw mut all);
            libc::pthread_sigmask(libc::SIG_BLOCK, &raw const all, std::ptr::null_mut());
        }
        loop {
            let mut waiting = [PollFd::new(&self.0, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut waiting, None))?;
            if waiting[0].revents().contains(PollFlags::HUP) {
                return Ok(());
            }
            // SAFETY: the structure holds only integers, and the kernel wants it zeroed.
            let mut notice: seccomp_notif = unsafe { zeroed() };
            // SAFETY: this request writes one `seccomp_notif`.
            match unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice) } {
                Ok(()) => answer(&SystemCall { notifier: &self, notice }),
                Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINTR)) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// # Safety
    /// `T` must be the type that `request` reads or writes.
    unsafe fn request<T>(&self, request: libc::Ioctl, argument: &mut T) -> io::Result<()> {
        // SAFETY: the descriptor is open, `argument` is valid for the whole call, and the caller vouches for its type.
        match unsafe { libc::ioctl(self.0.as_raw_fd(), request, std::ptr::from_mut(argument)) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }
}

impl SystemCall<'_> {
    pub fn number(&self) -> c_long {
        self.notice.data.nr.into()
    }

    pub fn arguments(&self) -> [u64; 6] {
        self.notice.data.args
    }

    /// Returns the path at which /proc shows the descriptor in the first argument.
    pub fn file(&self) -> String {
        format!("/proc/{}/fd/{}", self.notice.pid, self.arguments()[0] as i32)
    }

    /// Returns the protocol of the socket in the first argument, such as `TCP`, `TCPv6` or `UNIX`, padded with zeros.
    pub fn protocol(&self) -> io::Result<[u8; 32]> {
        let mut protocol = [0; 32];
        rustix::fs::getxattr(self.file(), "system.sockprotoname", &mut protocol)?;
        Ok(protocol)
    }

    /// Opens the memory of the calling process.
    pub fn memory(&self) -> io::Result<File> {
        let memory = File::options().read(true).write(true).open(format!("/proc/{}/mem", self.notice.pid))?;
        // While the call still waits, the thread's id cannot have gone to another process.
        // SAFETY: this request reads one `u64`.
        unsafe { self.notifier.request(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { self.notice.id }) }.map(|()| memory)
    }

    /// Lets the kernel make the call.
    pub fn proceed(&self) -> io::Result<()> {
        self.respond(0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE)
    }

    /// Ends the call without making it: with the error `errno`, or with success for 0.
    pub fn finish(&self, errno: i32) -> io::Result<()> {
        self.respond(-errno, 0)
    }

    /// Puts `file` in the place of the descriptor in the first argument. The call still needs its answer.
    pub fn replace_file(&self, file: impl AsFd) -> io::Result<()> {
        self.add(file, libc::SECCOMP_ADDFD_FLAG_SETFD, self.arguments()[0] as u32)
    }

    /// Ends the call with a new descriptor for `file` as its result. Linux has this since 5.14.
    pub fn return_file(&self, file: impl AsFd) -> io::Result<()> {
        self.add(file, libc::SECCOMP_ADDFD_FLAG_SEND, 0)
    }

    fn respond(&self, error: i32, flags: c_ulong) -> io::Result<()> {
        let mut response = seccomp_notif_resp { id: self.notice.id, val: 0, error, flags: flags as u32 };
        // SAFETY: this request reads one `seccomp_notif_resp`.
        unsafe { self.notifier.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) }
    }

    /// Gives the calling process a descriptor for `file`.
    fn add(&self, file: impl AsFd, flags: c_ulong, newfd: u32) -> io::Result<()> {
        let srcfd = file.as_fd().as_raw_fd() as u32;
        let newfd_flags = libc::O_CLOEXEC as u32;
        let mut addition = seccomp_notif_addfd { id: self.notice.id, flags: flags as u32, srcfd, newfd, newfd_flags };
        // SAFETY: this request reads one `seccomp_notif_addfd`.
        unsafe { self.notifier.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut addition) }
    }
}
