//! The command line. It only parses and prints; `workflows` does the work.

mod arguments;
mod bump;
mod bundle;
mod clean;
mod dispatch;
mod download;
mod fix;
mod flags;
mod gate;
mod github;
mod inspect;
mod keep;
mod list;
mod merge;
mod new;
mod output;
mod repo;
mod run;
mod search;
mod snapshot;

pub use dispatch::main;
