//! protect-mcp's status routes on loopback. They only read, and show no argument.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{
    CACHE_CONTROL, CONTENT_TYPE, HOST, HeaderValue, ORIGIN, X_CONTENT_TYPE_OPTIONS,
};
use hyper::server::conn::http1;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use serde_json::{Value as Json, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::Gateway;
use crate::records::Summary;

/// Few enough that idle connections cannot use up the file descriptors that recording needs.
const MAX_CONNECTIONS: usize = 32;
const CONNECTION_TIME_LIMIT: Duration = Duration::from_secs(30);
const ENDPOINTS: [&str; 6] =
    ["/health", "/status", "/receipts", "/receipts/latest", "/receipts/<request_id>", "/approvals"];

pub(super) struct StatusRoutes {
    gateway: Arc<Gateway>,
    port: u16,
    started: Instant,
}

impl StatusRoutes {
    pub fn new(gateway: Arc<Gateway>, port: u16) -> Self {
        Self { gateway, port, started: Instant::now() }
    }

    /// Several gateways usually run at once, so a port that is taken is no fault.
    pub async fn serve(self) {
        let (diagnostics, port) = (&self.gateway.diagnostics, self.port);
        let listener = match TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await {
            Ok(listener) => listener,
            Err(error) => {
                return diagnostics.debug(format_args!("no status routes on port {port}: {error}"));
            }
        };
        diagnostics.debug(format_args!("status routes at http://127.0.0.1:{port}"));
        let mut connections = JoinSet::new();
        loop {
            while connections.try_join_next().is_some() {}
            if connections.len() >= MAX_CONNECTIONS {
                connections.join_next().await;
            }
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            // A weak reference, so that an open connection cannot put off the last flush.
            let (gateway, started) = (Arc::downgrade(&self.gateway), self.started);
            let service = hyper::service::service_fn(move |request| {
                let routes = gateway.upgrade().map(|gateway| Self { gateway, port, started });
                async move {
                    let answer = match routes {
                        Some(routes) => routes.answer(request).await,
                        None => failure(StatusCode::SERVICE_UNAVAILABLE, "stopping"),
                    };
                    Ok::<_, Infallible>(respond(answer))
                }
            });
            let connection = http1::Builder::new()
                .keep_alive(false)
                .serve_connection(TokioIo::new(stream), service);
            connections.spawn(tokio::time::timeout(CONNECTION_TIME_LIMIT, connection));
        }
    }

    async fn answer(self, request: Request<Incoming>) -> (StatusCode, Json) {
        // `Host` stops a page that has pointed its own name at loopback, and `Origin` any other.
        let all_ours = |name, scheme| {
            request.headers().get_all(name).iter().all(|value| self.is_ours(value, scheme))
        };
        if !request.headers().contains_key(HOST) || !all_ours(HOST, "") {
            return failure(StatusCode::FORBIDDEN, "forbidden_host");
        }
        if !all_ours(ORIGIN, "http://") {
            return failure(StatusCode::FORBIDDEN, "forbidden_origin");
        }
        if request.method() != Method::GET {
            return failure(StatusCode::METHOD_NOT_ALLOWED, "read_only");
        }
        let body = match request.uri().path() {
            "/health" => json!({
                "status": "ok",
                "uptime_ms": self.started.elapsed().as_millis(),
                "mode": self.gateway.options.mode.name(),
                "version": env!("CARGO_PKG_VERSION"),
            }),
            "/status" => return self.totals().await,
            "/receipts" => {
                let mut query = request.uri().query().unwrap_or_default().split('&');
                let limit = query.find_map(|pair| pair.strip_prefix("limit=")?.parse().ok());
                let mut receipts = self.gateway.recent_receipts();
                let total = receipts.len();
                receipts.truncate(limit.unwrap_or(20));
                json!({"count": receipts.len(), "total": total, "receipts": receipts})
            }
            // A policy that asks for approval does not load, so there is never a grant.
            "/approvals" => json!({"grants": []}),
            path if let Some(id) = path.strip_prefix("/receipts/") => {
                let mut receipts = self.gateway.recent_receipts().into_iter();
                match receipts.find(|receipt| id == "latest" || id == receipt.request_id) {
                    Some(receipt) => json!(receipt),
                    None if id == "latest" => return failure(StatusCode::NOT_FOUND, "no_receipts"),
                    None => return failure(StatusCode::NOT_FOUND, "receipt_not_found"),
                }
            }
            _ => {
                return (
                    StatusCode::NOT_FOUND,
                    json!({"error": "not_found", "endpoints": ENDPOINTS}),
                );
            }
        };
        (StatusCode::OK, body)
    }

    fn is_ours(&self, header: &HeaderValue, scheme: &str) -> bool {
        let Some(authority) = header.to_str().ok().and_then(|text| text.strip_prefix(scheme))
        else {
            return false;
        };
        let host = authority.strip_suffix(&format!(":{}", self.port));
        // An origin without our port is some other local program's page.
        let host = host.or(scheme.is_empty().then_some(authority)).unwrap_or_default();
        ["127.0.0.1", "localhost"].iter().any(|ours| host.eq_ignore_ascii_case(ours))
    }

    async fn totals(self) -> (StatusCode, Json) {
        let home = self.gateway.home().clone();
        drop(self);
        match tokio::task::spawn_blocking(move || Summary::of(&home, None)).await {
            Ok(Ok(summary)) if summary.entries == 0 => {
                (StatusCode::OK, json!({"entries": 0, "message": "no decisions yet"}))
            }
            Ok(Ok(summary)) => (StatusCode::OK, json!(summary)),
            _ => failure(StatusCode::INTERNAL_SERVER_ERROR, "log_unreadable"),
        }
    }
}

fn failure(status: StatusCode, error: &str) -> (StatusCode, Json) {
    (status, json!({"error": error}))
}

fn respond((status, body): (StatusCode, Json)) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::from(format!("{body}\n")));
    *response.status_mut() = status;
    response.headers_mut().extend([
        (CONTENT_TYPE, HeaderValue::from_static("application/json")),
        (X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        (CACHE_CONTROL, HeaderValue::from_static("no-store")),
    ]);
    response
}
