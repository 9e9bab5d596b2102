//! What becomes of each line between one client and one server. Nothing here touches a pipe: lines
//! come in as bytes, and go out through two buffers.

use std::sync::Arc;

use super::ledger::Ledger;
use crate::json::{Kind, Value};
use crate::mcp::{self, Call, Fault, Id, Line, MAX_BATCH, Message, Salvage, Sender, Style, reply};
use crate::records::Arguments;
use crate::secrets;
use crate::serve::Gateway;
use crate::serve::gateway::ToolCall;

/// How many calls share one hold of the journal, which other processes are waiting for.
const MAX_GROUP: usize = 64;
/// A server that does not read gets no more of our errors once this much is waiting for it.
const MAX_UNREAD_BYTES: usize = 1 << 20;

pub(super) struct Session {
    gateway: Arc<Gateway>,
    pub ledger: Ledger,
    pub to_server: Vec<u8>,
    pub to_client: Vec<u8>,
}

/// Calls that came one after another, and wait to be decided together.
#[derive(Default)]
struct Group<'a> {
    calls: Vec<ToolCall>,
    /// For each call: its bytes, its id, and the kind of result that it expects.
    requests: Vec<(&'a [u8], Id, Style)>,
}

/// Where the client's messages go once judged.
#[derive(Default)]
struct Routed<'a> {
    forward: Vec<&'a [u8]>,
    replies: Vec<String>,
}

impl Session {
    pub fn new(gateway: Arc<Gateway>) -> Self {
        let ledger = Ledger::new(gateway.clone());
        Self { gateway, ledger, to_server: Vec::new(), to_client: Vec::new() }
    }

    pub fn client_sent(&mut self, lines: Vec<Line<'_>>) {
        let (mut group, mut routed) = (Group::default(), Routed::default());
        for line in lines {
            let (fault, salvage) = match line {
                Line::TooLong(salvage) => (self.too_large(), salvage),
                Line::Whole(bytes) => {
                    let read = mcp::read_line(bytes, Sender::Client).and_then(|document| {
                        let root = document.root();
                        if root.kind() != Kind::Array {
                            return self.route(bytes, root, &mut group, &mut routed);
                        }
                        self.decide(&mut group, &mut routed);
                        self.send(std::mem::take(&mut routed));
                        self.batch(bytes, root)
                    });
                    let Err(fault) = read else { continue };
                    (fault, Salvage::of(bytes))
                }
            };
            self.decide(&mut group, &mut routed);
            routed.replies.extend(self.refuse(&fault, salvage));
        }
        self.decide(&mut group, &mut routed);
        self.send(routed);
    }

    fn route<'a>(
        &mut self,
        bytes: &'a [u8],
        message: Value<'_>,
        group: &mut Group<'a>,
        routed: &mut Routed<'a>,
    ) -> Result<(), Fault> {
        let message = Message::read(message, Sender::Client)?;
        // What follows a call may depend on it, as its cancellation does, so order is kept.
        let joins_group = matches!(&message, Message::Call(call)
            if group.calls.len() < MAX_GROUP && group.requests.iter().all(|(_, id, _)| *id != call.id));
        if !joins_group {
            self.decide(group, routed);
        }
        match message {
            Message::Call(Call { id, tool, arguments, style }) => {
                self.ledger.check_room(&id, mcp::TOOLS_CALL)?;
                let is_read_only = self.ledger.is_read_only(&tool);
                let arguments = Arguments::of(arguments);
                group.calls.push(ToolCall { tool: tool.into(), arguments, is_read_only });
                group.requests.push((bytes, id, style));
                return Ok(());
            }
            Message::Request { id, method, params } => {
                self.ledger.check_room(&id, &method)?;
                self.gateway.diagnostics.debug(format_args!("client request {id}: {method}"));
                self.ledger.request_sent(id, &method, params);
            }
            Message::Notification { method, params } => {
                self.ledger.client_notified(&method, params)
            }
            Message::Response { id, .. } => drop(id.map(|id| self.ledger.client_answered(&id))),
        }
        routed.forward.push(bytes);
        Ok(())
    }

    /// The only place where a call's bytes are let through, and only for a permit.
    fn decide<'a>(&mut self, group: &mut Group<'a>, routed: &mut Routed<'a>) {
        if group.calls.is_empty() {
            return;
        }
        let Group { calls, requests } = std::mem::take(group);
        for ((bytes, id, style), admission) in requests.into_iter().zip(self.gateway.admit(&calls))
        {
            match admission {
                Ok(permit) => {
                    self.ledger.call_sent(id, permit, style);
                    routed.forward.push(bytes);
                }
                Err(why) => routed.replies.push(reply::denial(&id, &why, style)),
            }
        }
    }

    fn send(&mut self, routed: Routed<'_>) {
        routed.forward.iter().for_each(|line| self.to_server.extend_from_slice(line));
        routed.replies.iter().for_each(|reply| push_line(&mut self.to_client, reply.as_bytes()));
    }

    /// Judges each element. A batch that loses none goes on as it came.
    fn batch(&mut self, line: &[u8], batch: Value<'_>) -> Result<(), Fault> {
        let size = batch.items().count();
        if !(1..=MAX_BATCH).contains(&size) {
            return Err(Fault::Malformed("a batch holds from 1 to 1000 messages"));
        }
        let (mut group, mut routed) = (Group::default(), Routed::default());
        for element in batch.items() {
            let bytes = element.raw().as_bytes();
            let routing = if self.ledger.allows_batches {
                self.route(bytes, element, &mut group, &mut routed)
            } else {
                Err(Fault::Batch)
            };
            if let Err(fault) = routing {
                self.decide(&mut group, &mut routed);
                routed.replies.extend(self.refuse(&fault, Salvage::of(bytes)));
            }
        }
        self.decide(&mut group, &mut routed);
        if !self.ledger.allows_batches {
            self.send(routed);
        } else if routed.forward.len() == size {
            self.to_server.extend_from_slice(line);
        } else {
            let replies: Vec<_> = routed.replies.iter().map(String::as_bytes).collect();
            push_batch(&mut self.to_server, &routed.forward);
            push_batch(&mut self.to_client, &replies);
        }
        Ok(())
    }

    /// Records the refusal of a client's line or of an element of it, and returns the replies.
    fn refuse(&mut self, fault: &Fault, mut messages: Vec<Salvage>) -> Vec<String> {
        if messages.is_empty() {
            messages.push(Salvage::default());
        }
        messages.into_iter().map(|message| self.refuse_one(fault, message)).collect()
    }

    fn refuse_one(&mut self, fault: &Fault, message: Salvage) -> String {
        let Salvage { id, method, name, is_reply } = message;
        let tool = secrets::mask(name.as_deref().unwrap_or("unknown"));
        self.gateway.refuse(&tool.replace(char::is_control, "\u{fffd}"), fault.reason());
        match id {
            // The id is the server's, so the client must not see it on an error.
            Some(id) if is_reply && method.is_none() => {
                if self.ledger.client_answered(&id) {
                    self.fail_server_request(&id, fault);
                }
                reply::refusal(None, fault)
            }
            id => reply::refusal(id.as_ref(), fault),
        }
    }

    pub fn server_sent(&mut self, lines: Vec<Line<'_>>) {
        for line in lines {
            match line {
                Line::TooLong(messages) => self.refuse_server(&self.too_large(), messages, None),
                Line::Whole(bytes) => {
                    if let Err(fault) = self.relay(bytes) {
                        self.refuse_server(&fault, Salvage::of(bytes), Some(bytes));
                    }
                }
            }
        }
    }

    fn relay(&mut self, line: &[u8]) -> Result<(), Fault> {
        let document = mcp::read_line(line, Sender::Server)?;
        let root = document.root();
        let read = |message| Message::read(message, Sender::Server);
        if root.items().next().is_some() {
            let messages = root.items().map(read).collect::<Result<Vec<_>, _>>()?;
            messages.into_iter().for_each(|message| self.observe(message));
        } else {
            self.observe(read(root)?);
        }
        self.to_client.extend_from_slice(line);
        Ok(())
    }

    fn observe(&mut self, message: Message<'_>) {
        match message {
            Message::Response { id: Some(id), body } => self.ledger.server_answered(&id, body),
            Message::Request { id, .. } => self.ledger.server_asked(id),
            Message::Notification { method, params } => {
                self.ledger.server_notified(&method, params)
            }
            Message::Response { id: None, .. } | Message::Call(_) => {}
        }
    }

    /// Whoever waits on a message gets an error. What is no message goes to standard error.
    fn refuse_server(&mut self, fault: &Fault, mut messages: Vec<Salvage>, line: Option<&[u8]>) {
        messages.retain(|one| one.method.is_some() || (one.is_reply && one.id.is_some()));
        match line {
            Some(line) if messages.is_empty() => self.gateway.diagnostics.lines(line),
            _ => self.gateway.warn(&format!("refused a message from the server: {fault}")),
        }
        let why =
            format!("the request reached the server, but gatescribe refused the reply: {fault}");
        for Salvage { id, method, .. } in messages {
            match id {
                Some(id) if method.is_some() => self.fail_server_request(&id, fault),
                Some(id) if self.ledger.reply_refused(&id) => self.fail_client_request(&id, &why),
                _ => {}
            }
        }
    }

    /// Answers every request that the server never will.
    pub fn server_ended(&mut self, how: &str) {
        let why = format!("the server {how} before it answered; a call may or may not have run");
        for id in self.ledger.close() {
            self.fail_client_request(&id, &why);
        }
    }

    fn fail_client_request(&mut self, id: &Id, why: &str) {
        push_line(
            &mut self.to_client,
            reply::error(Some(id), reply::INTERNAL_ERROR, why).as_bytes(),
        );
    }

    fn fail_server_request(&mut self, id: &Id, fault: &Fault) {
        if self.to_server.len() < MAX_UNREAD_BYTES {
            push_line(&mut self.to_server, reply::refusal(Some(id), fault).as_bytes());
        }
    }

    fn too_large(&self) -> Fault {
        Fault::TooLarge(self.gateway.options.max_message_bytes)
    }
}

fn push_line(out: &mut Vec<u8>, message: &[u8]) {
    out.extend_from_slice(message);
    out.push(b'\n');
}

fn push_batch(out: &mut Vec<u8>, messages: &[&[u8]]) {
    if !messages.is_empty() {
        push_line(out, &[b"[", &messages.join(&b',')[..], b"]"].concat());
    }
}
