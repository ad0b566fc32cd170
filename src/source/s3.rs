//! Inputs in S3: one object, a pattern, a prefix, or the trails below one.

use std::sync::Arc;

use anyhow::{Context, Result};
use rayon::prelude::*;
use wildmatch::WildMatch;

use super::trail::{self, LATE_DELIVERY, Reach};
use super::{Found, Input, Place};
use crate::blob::s3::{Bucket, Scope, split_url};
use crate::blob::{self, Access, Entry, as_folder};
use crate::model::{DAY, Moment, Time};

/// How many folders deep `AWSLogs/` is looked for. Below that, everything is listed.
const DEEPEST_TRAIL_PREFIX: usize = 3;

pub fn object(bucket: &Arc<Bucket>, entry: Entry, named: bool) -> Input {
    let (url, place) = (bucket.url(&entry.key), Place::Object(bucket.clone(), entry.key.clone()));
    Input::listed(url.clone(), url, entry, named, place)
}

pub fn find(url: &str, access: &Access, reach: Reach, now: Time) -> Result<Found> {
    let (name, key) =
        split_url(url).filter(|(name, _)| !name.is_empty()).with_context(|| format!("{url} names no bucket"))?;
    let bucket = Bucket::connect(name, access);
    let objects = if let Some(wildcard) = key.find(['*', '?']) {
        let pattern = WildMatch::new(key);
        bucket
            .list(&key[..wildcard], Scope::All)?
            .objects
            .into_iter()
            .filter(|entry| pattern.matches(&entry.key))
            .collect()
    } else {
        // A policy that limits listing answers 403 for a key that is really a folder.
        let head = if key.is_empty() || key.ends_with('/') { Ok(None) } else { bucket.head(key) };
        if let Ok(Some(entry)) = head {
            return Ok(object(&bucket, entry, true).into());
        }
        let listed = blob::with_threads_for(true, || list_folder(&bucket, &as_folder(key), reach, now));
        match (listed, head) {
            (Ok(objects), Err(refusal)) if objects.is_empty() => return Err(refusal),
            (listed, _) => listed?,
        }
    };
    // Athena writes these beside each result.
    let is_by_product = |key: &str| key.ends_with(".metadata") || key.ends_with("-manifest.csv");
    let (skipped, kept): (Vec<_>, Vec<_>) = objects.into_iter().partition(|entry: &Entry| is_by_product(&entry.key));
    let inputs = kept.into_iter().map(|entry| object(&bucket, entry, false)).collect();
    Ok(Found { inputs, passed_over: skipped.len() as u64, unlisted: Vec::new() })
}

fn list_folder(bucket: &Bucket, folder: &str, reach: Reach, now: Time) -> Result<Vec<Entry>> {
    let Explored { mut objects, regions } = explore(bucket, folder, 0)?;
    let first_day = match (reach.since, reach.until) {
        (Some(Moment::Ago(period)), None) => {
            let newest: Vec<_> = regions.par_iter().map(|region| newest_day(bucket, region)).collect::<Result<_>>()?;
            newest.into_iter().flatten().max().map(|day| day.min(now) - period.0)
        }
        (since, until) => since.map(|since| since.before(until.unwrap_or(now))),
    };
    let last_day = reach.until.map(|until| until + LATE_DELIVERY + DAY);
    let list_days = |region: &String| {
        let [after, before] =
            [first_day, last_day].map(|day| day.map(|day| format!("{region}{}", day.format("%Y/%m/%d"))));
        Ok(bucket.list(region, Scope::Between(after.as_deref(), before.as_deref()))?.objects)
    };
    objects.extend(regions.par_iter().map(list_days).collect::<Result<Vec<_>>>()?.into_iter().flatten());
    Ok(objects)
}

#[derive(Default)]
struct Explored {
    objects: Vec<Entry>,
    /// Folders of the form `…/CloudTrail/region/`, not yet listed.
    regions: Vec<String>,
}

fn explore(bucket: &Bucket, folder: &str, depth: usize) -> Result<Explored> {
    let below_trail = folder.rsplit_once("/CloudTrail/").map(|(_, rest)| rest.matches('/').count());
    let in_logs = folder.split('/').any(|part| part == "AWSLogs");
    match below_trail {
        Some(1) => return Ok(Explored { objects: Vec::new(), regions: vec![folder.to_owned()] }),
        Some(0) => {}
        None if depth < DEEPEST_TRAIL_PREFIX || in_logs && !trail::is_beside_trail(folder) => {}
        _ => return Ok(Explored { objects: bucket.list(folder, Scope::All)?.objects, regions: Vec::new() }),
    }
    let mut listing = bucket.list(folder, Scope::OneLevel)?;
    if in_logs && trail::account(&format!("{folder}CloudTrail/")).is_some() {
        // An account's folder also holds digests, Config snapshots and load balancer logs.
        listing.folders.retain(|inner| inner.ends_with("/CloudTrail/"));
    }
    let mut all = Explored { objects: listing.objects, regions: Vec::new() };
    for inner in
        listing.folders.par_iter().map(|inner| explore(bucket, inner, depth + 1)).collect::<Result<Vec<_>>>()?
    {
        all.objects.extend(inner.objects);
        all.regions.extend(inner.regions);
    }
    Ok(all)
}

fn newest_day(bucket: &Bucket, region: &str) -> Result<Option<Time>> {
    let mut folder = region.to_owned();
    for _year_month_day in 0..3 {
        let Some(newest) = bucket.list(&folder, Scope::OneLevel)?.folders.into_iter().max() else { return Ok(None) };
        folder = newest;
    }
    Ok(trail::delivery_day(&folder))
}
