//! Arithmetic on one row, in f64, written as branch-free loops that the compiler vectorises.
//! The order of operations is fixed and nothing is fused, so every CPU gives the same bits.

const LANES: usize = 8;
/// Values that are staged on the stack between two loops.
const BLOCK: usize = 64;

/// Runs `work`, which the `simd` feature also compiles for wider vectors, if this CPU has them.
/// Only what is inlined gains.
#[inline(always)]
pub(crate) fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(feature = "simd")]
    return pulp::Arch::new().dispatch(work);
    #[cfg(not(feature = "simd"))]
    work()
}

/// [`vectorised`] for `work` on one row. Two classes get a copy without loops, since setting those up
/// would take longer than the arithmetic. The operations, and so the bits, are the same.
#[inline(always)]
fn on_row<T>(row: &mut [f64], work: impl FnOnce(&mut [f64]) -> T) -> T {
    match row.len() {
        2 => work(&mut row[..2]),
        _ => vectorised(
            #[inline(always)]
            || work(row),
        ),
    }
}

/// Replaces each x of a block by exp(x − `top`), within 2 units in the last place, for x ≤ `top`.
/// `f64::exp` is a call into the C library, which cannot be vectorised and differs between
/// platforms. Two short loops keep more values in flight than one long one.
#[inline(always)]
fn exponentiate_block(block: &mut [f64], top: f64, powers_of_two: &mut [f64; BLOCK]) {
    // Here the exponent's bits are all 0, and so is the result.
    const LOWEST: f64 = -709.0;
    // Adding 1.5 × 2⁵² rounds to an integer, which lands in the low bits with the exponent's bias.
    const ROUND: f64 = 6_755_399_441_055_744.0 + 1023.0;
    const LN_2_HIGH: f64 = 0.693_147_180_369_123_8;
    const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;
    for (value, power_of_two) in block.iter_mut().zip(powers_of_two.iter_mut()) {
        let x = *value - top;
        let x = if LOWEST > x { LOWEST } else { x };
        let rounded = x * std::f64::consts::LOG2_E + ROUND;
        let power = rounded - ROUND;
        *value = (x - power * LN_2_HIGH) - power * LN_2_LOW;
        *power_of_two = f64::from_bits(rounded.to_bits() << 52);
    }
    // The [6/6] Padé approximant errs by under 1e-18 for the remainder, which is within ±½ ln 2.
    for (value, power_of_two) in block.iter_mut().zip(powers_of_two.iter()) {
        let square = *value * *value;
        let even = ((square + 840.0) * square + 75_600.0) * square + 665_280.0;
        let odd = ((84.0 * square + 20_160.0) * square + 665_280.0) * *value;
        *value = (1.0 + odd / (even - 0.5 * odd)) * power_of_two;
    }
}

#[inline(always)]
fn fold(
    values: &[f64],
    start: f64,
    term: impl Fn(f64) -> f64,
    join: impl Fn(f64, f64) -> f64,
) -> f64 {
    let (chunks, rest) = values.as_chunks::<LANES>();
    let mut lanes = [start; LANES];
    for chunk in chunks {
        for lane in 0..LANES {
            lanes[lane] = join(lanes[lane], term(chunk[lane]));
        }
    }
    let rest = rest.iter().map(|&value| term(value));
    lanes.into_iter().chain(rest).fold(start, join)
}

/// Σ term(value).
#[inline(always)]
pub(crate) fn sum_by(values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    fold(values, 0.0, term, |a, b| a + b)
}

/// The largest value, passing over NaNs.
#[inline(always)]
pub(crate) fn max(values: &[f64]) -> f64 {
    let larger = |a: f64, b: f64| if b > a { b } else { a };
    match *values {
        [a, b] => larger(larger(f64::NEG_INFINITY, a), b),
        _ => vectorised(
            #[inline(always)]
            || fold(values, f64::NEG_INFINITY, |x| x, larger),
        ),
    }
}

/// The lowest index that holds `value`, or 0.
#[inline(always)]
pub(crate) fn first_index_of(values: &[f64], value: f64) -> usize {
    // A branch on which of two classes leads can't be predicted.
    if let [a, b] = *values {
        return usize::from((a != value) & (b == value));
    }
    let lacks = |chunk: &&[f64; 16]| {
        !chunk
            .iter()
            .fold(false, |found, &other| found | (other == value))
    };
    let start = 16 * values.as_chunks().0.iter().take_while(lacks).count();
    let offset = values[start..].iter().position(|&other| other == value);
    offset.map_or(0, |offset| start + offset)
}

/// Replaces each value by exp(value − `top`) and returns their sum. `top` is the largest.
#[inline(always)]
pub(crate) fn exponentiate(values: &mut [f64], top: f64) -> f64 {
    on_row(
        values,
        #[inline(always)]
        |values| {
            let mut scratch = [0.0; BLOCK];
            for block in values.chunks_mut(BLOCK) {
                exponentiate_block(block, top, &mut scratch);
            }
            sum_by(values, |x| x)
        },
    )
}

/// Turns logits into probabilities and returns their log-sum-exp.
#[inline(always)]
pub(crate) fn softmax(values: &mut [f64]) -> f64 {
    let top = max(values);
    let sum = exponentiate(values, top);
    values.iter_mut().for_each(|value| *value /= sum);
    top + sum.ln()
}

/// What to divide a row of probabilities by. A sum that misses 1 only through its own rounding
/// counts as 1: dividing by it would move a confidence such as 0.7 across the edge of its bin.
pub(crate) fn normaliser(probabilities: &[f64]) -> f64 {
    let sum = sum_by(probabilities, |x| x);
    let rounding = probabilities.len() as f64 * f64::EPSILON;
    if (sum - 1.0).abs() <= rounding {
        1.0
    } else {
        sum
    }
}

/// The mean and variance of β (logit − `top`) under the softmax of the same. `top` is the largest.
/// The logits are overwritten.
pub(crate) fn tilted_moments(logits: &mut [f64], top: f64, beta: f64) -> (f64, f64) {
    let [mass, first, second] = on_row(
        logits,
        #[inline(always)]
        |logits| {
            let [
                mut weights,
                mut scratch,
                mut masses,
                mut firsts,
                mut seconds,
            ] = [[0.0; BLOCK]; 5];
            for block in logits.chunks_mut(BLOCK) {
                for (logit, weight) in block.iter_mut().zip(&mut weights) {
                    // Kept finite, so that a weight of 0 times it is 0.
                    let scaled = beta * (*logit - top);
                    *logit = if scaled > -1e3 { scaled } else { -1e3 };
                    *weight = *logit;
                }
                exponentiate_block(&mut weights[..block.len()], 0.0, &mut scratch);
                for lane in 0..block.len().min(BLOCK) {
                    let term = weights[lane] * block[lane];
                    masses[lane] += weights[lane];
                    firsts[lane] += term;
                    seconds[lane] += term * block[lane];
                }
            }
            let used = logits.len().min(BLOCK);
            [
                sum_by(&masses[..used], |x| x),
                sum_by(&firsts[..used], |x| x),
                sum_by(&seconds[..used], |x| x),
            ]
        },
    );
    let mean = first / mass;
    (mean, second / mass - mean * mean)
}

/// Σ a b, over slices of one length.
#[inline(always)]
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    let (a, a_rest) = a.as_chunks::<LANES>();
    let (b, b_rest) = b.as_chunks::<LANES>();
    let mut lanes = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            lanes[lane] += a[lane] * b[lane];
        }
    }
    let rest = a_rest.iter().zip(b_rest).map(|(a, b)| a * b);
    lanes.into_iter().chain(rest).sum()
}

/// `sums` += `scale` × `terms`, for as many as both have.
#[inline(always)]
pub(crate) fn add_scaled(sums: &mut [f64], scale: f64, terms: &[f64]) {
    sums.iter_mut()
        .zip(terms)
        .for_each(|(sum, term)| *sum += scale * term);
}

#[cfg(test)]
mod tests {
    use super::{exponentiate, first_index_of, max, tilted_moments};

    #[test]
    fn exp_agrees_with_the_standard_library() {
        let inputs: Vec<f64> = (0..200_001)
            .map(|step| -708.0 * (f64::from(step) / 2e5).powi(2))
            .collect();
        let mut outputs = inputs.clone();
        exponentiate(&mut outputs, 0.0);
        for (x, output) in inputs.into_iter().zip(outputs) {
            assert!((output / x.exp() - 1.0).abs() <= 2.0 * f64::EPSILON, "{x}");
        }
        let mut edges = [0.0, -1e300, f64::NEG_INFINITY, f64::NAN];
        assert!(exponentiate(&mut edges, 0.0).is_nan());
        assert_eq!(edges[..3], [1.0, 0.0, 0.0]);
    }

    #[test]
    fn rows_of_any_length_agree_with_plain_loops() {
        for length in 1..140 {
            let mut logits: Vec<f64> = (0..length).map(|index| (index as f64).sin()).collect();
            let peak = length * 2 / 3;
            logits[peak] = 2.0;
            logits[length - 1] = 2.0;
            assert_eq!(first_index_of(&logits, max(&logits)), peak);

            let exponents = logits.iter().map(|logit| 0.5 * (logit - 2.0));
            let [mass, first, second] = [0, 1, 2].map(|power| {
                exponents
                    .clone()
                    .map(|x| x.exp() * x.powi(power))
                    .sum::<f64>()
            });
            let (mean, variance) = tilted_moments(&mut logits, 2.0, 0.5);
            assert!((mean - first / mass).abs() < 1e-14);
            assert!((variance + mean * mean - second / mass).abs() < 1e-14);
        }
    }
}
