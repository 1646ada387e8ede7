//! Tags that set our text apart from the user's, even after dsh has joined the two.
//!
//! Both tags carry the body's length and hash, so no body can hold its own end, and text that merely looks like a tag
//! is not taken for one. Stored conversations hold these tags: they must stay readable.

use sha2::{Digest, Sha256};

const OPENING: &str = "\n<paseo-";
/// Longer than any tag of ours.
const TAG_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Attachment,
    Instructions,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Attachment => "attachment",
            Self::Instructions => "instructions",
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    Typed(&'a str),
    Wrapped(Kind, &'a str),
}

pub fn wrap(kind: Kind, body: &str) -> String {
    let tag = format!("{} id=\"{}-{}\"", kind.name(), body.len(), hex::encode(&Sha256::digest(body)[..4]));
    format!("{OPENING}{tag}>\n{body}{}", closing(&tag))
}

pub fn pieces(text: &str) -> Vec<Piece<'_>> {
    let (mut pieces, mut taken) = (Vec::new(), 0);
    for (start, _) in text.match_indices(OPENING) {
        // The search finds tags inside a body too.
        if start >= taken
            && let Some((piece, rest)) = unwrap(&text[start + OPENING.len()..])
        {
            pieces.extend([Piece::Typed(&text[taken..start]), piece]);
            taken = text.len() - rest.len();
        }
    }
    pieces.push(Piece::Typed(&text[taken..]));
    pieces
}

fn unwrap(text: &str) -> Option<(Piece<'_>, &str)> {
    let (tag, _) = text[..text.floor_char_boundary(TAG_BYTES)].split_once(">\n")?;
    let (name, id) = tag.split_once(" id=\"")?;
    let kind = [Kind::Attachment, Kind::Instructions].into_iter().find(|kind| kind.name() == name)?;
    let (body, rest) = text[tag.len() + ">\n".len()..].split_at_checked(id.split_once('-')?.0.parse().ok()?)?;
    Some((Piece::Wrapped(kind, body), rest.strip_prefix(&closing(tag))?))
}

fn closing(tag: &str) -> String {
    format!("\n</paseo-{tag}>\n")
}
