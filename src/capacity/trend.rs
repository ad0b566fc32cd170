//! The trend of each day's busiest hour, if it has one. Growth must stand out from the noise, and from the other shapes
//! that end higher than they began.
//!
//! A day's *residual* is how far its rate is from a fitted line.

use crate::model::limits::Trend;
use crate::model::{DAY, Time, ratio};
use crate::series::stats::{median, quantile};

const WEEK: usize = 7;
/// The most days that are looked at. If they show no growth, the last week may show some that began since.
pub const MOST_DAYS: usize = 2 * WEEK;
pub const FEWEST_DAYS: usize = 4;
/// A day is an outlier, as after an outage, if its residual is this many times what two days in three stay within.
const OUTLIER_RESIDUAL_FACTOR: f64 = 4.0;
/// Among fewer days, an outlier cannot be told from noise.
const FEWEST_DAYS_FOR_OUTLIERS: usize = 7;
/// Two days are a weekend only if their [`weekend_dip`] is over this.
const LEAST_WEEKEND_DIP: f64 = 3.0;
/// A residual of under this share of the level tells nothing, however exact the other days are.
const RESIDUAL_FLOOR: f64 = 0.002;
/// The slope must be this many standard errors, and more when the days are few, as in Student's test.
const LEAST_STANDARD_ERRORS: f64 = 2.0;
const EXTRA_ERRORS_FOR_FEW_DAYS: f64 = 6.0;
/// As a share of the level.
const LEAST_RISE_SHARE: f64 = 0.02;
/// Days must have gained this share of the trend's week on the same days a week before. Else it is the shape of every week.
const GAIN_ON_LAST_WEEK: f64 = 0.25;
/// Another shape beats growth if its squared residuals add up to under this share of growth's.
const ERROR_SHARE_THAT_BEATS_GROWTH: f64 = 0.6;
/// Growth compounds if a curve makes the days this many times as likely as a line does.
const LEAST_ODDS_OF_COMPOUNDING: f64 = 20.0;

#[derive(Clone, Copy)]
struct Point {
    /// Zero is the latest, and those before it are negative.
    day: f64,
    rate: f64,
}

#[derive(Clone, Copy)]
struct TrendLine {
    level: f64,
    per_day: f64,
}

impl TrendLine {
    /// The Theil-Sen line, whose slope is the median over every pair of points, so that a few outliers do not move it.
    fn robust(points: &[Point]) -> TrendLine {
        let mut slopes = Vec::new();
        for (at, later) in points.iter().enumerate() {
            slopes.extend(points[..at].iter().map(|earlier| (later.rate - earlier.rate) / (later.day - earlier.day)));
        }
        let per_day = median(slopes);
        TrendLine { level: median(points.iter().map(|point| point.rate - per_day * point.day)), per_day }
    }

    fn least_squares(points: &[Point]) -> TrendLine {
        let mean_day = mean_day(points);
        let per_day =
            ratio(points.iter().map(|point| (point.day - mean_day) * point.rate).sum(), spread_of_days(points));
        let mean_rate = points.iter().map(|point| point.rate).sum::<f64>() / points.len() as f64;
        TrendLine { level: mean_rate - per_day * mean_day, per_day }
    }

    /// How far `point` is under the line. Negative if it is over the line.
    fn shortfall_of(self, point: &Point) -> f64 {
        self.level + self.per_day * point.day - point.rate
    }

    /// Added to a typical residual, so that a tiny miss does not look large beside days that fit the line exactly.
    fn residual_floor(self) -> f64 {
        RESIDUAL_FLOOR * self.level.abs()
    }
}

fn mean_day(points: &[Point]) -> f64 {
    points.iter().map(|point| point.day).sum::<f64>() / points.len() as f64
}

/// The sum of the days' squared distances from their mean.
fn spread_of_days(points: &[Point]) -> f64 {
    let mean_day = mean_day(points);
    points.iter().map(|point| (point.day - mean_day).powi(2)).sum()
}

/// What is left after fitting a line, which takes up two: its level and its slope.
fn degrees_of_freedom(points: &[Point]) -> f64 {
    (points.len() - 2) as f64
}

fn points_at(points: &[Point], indices: &[usize]) -> Vec<Point> {
    indices.iter().map(|at| points[*at]).collect()
}

/// The indices of the points, without any weekend, since quiet days do not fill a limit. The weekend's days depend on
/// where the callers live, so each pair of consecutive days of the week is tried, and the pair that dips most is taken.
fn working_day_indices(points: &[Point]) -> Vec<usize> {
    let mut working: Vec<usize> = (0..points.len()).collect();
    let mut deepest_dip = 0.0;
    for saturday in 0..WEEK {
        let is_weekend = |day: &usize| (day + WEEK - saturday) % WEEK < 2;
        let (weekend, others): (Vec<usize>, Vec<usize>) = (0..points.len()).partition(is_weekend);
        if let Some(dip) = weekend_dip(&points_at(points, &weekend), &points_at(points, &others))
            && dip > LEAST_WEEKEND_DIP
            && dip >= deepest_dip
        {
            deepest_dip = dip;
            working = others;
        }
    }
    working
}

/// How far the weekend's busiest day is under the line fitted to the `others`, in multiples of their noise around that
/// line. `None` if there are too few days to tell.
fn weekend_dip(weekend: &[Point], others: &[Point]) -> Option<f64> {
    if others.len() < FEWEST_DAYS {
        return None;
    }
    let line = TrendLine::robust(others);
    let mean_residual =
        others.iter().map(|point| line.shortfall_of(point).abs()).sum::<f64>() / degrees_of_freedom(others);
    // Without the floor, a perfect fit would make the smallest dip look huge.
    let noise = mean_residual + line.residual_floor();
    let least_shortfall = weekend.iter().map(|point| line.shortfall_of(point)).reduce(f64::min)?;
    Some(ratio(least_shortfall, noise))
}

/// The least sum of squared residuals among the alternatives to steady growth: one step, growth that stops, and growth
/// that starts late. Each is tried with its turn on each day.
fn squared_error_of_alternatives(points: &[Point]) -> f64 {
    let last = points.len() - 1;
    let steps = points[1..].iter().map(|turn| squared_error_of_shape(points, |day| f64::from(day >= turn.day)));
    // Growth that stops on the last day but one is left out, as it is steady growth with only the last day off the
    // line. Growth that starts on the second day is left out likewise, as only the first day is off the line.
    let growth_stops = points[1..last - 1].iter().map(|turn| squared_error_of_shape(points, |day| day.min(turn.day)));
    let growth_starts_late = points[2..last].iter().map(|turn| squared_error_of_shape(points, |day| day.max(turn.day)));
    steps.chain(growth_stops).chain(growth_starts_late).fold(f64::INFINITY, f64::min)
}

/// The sum of squared residuals when the rates are regressed on `shape(day)`.
fn squared_error_of_shape(points: &[Point], shape: impl Fn(f64) -> f64) -> f64 {
    let reshaped: Vec<Point> = points.iter().map(|point| Point { day: shape(point.day), ..*point }).collect();
    let line = TrendLine::least_squares(&reshaped);
    reshaped.iter().map(|point| line.shortfall_of(point).powi(2)).sum()
}

fn expected_rate(trend: &Trend, point: &Point) -> f64 {
    trend.at(trend.from + (point.day * DAY as f64) as i64)
}

fn squared_error(trend: &Trend, points: &[Point]) -> f64 {
    points.iter().map(|point| (point.rate - expected_rate(trend, point)).powi(2)).sum()
}

/// The exponential trend of the points, if it fits far better than the `straight` line.
fn compounding(points: &[Point], straight: &Trend) -> Option<Trend> {
    if points.iter().any(|point| point.rate <= 0.0) {
        return None;
    }
    let logarithms: Vec<Point> = points.iter().map(|point| Point { rate: point.rate.ln(), ..*point }).collect();
    let line = TrendLine::least_squares(&logarithms);
    let level = line.level.exp();
    let curved = Trend { level, per_day: level * line.per_day, compounds: true, ..*straight };
    // The likelihood ratio of the two fits, given normal errors.
    let odds = (squared_error(straight, points) / squared_error(&curved, points)).powf(points.len() as f64 / 2.0);
    (odds > LEAST_ODDS_OF_COMPOUNDING).then_some(curved)
}

/// The linear or exponential trend of the points, whose day zero is `from`. `None` unless the growth is significant, is
/// not tiny, and fits about as well as any other shape.
fn fit(points: &[Point], from: Time) -> Option<Trend> {
    if points.len() < FEWEST_DAYS {
        return None;
    }
    let TrendLine { level, per_day } = TrendLine::least_squares(points);
    // The scatter is measured last, around whichever trend is chosen.
    let straight = Trend { from, level, per_day, compounds: false, scatter: 0.0 };
    let trend = compounding(points, &straight).unwrap_or(straight);

    let error = squared_error(&trend, points);
    let rise = per_day * (points[points.len() - 1].day - points[0].day);
    let grows = is_significant(points, per_day, error) && rise > LEAST_RISE_SHARE * level;
    if !grows {
        return None;
    }
    let no_shape_beats_it = squared_error_of_alternatives(points) >= ERROR_SHARE_THAT_BEATS_GROWTH * error;
    no_shape_beats_it.then(|| Trend { scatter: scatter(&trend, points), ..trend })
}

/// Whether the slope `per_day` stands out from the noise. `error` is the fit's sum of squared residuals.
fn is_significant(points: &[Point], per_day: f64, error: f64) -> bool {
    let degrees_of_freedom = degrees_of_freedom(points);
    let standard_error = (error / degrees_of_freedom / spread_of_days(points)).sqrt();
    per_day > (LEAST_STANDARD_ERRORS + EXTRA_ERRORS_FOR_FEW_DAYS / degrees_of_freedom) * standard_error
}

/// The share by which the median day misses the trend.
fn scatter(trend: &Trend, points: &[Point]) -> f64 {
    let miss = |point: &Point| (point.rate - expected_rate(trend, point)).abs();
    median(points.iter().map(|point| ratio(miss(point), point.rate)))
}

/// Finds the days that are far off the line of the rest.
struct Outliers<'a> {
    points: &'a [Point],
    days: &'a [usize],
    line: TrendLine,
    usual_residual: f64,
}

impl<'a> Outliers<'a> {
    fn among(points: &'a [Point], days: &'a [usize]) -> Self {
        let line = TrendLine::robust(&points_at(points, days));
        let residuals = days.iter().map(|day| line.shortfall_of(&points[*day]).abs());
        Outliers { points, days, line, usual_residual: quantile(residuals, 2.0 / 3.0) + line.residual_floor() }
    }

    fn residual(&self, day: usize) -> f64 {
        self.line.shortfall_of(&self.points[day])
    }

    fn is_outlier(&self, day: usize) -> bool {
        self.days.len() >= FEWEST_DAYS_FOR_OUTLIERS
            && self.residual(day).abs() > OUTLIER_RESIDUAL_FACTOR * self.usual_residual
    }

    /// Whether `day` is an outlier, and the same day a week before was one in the same direction.
    fn is_weekly(&self, day: usize) -> bool {
        day >= self.days[0] + WEEK
            && self.is_outlier(day)
            && self.is_outlier(day - WEEK)
            && self.residual(day) * self.residual(day - WEEK) > 0.0
    }
}

/// The trend of the points at the indices `days`, without their outliers, and scaled up to any weekly peak. `None`
/// unless the growth lasts to the latest day.
fn steady_trend(points: &[Point], days: &[usize], from: Time) -> Option<Trend> {
    let latest = *days.last()?;
    let outliers = Outliers::among(points, days);
    // An outlier on the latest day may be the first of a new level, as after a fix.
    if outliers.is_outlier(latest) && !outliers.is_weekly(latest) {
        return None;
    }
    let ordinary: Vec<usize> = days.iter().copied().filter(|day| !outliers.is_outlier(*day)).collect();
    let trend = fit(&points_at(points, &ordinary), from)?;
    if !gains_on_last_week(points, &ordinary, &trend) {
        return None;
    }
    let lift = weekly_lift(&outliers, &trend);
    Some(Trend { level: lift * trend.level, per_day: lift * trend.per_day, ..trend })
}

/// A day that is busier every week, as for a batch, is the one that reaches the limit. Gives how many times the trend
/// such a day is, or 1 if there is none.
fn weekly_lift(outliers: &Outliers, trend: &Trend) -> f64 {
    let times_trend = |point: &Point| ratio(point.rate, expected_rate(trend, point));
    let mut lift: f64 = 1.0;
    for &day in outliers.days {
        if outliers.is_weekly(day) {
            let this_week = times_trend(&outliers.points[day]);
            let last_week = times_trend(&outliers.points[day - WEEK]);
            lift = lift.max(this_week.min(last_week));
        }
    }
    lift
}

/// Whether the median day gained, on the same day a week before, a fair share of what the trend predicts. True if there
/// is no week before.
fn gains_on_last_week(points: &[Point], days: &[usize], trend: &Trend) -> bool {
    let mut gains = Vec::new();
    for &day in days.iter().filter(|day| **day >= WEEK) {
        let now = &points[day];
        let then = &points[day - WEEK];
        gains.push(ratio(now.rate - then.rate, expected_rate(trend, now) - expected_rate(trend, then)));
    }
    gains.is_empty() || median(gains) >= GAIN_ON_LAST_WEEK
}

/// The trend of `peaks`, which are the time and rate of each day's busiest hour. It is fitted to the last
/// [`MOST_DAYS`] (two weeks) or, failing that, to the last week. `None` unless they grow steadily.
pub fn trend(peaks: &[(Time, f64)]) -> Option<Trend> {
    let (latest_peak_at, _) = *peaks.last()?;
    // The latest peak is at day zero, so the earlier ones are at negative days.
    let points: Vec<Point> =
        peaks.iter().map(|&(time, rate)| Point { day: (time - latest_peak_at) as f64 / DAY as f64, rate }).collect();
    let working_indices = working_day_indices(&points);
    let trend_of_last = |day_count: usize| {
        let first_index = points.len().saturating_sub(day_count);
        let recent_indices: Vec<usize> = working_indices.iter().copied().filter(|at| *at >= first_index).collect();
        steady_trend(&points, &recent_indices, latest_peak_at)
    };
    trend_of_last(MOST_DAYS).or_else(|| trend_of_last(WEEK))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The day on which 20 a second is reached, from days 0 to 13 with 2% of noise.
    fn full_on(rate: fn(f64) -> f64) -> Option<f64> {
        let mut random = fastrand::Rng::with_seed(1);
        let peak = |day: i32| (Time(i64::from(day) * DAY), rate(day.into()) * (0.99 + 0.02 * random.f64()));
        Some(trend(&(0..14).map(peak).collect::<Vec<_>>())?.reaches(20.0).0 as f64 / DAY as f64)
    }

    #[test]
    fn only_steady_growth_has_a_date() {
        type Case = (&'static str, fn(f64) -> f64, Option<f64>);
        let cases: [Case; 17] = [
            ("even growth", |day| 10.0 + day / 2.0, Some(20.0)),
            ("a tenth a day", |day| 20.0 * 1.1f64.powf(day - 22.0), Some(22.0)),
            ("quiet weekends", |day| (10.0 + day / 2.0) * if day % 7.0 >= 5.0 { 0.3 } else { 1.0 }, Some(20.0)),
            (
                "the same, from a Sunday",
                |day| (10.0 + day / 2.0) * if (day + 6.0) % 7.0 >= 5.0 { 0.8 } else { 1.0 },
                Some(20.0),
            ),
            ("growth that began a week ago", |day| 10.0 + (day - 7.0).max(0.0), Some(17.0)),
            (
                "an outage and a spike",
                |day| [(4.0, 2.0), (11.0, 19.0)].into_iter().find(|it| it.0 == day).map_or(10.0 + day / 2.0, |it| it.1),
                Some(20.0),
            ),
            ("growth that ended", |day| 10.0 + day.min(7.0), None),
            ("flat, with quiet weekends", |day| if day % 7.0 < 2.0 { 9.0 } else { 18.0 }, None),
            ("growth that was fixed two days ago", |day| if day < 12.0 { 10.0 + 0.75 * day } else { 3.0 }, None),
            ("growth that stopped three days ago", |day| 10.0 + day.min(10.0) / 2.0, None),
            ("a week that builds up to Friday", |day| [14.0, 14.5, 15.0, 15.5, 16.0, 9.0, 8.0][day as usize % 7], None),
            ("busy weekends", |day| (10.0 + day / 2.0) * if day % 7.0 >= 5.0 { 1.0 } else { 0.5 }, Some(20.0)),
            ("a weekly batch", |day| (10.0 + day / 2.0) * if day % 7.0 == 0.0 { 1.0 } else { 0.7 }, Some(20.0)),
            ("flat", |_| 18.0, None),
            ("a step", |day| if day < 7.0 { 8.0 } else { 16.0 }, None),
            ("a step of three days ago", |day| if day < 11.0 { 8.0 } else { 16.0 }, None),
            ("falling", |day| 19.0 - day, None),
        ];
        for (name, rate, day) in cases {
            let found = full_on(rate);
            let is_within_a_day = found.zip(day).map_or(found == day, |(found, day)| (found - day).abs() < 1.0);
            assert!(is_within_a_day, "{name}: {found:?}");
        }
    }

    #[test]
    fn one_week_is_enough_wherever_its_weekend_falls() {
        for saturday in 0..7 {
            let rate = |day: i64| (14.0 + day as f64 / 4.0) * if (day + 7 - saturday) % 7 < 2 { 0.8 } else { 1.0 };
            let found = trend(&Vec::from_iter((0..7).map(|day| (Time(day * DAY), rate(day))))).unwrap();
            assert!((found.reaches(20.0) - Time(24 * DAY)).abs() < DAY / 24, "{saturday}: {found:?}");
        }
    }

    #[test]
    fn the_end_of_a_weekend_is_no_trend() {
        let peaks = (0..).map(|day| Time(day * DAY)).zip([8.4, 8.6, 13.6, 14.1, 14.9]);
        assert!(trend(&Vec::from_iter(peaks)).is_none());
    }
}
