//! Rewords kube's errors, which may quote what a credential plugin printed.

use std::{error::Error, fmt, io, iter};

use anyhow::anyhow;
use kube::{client::AuthError, config::AuthInfo};

use super::Destination;

/// The cause of an error when a connection broke in the middle of an exchange. A new connection may well work.
#[derive(Debug)]
pub struct Dropped;

impl fmt::Display for Dropped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the connection was closed before the answer was complete")
    }
}

impl Error for Dropped {}

/// Explains why no answer came from `destination`.
pub fn explain(error: &(dyn Error + 'static), destination: &Destination) -> anyhow::Error {
    let causes = || iter::successors(Some(error), |&error| error.source());
    if let Some(error) = causes().find_map(|cause| cause.downcast_ref::<AuthError>()) {
        return anyhow!("cannot log in to context {}: {}", destination.context, of_login(error, &destination.user));
    }
    let cause = match causes().any(is_drop) {
        true => Dropped.into(),
        false => anyhow!("{}", causes().last().unwrap_or(error)),
    };
    cause.context(format!("cannot reach {}", destination.describe()))
}

fn is_drop(cause: &(dyn Error + 'static)) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    let Some(error) = cause.downcast_ref::<io::Error>() else {
        return cause.downcast_ref().is_some_and(hyper::Error::is_incomplete_message);
    };
    // The error that an `io::Error` wraps is not its `source`.
    matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
        || error.get_ref().is_some_and(|inner| is_drop(inner))
}

fn of_login(error: &AuthError, user: &AuthInfo) -> String {
    const HINT: &str = "`kubectl version` with this context says why";
    let plugin = user.exec.clone().unwrap_or_default();
    let command = plugin.command.unwrap_or_default();
    match error {
        AuthError::AuthExecStart(cause) => {
            let hint = plugin.install_hint.map(|hint| format!("\n{}", hint.trim())).unwrap_or_default();
            format!("cannot run the credential plugin {command}: {cause}{hint}")
        }
        AuthError::AuthExecRun { cmd, out } => format!("the credential plugin {cmd} failed ({}); {HINT}", out.status),
        AuthError::ReadTokenFile(cause, file) => format!("cannot read the token file {}: {cause}", file.display()),
        _ => match &user.auth_provider {
            Some(provider) => format!("the auth-provider {} gave no token; use a credential plugin", provider.name),
            None if command.is_empty() => format!("its credentials cannot be used; {HINT}"),
            None => format!("the credential plugin {command} printed no credential that can be used; {HINT}"),
        },
    }
}
