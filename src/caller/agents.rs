//! The program and version in a user agent.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Program,
    /// Only a library names itself.
    Sdk,
    /// One of the provider's own services.
    Service,
    Unknown,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Agent {
    pub kind: Kind,
    /// In lower case.
    pub name: String,
    pub version: String,
}

pub const CONSOLE: &str = "console";

/// Tools that are the answer wherever they stand among the tokens.
const TOOLS: [&str; 6] = ["terraform", "opentofu", "pulumi", "packer", "aws-cli", "gcloud"];

#[rustfmt::skip]
const LIBRARIES: [&str; 21] = [
    "aws-sdk-", "boto", "aiobotocore", "aws-crt", "aws-internal", "aws-php", "awssdk", "azsdk-", "azure-sdk", "go-autorest",
    "google-api-", "google-cloud-sdk", "gcloud-", "grpc-", "go-http-client", "python-", "okhttp", "apache-httpclient",
    "axios", "client-go", "openapi-generator",
];

/// Tokens that describe the platform or the request.
#[rustfmt::skip]
const DETAILS: [&str; 48] = [
    "ua", "md", "os", "lang", "cfg", "m", "api", "ft", "lib", "io", "http", "exec-env", "vendor", "apn", "hashicorp",
    "linux", "darwin", "windows", "macos", "mac_os_x", "win32", "ubuntu", "python", "cpython", "java", "kotlin", "scala",
    "groovy", "clojure", "jruby", "ruby", "node", "nodejs", "php", "go", "gcc", "clang", "guzzlehttp", "openssl", "awscrt",
    "resource", "prompt", "command", "exe", "source", "gl-go", "gl-python", "gax",
];

/// The name in an agent's label, without its version.
pub fn program(label: &str) -> &str {
    label.split('/').next().unwrap_or("")
}

/// Whether a user agent names a program, and not only a library that many programs use.
pub fn is_program(user_agent: &str) -> bool {
    Agent::parse(user_agent).kind == Kind::Program
}

fn is_detail(name: &str) -> bool {
    DETAILS.contains(&name) || name.contains("_vm") || name.starts_with("windows_") || name.starts_with(".net")
}

/// The words outside brackets.
fn tokens(user_agent: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0usize;
    let words = user_agent.split(move |c: char| {
        depth = if c == '(' { depth + 1 } else { depth.saturating_sub(usize::from(c == ')')) };
        depth > 0 || c == ')' || c == ',' || c.is_whitespace()
    });
    words.filter(|word| !word.is_empty())
}

fn starts_like_version(text: &str) -> bool {
    text.trim_start_matches('v').starts_with(|first: char| first.is_ascii_digit())
}

impl Agent {
    fn new(kind: Kind, name: &str, version: &str) -> Agent {
        let version = if starts_like_version(version) { version.trim_start_matches('v') } else { version };
        Agent { kind, name: name.to_lowercase(), version: version.to_owned() }
    }

    /// From `name/1.2`, `name#1.2` or `name-v1.2`.
    fn program(text: &str) -> Agent {
        let dashed = || {
            text.match_indices(['-', '_'])
                .map(|(at, _)| (&text[..at], &text[at + 1..]))
                .find(|(_, rest)| starts_like_version(rest) && rest.contains('.'))
        };
        let (name, version) = text.split_once(['/', '#']).or_else(dashed).unwrap_or((text, ""));
        Agent::new(Kind::Program, name, version)
    }

    pub fn parse(user_agent: &str) -> Agent {
        // S3 puts the agent in brackets, and cutting may lose the second.
        let text = user_agent.trim().trim_start_matches('[').trim_end_matches(']');
        if text.starts_with("Mozilla/")
            || ["console.amazonaws.com", "console.aws.amazon.com", "signin.amazonaws.com"]
                .iter()
                .any(|it| text.contains(it))
        {
            return Agent::new(Kind::Program, CONSOLE, "");
        }
        if text.starts_with("AWS Internal") {
            return Agent::new(Kind::Service, "aws-internal", "");
        }
        if text.ends_with(".amazonaws.com") && !text.contains([' ', '/']) {
            return Agent::new(Kind::Service, text, "");
        }
        let (mut library, mut before_library, mut after_library, mut environment) = (None, None, None, None);
        let mut words = tokens(text).peekable();
        while let Some(word) = words.next() {
            let (name, version) = word.split_once('/').unwrap_or((word, ""));
            let name = name.to_lowercase();
            if name == "app" && !version.is_empty() {
                return Agent::program(version);
            } else if TOOLS.contains(&&*name) {
                return Agent::new(Kind::Program, &name, version);
            } else if LIBRARIES.iter().any(|prefix| name.starts_with(prefix)) {
                library.get_or_insert_with(|| Agent::new(Kind::Sdk, &name, version));
            } else if name == "exec-env"
                && !version.starts_with("AWS_")
                && !matches!(version, "" | "EC2" | "CloudShell")
            {
                environment = Some(Agent::program(version));
            } else if is_detail(&name) || !name.starts_with(char::is_alphabetic) {
                continue;
            } else if library.is_none() {
                let spaced_version = words.next_if(|next| version.is_empty() && starts_like_version(next));
                before_library.get_or_insert_with(|| {
                    spaced_version.map_or_else(|| Agent::program(word), |it| Agent::new(Kind::Program, word, it))
                });
            } else if !version.is_empty() || !Agent::program(word).version.is_empty() {
                // What is appended to an SDK's agent goes from the general to the particular.
                after_library = Some(Agent::program(word));
            }
        }
        (before_library.or(after_library).or(environment).or(library).filter(|agent| !agent.name.is_empty()))
            .unwrap_or_else(|| Agent::new(Kind::Unknown, &text[..text.floor_char_boundary(60)], ""))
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
                Kind::Program,
                "terraform/1.7.5",
            ),
            (
                "aws-sdk-go/1.16.14 (go1.10.8; linux; amd64) Platform/4.x Sweeper/v0.14.0",
                Kind::Program,
                "sweeper/0.14.0",
            ),
            ("[aws-sdk-go/1.25.38 (go1.13.4; darwin; amd64) S3Manager", Kind::Sdk, "aws-sdk-go/1.25.38"),
            (
                "Boto3/1.43.11 md/Botocore#1.43.11 ua/2.1 os/linux#6.1 m/Z,b exec-env/AWS_Lambda_python3.12 Botocore/1.43",
                Kind::Sdk,
                "boto3/1.43.11",
            ),
            ("Boto3/1.43.11 ua/2.1 lang/python#3.11.7 app/billing", Kind::Program, "billing"),
            ("aws-sdk-go-v2/1.30.1 os/linux exec-env/disk-driver-v1.31.0", Kind::Program, "disk-driver/1.31.0"),
            (
                "aws-sdk-java/2.25 Linux/5.10 OpenJDK_64-Bit_Server_VM/17 Java/17 vendor/Amazon.com_Inc.",
                Kind::Sdk,
                "aws-sdk-java/2.25",
            ),
            ("Hadoop 3.3.1, aws-sdk-java/1.12.1 Linux/5.10", Kind::Program, "hadoop/3.3.1"),
            (
                "kube-scheduler/v1.30.2 (linux/amd64) kubernetes/4abb4a7/leader-election",
                Kind::Program,
                "kube-scheduler/1.30.2",
            ),
            ("autoscaling.amazonaws.com", Kind::Service, "autoscaling.amazonaws.com"),
            ("Mozilla/5.0 (X11; Linux x86_64)", Kind::Program, "console"),
            ("(unclosed", Kind::Unknown, "(unclosed"),
        ];
        for (user_agent, kind, label) in cases {
            let agent = Agent::parse(user_agent);
            assert_eq!((agent.kind, &*agent.label()), (kind, label));
        }
    }
}
