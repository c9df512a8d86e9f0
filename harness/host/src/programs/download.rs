//! HTTP downloads that show progress, retry, and are verified before anyone uses them.

use std::{
    fs::File,
    io::{Read, Write},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use indicatif::{HumanBytes, MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use reqwest::{
    StatusCode, Url,
    blocking::{Client, RequestBuilder, Response},
};
use sha2::{Digest, Sha256};

use crate::{
    process::{check_interrupted, pause},
    runtime::install_tls_provider,
    stderr::say,
};

const ATTEMPTS: u32 = 4;
pub(super) const MAX_BINARY_BYTES: u64 = 1 << 30;
const MAX_TEXT_BYTES: u64 = 1 << 20;

/// The longest silence of a server. A slow download that keeps moving has no limit.
const STALL: Duration = Duration::from_secs(if cfg!(test) { 5 } else { 60 });
const FIRST_PAUSE: Duration = Duration::from_millis(if cfg!(test) { 1 } else { 500 });

/// What a download must turn out to be.
pub(super) struct Expected<'a> {
    pub label: &'a str,
    /// Release sites publish no sizes.
    pub size: Option<u64>,
    pub sha256: &'a str,
}

/// Why an attempt has failed, sorted by whether another could succeed.
pub(super) enum DownloadFailure {
    Transient(anyhow::Error),
    Final(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for DownloadFailure {
    fn from(error: E) -> Self {
        Self::Final(error.into())
    }
}

/// An HTTP client that shows the progress of its downloads.
pub(super) struct Downloader {
    pub client: Client,
    progress: MultiProgress,
}

impl Downloader {
    /// A downloader that trusts the system's certificates or SSL_CERT_FILE, and follows the usual proxy variables.
    pub(super) fn new(progress: &MultiProgress) -> Result<Self> {
        install_tls_provider();
        // The blocking client applies its timeout to each read, not to the whole body.
        let client = Client::builder().timeout(STALL).user_agent(concat!("driftsim/", env!("CARGO_PKG_VERSION")));
        let client = client.build().context("cannot set up HTTPS; are CA certificates installed?")?;
        Ok(Self { client, progress: progress.clone() })
    }

    /// Downloads the answer to `request` into the file `to`, and verifies it.
    pub(super) fn save(&self, request: impl Fn() -> RequestBuilder, expected: &Expected, to: &Path) -> Result<()> {
        let open = || match send(request())? {
            response if response.status().is_success() => Ok(response),
            response => Err(anyhow!("the server answered {}", response.status()).into()),
        };
        self.save_from(open, expected, to)
    }

    /// The start of a text file, or `None` if the server does not have it.
    pub(super) fn small_text(&self, url: &Url) -> Result<Option<String>> {
        retry(|| match send(self.client.get(url.clone()))? {
            response if response.status() == StatusCode::NOT_FOUND => Ok(None),
            response if response.status().is_success() => {
                let text = std::io::read_to_string(response.take(MAX_TEXT_BYTES));
                text.map(Some)
                    .map_err(|error| DownloadFailure::Transient(anyhow!("its answer cannot be read: {}", error.kind())))
            }
            response => Err(anyhow!("the server answered {}", response.status()).into()),
        })
    }

    /// Saves and verifies any stream. `open` starts the download, and is called again after a passing fault.
    pub(super) fn save_from<R: Read>(
        &self,
        open: impl Fn() -> Result<R, DownloadFailure>,
        expected: &Expected,
        to: &Path,
    ) -> Result<()> {
        if self.progress.is_hidden() {
            let size = expected.size.map(|size| format!(" ({})", HumanBytes(size)));
            say(format!("downloading {}{}", expected.label, size.unwrap_or_default()));
        }
        let template = if expected.size.is_some() { "{bar:24} {bytes}/{total_bytes} {eta}" } else { "{bytes}" };
        let style = ProgressStyle::with_template(&format!("downloading {{msg}} {template}"))?;
        let bar =
            ProgressBar::new(expected.size.unwrap_or_default()).with_style(style).with_finish(ProgressFinish::AndClear);
        let bar = self.progress.add(bar.with_message(expected.label.to_string()));
        retry(|| receive(open()?, expected, to, &bar))
    }
}

/// Repeats `attempt` after a transient failure, with ever longer pauses.
pub(super) fn retry<T>(attempt: impl Fn() -> Result<T, DownloadFailure>) -> Result<T> {
    let mut made = 0;
    loop {
        made += 1;
        match attempt() {
            Ok(value) => return Ok(value),
            Err(DownloadFailure::Final(error)) => return Err(error),
            Err(DownloadFailure::Transient(error)) if made == ATTEMPTS => {
                return Err(error.context(format!("gave up after {ATTEMPTS} attempts")));
            }
            Err(DownloadFailure::Transient(_)) => pause(FIRST_PAUSE * (1 << (made - 1)))?,
        }
    }
}

fn send(request: RequestBuilder) -> Result<Response, DownloadFailure> {
    // The address may hold a mirror's password.
    let response = request.send().map_err(|error| match error.is_timeout() {
        true => stalled(),
        false => DownloadFailure::Transient(error.without_url().into()),
    })?;
    let status = response.status();
    if is_transient(status) {
        return Err(DownloadFailure::Transient(anyhow!("the server answered {status}")));
    }
    Ok(response)
}

pub(super) fn is_transient(status: StatusCode) -> bool {
    status.is_server_error() || [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status)
}

fn stalled() -> DownloadFailure {
    DownloadFailure::Transient(anyhow!("the server sent nothing for {} s", STALL.as_secs()))
}

/// Writes a response to the file `to`, and checks its size and its hash.
fn receive(response: impl Read, expected: &Expected, to: &Path, bar: &ProgressBar) -> Result<(), DownloadFailure> {
    let cannot_write = || format!("cannot write {}", to.display());
    let mut file = File::create(to).with_context(cannot_write)?;
    // One byte too many is enough to fail the hash, and an endless answer cannot fill the disk.
    let mut body = response.take(expected.size.unwrap_or(MAX_BINARY_BYTES).saturating_add(1));
    let of_all = expected.size.map(|size| format!(" of {size}")).unwrap_or_default();
    let mut hash = Sha256::new();
    let mut buffer = vec![0; 1 << 16];
    let mut received = 0;
    loop {
        check_interrupted()?;
        let count = body.read(&mut buffer).map_err(|error| {
            match error.get_ref().and_then(|inner| inner.downcast_ref::<reqwest::Error>()) {
                Some(inner) if inner.is_timeout() => stalled(),
                _ => DownloadFailure::Transient(anyhow!("the connection broke after {received}{of_all} bytes")),
            }
        })?;
        if count == 0 {
            break;
        }
        hash.update(&buffer[..count]);
        file.write_all(&buffer[..count]).with_context(cannot_write)?;
        received += count as u64;
        bar.set_position(received);
    }
    let found = hex::encode(hash.finalize());
    if found == expected.sha256 {
        Ok(())
    } else if Some(received) < expected.size {
        Err(DownloadFailure::Transient(anyhow!("the server sent only {received}{of_all} bytes")))
    } else {
        Err(anyhow!("its SHA-256 is {found}, but must be {}; nothing was installed", expected.sha256).into())
    }
}

/// A server's name for messages. Mirrors keep secrets in the user part and in the path.
pub(super) fn server(url: &Url) -> String {
    url.origin().ascii_serialization()
}
