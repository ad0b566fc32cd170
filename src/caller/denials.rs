//! Calls that were denied, and who made those that the log gives no principal.

use crate::model::{Dim, EMPTY, Interner, LabelSet, Map, Sym};

fn is_failed_authentication(error: &str) -> bool {
    let code = error.trim_start_matches("Client.");
    matches!(
        code,
        "401"
            | "UNAUTHENTICATED"
            | "Unauthorized"
            | "AuthFailure"
            | "InvalidClientTokenId"
            | "UnrecognizedClientException"
    )
}

/// Whether an error says that the caller is not known, or not allowed.
pub fn is_denial(error: &str) -> bool {
    let starts = [
        "403",
        "AccessDenied",
        "UnauthorizedOperation",
        "Forbidden",
        "PERMISSION_DENIED",
        "AuthorizationFailed",
        "ExpiredToken",
    ];
    let code = error.trim_start_matches("Client.");
    is_failed_authentication(error) || starts.iter().any(|start| code.starts_with(start))
}

/// Where a call came from.
#[derive(PartialEq, Eq, Hash)]
struct CallSource {
    account: Sym,
    user_agent: Sym,
    address: Sym,
}

impl CallSource {
    fn of(label_set: &LabelSet) -> CallSource {
        CallSource {
            account: label_set[Dim::Account],
            user_agent: label_set[Dim::UserAgent],
            address: label_set[Dim::SourceIp],
        }
    }
}

/// For each source that failed to authenticate, the principal of its other calls, if they have just one.
#[derive(Default)]
pub struct InferredPrincipals {
    sole_by_source: Map<CallSource, Sym>,
}

impl InferredPrincipals {
    /// Finds the sources of failed calls with no principal, and keeps those whose other calls all have the same one.
    pub fn among<'a>(label_sets: impl Iterator<Item = &'a LabelSet> + Clone, names: &Interner) -> InferredPrincipals {
        let mut principals_by_source: Map<CallSource, Vec<Sym>> = Map::default();
        for label_set in label_sets.clone() {
            let has_address = LabelSet::is_named(label_set[Dim::SourceIp]);
            if has_address && is_anonymous_failure(label_set, names) {
                principals_by_source.insert(CallSource::of(label_set), Vec::new());
            }
        }
        if principals_by_source.is_empty() {
            return InferredPrincipals::default();
        }
        for label_set in label_sets {
            let principal = label_set[Dim::Principal];
            let Some(principals) = principals_by_source.get_mut(&CallSource::of(label_set)) else { continue };
            // A second one is enough to know that there is no sole one.
            if principal != EMPTY && principals.len() < 2 && !principals.contains(&principal) {
                principals.push(principal);
            }
        }
        let mut sole_by_source = Map::default();
        for (source, principals) in principals_by_source {
            if let [sole] = principals[..] {
                sole_by_source.insert(source, sole);
            }
        }
        InferredPrincipals { sole_by_source }
    }

    /// The logged principal. For a failed authentication that has none, it is the only principal that calls from the
    /// same source. `EMPTY` if neither is known.
    pub fn logged_or_inferred(&self, label_set: &LabelSet, names: &Interner) -> Sym {
        if !is_anonymous_failure(label_set, names) {
            return label_set[Dim::Principal];
        }
        self.sole_by_source.get(&CallSource::of(label_set)).copied().unwrap_or(EMPTY)
    }
}

fn is_anonymous_failure(label_set: &LabelSet, names: &Interner) -> bool {
    label_set[Dim::Principal] == EMPTY && is_failed_authentication(names.get(label_set[Dim::Error]))
}
