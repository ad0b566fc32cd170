//! The one condition of a filter that LookupEvents can apply itself.

use aws_sdk_cloudtrail::types::LookupAttributeKey;

use crate::model::{Dim, Filter};

/// These log their operations with the date of their API, which apihog leaves off.
const DATED_SERVICES: [&str; 2] = ["lambda", "cloudfront"];

#[derive(Clone, Debug, PartialEq)]
pub struct Attribute {
    pub key: LookupAttributeKey,
    pub value: String,
}

/// The text, unless it is empty or a glob.
fn literal(text: Option<&str>) -> Option<&str> {
    text.filter(|text| !text.is_empty() && !text.contains(['*', '?']))
}

/// Whether the user's `name` for an operation can be trusted to match the log exactly: it is in mixed case, like
/// `GetUser`, and its service adds no date to it.
fn is_as_logged(name: &str, service: &str) -> bool {
    name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase) && !DATED_SERVICES.contains(&service)
}

impl Attribute {
    /// The narrowest attribute that loses no call that the filter would keep. LookupEvents has no globs,
    /// and minds case.
    pub fn of(filter: &Filter) -> Option<Attribute> {
        let (service, name) = filter.sole(Dim::Operation).and_then(|it| it.rsplit_once('.')).unzip();
        let service = literal(service).or(literal(filter.sole(Dim::Service))).map(str::to_lowercase);
        if let Some(name) = literal(name)
            && let Some(service) = &service
            && is_as_logged(name, service)
        {
            return Some(Attribute { key: LookupAttributeKey::EventName, value: name.to_owned() });
        }
        if let Some(session) = literal(filter.sole(Dim::Session)) {
            return Some(Attribute { key: LookupAttributeKey::Username, value: session.to_owned() });
        }
        if filter.sole(Dim::Access) == Some("write") {
            return Some(Attribute { key: LookupAttributeKey::ReadOnly, value: "false".to_owned() });
        }
        service.map(|service| Attribute { key: LookupAttributeKey::EventSource, value: service + ".amazonaws.com" })
    }

    /// The caveat that a report must show when only these events were fetched.
    pub fn note(&self) -> String {
        let Attribute { key, value } = self;
        format!(
            "Only events with {key} {value} were fetched from the event history, so shares are of those alone, and nobody is judged by their share."
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_loses_nothing_is_pushed_down() {
        let cases: [(&[&str], &str); 11] = [
            (&["access=write"], "ReadOnly=false"),
            (&["operation=iam.GetUser", "outcome!=ok"], "EventName=GetUser"),
            (&["operation=IAM.getuser"], "EventSource=iam.amazonaws.com"),
            (&["operation=ec2.Describe*"], "EventSource=ec2.amazonaws.com"),
            (&["operation=lambda.ListFunctions"], "EventSource=lambda.amazonaws.com"),
            (&["service=kms", "session=i-0abc"], "Username=i-0abc"),
            (&["operation=*.GetUser"], ""),
            (&["operation!=iam.GetUser"], ""),
            (&["service=iam", "service=sts"], ""),
            (&["principal=deployer"], ""),
            (&[], ""),
        ];
        for (conditions, wanted) in cases {
            let attribute = Attribute::of(&Filter::parse(conditions).unwrap());
            assert_eq!(attribute.map(|it| format!("{}={}", it.key, it.value)).unwrap_or_default(), wanted);
        }
    }
}
