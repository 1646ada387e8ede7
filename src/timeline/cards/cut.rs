//! Keeps cards small, since Paseo holds every event in memory and sends it to every client.
//!
//! Sizes are those of the text as JSON, where a control character takes six bytes. No card has more than three long
//! texts and one label, so none passes 200 KB.

pub const TEXT_BYTES: usize = 64 * 1024;
const LABEL_BYTES: usize = 2 * 1024;
/// Room for the note that says where a text is cut.
const NOTE_BYTES: usize = 64;

/// At most 64 KiB of `text`, with a note where it is cut.
pub fn cap(text: &str) -> String {
    head(text, TEXT_BYTES)
}

pub fn label(text: &str) -> String {
    head(text, LABEL_BYTES)
}

pub fn head(text: &str, limit: usize) -> String {
    if fits(text, limit) {
        return text.to_owned();
    }
    let end = text.floor_char_boundary(fitting(text.bytes(), limit.saturating_sub(NOTE_BYTES)));
    format!("{}\n[cut here: {} more bytes]", &text[..end], text.len() - end)
}

/// As [`cap`], but keeps the end, from the start of a line if there is one.
pub fn tail(text: &str) -> String {
    if fits(text, TEXT_BYTES) {
        return text.to_owned();
    }
    let kept = &text[text.ceil_char_boundary(text.len() - fitting(text.bytes().rev(), TEXT_BYTES - NOTE_BYTES))..];
    let kept = kept.split_once('\n').filter(|(part, rest)| part.len() < rest.len()).map_or(kept, |(_, rest)| rest);
    format!("[cut here: {} earlier bytes]\n{kept}", text.len() - kept.len())
}

/// A request and its result as one text, in which a long one does not crowd out the other.
pub fn pair(request: &str, result: &str) -> String {
    const GAP: &str = "\n\n";
    if request.is_empty() || result.is_empty() {
        return cap(if request.is_empty() { result } else { request });
    }
    let room = TEXT_BYTES - size(GAP);
    let request = head(request, room - size(result).min(room / 2));
    let result = head(result, room - size(&request));
    request + GAP + &result
}

/// The words of `texts` on one line of at most `chars` characters, safe for a terminal.
pub fn line<'a>(texts: impl IntoIterator<Item = &'a str>, chars: usize) -> String {
    let words = texts.into_iter().flat_map(|text| text.split(|c: char| c.is_whitespace() || c.is_control()));
    let mut spaced = words.filter(|word| !word.is_empty()).flat_map(|word| [" ", word]).flat_map(str::chars).skip(1);
    let mut line: String = spaced.by_ref().take(chars).collect();
    if spaced.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

pub fn fits(text: &str, limit: usize) -> bool {
    text.len() <= limit && size(text) <= limit
}

pub fn size(text: &str) -> usize {
    text.bytes().map(json_width).sum()
}

/// How many of `bytes` fit in `limit`.
fn fitting(bytes: impl Iterator<Item = u8>, limit: usize) -> usize {
    let mut used = 0;
    bytes
        .take_while(|&byte| {
            used += json_width(byte);
            used <= limit
        })
        .count()
}

fn json_width(byte: u8) -> usize {
    match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
        ..0x20 => 6,
        _ => 1,
    }
}
