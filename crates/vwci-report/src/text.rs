//! Keeps users' text text, in markup and on a terminal.

use std::borrow::Cow;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Spells out the characters that would move a terminal's cursor, reorder a line or break XML.
///
/// ```
/// assert_eq!(vwci_report::printable("cat\u{1b}[2J\n"), r"cat\u{1b}[2J\n");
/// ```
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    Cow::Owned(shown)
}

/// Prose for a terminal: [`printable`], and broken between words into lines of 100 columns.
pub fn wrap(text: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in printable(text).split(' ') {
        match lines.last_mut() {
            Some(line) if line.width() + word.width() < 100 => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    lines.join("\n")
}

/// "Rows" for "row".
pub(crate) fn plural_heading(noun: &str) -> String {
    let mut letters = noun.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .chain(['s'])
        .collect()
}

fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}'
        )
}

/// Text for an HTML or SVG element or a quoted attribute.
pub(crate) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in printable(text).chars() {
        match character {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' => escaped.push_str("&quot;"),
            '\'' => escaped.push_str("&#39;"),
            other => escaped.push(other),
        }
    }
    escaped
}

/// Text for a LaTeX document.
pub(crate) fn escape_latex(text: &str) -> String {
    let escape = |character| match character {
        '&' | '%' | '$' | '#' | '_' | '{' | '}' => format!("\\{character}"),
        '<' | '>' | '|' => format!("${character}$"),
        '\\' => "\\textbackslash{}".into(),
        '~' => "\\textasciitilde{}".into(),
        '^' => "\\textasciicircum{}".into(),
        '±' => "$\\pm$".into(),
        'β' => "$\\beta$".into(),
        'α' => "$\\alpha$".into(),
        '→' => "$\\rightarrow$".into(),
        '†' => "$\\dagger$".into(),
        '–' => "--".into(),
        '\n' => " ".into(),
        other => other.to_string(),
    };
    text.chars().map(escape).collect()
}

/// About how wide text is drawn, in lower-case letters. The reader's font is not known.
pub(crate) fn drawn_width(text: &str) -> f64 {
    text.chars().map(letter_width).sum()
}

fn letter_width(character: char) -> f64 {
    match character {
        'M' | 'W' | 'm' | 'w' | '@' | '%' | '…' => 1.7,
        _ if character.is_uppercase() => 1.3,
        _ => character.width().unwrap_or(0) as f64,
    }
}

/// Cuts the middle out of text drawn wider than `letters`: names often differ only at one end.
pub(crate) fn shorten(text: &str, letters: f64) -> String {
    let text = printable(text);
    if drawn_width(&text) <= letters {
        return text.into_owned();
    }
    let side = (letters - letter_width('…')) / 2.0;
    let head: String = fitting(text.chars(), side).into_iter().collect();
    let tail: String = fitting(text.chars().rev(), side).iter().rev().collect();
    format!("{head}…{tail}")
}

fn fitting(characters: impl Iterator<Item = char>, letters: f64) -> Vec<char> {
    let mut used = 0.0;
    characters
        .take_while(|&character| {
            used += letter_width(character);
            used <= letters
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_and_control_characters_are_spelt_out() {
        assert_eq!(
            escape("<a b=\"c\">&'\0\u{202e}"),
            r"&lt;a b=&quot;c&quot;&gt;&amp;&#39;\u{0}\u{202e}"
        );
    }

    #[test]
    fn prose_breaks_between_words() {
        let lengths: Vec<_> = wrap(&["word"; 25].join(" "))
            .lines()
            .map(str::len)
            .collect();
        assert_eq!(lengths, [99, 24]);
    }

    #[test]
    fn long_names_keep_both_ends() {
        assert_eq!(shorten("resnet-seed-1", 13.0), "resnet-seed-1");
        assert_eq!(shorten("resnet-seed-1", 10.0), "resn…ed-1");
        assert_eq!(shorten("WWWWWWWW", 10.0), "WW…WW");
        assert_eq!(shorten("一二三四五六", 10.0), "一二…五六");
    }
}
