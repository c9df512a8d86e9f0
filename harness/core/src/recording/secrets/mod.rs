//! Keeps secrets out of recordings, logs and bundles.
//!
//! `credentials` and `written` tell a secret by its key. `inputs` finds those of a rendering, and `trace` finds what
//! they touch, by rendering again with them changed. `known` gathers all that. `redact` then puts digests into a
//! recording, and `placeholders` puts stand-ins into files that must still work.
//!
//! A copy of a cluster must still work too. `survey` finds its secrets, `substitutes` chooses other text for each, and
//! `exchange` puts that in.

mod credentials;
mod exchange;
mod fields;
mod inputs;
mod known;
mod placeholders;
mod redact;
mod scrubber;
mod shape;
mod substitutes;
mod survey;
#[cfg(test)]
mod tests;
mod trace;
mod written;

pub use exchange::Exchange;
pub use inputs::{HeldValue, RenderInputs, Rendering};
pub use placeholders::{Placeholders, SecretSources};
pub use redact::Redactor;
pub use scrubber::SecretClass;
pub use substitutes::{Substitutes, ThrowawayIdentity};
pub use trace::Traces;
