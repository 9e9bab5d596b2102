//! `gatescribe check`

use std::path::PathBuf;

use serde_json::json;

use super::{Failure, output};
use crate::{Denial, Policy, PolicyError, SigningKey};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The policy file
    #[arg(default_value = Policy::FILE_NAME)]
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Failure> {
    let loaded = Policy::load(&arguments.file);
    let problems = match &loaded {
        Err(PolicyError::Invalid { problems, .. }) => problems.clone(),
        _ => Vec::new(),
    };
    let policy = match loaded.map_err(Failure::from).and_then(check_key) {
        Ok(policy) => policy,
        Err(failure) if arguments.json => {
            output::json(&json!({"valid": false, "error": failure.message, "problems": problems}))?;
            return Ok(1);
        }
        Err(failure) => return Err(failure),
    };
    let mut effects: Vec<_> =
        policy.tools().map(|tool| [tool.to_owned(), effect(&policy, tool)]).collect();
    if policy.tools().all(|tool| tool != "*") {
        effects.insert(0, ["*".into(), effect(&policy, "*")]);
    }
    if arguments.json {
        output::json(&json!({
            "valid": true,
            "policy_digest": policy.digest(),
            "tier": policy.tier().name(),
            "signing": policy.signs(),
            "tools": effects.into_iter().map(|[tool, effect]| (tool, effect)).collect::<serde_json::Value>(),
        }))?;
    } else {
        output::line(format_args!(
            "The policy is valid. For a caller of tier {}:",
            policy.tier().name()
        ))?;
        output::table("  ", effects)?;
        output::line(format_args!("Digest:  {}", policy.digest()))?;
        output::line(format_args!("Signing: {}", if policy.signs() { "on" } else { "off" }))?;
    }
    Ok(0)
}

/// A named key that does not load would stop the start, so it fails the check.
fn check_key(policy: Policy) -> Result<Policy, Failure> {
    policy.key_path().filter(|_| policy.signs()).map(SigningKey::load).transpose()?;
    Ok(policy)
}

fn effect(policy: &Policy, tool: &str) -> String {
    match (policy.decide(tool, 0).denial, policy.rate_limit(tool)) {
        (Some(Denial::Blocked), _) => "blocked".into(),
        (Some(Denial::Tier(tier)), _) => format!("denied: needs tier {}", tier.name()),
        (Some(Denial::Rate(limit)), _) => format!("denied: the limit is {limit}"),
        (None, Some(limit)) => format!("allowed, up to {limit}"),
        (None, None) => "allowed".into(),
    }
}
