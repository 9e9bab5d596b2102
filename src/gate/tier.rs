/// How far a caller is trusted, lowest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    /// Nothing is known of the caller.
    #[default]
    Unknown,
    /// The caller has a known identity.
    SignedKnown,
    /// The caller has a track record.
    Evidenced,
    /// The operator vouches for the caller.
    Privileged,
}

impl Tier {
    pub(super) const ALL: [Self; 4] =
        [Self::Unknown, Self::SignedKnown, Self::Evidenced, Self::Privileged];

    /// Its name in a policy.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::SignedKnown => "signed-known",
            Self::Evidenced => "evidenced",
            Self::Privileged => "privileged",
        }
    }
}
