//! The summary of a request, which is kept in place of its values.

use super::hash::{self, RequestHash};
use super::names::{self, MentionedResources};
use super::outline;
use crate::format::value::{Members, ParsedValue, Value};
use crate::model::outline::NO_PARAMETERS;

/// All that is kept of one request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct RequestSummary {
    pub parameters: Parameters,
    pub names: MentionedResources,
}

impl RequestSummary {
    pub fn of(value: Value) -> RequestSummary {
        RequestSummary { parameters: Parameters::of(value), names: MentionedResources::of(value) }
    }
}

/// The parameters or the body of a request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Parameters {
    /// `None` if the log hides any value, or gives null in their place.
    pub hash: Option<RequestHash>,
    /// Empty if the log leaves them out.
    pub outline: String,
}

/// Where parameters were found. Only one wrapper, such as `CreateFleetRequest`, is ever taken off.
#[derive(Clone, Copy, PartialEq)]
enum Nesting {
    Outermost,
    InWrapper,
}

impl Parameters {
    pub fn of(value: Value) -> Parameters {
        Parameters::read(value, Nesting::Outermost)
    }

    /// The hash and outline of `value`. Both are left unknown if it is damaged, or is plain text.
    fn read(value: Value, nesting: Nesting) -> Parameters {
        let unknown = Parameters::default();
        value.with_parsed(|parsed| match parsed {
            ParsedValue::Object(members) => Parameters::of_members(members, nesting),
            // A JSON patch.
            ParsedValue::List(_) => Parameters { hash: hash::of_value(value), ..unknown },
            ParsedValue::Scalar if value.text().is_empty() => Parameters { hash: None, outline: NO_PARAMETERS.into() },
            ParsedValue::Scalar | ParsedValue::Malformed => unknown,
        })
    }

    /// The hash and outline of an object of parameters, or of what is inside it if it has only a wrapper such as
    /// `CreateFleetRequest`.
    fn of_members(members: Members, nesting: Nesting) -> Parameters {
        for (key, value) in members.clone() {
            if names::is_wrapper(key) && nesting == Nesting::Outermost && members.clone().count() == 1 {
                return Parameters::read(value, Nesting::InWrapper);
            }
            // CloudTrail's note in place of more than 100 KB.
            if key == "omitted" {
                return Parameters::default();
            }
        }
        Parameters { hash: hash::of_members(members.clone()), outline: outline::of_members(members) }
    }

    /// Whether the log gave the parameters, even if there were none or some were hidden, and not null or nothing.
    pub fn is_logged(&self) -> bool {
        self.hash.is_some() || !matches!(&*self.outline, "" | NO_PARAMETERS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Parameters {
        Parameters::of(Value::Text(text))
    }

    #[test]
    fn an_outline_has_keys_sizes_and_switches_and_no_other_value() {
        let cases = [
            (r#"{"tasks":["t-1"],"cluster":"shop"}"#, "cluster, tasks[1]"),
            (r#"{"nextToken":"abc","limit":2}"#, "limit=2, nextToken"),
            (r#"{"filterSet":{},"instancesSet":{}}"#, "instancesSet[0], filterSet[0]"),
            (r#"{"instancesSet":{"items":[{"instanceId":"i-1"},{"instanceId":"i-2"}]}}"#, "instancesSet[2]"),
            (
                r#"{"DescribeHostsRequest":{"MaxResults":5,"HostId":{"tag":1,"content":"h-1"}}}"#,
                "HostId[1], MaxResults=5",
            ),
            (r#"{"name":"/db","withDecryption":true,"pin":1234,"unset":null}"#, "name, pin, withDecryption=true"),
            (r#"{"encryptionAlgorithm":"RSAES_OAEP_SHA_256"}"#, "encryptionAlgorithm=RSAES_OAEP_SHA_256"),
            (r#"{"encryptionAlgorithm":"hunter2","limit":"hunter2","a key":1}"#, "encryptionAlgorithm, limit"),
            ("{}", NO_PARAMETERS),
            ("null", NO_PARAMETERS),
            (r#"{"omitted":"true","originalSize":200000}"#, ""),
            (r#"{"cut": "sho"#, ""),
        ];
        for (text, outline) in cases {
            assert_eq!(read(text).outline, outline, "{text}");
        }
    }

    #[test]
    fn the_same_request_has_one_hash_however_it_is_written() {
        let hash = read(r#"{"name":"a","on":true,"size":5,"set":{"items":[{"id":"x"},{"id":"y"}]}}"#).hash;
        assert!(hash.is_some());
        for text in [
            r#"{"set":{"items":[{"id":"x"},{"id":"y"}]},"size":"5","on":true,"name":"a","unset":null,"none":{}}"#,
            r#"{"Name":"a","On":true,"Size":5.0,"Set":"{\"items\":[{\"id\":\"x\"},{\"id\":\"y\"}]}","clientToken":"1"}"#,
            "{name=a, on=true, size=5, set={items=[{id=x}, {id=y}]}}",
            "{'name': 'a', 'on': True, 'size': 5, 'set': {'items': [{'id': 'x'}, {'id': 'y'}]}}",
        ] {
            assert_eq!(read(text).hash, hash, "{text}");
        }
    }

    #[test]
    fn different_requests_have_different_hashes() {
        let texts = [
            "{}",
            r#"{"a":"x","b":"y"}"#,
            r#"{"a":"y","b":"x"}"#,
            r#"{"a":"X","b":"y"}"#,
            r#"{"a":"x","b":"y","nextToken":"1"}"#,
            r#"{"a":"x","b":"y","nextToken":"2"}"#,
            r#"{"tags":[{"key":"a","value":"1"},{"key":"b","value":"2"}]}"#,
            r#"{"tags":[{"key":"a","value":"2"},{"key":"b","value":"1"}]}"#,
            r#"{"requestId":"1"}"#,
            r#"{"requestId":"2"}"#,
            r#"{"roleSessionName":"ana"}"#,
            r#"{"roleSessionName":"ben"}"#,
            r#"{"labels":{"é":"1"}}"#,
            r#"{"labels":{"ü":"1"}}"#,
        ];
        let hashes: crate::model::Set<_> = texts.iter().map(|text| read(text).hash.unwrap()).collect();
        assert_eq!(hashes.len(), texts.len());
    }

    #[test]
    fn what_a_client_makes_up_for_each_call_is_left_out() {
        let pairs = [
            (r#"{"roleSessionName":"sdk-1773133200123"}"#, r#"{"roleSessionName":"sdk-1773133299999"}"#),
            (
                r#"{"roleSessionName":"0b7e4a52-91c3-4f08-a6d1-ffe0123456ab"}"#,
                r#"{"roleSessionName":"1c8f5b63-a2d4-4019-b7e2-00f1234567bc"}"#,
            ),
            (
                r#"{"metadata":{"name":"a","resourceVersion":"1"}}"#,
                r#"{"metadata":{"name":"a","resourceVersion":"2"}}"#,
            ),
            (r#"{"name":"a","requestId":"1"}"#, r#"{"name":"a","requestId":"2"}"#),
        ];
        for (one, other) in pairs {
            assert_eq!(read(one).hash.unwrap(), read(other).hash.unwrap(), "{one}");
        }
    }

    #[test]
    fn a_request_with_a_hidden_value_has_no_hash() {
        for hidden in ["HIDDEN_DUE_TO_SECURITY_REASONS", "***", "<sensitiveDataRemoved>"] {
            assert_eq!(read(&format!(r#"{{"name":"a","inner":[{{"value":"{hidden}"}}]}}"#)).hash, None);
        }
        assert_eq!(read("null").hash, None);
    }
}
