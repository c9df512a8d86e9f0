//! Repeats a request while the server is busy, and gives up at once when the user interrupts.

use std::{pin::pin, time::Duration};

use anyhow::Result;
use bytes::Bytes;
use driftsim_host::{clock::Wait, process::check_interrupted, runtime::runtime};
use http::{Response, StatusCode, header::RETRY_AFTER};
use tokio::time::{sleep, timeout};

use super::read_only::{Accept, ReadOnly};
use crate::connection::Dropped;

/// How often a request is sent again to a server that throttles it or asks for a pause. client-go has the same limit.
const INVITED_RETRIES: usize = 10;
/// How often a request is sent again after a bare 503 or a broken connection. An aggregated API whose pods are down
/// answers 503 for good.
const UNINVITED_RETRIES: usize = 2;
/// The time between two looks at whether the user has interrupted.
const POLL: Duration = Duration::from_millis(50);

/// Sends a `GET` until its outcome is final or the retries are used up, and returns the last outcome.
pub fn get(server: &ReadOnly, path: &str, accept: Accept) -> Result<Response<Bytes>> {
    interruptible(async {
        let mut retries = 0;
        loop {
            let outcome = server.get(path, accept).await;
            let Some(pause) = pause_after(&outcome, retries) else { return outcome };
            sleep(pause).await;
            retries += 1;
        }
    })
}

/// Returns the pause before the next attempt, or `None` if there is to be none.
fn pause_after(outcome: &Result<Response<Bytes>>, retries: usize) -> Option<Duration> {
    let usual = Wait::BusyServer.unscaled();
    let answer = match outcome {
        Ok(answer) => answer,
        Err(error) => return (error.is::<Dropped>() && retries < UNINVITED_RETRIES).then_some(usual),
    };
    let asked = answer.headers().get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse().ok());
    let limit = match answer.status() {
        StatusCode::SERVICE_UNAVAILABLE if asked.is_none() => UNINVITED_RETRIES,
        StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => INVITED_RETRIES,
        _ => 0,
    };
    (retries < limit).then(|| asked.map_or(usual, Duration::from_secs).min(Wait::LongestRetryAfter.unscaled()))
}

/// Blocks on `work`, and abandons it once this thread is interrupted.
fn interruptible<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    runtime().block_on(async {
        let mut work = pin!(work);
        loop {
            check_interrupted()?;
            if let Ok(outcome) = timeout(POLL, &mut work).await {
                return outcome;
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_and_their_number_are_bounded() {
        for (status, retry_after, retries, expected) in [
            (429, Some("3"), 9, Some(3)),
            (429, Some("3"), 10, None),
            (429, Some("86400"), 0, Some(10)),
            (429, Some("tomorrow"), 0, Some(1)),
            (503, Some("2"), 5, Some(2)),
            (503, None, 1, Some(1)),
            (503, None, 2, None),
            (403, Some("1"), 0, None),
        ] {
            let mut answer = Response::builder().status(status);
            if let Some(seconds) = retry_after {
                answer = answer.header(RETRY_AFTER, seconds);
            }
            let pause = pause_after(&Ok(answer.body(Bytes::new()).unwrap()), retries);
            assert_eq!(pause, expected.map(Duration::from_secs), "{status} {retry_after:?} {retries}");
        }
    }
}
