//! Framing for both pipes: one JSON object a line, from a peer that is not always tidy.

use std::borrow::Cow;
use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

pub const MAX_LINE_MIB: usize = 64;
pub const MAX_LINE_BYTES: usize = MAX_LINE_MIB << 20;

#[derive(Debug, PartialEq, Eq)]
pub enum Line {
    /// Text that starts like a JSON object and holds nothing that Rust strings cannot.
    Object(String),
    /// A line past the limit, which was skipped. `head` is its start, to tell what it was.
    TooLong { head: String },
}

/// The next line that may be a message, or `None` at the end. Not safe to cancel.
pub async fn next(reader: &mut (impl AsyncBufRead + Unpin), limit: usize) -> io::Result<Option<Line>> {
    loop {
        let mut bytes = Vec::new();
        if (&mut *reader).take(limit as u64 + 1).read_until(b'\n', &mut bytes).await? == 0 {
            return Ok(None);
        }
        if bytes.len() > limit && !bytes.ends_with(b"\n") {
            let head = String::from_utf8_lossy(&bytes[..bytes.len().min(256)]).into_owned();
            while !bytes.is_empty() && !bytes.ends_with(b"\n") {
                bytes.clear();
                (&mut *reader).take(1 << 16).read_until(b'\n', &mut bytes).await?;
            }
            return Ok(Some(Line::TooLong { head }));
        }
        let text = String::from_utf8(bytes).unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into_owned());
        // A launcher's banner with no newline ends up in front of the first message.
        let start = if text.starts_with('{') { Some(0) } else { text.find("{\"jsonrpc\"") };
        if let Some(start) = start {
            return Ok(Some(Line::Object(match without_lone_surrogates(&text[start..]) {
                Cow::Borrowed(_) if start == 0 => text,
                mended => mended.into_owned(),
            })));
        }
    }
}

/// JavaScript cuts strings by UTF-16 unit, which can leave half an emoji; serde_json rejects the whole line for it.
fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    const ESCAPE: usize = r"\ud83d".len();
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + ESCAPE)?.strip_prefix("\\u")?, 16).ok();
    let mut mended = Cow::Borrowed(json);
    let mut resume = 0;
    for (at, _) in json.match_indices("\\u") {
        let backslashes = json[..at].bytes().rev().take_while(|&byte| byte == b'\\').count();
        if at < resume || backslashes % 2 == 1 {
            continue;
        }
        match (unit(at), unit(at + ESCAPE)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => resume = at + 2 * ESCAPE,
            (Some(0xD800..=0xDFFF), _) => mended.to_mut().replace_range(at..at + ESCAPE, r"\ufffd"),
            _ => {}
        }
    }
    mended
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn all(input: &[u8], limit: usize) -> Vec<Line> {
        let mut reader = tokio::io::BufReader::with_capacity(7, input);
        std::iter::from_fn(|| futures::executor::block_on(next(&mut reader, limit)).unwrap()).collect()
    }

    fn object(text: &str) -> Line {
        Line::Object(text.to_owned())
    }

    #[test]
    fn noise_is_skipped_and_only_newline_ends_a_line() {
        let input = "catalog loaded\n\nbanner{\"jsonrpc\":1}\n{\"a\":\"x\u{2028}y\"}";
        assert_eq!(all(input.as_bytes(), 99), [object("{\"jsonrpc\":1}\n"), object("{\"a\":\"x\u{2028}y\"}")]);
    }

    #[test]
    fn invalid_utf8_costs_one_character() {
        assert_eq!(all(b"{\"a\":\"\xff\"}", 99), [object("{\"a\":\"\u{fffd}\"}")]);
    }

    #[test]
    fn a_long_line_costs_only_itself() {
        let lines = all(b"{234}\n{23456789}\n{}\n", 5);
        assert_eq!(lines, [object("{234}\n"), Line::TooLong { head: "{23456".into() }, object("{}\n")]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_javascript_string_decodes_as_lossy_utf16(
            units in prop::collection::vec(prop::sample::select(&[0xD83D_u16, 0xDE00, 0xDFFF, 92, 117, 100, 56, 48]), 0..16)
        ) {
            let escaped: String = units.iter().map(|&unit| match unit {
                92 => r"\\".to_owned(),
                0..128 => char::from(unit as u8).to_string(),
                _ => format!("\\u{unit:04x}"),
            }).collect();
            let decoded: String = serde_json::from_str(&without_lone_surrogates(&format!("\"{escaped}\""))).unwrap();
            prop_assert_eq!(decoded, String::from_utf16_lossy(&units));
        }

        #[test]
        fn a_message_survives_any_bytes_before_its_line(noise in prop::collection::vec(any::<u8>(), 0..200)) {
            let lines = all(&[&noise[..], b"\n{\"ok\":1}\n"].concat(), 40);
            prop_assert_eq!(lines.last(), Some(&object("{\"ok\":1}\n")));
        }
    }
}
