//! The object that a Kubernetes request is about.

use super::identity::first_of;
use crate::format::record::Field;

#[derive(Debug, Default, PartialEq)]
pub struct Object<'a> {
    pub group: &'a str,
    pub kind: &'a str,
    pub subresource: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl<'a> Object<'a> {
    /// The object in an event's `objectRef`. What an export leaves out of that is taken from the URI.
    pub fn of(get: impl Fn(Field) -> &'a str) -> Object<'a> {
        // An export may call the column `objectRef.resource` just `resource`.
        let kind = first_of([get(Field::Kind), get(Field::Resource)]);
        let in_uri = match Object::in_uri(get(Field::Uri)) {
            Some(object) if kind.is_empty() || object.kind == kind => object,
            _ => Object::default(),
        };
        Object {
            group: first_of([get(Field::ApiGroup), in_uri.group]),
            kind: first_of([kind, in_uri.kind]),
            subresource: first_of([get(Field::Subresource), in_uri.subresource]),
            namespace: first_of([get(Field::Namespace), in_uri.namespace]),
            name: first_of([get(Field::Name), in_uri.name]),
        }
    }

    /// The object in a URI such as `/apis/apps/v1/namespaces/a/deployments/b`. `None` for a path such as `/healthz`.
    fn in_uri(uri: &'a str) -> Option<Object<'a>> {
        // No object has more steps than `apis/GROUP/VERSION/watch/namespaces/NAMESPACE/KIND/NAME/SUBRESOURCE`.
        let mut steps = [""; 9];
        let mut length = 0;
        for (slot, step) in steps.iter_mut().zip(without_query(uri).split(['/']).filter(|step| !step.is_empty())) {
            *slot = step;
            length += 1;
        }
        let (group, after_version) = match &steps[..length] {
            ["api", _version, rest @ ..] => ("", rest),
            ["apis", group, _version, rest @ ..] => (*group, rest),
            _ => return None,
        };
        let (namespace, from_kind) = match after_version.strip_prefix(&["watch"]).unwrap_or(after_version) {
            // The object is the namespace itself, which the API server also logs as its namespace.
            whole @ (["namespaces", namespace] | ["namespaces", namespace, "status" | "finalize"]) => {
                (*namespace, whole)
            }
            ["namespaces", namespace, rest @ ..] => (*namespace, rest),
            whole => ("", whole),
        };
        let mut remaining = from_kind.iter().copied();
        let kind = remaining.next()?;
        let name = remaining.next().unwrap_or("");
        let subresource = remaining.next().unwrap_or("");
        Some(Object { group, kind, subresource, namespace, name })
    }
}

pub fn without_query(uri: &str) -> &str {
    uri.split('?').next().unwrap_or(uri)
}

/// The parts that are there, joined by slashes.
pub fn path<const N: usize>(parts: [&str; N]) -> String {
    let mut path = String::with_capacity(parts.iter().map(|part| part.len() + usize::from(!part.is_empty())).sum());
    for part in parts.into_iter().filter(|part| !part.is_empty()) {
        if !path.is_empty() {
            path.push('/');
        }
        path.push_str(part);
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uri_names_its_object_as_the_server_would() {
        let cases = [
            ("/api/v1/nodes?limit=500", Some("|nodes|||")),
            ("/api/v1/namespaces", Some("|namespaces|||")),
            ("/api/v1/namespaces/a/finalize", Some("|namespaces|finalize|a|a")),
            ("/api/v1/watch/namespaces/a/pods", Some("|pods||a|")),
            ("/apis/apps/v1/namespaces/a/deployments/b/scale", Some("apps|deployments|scale|a|b")),
            ("/apis/apps/v1", None),
            ("/healthz", None),
        ];
        for (uri, expected) in cases {
            let found =
                Object::in_uri(uri).map(|it| [it.group, it.kind, it.subresource, it.namespace, it.name].join("|"));
            assert_eq!(found.as_deref(), expected, "{uri}");
        }
    }
}
