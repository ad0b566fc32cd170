//! Where an INPUT, or the `url` of a source, points. Its text is taken apart here and nowhere else.

use std::fmt;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use crate::blob::http;

const EKS_GROUP_START: &str = "/aws/eks/";
const EKS_GROUP_END: &str = "/cluster";
const LONGEST_GROUP_NAME: usize = 512;

#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    Files(Files),
    /// CloudTrail's, in this region.
    EventHistory(String),
    LogGroup(LogGroup),
}

/// What is read as files, and not queried by time.
#[derive(Clone, Debug, PartialEq)]
pub enum Files {
    Stdin,
    /// A file, a folder or a glob.
    Path(String),
    S3(String),
    Web(String),
}

/// A group of CloudWatch Logs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogGroup {
    pub region: String,
    pub name: String,
}

fn is_region(text: &str) -> bool {
    text.contains('-') && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

impl LogGroup {
    /// From `REGION/CLUSTER`.
    fn of_cluster(path: &str) -> Option<LogGroup> {
        let (region, cluster) = path.trim_end_matches('/').split_once('/')?;
        let is_cluster = cluster.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let name = [EKS_GROUP_START, cluster, EKS_GROUP_END].concat();
        (is_region(region) && is_cluster).then(|| LogGroup { region: region.into(), name })
    }

    /// From `REGION/NAME`.
    fn named(path: &str) -> Option<LogGroup> {
        let (region, name) = path.split_once('/')?;
        let is_name = (1..=LONGEST_GROUP_NAME).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_/.#".contains(c));
        // No group's name may start with `aws/`, so `REGION/aws/x` must mean the group `/aws/x`.
        let name = if name.starts_with("aws/") { format!("/{name}") } else { name.to_owned() };
        (is_region(region) && is_name).then(|| LogGroup { region: region.into(), name })
    }

    /// The EKS cluster whose control plane logs here.
    pub fn cluster(&self) -> Option<&str> {
        self.name.strip_prefix(EKS_GROUP_START)?.strip_suffix(EKS_GROUP_END).filter(|name| !name.contains('/'))
    }
}

impl Location {
    pub fn parse(text: &str) -> Result<Location> {
        let Some((scheme, rest)) = text.split_once("://") else {
            return Ok(Location::Files(if text == "-" { Files::Stdin } else { Files::Path(text.into()) }));
        };
        let shown = http::without_secrets(text);
        Ok(match scheme {
            "s3" => Location::Files(Files::S3(text.into())),
            "https" | "http" => Location::Files(Files::Web(text.into())),
            "cloudtrail" => {
                let region = rest.trim_end_matches('/');
                ensure!(is_region(region), "{shown} names no region; write it as cloudtrail://us-east-1");
                Location::EventHistory(region.into())
            }
            "eks" => match LogGroup::of_cluster(rest) {
                Some(group) => Location::LogGroup(group),
                None => bail!("{shown} needs a region and a cluster; write it as eks://us-east-1/prod"),
            },
            "cloudwatch" => match LogGroup::named(rest) {
                Some(group) => Location::LogGroup(group),
                None => bail!("{shown} needs a region and a log group; write it as cloudwatch://us-east-1/my-group"),
            },
            _ => bail!(
                "{scheme}:// is not supported; give a file, a folder, s3://, https://, cloudtrail://, eks:// or cloudwatch://"
            ),
        })
    }

    pub fn path(&self) -> Option<&str> {
        match self {
            Location::Files(Files::Path(path)) => Some(path),
            _ => None,
        }
    }

    /// The path, if it is not a glob and nothing on disk has that name. The user may have meant an id, or mistyped.
    pub fn missing_path(&self) -> Option<&str> {
        self.path().filter(|path| !path.contains(['*', '?', '[']) && !Path::new(path).exists())
    }

    /// Whether it is read newest first, for as long as a time limit allows.
    pub fn has_time_limit(&self) -> bool {
        match self {
            Location::Files(_) => false,
            Location::EventHistory(_) | Location::LogGroup(_) => true,
        }
    }

    /// The text that leads here again. Unlike its `Display`, it keeps a URL's password and query.
    pub fn with_secrets(&self) -> String {
        match self {
            Location::Files(files) => files.with_secrets().to_owned(),
            Location::EventHistory(region) => format!("cloudtrail://{region}"),
            Location::LogGroup(group) => group.to_string(),
        }
    }
}

impl Files {
    pub fn with_secrets(&self) -> &str {
        match self {
            Files::Stdin => "-",
            Files::Path(text) | Files::S3(text) | Files::Web(text) => text,
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Location::Files(Files::Web(url)) => out.write_str(&http::without_secrets(url)),
            _ => out.write_str(&self.with_secrets()),
        }
    }
}

impl fmt::Display for LogGroup {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.cluster() {
            Some(cluster) => write!(out, "eks://{}/{cluster}", self.region),
            None => write!(out, "cloudwatch://{}/{}", self.region, self.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_group_gives_its_name() {
        let cases = [
            ("eks://us-east-1/prod", "/aws/eks/prod/cluster"),
            ("eks://us-east-1/prod/", "/aws/eks/prod/cluster"),
            ("cloudwatch://us-east-1//aws/eks/prod/cluster", "/aws/eks/prod/cluster"),
            ("cloudwatch://us-east-1/aws/eks/prod/cluster", "/aws/eks/prod/cluster"),
            ("cloudwatch://us-east-1/CloudTrail/main#1", "CloudTrail/main#1"),
            ("cloudwatch://us-east-1//company/trail", "/company/trail"),
        ];
        for (text, name) in cases {
            let location = Location::parse(text).unwrap();
            assert_eq!(location, Location::LogGroup(LogGroup { region: "us-east-1".into(), name: name.into() }));
            assert_eq!(Location::parse(&location.to_string()).unwrap(), location);
        }
    }

    #[test]
    fn what_leads_nowhere_is_refused_without_its_secrets() {
        let texts =
            ["eks://prod", "eks://us-east-1/", "eks://us-east-1/a/b", "cloudwatch://us-east-1/", "ftp://a:secret@b"];
        for text in texts.into_iter().chain(["eks://a:secret@b.example/prod", "cloudwatch://a.example#-/b"]) {
            assert!(!Location::parse(text).unwrap_err().to_string().contains("secret"), "{text}");
        }
    }
}
