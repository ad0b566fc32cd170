//! Robust statistics. Each gives zero for no values.

use crate::model::ratio;

pub fn quantile(values: impl IntoIterator<Item = f64>, fraction: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    if values.is_empty() {
        return 0.0;
    }
    let index = ((values.len() as f64 * fraction) as usize).min(values.len() - 1);
    nth_smallest(&mut values, index)
}

/// The value that would be at `index` if `values` were sorted. It reorders them.
fn nth_smallest(values: &mut [f64], index: usize) -> f64 {
    let (_, value, _) = values.select_nth_unstable_by(index, f64::total_cmp);
    *value
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    if values.is_empty() {
        return 0.0;
    }
    let count = values.len();
    // With an odd count, the two middles are the same value.
    let lower_middle = nth_smallest(&mut values, (count - 1) / 2);
    let upper_middle = nth_smallest(&mut values, count / 2);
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
