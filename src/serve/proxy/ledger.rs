//! The requests that are in flight, followed until each call has its outcome.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use crate::json::Value;
use crate::mcp::{BATCH_VERSION, Fault, Id, Style};
use crate::records::Status;
use crate::serve::Gateway;
use crate::serve::gateway::Permit;

/// The limit on requests in each direction, and on tasks that are followed.
const MAX_IN_FLIGHT: usize = 100_000;

/// How many cancelled requests are remembered. A server need never answer one.
const MAX_CANCELLED: usize = 10_000;

/// What the answer to one of the client's requests will tell us.
enum Awaited {
    Call(Permit, Style),
    /// `server/discover`, which an older server may never answer
    Probe,
    Initialize {
        /// Whether it took the id of a probe, whose answer may still come first.
        shares_id: bool,
    },
    ToolList,
    /// `tasks/get` or `tasks/cancel`
    TaskState,
    /// `tasks/result` of 2025-11-25, with the task's id
    TaskResult(String),
    /// `subscriptions/listen`, which is answered only when it ends
    Subscription,
    Other,
}

struct Task {
    permit: Permit,
    /// What is recorded if its result never passes through.
    last_known: Status,
}

pub(super) struct Ledger {
    gateway: Arc<Gateway>,
    /// Each with its place in the order of arrival.
    requests: HashMap<Id, (u64, Awaited)>,
    arrivals: u64,
    /// A reply may cross its cancellation, so the id stays taken and the reply is still recorded.
    cancelled: HashMap<Id, Awaited>,
    cancellation_order: VecDeque<Id>,
    /// How many requests the server has answered.
    pub answers: u64,
    server_requests: HashSet<Id>,
    tasks: HashMap<String, Task>,
    read_only_tools: HashSet<String>,
    pub allows_batches: bool,
}

impl Ledger {
    pub fn new(gateway: Arc<Gateway>) -> Self {
        Self {
            gateway,
            requests: HashMap::new(),
            arrivals: 0,
            cancelled: HashMap::new(),
            cancellation_order: VecDeque::new(),
            answers: 0,
            server_requests: HashSet::new(),
            tasks: HashMap::new(),
            read_only_tools: HashSet::new(),
            allows_batches: false,
        }
    }

    pub fn is_read_only(&self, tool: &str) -> bool {
        self.read_only_tools.contains(tool)
    }

    pub fn awaits_replies(&self) -> bool {
        self.requests.values().any(|(_, awaited)| !matches!(awaited, Awaited::Subscription))
    }

    /// With two requests under one id, a reply could be recorded as the wrong call's outcome. The
    /// one exception is a client that gives up on its probe, and opens again with the same id.
    pub fn check_room(&self, id: &Id, method: &str) -> Result<(), Fault> {
        let holder = self.requests.get(id).map(|(_, awaited)| awaited).or(self.cancelled.get(id));
        if holder.is_some_and(|holder| !matches!((holder, method), (Awaited::Probe, "initialize")))
        {
            Err(Fault::IdInUse)
        } else if self.requests.len() >= MAX_IN_FLIGHT {
            Err(Fault::TooManyInFlight(MAX_IN_FLIGHT))
        } else {
            Ok(())
        }
    }

    pub fn call_sent(&mut self, id: Id, permit: Permit, style: Style) {
        self.expect(id, Awaited::Call(permit, style));
    }

    pub fn request_sent(&mut self, id: Id, method: &str, params: Value<'_>) {
        let awaited = match method {
            "server/discover" => Awaited::Probe,
            "initialize" => {
                let shares_id =
                    self.cancelled.remove(&id).is_some() || self.requests.contains_key(&id);
                Awaited::Initialize { shares_id }
            }
            "tools/list" => Awaited::ToolList,
            "tasks/get" | "tasks/cancel" => Awaited::TaskState,
            "tasks/result" if let Some(task) = params.get_str("taskId") => {
                Awaited::TaskResult(task.into())
            }
            "subscriptions/listen" => Awaited::Subscription,
            _ => Awaited::Other,
        };
        self.expect(id, awaited);
    }

    fn expect(&mut self, id: Id, awaited: Awaited) {
        self.arrivals += 1;
        self.requests.insert(id, (self.arrivals, awaited));
    }

    pub fn client_notified(&mut self, method: &str, params: Value<'_>) {
        let request = cancelled_id(method, params).and_then(|id| self.requests.remove_entry(&id));
        let Some((id, (_, awaited))) = request else {
            return;
        };
        self.end_without_reply(&awaited, Status::Cancelled);
        if self.cancellation_order.len() == MAX_CANCELLED {
            self.cancellation_order.pop_front().map(|oldest| self.cancelled.remove(&oldest));
        }
        self.cancellation_order.push_back(id.clone());
        self.cancelled.insert(id, awaited);
    }

    pub fn server_asked(&mut self, id: Id) {
        if self.server_requests.len() < MAX_IN_FLIGHT {
            self.server_requests.insert(id);
        }
    }

    /// Returns whether the server was waiting for it.
    pub fn client_answered(&mut self, id: &Id) -> bool {
        self.server_requests.remove(id)
    }

    pub fn server_notified(&mut self, method: &str, params: Value<'_>) {
        match method {
            "notifications/tools/list_changed" => self.read_only_tools.clear(),
            "notifications/tasks" | "notifications/tasks/status" => self.task_seen(params),
            _ if let Some(id) = cancelled_id(method, params) => {
                self.server_requests.remove(&id);
            }
            _ => {}
        }
    }

    pub fn server_answered(&mut self, id: &Id, body: Result<Value<'_>, Value<'_>>) {
        let Some(awaited) = self.take(id) else {
            return;
        };
        self.answers += 1;
        match (awaited, body) {
            (Awaited::Call(permit, style), Ok(result))
                if let Some(task) = created_task(result, style) =>
            {
                self.gateway.conclude(&permit, Status::Task, Some(result.raw()));
                self.follow(task, permit);
            }
            (Awaited::Call(permit, _), _) => self.conclude(&permit, body),
            (Awaited::TaskResult(task), _) if let Some(task) = self.tasks.remove(&task) => {
                self.conclude(&task.permit, body);
            }
            (Awaited::TaskState, Ok(task)) => self.task_seen(task),
            (Awaited::Initialize { .. }, Ok(result))
                if let Some(version) = result.get_str("protocolVersion") =>
            {
                self.allows_batches = version == BATCH_VERSION;
                // A server that has come this far has passed over any earlier probe.
                self.requests.retain(|_, (_, awaited)| !matches!(awaited, Awaited::Probe));
                self.cancelled.retain(|_, awaited| !matches!(awaited, Awaited::Probe));
            }
            (Awaited::Initialize { shares_id: true }, _) => {
                self.expect(id.clone(), Awaited::Initialize { shares_id: false });
            }
            (Awaited::ToolList, Ok(result)) => self.tools_listed(result),
            _ => {}
        }
    }

    fn take(&mut self, id: &Id) -> Option<Awaited> {
        self.requests.remove(id).map(|(_, awaited)| awaited).or_else(|| self.cancelled.remove(id))
    }

    /// Returns whether anyone had asked for it.
    pub fn reply_refused(&mut self, id: &Id) -> bool {
        self.take(id)
            .inspect(|awaited| self.end_without_reply(awaited, Status::ReplyRefused))
            .is_some()
    }

    fn end_without_reply(&self, awaited: &Awaited, status: Status) {
        if let Awaited::Call(permit, _) = awaited {
            self.gateway.conclude(permit, status, None);
        }
    }

    /// Gives every open call its last outcome, and returns the requests that were never answered.
    pub fn close(&mut self) -> Vec<Id> {
        let mut open: Vec<_> = self.requests.drain().collect();
        open.sort_unstable_by_key(|(_, (order, _))| *order);
        for (_, (_, awaited)) in &open {
            self.end_without_reply(awaited, Status::ServerExited);
        }
        for (_, task) in self.tasks.drain() {
            self.gateway.conclude(&task.permit, task.last_known, None);
        }
        open.into_iter().map(|(id, _)| id).collect()
    }

    fn conclude(&self, permit: &Permit, body: Result<Value<'_>, Value<'_>>) {
        let status = match body {
            Err(_) => Status::Error,
            Ok(result) if is_of_type(result, "input_required") => Status::InputRequired,
            Ok(result) if result.get("isError").is_some_and(Value::is_true) => Status::ToolError,
            Ok(_) => Status::Ok,
        };
        let (Ok(member) | Err(member)) = body;
        self.gateway.conclude(permit, status, Some(member.raw()));
    }

    fn follow(&mut self, task: Value<'_>, permit: Permit) {
        let Some(id) = task.get_str("taskId").filter(|_| self.tasks.len() < MAX_IN_FLIGHT) else {
            return self.gateway.conclude(&permit, Status::Unknown, None);
        };
        let followed = Task { permit, last_known: Status::Unknown };
        if let Some(displaced) = self.tasks.insert(id.into(), followed) {
            self.gateway.conclude(&displaced.permit, displaced.last_known, None);
        }
        self.task_seen(task);
    }

    fn task_seen(&mut self, state: Value<'_>) {
        let Some((id, status)) = state.get_str("taskId").zip(state.get_str("status")) else {
            return;
        };
        let (last_known, body) = match status.as_ref() {
            "completed" => (Status::Ok, state.get("result").map(Ok)),
            "failed" => (Status::Error, state.get("error").map(Err)),
            "cancelled" => (Status::Cancelled, None),
            _ => return,
        };
        let Some((id, task)) = self.tasks.remove_entry(id.as_ref()) else {
            return;
        };
        match body {
            Some(body) => self.conclude(&task.permit, body),
            None if last_known == Status::Cancelled => {
                self.gateway.conclude(&task.permit, last_known, None)
            }
            // In 2025-11-25 the result comes apart from the state, when the client asks for it.
            None => drop(self.tasks.insert(id, Task { last_known, ..task })),
        }
    }

    fn tools_listed(&mut self, result: Value<'_>) {
        for tool in result.get("tools").into_iter().flat_map(Value::items) {
            let hint = tool.get("annotations").and_then(|hints| hints.get("readOnlyHint"));
            let name = tool.get_str("name").unwrap_or_default();
            if let Some(entry) = self.gateway.options.policy.near_miss(&name) {
                self.gateway.warn(&format!(
                    "the policy's entry {entry:?} does not apply to the server's tool {name:?}, \
                     since names must match exactly"
                ));
            }
            if hint.is_some_and(Value::is_true) && self.read_only_tools.len() < MAX_IN_FLIGHT {
                self.read_only_tools.insert(name.into());
            } else {
                self.read_only_tools.remove(name.as_ref());
            }
        }
    }
}

fn cancelled_id(method: &str, params: Value<'_>) -> Option<Id> {
    Id::read(params.get("requestId").filter(|_| method == "notifications/cancelled")?)
}

fn is_of_type(result: Value<'_>, kind: &str) -> bool {
    result.get_str("resultType").is_some_and(|actual| actual == kind)
}

/// The task in a call's result: the result itself in 2026-07-28, and a member of it before.
fn created_task(result: Value<'_>, style: Style) -> Option<Value<'_>> {
    if is_of_type(result, "task") {
        return Some(result);
    }
    result.get("task").filter(|_| style == Style::LegacyTask)
}
