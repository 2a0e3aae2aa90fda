//! The scheduler's port. Of Arrow Flight, it has only actions.

use std::net::IpAddr;
use std::sync::Arc;

use arrow_flight::flight_service_server::FlightService;
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightInfo, HandshakeRequest, HandshakeResponse,
    PollInfo, PutResult, SchemaResult, Ticket,
};
use futures::stream::{self, BoxStream, StreamExt};
use serde::Serialize;
use tonic::{Request, Response, Status, Streaming};

use super::{Scheduler, following};
use crate::protocol::{BUILD, Call, decode, encode};

type Answer<T> = Result<Response<T>, Status>;
type Many<T> = BoxStream<'static, Result<T, Status>>;

pub struct Service(pub Arc<Scheduler>);

fn answer(message: impl Serialize) -> Result<arrow_flight::Result, Status> {
    encode(&message).map(arrow_flight::Result::new)
}

fn absent<T>() -> Answer<T> {
    Err(Status::unimplemented("this is a Skep scheduler"))
}

#[async_trait::async_trait]
impl FlightService for Service {
    type DoActionStream = Many<arrow_flight::Result>;
    type DoExchangeStream = Many<FlightData>;
    type DoGetStream = Many<FlightData>;
    type DoPutStream = Many<PutResult>;
    type HandshakeStream = Many<HandshakeResponse>;
    type ListActionsStream = Many<ActionType>;
    type ListFlightsStream = Many<FlightInfo>;

    async fn do_action(&self, request: Request<Action>) -> Answer<Self::DoActionStream> {
        let caller = request.remote_addr().map(|address| match address.ip().to_canonical() {
            IpAddr::V4(ip) => ip.to_string(),
            IpAddr::V6(ip) => format!("[{ip}]"),
        });
        let Action { r#type: build, body } = request.into_inner();
        if build != *BUILD {
            let text = format!("it is Skep {} and this is {build}; run the same binary everywhere", *BUILD);
            return Err(Status::failed_precondition(text));
        }
        Ok(Response::new(match decode(&body)? {
            Call::Slots => stream::iter([answer(self.0.slots().await)]).boxed(),
            Call::Beat(beat) => {
                let host = beat.host.clone().or(caller).unwrap_or_default();
                stream::iter([answer(self.0.beat(beat, host).await?)]).boxed()
            }
            Call::Run(submission) => {
                let mut events = following::start(Arc::clone(&self.0), submission)?;
                stream::poll_fn(move |context| events.poll_recv(context)).map(answer).boxed()
            }
        }))
    }

    async fn do_exchange(&self, _: Request<Streaming<FlightData>>) -> Answer<Self::DoExchangeStream> {
        absent()
    }

    async fn do_get(&self, _: Request<Ticket>) -> Answer<Self::DoGetStream> {
        absent()
    }

    async fn do_put(&self, _: Request<Streaming<FlightData>>) -> Answer<Self::DoPutStream> {
        absent()
    }

    async fn get_flight_info(&self, _: Request<FlightDescriptor>) -> Answer<FlightInfo> {
        absent()
    }

    async fn get_schema(&self, _: Request<FlightDescriptor>) -> Answer<SchemaResult> {
        absent()
    }

    async fn handshake(&self, _: Request<Streaming<HandshakeRequest>>) -> Answer<Self::HandshakeStream> {
        absent()
    }

    async fn list_actions(&self, _: Request<Empty>) -> Answer<Self::ListActionsStream> {
        absent()
    }

    async fn list_flights(&self, _: Request<Criteria>) -> Answer<Self::ListFlightsStream> {
        absent()
    }

    async fn poll_flight_info(&self, _: Request<FlightDescriptor>) -> Answer<PollInfo> {
        absent()
    }
}
