//! Streamable HTTP on loopback. The server runs code, so a web page or another user must not be able to reach it.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use lsm_config::Secret;
use rmcp::task_manager::TaskManager;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};

use super::handler::Handler;
use crate::channel::same_secret;
use crate::outcome::{Error, Result};
use crate::process;
use crate::session::Session;

pub const TOKEN_VARIABLE: &str = "LOCAL_SPARK_HTTP_TOKEN";
/// Too long to guess, even over loopback.
const SHORTEST_TOKEN: usize = 16;

pub struct Listener {
    socket: TcpListener,
    token: Secret,
}

impl Listener {
    pub fn bind(port: u16) -> Result<Self> {
        let token =
            std::env::var(TOKEN_VARIABLE).ok().filter(|token| token.len() >= SHORTEST_TOKEN).ok_or_else(|| {
                Error::invalid(format!(
                    "--http needs a token of at least {SHORTEST_TOKEN} characters for clients to send: \
                 export {TOKEN_VARIABLE}=$(openssl rand -hex 16)"
                ))
            })?;
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        let socket = socket.map_err(Error::while_trying(format!("listen on 127.0.0.1:{port}")))?;
        Ok(Self { socket, token: Secret::new(token) })
    }

    pub async fn serve(self, session: Arc<Session>) -> Result<()> {
        // rmcp allows only loopback names in Host by default.
        let origins = ["http://localhost:*", "http://127.0.0.1:*"];
        let config = StreamableHttpServerConfig::default().with_allowed_origins(origins);
        let mut clients = LocalSessionManager::default();
        clients.session_config.keep_alive = None;
        let tasks = TaskManager::new();
        let handler = move || Ok(Handler::new(session.clone(), tasks.clone()));
        let mcp = StreamableHttpService::new(handler, Arc::new(clients), config);
        let app = axum::Router::new().route_service("/mcp", mcp);
        let app = app.layer(middleware::from_fn_with_state(self.token, require_token));

        let serve = async {
            self.socket.set_nonblocking(true)?;
            process::say(format_args!("listening on http://{}/mcp", self.socket.local_addr()?));
            axum::serve(tokio::net::TcpListener::from_std(self.socket)?, app).await
        };
        serve.await.map_err(Error::while_trying("serve HTTP"))
    }
}

async fn require_token(State(token): State<Secret>, request: Request, next: Next) -> Response {
    let header = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    match header.and_then(|value| value.split_once(' ')) {
        Some((scheme, given)) if scheme.eq_ignore_ascii_case("bearer") && same_secret(given, token.expose()) => {
            next.run(request).await
        }
        _ => {
            let advice = format!("send the value of {TOKEN_VARIABLE} as a bearer token");
            (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], advice).into_response()
        }
    }
}
