//! Whose calls these are, told from their values where their names do not say.

use std::sync::LazyLock;

use regex::{Regex, RegexSet};

use crate::format::record::{Field, Record};
use crate::model::Provider;

/// One provider's signatures turn up in another's log, as EKS's users are ARNs, so the winner needs this many times
/// the records of the next.
const CLEAR_LEAD: usize = 4;

const AWS_TEXT: &str = r"(?i:^arn:aws|\.amazonaws\.com|aws-|\baws |\bboto|provider-aws|^APN/)|^(AIDA|AROA)[A-Z0-9]{10}";
const AZURE_TEXT: &str =
    r"(?i)^microsoft\.[a-z]+/|^/subscriptions/|azsdk-|azure-?(sdk|cli|powershell)|provider-azurerm|onmicrosoft\.com";
const GCP_TEXT: &str =
    r"gserviceaccount\.com|\.googleapis\.com|gzip\(gfe\)|google-(api|cloud)|^(google|v1|beta)\.[a-z]+\.";
const KUBERNETES_TEXT: &str = concat!(
    r"\bkubernetes/|^system:|^/apis?/.*v[0-9]|",
    r"^(get|list|watch|patch|update|deletecollection)$|^(kubectl|kubelet|kube-)",
);

/// Each provider, with the pattern for its typical text.
const SIGNATURES: [(Provider, &str); 4] = [
    (Provider::Aws, AWS_TEXT),
    (Provider::Azure, AZURE_TEXT),
    (Provider::Gcp, GCP_TEXT),
    (Provider::Kubernetes, KUBERNETES_TEXT),
];

/// The providers whose typical text, such as `arn:aws`, is in the record's values, once for each match.
fn matching_providers(record: &Record) -> Vec<Provider> {
    static PATTERNS: LazyLock<RegexSet> =
        LazyLock::new(|| RegexSet::new(SIGNATURES.map(|(_, pattern)| pattern)).expect("the patterns are valid"));
    let values =
        record.fields().filter(|found| found.field.names_caller_or_operation() || found.field == Field::ResourceId);
    let providers = SIGNATURES.map(|(provider, _)| provider);
    values.flat_map(|found| PATTERNS.matches(found.value)).map(|index| providers[index]).collect()
}

pub enum Vote {
    For(Provider),
    NoClearLead,
    NoMatch,
}

/// Each record votes for the providers whose typical text is in its values. A provider wins only by a clear lead.
pub fn vote(records: &[Record]) -> Vote {
    let matched: Vec<Vec<Provider>> = records.iter().map(matching_providers).collect();
    let votes_for = |provider: Provider| matched.iter().filter(|providers| providers.contains(&provider)).count();
    let mut standings = Provider::ALL.map(|provider| (votes_for(provider), provider));
    standings.sort();
    let [.., (runner_up_votes, _), (leader_votes, leader)] = standings;
    if leader_votes == 0 {
        Vote::NoMatch
    } else if leader_votes >= CLEAR_LEAD * runner_up_votes {
        Vote::For(leader)
    } else {
        Vote::NoClearLead
    }
}

/// Whether the record could be this provider's: its values have the provider's typical text, or, for AWS, its operation
/// is written like `GetUser`. This does not prove the provider: other providers' operations can look like that too.
pub fn fits(record: &Record, provider: Provider) -> bool {
    static AWS_STYLE_OPERATION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("^([a-z0-9.-]+[.:])?[A-Z][A-Za-z0-9_]+$").expect("the pattern is valid"));
    let fits_by_operation = provider == Provider::Aws && AWS_STYLE_OPERATION.is_match(record.get(Field::Operation));
    fits_by_operation || matching_providers(record).contains(&provider)
}
