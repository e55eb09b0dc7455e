//! What a worker answers its peers.

use std::{io, sync::Arc, time::Duration};

use http_body_util::BodyExt;
use tokio::time::Instant;
use tonic::{Request, Response, Status};
use tower::ServiceExt;
use usher_proto::worker::{
    ClaimRequest, InspectRequest, InspectResponse, JudgeRequest, JudgeResponse, PingRequest,
    PingResponse, PolicyVersion, ReserveRequest, ReserveResponse,
    worker_server::{Worker, WorkerServer},
};
use usher_workers::{
    admission::Review,
    engine::{Admission, Engine, UnknownPolicy},
    evaluators::images::Images,
    kubernetes::image::Reference,
    ledger::{Claim, Terms},
    policy::Policy,
    registry::Verifier,
    runtime::TransientError,
};

use super::Responder;
use crate::{
    cluster::Replica,
    host::{images, ledgers::Ledgers},
    stack::{Admit, BlockingLimit, MAX_TIMEOUT, Trace},
    store::SyncState,
};

pub(crate) struct Service {
    pub(crate) replica: Arc<Replica>,
    pub(crate) ledgers: Arc<Ledgers>,
    pub(crate) verifier: Arc<Verifier>,
    pub(crate) parser: BlockingLimit,
    /// The engine, under the same deadline, recovery and limit as on the gateway's own path.
    pub(crate) admit: Admit,
}

impl Service {
    pub(crate) fn into_responder(self, max_message_bytes: usize) -> impl Responder {
        let server = WorkerServer::new(self).max_decoding_message_size(max_message_bytes);
        let server = Trace::new(server, "worker");
        ServiceExt::<http::Request<hyper::body::Incoming>>::map_response(
            server,
            |response: http::Response<tonic::body::Body>| {
                response.map(|body| body.map_err(io::Error::other).boxed_unsync())
            },
        )
    }

    async fn write_ledger(
        &self,
        claim: &Claim,
        withdraw: bool,
        deadline: Instant,
    ) -> Result<Response<ReserveResponse>, Status> {
        let written =
            tokio::time::timeout_at(deadline, self.ledgers.write(claim, withdraw, deadline))
                .await
                .map_err(|_| Status::deadline_exceeded("the deadline passed"))?;
        written.map(Response::new).map_err(|error| Status::aborted(error.to_string()))
    }

    fn engine(&self) -> Result<Arc<Engine>, Status> {
        if self.replica.policy_store.sync_state() == SyncState::Behind {
            return Err(Status::failed_precondition("this worker is cut off from the API server"));
        }
        self.replica
            .policy_store
            .engine()
            .ok_or_else(|| Status::failed_precondition("the policies are not loaded yet"))
    }
}

#[tonic::async_trait]
impl Worker for Service {
    async fn ping(&self, _: Request<PingRequest>) -> Result<Response<PingResponse>, Status> {
        Ok(Response::new(PingResponse { contact: self.replica.contact() }))
    }

    async fn judge(
        &self,
        request: Request<JudgeRequest>,
    ) -> Result<Response<JudgeResponse>, Status> {
        let deadline = deadline_of(&request);
        let request = request.into_inner();
        let engine = self.engine()?;
        let review = self
            .parser
            .parse(request.review.clone(), Review::parse)
            .await
            .map_err(|rejection| Status::invalid_argument(rejection.to_string()))?;
        let admission = Admission::from_wire(engine, &request, review, deadline).map_err(lacks)?;
        let admission = Arc::new(admission);
        let decision = match self.admit.clone().oneshot(admission.clone()).await {
            // Shed before any of it was begun, so another worker may have it.
            Err(TransientError::Overloaded) => {
                return Err(Status::resource_exhausted("this worker is full"));
            }
            Err(error) => admission.fail(&error).await,
            Ok(decision) => decision,
        };
        Ok(Response::new(decision.into_wire(&admission)))
    }

    async fn inspect(
        &self,
        request: Request<InspectRequest>,
    ) -> Result<Response<InspectResponse>, Status> {
        let deadline = deadline_of(&request);
        let InspectRequest { policy, image, stored_trust } = request.into_inner();
        let engine = self.engine()?;
        let evaluator = Images::of(find(&engine, &policy.unwrap_or_default())?)
            .ok_or_else(|| Status::invalid_argument("the policy is not for images"))?;
        let image = Reference::parse(&image)
            .ok_or_else(|| Status::invalid_argument("not an image's name"))?;
        let query = (evaluator.rules.query(engine.host().objects(), image))
            .ok_or_else(|| Status::invalid_argument("the policy is not for this image"))?;
        if self.verifier.stored_trust(&query) != stored_trust {
            return Err(Status::failed_precondition("it has other keys or trusted roots"));
        }
        Ok(Response::new(images::inspect(&self.verifier, query, deadline).await))
    }

    async fn reserve(
        &self,
        request: Request<ReserveRequest>,
    ) -> Result<Response<ReserveResponse>, Status> {
        let deadline = deadline_of(&request);
        let ReserveRequest { policy, policy_hash, reservation, withdraw } = request.into_inner();
        let policy = PolicyVersion { name: policy, fingerprint: String::new() };
        let claim = read_claim(policy, Terms::Pool(policy_hash), &reservation)?;
        self.write_ledger(&claim, withdraw, deadline).await
    }

    async fn claim(
        &self,
        request: Request<ClaimRequest>,
    ) -> Result<Response<ReserveResponse>, Status> {
        let deadline = deadline_of(&request);
        let ClaimRequest { policy, group, reservation, withdraw } = request.into_inner();
        let policy = policy.unwrap_or_default();
        let engine = self.engine()?;
        let terms = find(&engine, &policy)?.terms(&group, engine.host().objects());
        let terms = terms.map_err(|error| Status::failed_precondition(error.to_string()))?;
        self.write_ledger(&read_claim(policy, terms, &reservation)?, withdraw, deadline).await
    }
}

fn find<'a>(engine: &'a Engine, version: &PolicyVersion) -> Result<&'a Policy, Status> {
    let position = engine.set().position_of(version);
    let position = position.ok_or_else(|| lacks(UnknownPolicy(version.name.clone())))?;
    Ok(&engine.set().policies()[position])
}

fn read_claim(policy: PolicyVersion, terms: Terms, reservation: &[u8]) -> Result<Claim, Status> {
    let reservation = serde_json::from_slice(reservation);
    let reservation = reservation.map_err(|_| Status::aborted("a reservation made no sense"))?;
    Ok(Claim { policy, terms, reservation })
}

fn lacks(policy: UnknownPolicy) -> Status {
    Status::failed_precondition(policy.to_string())
}

/// The deadline in a call's `grpc-timeout`, which tonic writes but has no public way to read.
fn deadline_of<T>(request: &Request<T>) -> Instant {
    let header = request.metadata().get("grpc-timeout").and_then(|value| value.to_str().ok());
    let timeout = header.and_then(|text| {
        let (amount, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
        let (_, nanos) = [("n", 1), ("u", 1_000), ("m", 1_000_000), ("S", 1_000_000_000)]
            .into_iter()
            .find(|(known, _)| *known == unit)?;
        Some(Duration::from_nanos(amount.parse::<u64>().ok()?.checked_mul(nanos)?))
    });
    Instant::now() + timeout.unwrap_or(MAX_TIMEOUT).min(MAX_TIMEOUT)
}
