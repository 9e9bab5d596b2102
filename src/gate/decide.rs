//! From a policy, a tool and a count to a decision.

use super::{Policy, RateLimit, Tier};

/// What a policy says about one call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
#[non_exhaustive]
pub struct Decision {
    /// Why the call is denied, or `None` if it is allowed.
    pub denial: Option<Denial>,
    /// The place in the policy that decided, such as `tools.write_file.block`.
    pub rule: Option<String>,
    /// How many more calls the rate limit admits, if one applied.
    pub remaining: Option<u64>,
}

/// Why a call is denied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Denial {
    /// The tool needs this tier, and the caller's is lower.
    Tier(Tier),
    /// The tool is blocked.
    Blocked,
    /// The tool has used up this limit.
    Rate(RateLimit),
}

impl Denial {
    /// The reason code in the records.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Tier(_) => "tier_insufficient",
            Self::Blocked => "policy_block",
            Self::Rate(_) => "rate_limit_exceeded",
        }
    }

    /// Tells the model why, in protect-mcp's words, and then what it can do.
    pub fn explain(self, tool: &str) -> String {
        const FINAL: &str = "Retrying will not help. Go on without it, or tell the user that the \
                             operator would have to change the policy.";
        let (why, advice) = match self {
            Self::Tier(tier) => (format!("requires tier \"{}\"", tier.name()), FINAL),
            Self::Blocked => ("is blocked by policy".into(), FINAL),
            Self::Rate(limit) if limit.max == 0 => {
                (format!("rate limit exceeded ({limit})"), FINAL)
            }
            Self::Rate(limit) => (
                format!("rate limit exceeded ({limit})"),
                "It can be tried again once earlier calls have left that window.",
            ),
        };
        format!("Tool \"{tool}\" {why}. The call did not run. {advice}")
    }
}

impl Policy {
    /// The rate limit on a tool. Its window says which calls to count for [`Self::decide`].
    pub fn rate_limit(&self, tool: &str) -> Option<RateLimit> {
        let (_, rule) = self.rule(tool)?;
        rule.tier_limit(self.tier()).or(rule.rate_limit)
    }

    /// Decides a call, given how many calls of the tool were `admitted` in its limit's window.
    pub fn decide(&self, tool: &str, admitted: u64) -> Decision {
        let Some((entry, rule)) = self.rule(tool) else {
            return Decision { denial: None, rule: None, remaining: None };
        };
        let decision = |denial, member: &str, remaining| Decision {
            denial,
            rule: Some(format!("tools.{entry}{member}")),
            remaining,
        };
        if rule.min_tier > self.tier() {
            return decision(Some(Denial::Tier(rule.min_tier)), ".min_tier", None);
        }
        if rule.block {
            return decision(Some(Denial::Blocked), ".block", None);
        }
        let Some(limit) = self.rate_limit(tool) else {
            return decision(None, "", None);
        };
        let member = rule.tier_limit(self.tier()).map_or(".rate_limit", |_| ".rate_limits");
        if admitted < limit.max {
            decision(None, member, Some(limit.max - admitted - 1))
        } else {
            decision(Some(Denial::Rate(limit)), member, Some(0))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_refusal_decides_and_nothing_is_inherited() {
        let policy = Policy::parse(
            r#"{"default_tier": "signed-known", "tools": {
                "*": {"rate_limit": "2/hour"},
                "free": {},
                "blocked": {"block": true, "rate_limit": "9/day"},
                "known": {"min_tier": "signed-known"},
                "top": {"min_tier": "privileged", "block": true},
                "never": {"rate_limit": "0/day"},
                "tiered": {"rate_limit": "1/day",
                           "rate_limits": {"signed-known": {"max": 5, "window": "hour"}}},
                "other_tier": {"rate_limit": "1/day",
                               "rate_limits": {"unknown": {"max": 5, "window": "hour"}}}
            }}"#,
        )
        .unwrap();
        for (tool, admitted, reason, rule, remaining) in [
            ("free", 99, "allow", "tools.free", None),
            ("blocked", 0, "policy_block", "tools.blocked.block", None),
            ("known", 0, "allow", "tools.known", None),
            ("top", 0, "tier_insufficient", "tools.top.min_tier", None),
            ("never", 0, "rate_limit_exceeded", "tools.never.rate_limit", Some(0)),
            ("tiered", 3, "allow", "tools.tiered.rate_limits", Some(1)),
            ("other_tier", 1, "rate_limit_exceeded", "tools.other_tier.rate_limit", Some(0)),
            ("Free", 1, "allow", "tools.*.rate_limit", Some(0)),
            ("constructor", 2, "rate_limit_exceeded", "tools.*.rate_limit", Some(0)),
        ] {
            let decision = policy.decide(tool, admitted);
            assert_eq!(decision.denial.map_or("allow", Denial::reason), reason, "{tool}");
            assert_eq!(decision.rule.as_deref(), Some(rule), "{tool}");
            assert_eq!(decision.remaining, remaining, "{tool}");
        }
    }
}
