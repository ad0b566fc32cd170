//! Inputs in S3: one object, a pattern, a prefix, or the trails below one.
//!
//! A region folder is the whole key prefix of one region of a trail, with its final slash, such as
//! `AWSLogs/111122223333/CloudTrail/us-east-1/`.

use std::sync::Arc;

use anyhow::{Context, Result};
use rayon::prelude::*;
use wildmatch::WildMatch;

use super::input::{DeferredListing, HistoryDay};
use super::trail::{self, LATE_DELIVERY, TRAIL, TimeBounds};
use super::{Found, Input, InputLocation};
use crate::blob::s3::{KeyRange, S3Bucket, split_url};
use crate::blob::{Access, Entry, as_folder};
use crate::model::{CLOCK_SKEW, DAY, Moment, Period, Time, Window, is_account_id};
use crate::threads::with_network_threads;

/// How many folders deep `AWSLogs/` is looked for. Below that, everything is listed.
const DEEPEST_TRAIL_PREFIX: usize = 3;
/// The most regions times days in one listing. At a file every five minutes, that is 58,000 keys.
const REGION_DAYS_AT_ONCE: usize = 200;
/// A listing covers at least one day, so it can have no more regions than region-days.
const MOST_REGIONS_AT_ONCE: usize = REGION_DAYS_AT_ONCE;
/// Over a longer range it pays to check first which days the trail has.
const LONG_RANGE: i64 = 31 * DAY;

fn object(bucket: &Arc<S3Bucket>, entry: Entry) -> Input {
    Input::listed(bucket.url(&entry.key), None, entry, InputLocation::Object(bucket.clone()))
}

/// Whether a listing of `prefix`, which may be one key or a pattern, would reach `key`.
pub fn is_under(prefix: &str, key: &str) -> bool {
    match prefix.contains(['*', '?']) {
        true => WildMatch::new(prefix).matches(key),
        false => key == prefix || key.starts_with(&as_folder(prefix)),
    }
}

/// Whether a listing of `prefix` would skip `key`, as a digest or another service's log in an account's folder.
pub fn is_skipped(prefix: &str, key: &str) -> bool {
    if trail::split(key).is_some() {
        return false;
    }
    let Some((path, _file)) = key.rsplit_once('/') else { return false };
    let folders: Vec<&str> = path.split('/').skip_while(|name| *name != "AWSLogs").collect();
    folders.iter().zip(folders.iter().skip(1)).any(|(&account, &service)| {
        let is_other_service = is_account_id(account) && service != TRAIL;
        // A prefix that names the other service's folder asks for its files.
        is_other_service && !prefix.contains(&format!("{account}/{service}"))
    })
}

/// Turns listed objects into inputs, skipping the files that Athena writes beside each result.
pub fn to_inputs(bucket: &Arc<S3Bucket>, mut objects: Vec<Entry>) -> Found {
    let listed = objects.len();
    objects.retain(|entry| !entry.key.ends_with(".metadata") && !entry.key.ends_with("-manifest.csv"));
    let inputs: Vec<Input> = objects.into_iter().map(|entry| object(bucket, entry)).collect();
    Found { skipped: (listed - inputs.len()) as u64, inputs, ..Found::default() }
}

/// Finds the inputs at an `s3://` URL, which may be a pattern, one object or a folder.
pub fn find(url: &str, access: &Access, bounds: TimeBounds, now: Time) -> Result<Found> {
    let (name, key) =
        split_url(url).filter(|(name, _)| !name.is_empty()).with_context(|| format!("{url} names no bucket"))?;
    let bucket = S3Bucket::connect(name, access);
    if let Some(wildcard) = key.find(['*', '?']) {
        let pattern = WildMatch::new(key);
        let mut objects = bucket.list(&key[..wildcard], KeyRange::All)?.objects;
        objects.retain(|entry| pattern.matches(&entry.key));
        return Ok(to_inputs(&bucket, objects));
    }
    let is_surely_folder = key.is_empty() || key.ends_with('/');
    let head = if is_surely_folder { Ok(None) } else { bucket.head(key) };
    if let Ok(Some(entry)) = head {
        return Ok(object(&bucket, entry).explicit().into());
    }
    let in_folder = with_network_threads(|| find_in_folder(&bucket, &as_folder(key), bounds, now))?;
    // A policy that limits listing answers 403 for a key that is really a folder. So a refusal is reported only if the
    // folder has nothing either.
    match head {
        Err(refusal) if in_folder.inputs.is_empty() && in_folder.deferred.is_empty() => Err(refusal),
        _ => Ok(in_folder),
    }
}

/// The days from that of `from` up to that of `until`, which is left out. `None` is no bound.
#[derive(Clone, Copy)]
struct DayRange {
    from: Option<Time>,
    until: Option<Time>,
}

/// Lists the files outside trails now, and defers the listings of the trails' days: those of the window, and those
/// wanted as history.
fn find_in_folder(bucket: &Arc<S3Bucket>, folder: &str, bounds: TimeBounds, now: Time) -> Result<Found> {
    let depth = 0;
    let (mut found, region_folders) = discover_trails(bucket, folder, depth)?;
    let wanted = wanted_days(bucket, &region_folders, bounds, now);
    // A trail is too large to list at once, so each listing takes one group of regions and one range of days.
    // `split_days` keeps the ranges so short that regions times days is at most `REGION_DAYS_AT_ONCE`.
    let region_groups: Vec<Arc<[String]>> = region_folders.chunks(MOST_REGIONS_AT_ONCE).map(Arc::from).collect();
    for days in split_days(bucket, &region_folders, wanted, now) {
        for region_group in &region_groups {
            found.deferred.push(deferred_listing(bucket.clone(), region_group.clone(), days));
        }
    }
    if let Some(first_day) = wanted.from
        && bounds.history > 0
    {
        for day in Window::new(first_day - bounds.history, first_day.floor(DAY)).steps(DAY) {
            let days = DayRange { from: Some(day), until: Some(day + DAY) };
            for region_group in &region_groups {
                let list = deferred_listing(bucket.clone(), region_group.clone(), days);
                found.history.push(HistoryDay { day, list });
            }
        }
    }
    Ok(found)
}

/// The days on which the calls of `bounds` may have been delivered.
fn wanted_days(bucket: &S3Bucket, region_folders: &[String], bounds: TimeBounds, now: Time) -> DayRange {
    let from = match (bounds.since, bounds.until) {
        // With no `until`, a length such as `7d` counts back from the trail's newest day.
        (Some(Moment::Ago(Period(length))), None) => {
            newest_day(bucket, region_folders, now).map(|day| day.min(now) - length)
        }
        (Some(since), until) => {
            let window_end = until.unwrap_or(now);
            Some(since.resolve_against(window_end))
        }
        (None, _) => None,
    };
    let last_delivery = bounds.until.map(|until| until + LATE_DELIVERY);
    // A `DayRange` leaves out the day of its `until`, so the range ends on the next day.
    DayRange { from, until: last_delivery.map(|time| time + DAY) }
}

/// Cuts `wanted` into ranges that are short enough for one listing each.
fn split_days(bucket: &S3Bucket, region_folders: &[String], wanted: DayRange, now: Time) -> Vec<DayRange> {
    let mut days = Window::new(wanted.from.unwrap_or_default().floor(DAY), wanted.until.unwrap_or(now).floor(DAY));
    // Cut only where the trail has days, so that few listings are empty. The outer bounds stay as wanted.
    if days.length() > LONG_RANGE {
        days.start = days.start.max(oldest_day(bucket, region_folders, now).unwrap_or(now));
        days.end = days.end.min(newest_day(bucket, region_folders, now).unwrap_or(days.start));
    }
    let days_at_once = (REGION_DAYS_AT_ONCE / region_folders.len().max(1)).max(1);
    let mut ranges = Vec::new();
    let mut from = wanted.from;
    for cut in days.steps(DAY).step_by(days_at_once).skip(1) {
        ranges.push(DayRange { from, until: Some(cut) });
        from = Some(cut);
    }
    ranges.push(DayRange { from, until: wanted.until });
    ranges
}

fn deferred_listing(bucket: Arc<S3Bucket>, region_folders: Arc<[String]>, days: DayRange) -> DeferredListing {
    Box::new(move || with_network_threads(|| list_days(&bucket, &region_folders, days)))
}

fn list_days(bucket: &Arc<S3Bucket>, region_folders: &[String], days: DayRange) -> Found {
    region_folders
        .par_iter()
        .map(|region_folder| list_region(bucket, region_folder, days))
        .reduce(Found::default, Found::joined)
}

/// Lists the files of some days in one region's folder of a trail. Keys sort by date, so days are a range of keys.
fn list_region(bucket: &Arc<S3Bucket>, region_folder: &str, days: DayRange) -> Found {
    let folder_of = |day: Time| format!("{region_folder}{}", day.format("%Y/%m/%d"));
    let after = days.from.map(folder_of);
    let before = days.until.map(folder_of);
    let last_day = days.until.map(|until| folder_of(until - DAY));
    // With a single day as its prefix, a listing does not run on into the next.
    let prefix = match &after {
        Some(only_day) if after == last_day => only_day.as_str(),
        _ => region_folder,
    };
    match bucket.list(prefix, KeyRange::Between(after.as_deref(), before.as_deref())) {
        Ok(listing) => to_inputs(bucket, listing.objects),
        Err(cause) => Found::failed(format!("{cause:#}")),
    }
}

/// What a folder is, to a search for trails.
#[derive(PartialEq)]
enum FolderKind {
    /// `…/CloudTrail/region/`.
    Region,
    /// An account's folder below `AWSLogs/`.
    Account,
    /// Any other folder that may have a trail's regions below it.
    AboveRegions,
    /// All that is below it is listed.
    Plain,
}

impl FolderKind {
    /// Classifies a folder by its path, which ends in `/`. `depth` is how far it is below the user's folder.
    fn of(folder: &str, depth: usize) -> FolderKind {
        if let Some((_account, from_region)) = trail::split(folder) {
            // `from_region` is `us-east-1/` for a region's folder, and `us-east-1/2026/03/` for a folder below that.
            let ends_at_region = from_region.matches('/').count() == 1;
            return if ends_at_region { FolderKind::Region } else { FolderKind::Plain };
        }
        let names: Vec<&str> = folder.split_terminator('/').collect();
        let mut nested = names.iter().zip(names.iter().skip(1));
        // Such as `…/111122223333/CloudTrail-Digest/`.
        let is_in_trail_sibling = nested.any(|(&outer, &inner)| is_account_id(outer) && trail::is_trail_sibling(inner));
        if is_in_trail_sibling {
            return FolderKind::Plain;
        }
        let in_logs = names.contains(&"AWSLogs");
        match names[..] {
            // The top of the bucket.
            [] => FolderKind::AboveRegions,
            // `…/111122223333/CloudTrail/`.
            [.., account, TRAIL] if is_account_id(account) => FolderKind::AboveRegions,
            // `…/AWSLogs/111122223333/`.
            [.., last] if in_logs && is_account_id(last) => FolderKind::Account,
            // `…/AWSLogs/`, or an organisation's folder in it.
            _ if in_logs => FolderKind::AboveRegions,
            // A prefix of the user's own, such as `audit/prod/`, which may still have `AWSLogs/` below it.
            _ if depth < DEEPEST_TRAIL_PREFIX => FolderKind::AboveRegions,
            _ => FolderKind::Plain,
        }
    }
}

/// Walks down from `folder` in search of trails. Gives the files outside trails, and the trails' region folders
/// (`…/CloudTrail/region/`), which it does not list.
fn discover_trails(bucket: &Arc<S3Bucket>, folder: &str, depth: usize) -> Result<(Found, Vec<String>)> {
    let kind = FolderKind::of(folder, depth);
    if kind == FolderKind::Region {
        return Ok((Found::default(), vec![folder.to_owned()]));
    }
    if kind == FolderKind::Plain {
        return Ok((to_inputs(bucket, bucket.list(folder, KeyRange::All)?.objects), Vec::new()));
    }
    let mut listing = bucket.list(folder, KeyRange::OneLevel)?;
    if kind == FolderKind::Account {
        // It also holds digests, Config snapshots and load balancer logs.
        listing.folders.retain(|inner| inner.ends_with("/CloudTrail/"));
    }
    let mut all = to_inputs(bucket, listing.objects);
    let mut region_folders = Vec::new();
    let searches: Vec<_> = listing.folders.par_iter().map(|inner| discover_trails(bucket, inner, depth + 1)).collect();
    for search in searches {
        let (more, more_regions) = search.unwrap_or_else(|cause| (Found::failed(format!("{cause:#}")), Vec::new()));
        all = all.joined(more);
        region_folders.extend(more_regions);
    }
    Ok((all, region_folders))
}

#[derive(Clone, Copy)]
enum Edge {
    Oldest,
    Newest,
}

/// The newest day that any region has. One that cannot be listed is skipped here, and reported with its days.
fn newest_day(bucket: &S3Bucket, region_folders: &[String], now: Time) -> Option<Time> {
    region_folders.par_iter().filter_map(|region_folder| edge_day(bucket, region_folder, Edge::Newest, now).ok()?).max()
}

fn oldest_day(bucket: &S3Bucket, region_folders: &[String], now: Time) -> Option<Time> {
    region_folders.par_iter().filter_map(|region_folder| edge_day(bucket, region_folder, Edge::Oldest, now).ok()?).min()
}

/// The oldest day in a region's folder, or the newest that is not in the future. It descends by year, month and day.
fn edge_day(bucket: &S3Bucket, region_folder: &str, edge: Edge, now: Time) -> Result<Option<Time>> {
    let today = format!("{region_folder}{}", (now + CLOCK_SKEW).format("%Y/%m/%d/"));
    let mut folders = vec![region_folder.to_owned()];
    while let Some(folder) = folders.pop() {
        let below_region = &folder[region_folder.len()..];
        let is_day = below_region.matches('/').count() == "year/month/day/".matches('/').count();
        if is_day {
            return Ok(trail::delivery_day(&folder));
        }
        let mut inner = bucket.list(&folder, KeyRange::OneLevel)?.folders;
        inner.retain(|name| *name <= today);
        // The last folder is looked into first.
        inner.sort_unstable_by(|a, b| match edge {
            Edge::Newest => a.cmp(b),
            Edge::Oldest => b.cmp(a),
        });
        folders.extend(inner);
    }
    Ok(None)
}
