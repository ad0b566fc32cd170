//! Athena's `{key=value, key={key=value}}`, in which nothing is quoted or escaped.

use crate::format::identity::Identity;

/// The members at the top level of a struct. `null` is an empty value.
///
/// A member ends at `, key=` outside braces. Session names may hold `,` and `=`, but never a space.
pub fn members(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut rest = text.trim().strip_prefix('{').and_then(|inner| inner.strip_suffix('}')).unwrap_or("");
    std::iter::from_fn(move || {
        let (key, after) = rest.split_once('=')?;
        let mut depth = 0usize;
        let end = memchr::memchr3_iter(b'{', b'}', b',', after.as_bytes()).find(|&at| {
            match after.as_bytes()[at] {
                b'{' => depth += 1,
                b'}' => depth = depth.saturating_sub(1),
                _ => return depth == 0 && starts_member(&after[at + 1..]),
            }
            false
        });
        let value = &after[..end.unwrap_or(after.len())];
        rest = end.map_or("", |comma| &after[comma + 2..]);
        Some((key, if value == "null" { "" } else { value }))
    })
}

fn starts_member(text: &str) -> bool {
    let Some(key) = text.strip_prefix(' ') else { return false };
    let length = key.bytes().take_while(u8::is_ascii_alphanumeric).count();
    length > 0 && key[length..].starts_with('=')
}

pub fn member<'a>(text: &'a str, key: &str) -> &'a str {
    members(text).find(|(name, _)| name.eq_ignore_ascii_case(key)).map_or("", |(_, value)| value)
}

pub(super) fn identity(text: &str) -> Identity<'_> {
    let mut identity = Identity::default();
    for (key, value) in members(text) {
        let is = |name: &str| key.eq_ignore_ascii_case(name);
        match () {
            _ if is("type") => identity.kind = value.into(),
            _ if is("arn") => identity.arn = value.into(),
            _ if is("accountid") => identity.account = value.into(),
            _ if is("username") => identity.user_name = value.into(),
            _ if is("principalid") => identity.principal_id = value.into(),
            _ if is("invokedby") => identity.invoked_by = value.into(),
            _ if is("onbehalfof") => identity.on_behalf_of = member(value, "userid").into(),
            _ if is("sessioncontext") => identity.issuer_arn = member(member(value, "sessionissuer"), "arn").into(),
            _ => {}
        }
    }
    identity
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inner_keys_and_commas_in_values_do_not_confuse_it() {
        let text = "{sessioncontext={sessionissuer={type=Role, arn=inner}}, arn=role/team=red,type=Root, userName=null, type=A, b}";
        let found: Vec<_> = members(text).skip(1).collect();
        assert_eq!(found, [("arn", "role/team=red,type=Root"), ("userName", ""), ("type", "A, b")]);
        assert_eq!(identity(text).issuer_arn, "inner");
    }
}
