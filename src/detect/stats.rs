//! Robust statistics. Each gives zero for no values.

pub fn quantile(values: impl IntoIterator<Item = f64>, fraction: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    if values.is_empty() {
        return 0.0;
    }
    let place = ((values.len() - 1) as f64 * fraction).round() as usize;
    *values.select_nth_unstable_by(place, f64::total_cmp).1
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let values: Vec<f64> = values.into_iter().collect();
    // Just either side of the middle: the same value when there is one, else the two to average.
    (quantile(values.iter().copied(), 0.5 - 1e-12) + quantile(values, 0.5 + 1e-12)) / 2.0
}

/// The highest level that `times` of the values reach.
pub fn reached(values: impl IntoIterator<Item = f64>, times: usize) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    if values.len() < times { 0.0 } else { *values.select_nth_unstable_by(times - 1, |a, b| b.total_cmp(a)).1 }
}

/// The standard deviation of the logarithms, from their median absolute deviation.
pub fn log_spread(values: &[f64]) -> f64 {
    let middle = median(values.iter().map(|value| value.ln()));
    1.4826 * median(values.iter().map(|value| (value.ln() - middle).abs()))
}

/// The standard deviation over the mean.
pub fn variation(values: &[f64]) -> f64 {
    let mean = sum(values) / values.len().max(1) as f64;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len().max(1) as f64;
    crate::model::words::ratio(variance.sqrt(), mean)
}

pub fn sum(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |total, value| total + value)
}
