//! The commands that build scenarios, against real git repositories and a Helm repository on loopback.

mod bump;
mod gate;
mod history;
mod saving;
mod search;
