//! Keeps secrets out of recordings, logs and bundles.
//!
//! `credentials` and `written` tell a secret by its key. `inputs` finds those of a rendering, and `trace` finds what
//! they touch, by rendering again with them changed. `known` gathers all that. `redact` then puts digests into a
//! recording, and `placeholders` puts stand-ins into files that must still work.

mod credentials;
mod fields;
mod inputs;
mod known;
mod placeholders;
mod redact;
mod scrubber;
mod shape;
#[cfg(test)]
mod tests;
mod trace;
mod written;

pub use inputs::{HeldValue, RenderInputs, Rendering};
pub use placeholders::{Placeholders, SecretSources};
pub use redact::Redactor;
pub use scrubber::SecretClass;
pub use trace::Traces;
