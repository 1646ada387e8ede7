//! The two streaming formats that dsh reads: chat completions (0.1, and gateways) and messages (0.2).

use std::io::{self, Write};
use std::net::TcpStream;

use serde_json::{Value, json};
use uuid::Uuid;

/// Every reply reports these counts, so tests can tell exact totals.
const FRESH_TOKENS: u32 = 400;
const CACHED_TOKENS: u32 = 600;
const OUTPUT_TOKENS: u32 = 50;

#[derive(Clone, Copy)]
pub(super) enum Ending {
    Done,
    ToolCalls,
    OutputLimit,
}

/// Writes one reply, piece by piece.
pub(super) trait Wire {
    fn think(&mut self, text: &str) -> io::Result<()>;
    fn say(&mut self, text: &str) -> io::Result<()>;
    fn call(&mut self, name: &str, args: &Value) -> io::Result<()>;
    fn end(&mut self, ending: Ending) -> io::Result<()>;
}

fn call_id() -> String {
    format!("call_{}", Uuid::new_v4().simple())
}

pub(super) struct Chat<'a> {
    stream: &'a TcpStream,
    calls: usize,
}

impl<'a> Chat<'a> {
    pub(super) fn begin(stream: &'a TcpStream) -> Self {
        Chat { stream, calls: 0 }
    }

    fn data(&mut self, data: impl std::fmt::Display) -> io::Result<()> {
        self.stream.write_all(format!("data: {data}\n\n").as_bytes())
    }

    fn delta(&mut self, delta: Value) -> io::Result<()> {
        self.data(json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]}))
    }
}

impl Wire for Chat<'_> {
    fn think(&mut self, text: &str) -> io::Result<()> {
        self.delta(json!({"reasoning_content": text}))
    }

    fn say(&mut self, text: &str) -> io::Result<()> {
        self.delta(json!({"content": text}))
    }

    fn call(&mut self, name: &str, args: &Value) -> io::Result<()> {
        let function = json!({"name": name, "arguments": args.to_string()});
        let call = json!({"index": self.calls, "id": call_id(), "type": "function", "function": function});
        self.calls += 1;
        self.delta(json!({"tool_calls": [call]}))
    }

    fn end(&mut self, ending: Ending) -> io::Result<()> {
        let reason = match ending {
            Ending::Done => "stop",
            Ending::ToolCalls => "tool_calls",
            Ending::OutputLimit => "length",
        };
        let usage = json!({
            "prompt_tokens": FRESH_TOKENS + CACHED_TOKENS,
            "prompt_cache_hit_tokens": CACHED_TOKENS,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": FRESH_TOKENS + CACHED_TOKENS + OUTPUT_TOKENS,
        });
        self.data(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage}))?;
        self.data("[DONE]")
    }
}

pub(super) struct Messages<'a> {
    stream: &'a TcpStream,
    /// The content block being written.
    open: Option<Value>,
    index: usize,
}

impl<'a> Messages<'a> {
    pub(super) fn begin(stream: &'a TcpStream) -> io::Result<Self> {
        let mut wire = Messages { stream, open: None, index: 0 };
        let usage = json!({"input_tokens": FRESH_TOKENS, "cache_read_input_tokens": CACHED_TOKENS, "output_tokens": 0});
        let message = json!({"id": Uuid::new_v4().to_string(), "role": "assistant", "content": [], "usage": usage});
        wire.event("message_start", json!({"message": message}))?;
        Ok(wire)
    }

    fn event(&mut self, kind: &str, mut data: Value) -> io::Result<()> {
        data["type"] = kind.into();
        self.stream.write_all(format!("event: {kind}\ndata: {data}\n\n").as_bytes())
    }

    /// Adds `delta` to `block`, which is opened unless it is the current one.
    fn extend(&mut self, block: Value, delta: Value) -> io::Result<()> {
        if self.open.as_ref() != Some(&block) {
            self.close_block()?;
            self.event("content_block_start", json!({"index": self.index, "content_block": block}))?;
            self.open = Some(block);
        }
        self.event("content_block_delta", json!({"index": self.index, "delta": delta}))
    }

    fn close_block(&mut self) -> io::Result<()> {
        if self.open.take().is_some() {
            self.event("content_block_stop", json!({"index": self.index}))?;
            self.index += 1;
        }
        Ok(())
    }
}

impl Wire for Messages<'_> {
    fn think(&mut self, text: &str) -> io::Result<()> {
        self.extend(json!({"type": "thinking", "thinking": ""}), json!({"type": "thinking_delta", "thinking": text}))
    }

    fn say(&mut self, text: &str) -> io::Result<()> {
        self.extend(json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}))
    }

    fn call(&mut self, name: &str, args: &Value) -> io::Result<()> {
        let block = json!({"type": "tool_use", "id": call_id(), "name": name, "input": {}});
        self.extend(block, json!({"type": "input_json_delta", "partial_json": args.to_string()}))
    }

    fn end(&mut self, ending: Ending) -> io::Result<()> {
        let reason = match ending {
            Ending::Done => "end_turn",
            Ending::ToolCalls => "tool_use",
            Ending::OutputLimit => "max_tokens",
        };
        self.close_block()?;
        let usage = json!({"output_tokens": OUTPUT_TOKENS});
        self.event("message_delta", json!({"delta": {"stop_reason": reason}, "usage": usage}))?;
        self.event("message_stop", json!({}))
    }
}
