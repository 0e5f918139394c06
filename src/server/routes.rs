//! Which request goes where, and what it needs to get there.

use std::net::IpAddr;
use std::sync::Arc;

use http::header::{HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{Method, Request, Response, StatusCode};

use hyper::body::Incoming;

use tonic::body::Body;

use super::api::{self, ApiWorker, RecentReads};
use super::auth::{Authenticator, Caller, Denied, Requirement};
use super::grpc_health::{self, Serving};
use super::health::Count;
use super::pool::Pool;
use super::prometheus::{self, Scraper};
use super::receiver::Receiver;
use super::response::{self, Media, respond};
use super::{ServerState, body, grpc};
use crate::audit::{Role, Token};
use crate::config::limits;
use crate::remote::protocol;

const TEXT: &str = "text/plain; charset=utf-8";
const API_THREADS: usize = 4;

/// By this header a sender says that it keeps what it cannot deliver. The Collector drops a batch
/// on any refusal, so one whose token was revoked would otherwise empty its queue.
const QUEUED: &str = "runproof-queued";

/// Where a request is going.
enum Destination {
    Health,
    GrpcHealth,
    Metrics,
    /// `None` for a path under the API's prefix that is no route.
    Api(Option<&'static api::Endpoint>),
    /// Any other path. The receiver tells a sender that has the wrong one.
    Otlp,
}

impl Destination {
    fn of(request: &Request<Incoming>) -> Self {
        let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
        match request.uri().path() {
            "/healthz" if is_read => Self::Health,
            "/metrics" if is_read => Self::Metrics,
            path if path.starts_with(grpc_health::PREFIX) => Self::GrpcHealth,
            path => match path.strip_prefix(protocol::PREFIX) {
                Some(name) => {
                    Self::Api(api::ENDPOINTS.iter().find(|endpoint| endpoint.name == name))
                }
                None => Self::Otlp,
            },
        }
    }
}

/// Everything that answers requests, on either port.
pub(super) struct Routes {
    receiver: Arc<Receiver>,
    state: Arc<ServerState>,
    authenticator: Authenticator,
    scraper: Pool<Scraper>,
    api_workers: Pool<ApiWorker>,
    reads: Arc<RecentReads>,
}

impl Routes {
    pub fn new(receiver: Receiver, state: Arc<ServerState>, authenticator: Authenticator) -> Self {
        Self {
            receiver: Arc::new(receiver),
            state,
            authenticator,
            scraper: Pool::start(1),
            api_workers: Pool::start(API_THREADS),
            reads: Arc::default(),
        }
    }

    pub async fn answer(&self, request: Request<Incoming>, peer: IpAddr) -> Response<Body> {
        let destination = Destination::of(&request);
        let requirement = match destination {
            Destination::Health if self.state.health.is_well() => {
                return respond(StatusCode::OK, TEXT, "ok\n".into());
            }
            Destination::Health => {
                return respond(StatusCode::SERVICE_UNAVAILABLE, TEXT, "cannot store\n".into());
            }
            Destination::GrpcHealth => {
                let serving = if self.state.health.is_well() { Serving::Yes } else { Serving::No };
                return grpc_health::answer(request, serving).await;
            }
            Destination::Metrics => Requirement::Metrics,
            Destination::Api(endpoint) => {
                Requirement::Role(endpoint.map_or(Role::Review, |it| it.role))
            }
            Destination::Otlp => Requirement::Role(Role::Ingest),
        };
        // The body cannot be shared between threads, so the head goes to the check alone.
        let (head, incoming) = request.into_parts();
        let head = Request::from_parts(head, ());
        let admitted = self.authenticator.admit(&head, peer, requirement).await;
        let request = head.map(|()| incoming);
        let answered = match (admitted, destination) {
            (Err(denied), _) => return self.deny(request, peer, denied).await,
            (Ok(_), Destination::Metrics) => self.scrape(self.receiver.queued_bytes()).await,
            (Ok(Caller { token: Some(token), .. }), Destination::Api(endpoint)) => {
                self.serve(request, endpoint, token).await
            }
            (Ok(caller), _) => Some(self.receive(request, caller).await),
        };
        answered.unwrap_or_else(|| {
            refuse(StatusCode::SERVICE_UNAVAILABLE, "the server is busy; try again")
        })
    }

    pub fn note_handshake(&self, peer: IpAddr, failure: &std::io::Error) {
        self.state.refusals.denial(peer, &format!("TLS failed: {failure}"));
    }

    async fn receive(&self, request: Request<Incoming>, caller: Caller) -> Response<Body> {
        let receiver = Arc::clone(&self.receiver);
        if grpc::is_grpc(&request) {
            grpc::answer(receiver, request, caller).await
        } else {
            super::http::answer(receiver, request, caller).await
        }
    }

    async fn scrape(&self, queued_bytes: usize) -> Option<Response<Body>> {
        let state = Arc::clone(&self.state);
        let page = self.scraper.run(move |scraper| scraper.scrape(&state, queued_bytes)).await?;
        Some(respond(StatusCode::OK, prometheus::MEDIA, page.into()))
    }

    async fn serve(
        &self,
        request: Request<Incoming>,
        endpoint: Option<&'static api::Endpoint>,
        token: Token,
    ) -> Option<Response<Body>> {
        let Some(endpoint) = endpoint else {
            return Some(refuse(StatusCode::NOT_FOUND, "this release has no such route"));
        };
        if request.method() != Method::POST {
            return Some(refuse(StatusCode::METHOD_NOT_ALLOWED, "only POST is served here"));
        }
        let mut body = match body::for_api(request.into_body(), endpoint.takes_file).await {
            Ok(body) => body,
            Err(why) => return Some(refuse(StatusCode::BAD_REQUEST, &format!("{why:#}"))),
        };
        let state = Arc::clone(&self.state);
        let reads = Arc::clone(&self.reads);
        let work = move |worker: &mut ApiWorker| {
            worker.answer(
                &state,
                &reads,
                &mut api::Call { endpoint, token: &token, body: &mut body },
            )
        };
        self.api_workers.run(work).await
    }

    async fn deny(
        &self,
        request: Request<Incoming>,
        peer: IpAddr,
        Denied { status, why }: Denied,
    ) -> Response<Body> {
        if status != StatusCode::SERVICE_UNAVAILABLE {
            self.state.refusals.denial(peer, &why);
        }
        let is_queued = request.headers().contains_key(QUEUED);
        let status = if is_queued { StatusCode::SERVICE_UNAVAILABLE } else { status };
        let is_transient = status == StatusCode::SERVICE_UNAVAILABLE;
        self.state.health.add([(
            if is_transient { Count::DeferredRequests } else { Count::RefusedRequests },
            1,
        )]);
        let is_grpc = grpc::is_grpc(&request);
        let media = Media::of(request.headers());
        body::discard(request.into_body()).await;
        if is_grpc {
            return grpc::denial(status, why).into_http();
        }
        let mut response = response::error(status, &why, media);
        if is_transient {
            response.headers_mut().insert(RETRY_AFTER, limits::RETRY_AFTER.as_secs().into());
        } else if status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

fn refuse(status: StatusCode, why: &str) -> Response<Body> {
    response::error(status, why, Media::Json)
}
