//! Waits out a registry's limit on requests.

use std::time::{Duration, Instant};

use anyhow::Result;
use reqwest::{StatusCode, blocking::RequestBuilder, header::RETRY_AFTER};

use super::refusal::status;
use crate::process::pause;

const MAX_RETRIES: u32 = 4;
/// The longest wait that is sat out. A longer one is for a quota that is used up.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Repeats `request` after a 429. It waits as long as `asked_for` says, or else twice as long each time.
pub(super) fn patiently<T>(request: impl Fn() -> Result<T>, asked_for: impl Fn() -> Option<Duration>) -> Result<T> {
    for retry in 0..MAX_RETRIES {
        let error = match request() {
            Err(error) if status(&error) == Some(StatusCode::TOO_MANY_REQUESTS) => error,
            other => return other,
        };
        let wait = asked_for().unwrap_or(Duration::from_secs(1 << retry));
        if wait > LONGEST_WAIT {
            return Err(error);
        }
        let end = Instant::now() + wait;
        while Instant::now() < end {
            pause(Duration::from_millis(50))?;
        }
    }
    request()
}

/// The wait that the answer to `probe` asks for, if it gives one in seconds.
pub(super) fn retry_after(probe: &RequestBuilder) -> Option<Duration> {
    let response = probe.try_clone()?.send().ok()?;
    response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim().parse().ok().map(Duration::from_secs)
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader, Write},
        net::TcpListener,
    };

    use driftsim_core::chart_ref::Address;

    use super::*;
    use crate::oci::{Login, tags};

    /// A registry that refuses to list its tags for a second after the first try, and asks for this wait.
    fn busy_registry(retry_after: u32) -> Address {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = Address::parse(&format!("oci://{}/app", listener.local_addr().unwrap())).unwrap();
        std::thread::spawn(move || {
            let mut first = None;
            for mut stream in listener.incoming().flatten() {
                let head = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let is_listing = head.collect::<String>().contains("/tags/list");
                let (status, body) = if is_listing && first.get_or_insert_with(Instant::now).elapsed().as_secs() < 1 {
                    (format!("429 Too Many Requests\r\nRetry-After: {retry_after}"), "slow down")
                } else {
                    ("200 OK".into(), r#"{"name": "app", "tags": ["1.0.0"]}"#)
                };
                let length = body.len();
                let _ =
                    write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}");
            }
        });
        address
    }

    #[test]
    fn a_short_wait_is_sat_out_and_a_long_one_is_reported_without_advice_to_log_in() {
        assert_eq!(Vec::from_iter(tags(&busy_registry(1), Login::Anonymous).unwrap()), ["1.0.0"]);
        let error = tags(&busy_registry(3600), Login::Anonymous).unwrap_err().to_string();
        assert!(error.contains("429") && !error.contains("log in"), "{error}");
    }
}
