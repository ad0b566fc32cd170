//! Robust statistics. Each gives zero for no values.

use crate::model::ratio;

pub fn quantile(values: impl IntoIterator<Item = f64>, fraction: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    if values.is_empty() {
        return 0.0;
    }
    let place = ((values.len() as f64 * fraction) as usize).min(values.len() - 1);
    let (_, value, _) = values.select_nth_unstable_by(place, f64::total_cmp);
    *value
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let values: Vec<f64> = values.into_iter().collect();
    // With an odd number of values, these two are the same one.
    let just_under_half = 0.5 - 1e-12;
    let lower_middle = quantile(values.iter().copied(), just_under_half);
    let upper_middle = quantile(values, 0.5);
    (lower_middle + upper_middle) / 2.0
}

/// The standard deviation of the logarithms, from their median absolute deviation.
pub fn log_spread(values: &[f64]) -> f64 {
    const DEVIATIONS_IN_A_NORMAL_MAD: f64 = 1.4826;
    let middle = median(values.iter().map(|value| value.ln()));
    DEVIATIONS_IN_A_NORMAL_MAD * median(values.iter().map(|value| (value.ln() - middle).abs()))
}

/// The standard deviation over the mean.
pub fn variation(values: &[f64]) -> f64 {
    let count = values.len().max(1) as f64;
    let mean = values.iter().sum::<f64>() / count;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count;
    ratio(variance.sqrt(), mean)
}
