//! What a policy says about a call. Deciding does no IO: the count of earlier calls is an input.

mod decide;
mod policy;
mod rate;
mod tier;

pub use decide::{Decision, Denial};
pub use policy::{Policy, PolicyError, Problem};
pub use rate::RateLimit;
pub use tier::Tier;
