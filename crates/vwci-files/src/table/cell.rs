//! How people spell numbers, vectors and missing values.

use unicode_normalization::UnicodeNormalization;

/// The same text, whichever Unicode form it was typed in.
pub fn normalise(text: &str) -> String {
    text.nfkc().collect()
}

/// A number with a decimal point or comma, a percentage, a truth value, or one number as Python
/// prints it, such as `[0.5]` or `tensor(3)`. Never NaN.
pub fn number(text: &str) -> Option<f64> {
    let value = text.parse().ok().or_else(|| match text {
        _ if text.len() > 100 => None,
        _ if text.eq_ignore_ascii_case("true") => Some(1.0),
        _ if text.eq_ignore_ascii_case("false") => Some(0.0),
        _ if text.contains(['[', ']', '(']) => unwrapped(text).parse().ok(),
        _ if text.is_ascii() => local_number(text),
        _ => local_number(&normalise(text).replace('\u{2212}', "-")),
    });
    value.filter(|value| !value.is_nan())
}

fn local_number(text: &str) -> Option<f64> {
    let text = text.replacen(',', ".", 1);
    match text.strip_suffix('%') {
        // Dividing by 100 would round twice, and could move a value across a bin's edge.
        Some(percent) => format!("{}e-2", percent.trim_end()).parse().ok(),
        None => text.parse().ok(),
    }
}

/// Without square brackets, and without a call such as `tensor(…, device='cpu')` around it.
fn unwrapped(text: &str) -> &str {
    let is_call = |name: &str| ["tensor", "array", "c"].contains(&name) || name.starts_with("np.");
    let inside = match text.split_once('(') {
        Some((name, rest)) if is_call(name) => {
            let keyword = rest.find('=').and_then(|at| rest[..at].rfind(','));
            rest[..keyword.unwrap_or(rest.len())].trim_end_matches(')')
        }
        _ => text,
    };
    inside.trim_matches(['[', ']', ' '])
}

/// Two or more numbers in one cell, as Python, NumPy, PyTorch, R or SQL prints them.
pub(super) fn vector(text: &str) -> Option<Vec<f64>> {
    let inside = match text.as_bytes() {
        [b'(', .., b')'] | [b'{', .., b'}'] => &text[1..text.len() - 1],
        _ => unwrapped(text),
    };
    // Without brackets, `0,5` is one number, and `1 2` may be a name.
    if inside.len() == text.len() && text.matches('.').nth(1).is_none() {
        return None;
    }
    let parts = inside
        .split([',', ';', '|', ' ', '\n'])
        .filter(|part| !part.is_empty());
    let values: Option<Vec<f64>> = parts.map(|part| unwrapped(part).parse().ok()).collect();
    values.filter(|values| values.len() > 1)
}

/// Whether it is a number or a vector.
pub(super) fn is_value(text: &str) -> bool {
    number(text).is_some() || vector(text).is_some()
}
