//! The program and version in a user agent.

use std::sync::LazyLock;

use regex::Regex;

use super::known::KNOWN;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AgentKind {
    Program,
    /// Only a library names itself.
    Sdk,
    /// One of the provider's own services.
    Service,
    Unknown,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Agent {
    pub kind: AgentKind,
    /// In lower case.
    pub name: String,
    pub version: String,
}

pub const CONSOLE: &str = "console";
/// A user agent that names nothing is its own name, cut to this many bytes.
const LONGEST_UNKNOWN: usize = 60;

/// The name in an agent's label, without its version.
pub fn program(label: &str) -> &str {
    label.split('/').next().unwrap_or("")
}

/// Whether a user agent names a program, and not only a library that many programs use.
pub fn is_program(user_agent: &str) -> bool {
    Agent::parse(user_agent).kind == AgentKind::Program
}

/// The words of a user agent that are outside parentheses.
pub(super) fn tokens(user_agent: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0usize;
    // All that is in parentheses counts as a separator.
    let words = user_agent.split(move |c: char| {
        match c {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > 0 || c == ')' || c.is_whitespace()
    });
    words.flat_map(split_at_commas).filter(|word| !word.is_empty())
}

/// A comma separates two names, except in an SDK's list of the features that it used, such as `m/E,Z`.
fn split_at_commas(word: &str) -> impl Iterator<Item = &str> {
    let is_feature_list = word.starts_with("m/");
    word.split(move |c: char| c == ',' && !is_feature_list)
}

pub(super) fn starts_like_version(text: &str) -> bool {
    text.trim_start_matches('v').starts_with(|first: char| first.is_ascii_digit())
}

/// Removes UUIDs and long hex suffixes. Some programs make one up for each run, and each would be another caller.
fn without_run_ids(text: &str) -> String {
    static UUID: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[-_:]?[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}").expect("the pattern is valid")
    });
    static NAME_WITH_HEX_SUFFIX: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?<name>(^| |exec-env/|app/)[^ /]+)[-_][0-9a-f]{10,}\b").expect("the pattern is valid")
    });
    let without_uuids = UUID.replace_all(text, "");
    NAME_WITH_HEX_SUFFIX.replace_all(&without_uuids, "$name").into_owned()
}

/// Joins a title at the start of an agent with dashes: `Amazon ECS Agent - v1.2` becomes `Amazon-ECS-Agent v1.2`.
fn hyphenate_title(text: &str) -> String {
    let title = title_words(text).join("-");
    // Each dash stands for one space, so the title is as long as it was in `text`.
    let rest = &text[title.len()..];
    [title.as_str(), rest.strip_prefix(" -").unwrap_or(rest)].concat()
}

/// The capitalised words that an agent starts with, and any `for` or `of` that comes after the first two. A known
/// library or tool is a name of its own, so the title of `Sweeper Boto3/1.43` is only `Sweeper`.
fn title_words(text: &str) -> Vec<&str> {
    let mut words: Vec<&str> = Vec::new();
    for word in text.split(' ') {
        let name = word.split(['/', ',']).next().unwrap_or(word);
        let is_linking_word = words.len() > 1 && matches!(word, "for" | "of");
        let is_in_title = name.starts_with(char::is_uppercase) || is_linking_word;
        if !is_in_title || is_library_or_versioned_tool(word, name) {
            break;
        }
        words.push(word);
        // A version or a comma ends the title.
        if name != word {
            break;
        }
    }
    words
}

/// Whether a word is a known library, or a known tool or platform with its version, such as `Terraform/1.7` or
/// `Linux/5.10`. `name` is the word without its version.
fn is_library_or_versioned_tool(word: &str, name: &str) -> bool {
    let name = name.to_lowercase();
    if KNOWN.libraries.has(&name) {
        return true;
    }
    word.contains('/') && (KNOWN.details.has(&name) || KNOWN.tools.has(&name))
}

/// A name's rank, from its kind and position in an agent. An earlier variant says more about who is calling.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    /// A program that runs a tool inside it, as Crossplane runs Terraform.
    OuterProgram,
    /// A tool, or what an SDK was told that its application is.
    Declared,
    BeforeLibrary,
    /// What is appended goes from the general to the particular, so the last is best.
    AfterLibrary(std::cmp::Reverse<usize>),
    /// The value of `exec-env`, as in `exec-env/disk-driver-v1.31.0`.
    Environment,
    /// With no version it may be a mode of the library that is not known.
    UnversionedAfterLibrary(std::cmp::Reverse<usize>),
    Library,
}

/// A program or library that a user agent names.
struct Mention {
    precedence: Precedence,
    agent: Agent,
}

impl Mention {
    /// Reads a word that `known.toml` lists, or that declares a program, as `app/billing` and `exec-env/disk-driver`
    /// do. `name` is the part of `word` before its slash, in lower case.
    fn of_known(word: &str, name: &str, after_slash: &str) -> Option<Mention> {
        if name == "app" && !after_slash.is_empty() && !starts_like_version(after_slash) {
            return Some(Mention { precedence: Precedence::Declared, agent: Agent::program(after_slash) });
        }
        if name == "exec-env" && !is_stock_environment(after_slash) {
            return Some(Mention { precedence: Precedence::Environment, agent: Agent::program(after_slash) });
        }
        if KNOWN.outer_programs.has(name) {
            // These match by prefix, so `name` may still hold a version, as in `upjet-v1.2`. Parse the whole word.
            return Some(Mention { precedence: Precedence::OuterProgram, agent: Agent::program(word) });
        }
        if KNOWN.tools.has(name) {
            return Some(Mention {
                precedence: Precedence::Declared,
                agent: Agent::new(AgentKind::Program, name, after_slash),
            });
        }
        if KNOWN.libraries.has(name) {
            return Some(Mention {
                precedence: Precedence::Library,
                agent: Agent::new(AgentKind::Sdk, name, after_slash),
            });
        }
        None
    }

    /// Takes an unknown word that follows a library's name for a program's name. A word with a version beats a word
    /// without, and then the later word wins: `aws-sdk-go/1.16 Platform/4.x Sweeper/0.14` names `Sweeper`.
    /// `position` is the number of mentions before this word.
    fn after_library(word: &str, position: usize) -> Mention {
        let agent = Agent::program(word);
        let later_wins = std::cmp::Reverse(position);
        let precedence = if agent.version.is_empty() {
            Precedence::UnversionedAfterLibrary(later_wins)
        } else {
            Precedence::AfterLibrary(later_wins)
        };
        Mention { precedence, agent }
    }
}

/// Whether a value of `exec-env` is empty or one of AWS's own, which name no program.
fn is_stock_environment(environment: &str) -> bool {
    environment.starts_with("AWS_") || matches!(environment, "" | "EC2" | "CloudShell")
}

/// Every program and library that a user agent names, in order. Words about the platform are skipped.
fn mentions(text: &str) -> Vec<Mention> {
    let mut found: Vec<Mention> = Vec::new();
    let mut words = tokens(text).peekable();
    while let Some(word) = words.next() {
        let (name, version) = word.split_once('/').unwrap_or((word, ""));
        let name = name.to_lowercase();
        if let Some(mention) = Mention::of_known(word, &name, version) {
            found.push(mention);
            continue;
        }
        if KNOWN.details.has(&name) || !name.starts_with(char::is_alphabetic) {
            continue;
        }
        let is_after_library = found.iter().any(|mention| mention.precedence == Precedence::Library);
        if is_after_library {
            // Here curl is only the HTTP client that the library is built on.
            if name != "curl" {
                found.push(Mention::after_library(word, found.len()));
            }
            continue;
        }
        let version_in_next_word = words.next_if(|next| version.is_empty() && is_bare_version(next));
        let agent = match version_in_next_word {
            Some(version) => Agent::new(AgentKind::Program, word, version.trim_start_matches('/')),
            None => Agent::program(word),
        };
        found.push(Mention { precedence: Precedence::BeforeLibrary, agent });
    }
    found
}

/// The name and version in `name-v1.2` or `name_1.2`.
fn split_at_dash(text: &str) -> Option<(&str, &str)> {
    let mut splits = text.match_indices(['-', '_']).map(|(at, _)| (&text[..at], &text[at + 1..]));
    splits.find(|(_, rest)| starts_like_version(rest) && rest.contains('.'))
}

/// Whether a word is a version on its own, as in `Hadoop 3.3.1` or after the remark in `Custodian(policy)/0.9`.
fn is_bare_version(word: &str) -> bool {
    starts_like_version(word.trim_start_matches('/'))
}

impl Agent {
    pub(super) fn new(kind: AgentKind, name: &str, version: &str) -> Agent {
        let version = if starts_like_version(version) { version.trim_start_matches('v') } else { version };
        Agent { kind, name: name.to_lowercase(), version: version.to_owned() }
    }

    /// From `name/1.2`, `name#1.2` or `name-v1.2`.
    pub(super) fn program(text: &str) -> Agent {
        let (name, version) = text.split_once(['/', '#']).or_else(|| split_at_dash(text)).unwrap_or((text, ""));
        Agent::new(AgentKind::Program, name, version)
    }

    /// Picks the name in a user agent that says most about who is calling.
    pub fn parse(user_agent: &str) -> Agent {
        // S3 puts the agent in square brackets. A long one may have lost the closing bracket when it was cut.
        let text = user_agent.trim().trim_start_matches('[').trim_end_matches(']');
        if KNOWN.consoles.has(&text.to_lowercase()) {
            return Agent::new(AgentKind::Program, CONSOLE, "");
        }
        if text.starts_with("AWS Internal") {
            return Agent::new(AgentKind::Service, "aws-internal", "");
        }
        if text.ends_with(".amazonaws.com") && !text.contains([' ', '/']) {
            return Agent::new(AgentKind::Service, text, "");
        }
        let text = hyphenate_title(&without_run_ids(text));
        let named = mentions(&text).into_iter().filter(|mention| !mention.agent.name.is_empty());
        let Some(best) = named.min_by_key(|mention| mention.precedence) else {
            return Agent::new(AgentKind::Unknown, &text[..text.floor_char_boundary(LONGEST_UNKNOWN)], "");
        };
        match KNOWN.aliases.iter().find(|(_, spellings)| spellings.has(&best.agent.name)) {
            Some((usual_name, _)) => Agent::new(AgentKind::Program, usual_name, ""),
            None => best.agent,
        }
    }

    /// `terraform/0.11.10`.
    pub fn label(&self) -> String {
        if self.version.is_empty() { self.name.clone() } else { format!("{}/{}", self.name, self.version) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_particular_name_wins() {
        let cases = [
            (
                "APN/1.0 HashiCorp/1.0 Terraform/1.7.5 (+https://www.terraform.io) terraform-provider-aws/5.4 aws-sdk-go-v2/1.3",
                AgentKind::Program,
                "terraform/1.7.5",
            ),
            (
                "aws-sdk-go/1.16.14 (go1.10.8; linux; amd64) Platform/4.x Sweeper/v0.14.0",
                AgentKind::Program,
                "sweeper/0.14.0",
            ),
            ("[aws-sdk-go/1.25.38 (go1.13.4; darwin; amd64) S3Manager", AgentKind::Sdk, "aws-sdk-go/1.25.38"),
            (
                "Boto3/1.43.11 md/Botocore#1.43.11 ua/2.1 os/linux#6.1 m/Z,b exec-env/AWS_Lambda_python3.12 Botocore/1.43",
                AgentKind::Sdk,
                "boto3/1.43.11",
            ),
            ("Boto3/1.43.11 ua/2.1 lang/python#3.11.7 app/billing", AgentKind::Program, "billing"),
            ("aws-sdk-go-v2/1.30.1 os/linux exec-env/disk-driver-v1.31.0", AgentKind::Program, "disk-driver/1.31.0"),
            (
                "aws-sdk-java/2.25 Linux/5.10 OpenJDK_64-Bit_Server_VM/17 Java/17 vendor/Amazon.com_Inc.",
                AgentKind::Sdk,
                "aws-sdk-java/2.25",
            ),
            ("Hadoop 3.3.1, aws-sdk-java/1.12.1 Linux/5.10", AgentKind::Program, "hadoop/3.3.1"),
            (
                "kube-scheduler/v1.30.2 (linux/amd64) kubernetes/4abb4a7/leader-election",
                AgentKind::Program,
                "kube-scheduler/1.30.2",
            ),
            ("autoscaling.amazonaws.com", AgentKind::Service, "autoscaling.amazonaws.com"),
            ("Mozilla/5.0 (X11; Linux x86_64)", AgentKind::Program, "console"),
            ("Amazon ECS Agent - v1.12.2 (ecda8a6)", AgentKind::Program, "amazon-ecs-agent/1.12.2"),
            ("Sweeper(nightly)/0.9.2 Python/3.8.3 Botocore/1.15.49", AgentKind::Program, "sweeper/0.9.2"),
            ("Sweeper Boto3/1.43.11", AgentKind::Program, "sweeper"),
            ("sweeper-1773806400123/2.0 aws-sdk-go/1.5.8", AgentKind::Program, "sweeper/2.0"),
            ("aws-sdk-java/1.11.6 Java_HotSpot(TM)_64-Bit_Server_VM/25.1 en_US", AgentKind::Sdk, "aws-sdk-java/1.11.6"),
            ("aws-sdk-php/3.1 OS/Linux#5 GuzzleHttp/7 curl/7.6", AgentKind::Sdk, "aws-sdk-php/3.1"),
            ("aws-sdk-js/3.7 ua/2.1 lang/js m/E,z,N", AgentKind::Sdk, "aws-sdk-js/3.7"),
            ("sweeper_0a1b2c3d-0000-4000-8000-000000000001 aws-sdk-go/1.5.8", AgentKind::Program, "sweeper"),
            ("redpanda-console/v2.1", AgentKind::Program, "redpanda-console/2.1"),
            ("(unclosed", AgentKind::Unknown, "(unclosed"),
        ];
        for (user_agent, kind, label) in cases {
            let agent = Agent::parse(user_agent);
            assert_eq!((agent.kind, &*agent.label()), (kind, label));
        }
    }
}
