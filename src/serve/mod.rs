//! The path that every call takes, and the fronts and back ends around it.

pub mod demo_server;
mod diagnostics;
mod gateway;
mod proxy;
mod server;
mod status;

pub use gateway::{Gateway, GatewayError, Mode, Options};
pub use proxy::Ending;
pub use server::Server;
