//! Just enough HTTP/1.1 for the model: one request per connection, and a reply that can be paced or cut.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::Value;

/// One request that the model received.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub text: String,
}

impl Request {
    pub(crate) fn read(stream: impl Read) -> io::Result<Request> {
        let mut reader = BufReader::new(stream);
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if reader.read_until(b'\n', &mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let mut slots = [httparse::EMPTY_HEADER; 64];
        let mut parsed = httparse::Request::new(&mut slots);
        parsed.parse(&head).map_err(io::Error::other)?;
        let headers: BTreeMap<String, String> = (parsed.headers.iter())
            .map(|header| (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into_owned()))
            .collect();
        let length = headers.get("content-length").and_then(|length| length.parse().ok()).unwrap_or(0);
        let mut text = String::new();
        reader.take(length).read_to_string(&mut text)?;
        // dsh can send half an emoji, which JSON readers refuse. It escapes no other character in this range, so each
        // half can become a private-use character.
        let text = text.replace(r"\ud", r"\ue");
        let (method, path) = (parsed.method.unwrap_or_default().into(), parsed.path.unwrap_or_default().into());
        Ok(Request { method, path, headers, text })
    }

    /// The JSON body, or null if there is none.
    pub fn body(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    /// The API key, from whichever header this wire uses.
    pub fn key(&self) -> Option<&str> {
        let bearer = || self.headers.get("authorization")?.strip_prefix("Bearer ");
        self.headers.get("x-api-key").map(String::as_str).or_else(bearer)
    }

    /// The system prompt and the messages, as JSON text to search in.
    pub fn conversation(&self) -> String {
        let body = self.body();
        format!("{} {}", body["system"], body["messages"])
    }

    /// The newest message, as JSON text to search in.
    pub fn last_message(&self) -> String {
        self.body()["messages"]
            .as_array()
            .and_then(|messages| messages.last())
            .map(Value::to_string)
            .unwrap_or_default()
    }

    /// The names of the tools on offer, sorted.
    pub fn tools(&self) -> Vec<String> {
        let body = self.body();
        let tools = body["tools"].as_array().into_iter().flatten();
        let names = tools.filter_map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str());
        let mut names: Vec<String> = names.map(String::from).collect();
        names.sort();
        names
    }

    pub fn offers(&self, tool: &str) -> bool {
        self.tools().iter().any(|name| name == tool)
    }

    pub fn model(&self) -> String {
        self.body()["model"].as_str().unwrap_or_default().into()
    }

    /// The reasoning effort, from whichever field this wire uses.
    pub fn effort(&self) -> String {
        let body = self.body();
        body["reasoning_effort"].as_str().or(body["output_config"]["effort"].as_str()).unwrap_or_default().into()
    }
}

/// Starts a reply whose body lasts until the connection closes.
pub(crate) fn begin(mut stream: impl Write, status: u16, headers: &[(&str, &str)]) -> io::Result<()> {
    let lines: Vec<String> = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    stream.write_all(format!("HTTP/1.1 {status} Scripted\r\nconnection: close\r\n{}\r\n", lines.concat()).as_bytes())
}

pub(super) fn reply(mut stream: &TcpStream, status: u16, headers: &[(&str, &str)], body: &Value) -> io::Result<()> {
    let body = body.to_string();
    let length = body.len().to_string();
    begin(stream, status, &[headers, &[("content-type", "application/json"), ("content-length", &length)]].concat())?;
    stream.write_all(body.as_bytes())
}
