//! The `request` dimension: what a call asked for, with no values but sizes and switches.
//!
//! It is terms with `, ` between them: `cluster`, `tasks[1]`, `limit=2`, `labelSelector(app tier)`.

/// The outline of a request that has no parameters.
pub const NO_PARAMETERS: &str = "(none)";
pub const BETWEEN_TERMS: &str = ", ";
/// How much a Kubernetes request is about. One of these starts its outline.
pub const OBJECT_SCOPE: &str = "object";
pub const NAMESPACE_SCOPE: &str = "namespace";
pub const CLUSTER_SCOPE: &str = "cluster";
pub const PATH_SCOPE: &str = "path";
/// The term that says that a body was logged.
pub const BODY: &str = "body";

/// The longest key that has a meaning, or is shown.
const LONGEST_KEY: usize = 64;

/// A key without its case and punctuation, since tools respell keys.
pub struct PlainKey {
    letters: [u8; LONGEST_KEY],
    length: usize,
}

impl PlainKey {
    #[inline]
    pub fn new(key: &str) -> PlainKey {
        let mut plain = PlainKey { letters: [0; LONGEST_KEY], length: 0 };
        for byte in key.bytes().take(LONGEST_KEY).filter(u8::is_ascii_alphanumeric) {
            plain.letters[plain.length] = byte.to_ascii_lowercase();
            plain.length += 1;
        }
        plain
    }

    #[inline]
    pub fn letters(&self) -> &[u8] {
        &self.letters[..self.length]
    }

    /// Whether it asks for a later page of a listing.
    #[rustfmt::skip]
    pub fn is_page_token(&self) -> bool {
        self.letters().starts_with(b"exclusivestart")
            || matches!(self.letters(),
                b"nexttoken" | b"marker" | b"pagetoken" | b"position" | b"nextpagetoken" | b"nextmarker" | b"startingtoken"
                | b"continuationtoken" | b"paginationtoken" | b"keymarker" | b"startrecordname" | b"continue")
    }

    #[rustfmt::skip]
    pub fn is_page_size(&self) -> bool {
        matches!(self.letters(),
            b"maxresults" | b"limit" | b"maxrecords" | b"maxitems" | b"pagesize" | b"maximumpagesize" | b"maxkeys"
            | b"resourcesperpage" | b"maxbuckets" | b"maxuploads" | b"maxparts" | b"maxnumberofmessages")
    }
}

/// Whether a request's key may be shown in an outline: it looks like a parameter's name, and not like data.
pub fn is_shown_key(key: &str) -> bool {
    let in_name = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.');
    (1..=LONGEST_KEY).contains(&key.len()) && key.bytes().all(in_name)
}

/// An outline, taken apart.
#[derive(Debug, Default)]
pub struct Outline<'a> {
    terms: Vec<Term<'a>>,
}

#[derive(Debug)]
struct Term<'a> {
    key: &'a str,
    /// What follows the key: `=2`, `[1]`, or nothing.
    rest: &'a str,
}

impl<'a> Outline<'a> {
    pub fn parse(text: &'a str) -> Outline<'a> {
        let term = |text: &'a str| {
            let (key, rest) = text.split_at(text.find(['=', '[', '(']).unwrap_or(text.len()));
            Term { key, rest }
        };
        Outline { terms: text.split(BETWEEN_TERMS).filter(|text| !text.is_empty()).map(term).collect() }
    }

    fn term(&self, key: &str) -> Option<&Term<'a>> {
        let wanted = PlainKey::new(key);
        self.terms.iter().find(|term| PlainKey::new(term.key).letters() == wanted.letters())
    }

    /// Whether `text` is the outline's only term.
    pub fn is(&self, text: &str) -> bool {
        matches!(&self.terms[..], [only] if text.strip_prefix(only.key) == Some(only.rest))
    }

    pub fn has(&self, key: &str) -> bool {
        self.term(key).is_some()
    }

    /// The 2 of `limit=2`.
    pub fn number(&self, key: &str) -> Option<u32> {
        self.term(key)?.rest.strip_prefix('=')?.parse().ok()
    }

    /// The 1 of `tasks[1]`.
    pub fn items(&self, key: &str) -> Option<u32> {
        self.term(key)?.rest.strip_prefix('[')?.strip_suffix(']')?.parse().ok()
    }

    /// Whether it is known to have no filter, ids or paging: only switches and empty lists.
    pub fn is_unfiltered(&self) -> bool {
        // `(none)` is parsed as a term with an empty key, so all of it is in `rest`.
        let narrows_nothing = |term: &Term| matches!(term.rest, NO_PARAMETERS | "[0]" | "=true" | "=false");
        !self.terms.is_empty() && self.terms.iter().all(narrows_nothing)
    }

    pub fn is_later_page(&self) -> bool {
        self.terms.iter().any(|term| PlainKey::new(term.key).is_page_token())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outline_gives_its_sizes_whatever_the_case_of_its_keys() {
        let outline = Outline::parse("cluster, Tasks[12], labelSelector(app tier), MaxResults=2, NextToken");
        assert_eq!((outline.items("tasks"), outline.number("maxResults")), (Some(12), Some(2)));
        assert_eq!((outline.items("cluster"), outline.number("tasks")), (None, None));
        assert!(outline.is_later_page() && outline.has("labelSelector"));
        assert!(!Outline::parse("limit=500").is_later_page() && Outline::parse(NO_PARAMETERS).is(NO_PARAMETERS));
    }
}
