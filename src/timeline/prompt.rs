//! A prompt as the model gets it, and back to what the user typed.

mod prose;
#[cfg(test)]
mod tests;
mod wrapper;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};

use self::wrapper::{Kind, Piece};
use crate::dsh::Part;
use crate::paseo::Content;

const PARAGRAPH: &str = "\n\n";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rendered {
    /// The text of the user's row.
    pub shown: String,
    pub parts: Vec<Part>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PromptError {
    #[error("The message is empty. Type something or attach a file.")]
    Empty,
    #[error("Image {0} is damaged: its data is not base64. Attach it again.")]
    NotBase64(usize),
    #[error("Image {0} is not a PNG, JPEG, WebP or GIF. Convert it to one of those, or attach it as a file.")]
    ImageType(usize),
    #[error(
        "The message has a kind of attachment that this plugin does not know. \
         Paste its content as text, or update the plugin."
    )]
    UnknownKind,
}

pub fn render(mut content: Vec<Content>) -> Result<Rendered, PromptError> {
    content.sort_by_key(|part| !is_chat_history(part));
    let (mut parts, mut images, mut follows_typed) = (Vec::new(), 0, false);
    for part in content {
        let is_typed = part.as_typed().is_some();
        let part = match part {
            Content::Text { text, mime_type: None, .. } if text.trim().is_empty() => continue,
            Content::Text { text, mime_type: None, .. } => match parts.last_mut() {
                // Plain ACP would run the two together.
                Some(Part::Text { text: earlier }) if follows_typed => {
                    earlier.extend([PARAGRAPH, &text]);
                    continue;
                }
                _ => Part::Text { text },
            },
            Content::Image { data } => {
                images += 1;
                image(data, images)?
            }
            ref part @ Content::Text { ref text, ref title, ref external_resource, .. } => {
                let untitled = if is_chat_history(part) { "Earlier conversation" } else { "Attached text" };
                attachment(&prose::text(title.as_deref(), untitled, external_resource.as_ref(), text))
            }
            Content::UploadedFile { file_name, mime_type, size, path } => {
                attachment(&prose::upload(&file_name, &mime_type, size, &path))
            }
            Content::Review(review) => attachment(&prose::review(&review)),
            Content::ForgeIssue(issue) => attachment(&prose::issue(&issue)),
            Content::ForgeChangeRequest(request) => attachment(&prose::change_request(&request)),
            Content::Unknown => return Err(PromptError::UnknownKind),
        };
        parts.push(part);
        follows_typed = is_typed;
    }
    if parts.is_empty() {
        return Err(PromptError::Empty);
    }
    let texts = parts.iter().filter_map(|part| match part {
        Part::Text { text } => Some(text.as_str()),
        Part::Image { .. } => None,
    });
    Ok(Rendered { shown: typed_or_titles(texts, images), parts })
}

/// What the user typed, from the text blocks of a logged message; if nothing, what they attached.
pub fn shown(texts: &[String], images: usize) -> String {
    typed_or_titles(texts.iter().map(String::as_str), images)
}

/// A system prompt as part of a message, which [`shown`] leaves out.
pub fn instructions(text: &str) -> Part {
    let body = format!("Follow these instructions for the whole conversation.{PARAGRAPH}{text}");
    Part::Text { text: wrapper::wrap(Kind::Instructions, &body) }
}

fn typed_or_titles<'a>(texts: impl Iterator<Item = &'a str>, images: usize) -> String {
    let (mut typed, mut titles) = (Vec::new(), Vec::new());
    for piece in texts.flat_map(wrapper::pieces) {
        match piece {
            Piece::Typed(text) if text.trim().is_empty() => {}
            Piece::Typed(text) => typed.push(text),
            Piece::Wrapped(Kind::Attachment, body) => titles.push(format!("[{}]", prose::title(body))),
            Piece::Wrapped(Kind::Instructions, _) => {}
        }
    }
    if !typed.is_empty() {
        return typed.join(PARAGRAPH);
    }
    match images {
        0 => {}
        1 => titles.push("[image]".into()),
        _ => titles.push(format!("[{images} images]")),
    }
    titles.join(" ")
}

fn is_chat_history(part: &Content) -> bool {
    matches!(part, Content::Text { context_kind: Some(kind), .. } if kind == "chat_history")
}

fn attachment(prose: &str) -> Part {
    Part::Text { text: wrapper::wrap(Kind::Attachment, prose) }
}

/// dsh refuses an image whose stated type is wrong, or whose base64 is wrapped or unpadded.
fn image(data: String, number: usize) -> Result<Part, PromptError> {
    let mut data = data.into_bytes();
    data.retain(|byte| !byte.is_ascii_whitespace());
    let bytes = STANDARD_PAD_INDIFFERENT.decode(data).map_err(|_| PromptError::NotBase64(number))?;
    match infer::get(&bytes).map(|kind| kind.mime_type()) {
        Some(media_type @ ("image/png" | "image/jpeg" | "image/webp" | "image/gif")) => {
            Ok(Part::Image { media_type, data: STANDARD.encode(bytes) })
        }
        _ => Err(PromptError::ImageType(number)),
    }
}
