//! The files that `--out` and the nightly run write.

use anyhow::Result;
use bytes::Bytes;
use rayon::prelude::*;

use super::chart::{self, Canvas};
use super::{comment, comparison, documents, escape, html, markdown};
use crate::blob::Blobs;
use crate::model::comparison::Comparison;
use crate::model::report::{Account, Report};
use crate::model::{Finding, Provider, Set, Severity};

pub const PAGE: &str = "report.html";

pub struct Files {
    /// The name of the file that lists them, so that the next run can remove those that it does not replace.
    list: &'static str,
    files: Vec<(String, Bytes)>,
}

impl Files {
    pub fn len(&self) -> usize {
        self.files.len()
    }
}

pub(super) fn finding_stem(finding: &Finding) -> String {
    format!("finding-{}", finding.id)
}

pub(super) fn account_stem(chart: &str, account: &Account) -> String {
    let provider =
        if account.provider == Provider::Aws.name() { String::new() } else { format!("{}-", account.provider) };
    format!("{chart}-{provider}{}", escape::file_name(&account.account))
}

fn pictures(stem: String, canvas: &Canvas, with_svg: bool) -> Result<Vec<(String, Bytes)>> {
    let mut files = vec![(format!("{stem}.png"), canvas.png()?.into())];
    if with_svg {
        files.push((format!("{stem}.svg"), canvas.svg()?.into()));
    }
    Ok(files)
}

pub fn analysis(report: &Report, with_svg: bool) -> Result<Files> {
    let findings: Vec<&Finding> = report.findings.iter().filter(|finding| finding.severity > Severity::Info).collect();
    let of_finding = |finding: &&Finding| {
        let stem = finding_stem(finding);
        let comments = [
            (format!("{stem}.md"), comment::markdown(report, finding).into()),
            (format!("{stem}.txt"), comment::text(report, finding).into()),
        ];
        Ok([pictures(stem, &chart::finding(report, finding), with_svg)?, comments.into()].concat())
    };
    let of_account = |account: &Account| {
        let charts = chart::account(report, account)
            .into_par_iter()
            .map(|(name, canvas)| pictures(account_stem(name, account), &canvas, with_svg));
        Ok(charts.collect::<Result<Vec<_>>>()?.concat())
    };
    let by_finding: Vec<Vec<(String, Bytes)>> = findings.par_iter().map(of_finding).collect::<Result<_>>()?;
    let by_account: Vec<Vec<(String, Bytes)>> = report.accounts.par_iter().map(of_account).collect::<Result<_>>()?;
    let embedded: Vec<(&str, &[u8])> =
        findings.iter().zip(&by_finding).map(|(finding, files)| (finding.id.as_str(), &files[0].1[..])).collect();
    let whole = [
        ("report.md", markdown::render(report, true)),
        ("report.json", documents::json(&documents::report(report))?),
        (PAGE, html::render(report, &embedded)?),
    ];
    let files = [
        by_finding.concat(),
        by_account.concat(),
        whole.map(|(name, content)| (name.to_owned(), content.into())).into(),
    ]
    .concat();
    Ok(Files { list: ".report-files", files })
}

pub fn diff(it: &Comparison, with_svg: bool) -> Result<Files> {
    let mut files = pictures("diff".into(), &chart::diff(it), with_svg)?;
    files.extend([
        ("diff.md".into(), comparison::markdown(it, 10).into()),
        ("diff.json".into(), documents::json(&comparison::document(it))?.into()),
    ]);
    Ok(Files { list: ".diff-files", files })
}

/// Writes the files under `folder`, which is empty or ends in a slash. Files of an earlier report there are removed,
/// lest an old finding or an unredacted picture be posted with this one. Nothing else is touched.
pub fn write(blobs: &dyn Blobs, folder: &str, Files { list, files }: &Files) -> Result<()> {
    let key = |name: &str| format!("{folder}{name}");
    let earlier =
        blobs.get(&key(list))?.map(|(content, _)| String::from_utf8_lossy(&content).into_owned()).unwrap_or_default();
    files.par_iter().try_for_each(|(name, content)| blobs.overwrite(&key(name), content.clone()))?;
    let is_ours =
        |name: &&str| !name.starts_with('.') && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let written: Set<&str> = files.iter().map(|(name, _)| name.as_str()).collect();
    for name in earlier.split_whitespace().filter(is_ours).filter(|old| !written.contains(old)) {
        blobs.delete(&key(name))?;
    }
    blobs.overwrite(&key(list), files.iter().map(|(name, _)| format!("{name}\n")).collect::<String>().into())
}
