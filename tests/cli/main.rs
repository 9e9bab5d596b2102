//! The binary, used as its users use it. These tests need only a POSIX shell and its usual tools.

mod commands;
mod harness;
mod lifecycle;
mod policy;
mod records;
mod recovery;
mod refusals;
mod status_routes;
mod transparency;
