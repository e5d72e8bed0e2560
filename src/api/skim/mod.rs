//! Reads whose answers are checked as they stream in, and dropped. Memory does not grow with an answer's size.

mod json;
mod protobuf;

use http::{Response, header};
use http_body_util::BodyExt;

use super::{
    answer,
    authorize::Pass,
    call::{Call, PROTOBUF},
    client::{Api, Exchange},
    failure::Failure,
    line::Body,
    request_log::RequestLog,
};

/// What is kept of an answer.
#[derive(Default)]
pub(crate) struct Skimmed {
    pub bytes: u64,
    /// The token that asks for a list's next page. The last page has none.
    pub next_page: String,
    pub is_protobuf: bool,
}

/// What an answer says about itself.
#[derive(Debug, Default, PartialEq)]
struct Outline {
    kind: String,
    next_page: String,
}

/// Takes an answer piece by piece. An error says what is wrong with it.
trait Skimmer: Send {
    fn take(&mut self, piece: &[u8]) -> Result<(), &'static str>;
    fn finish(&self) -> Result<Outline, &'static str>;
}

impl Api {
    /// Makes one attempt at a get or at one page of a list, and tells `observe` of each exchange.
    pub async fn skim(&self, call: &Call, observe: impl Fn(Exchange)) -> Result<Skimmed, Failure> {
        self.measured(call, |pass| self.skim_once(call, pass), observe).await
    }

    async fn skim_once(&self, call: &Call, pass: Pass) -> Result<Skimmed, Failure> {
        let mut log = RequestLog::start(call);

        let exchange = async {
            let (head, body) = self.open(call, pass).await?.into_parts();
            let content_type = head.headers.get(header::CONTENT_TYPE);
            let is_protobuf = content_type.is_some_and(|given| given.as_bytes().starts_with(PROTOBUF.as_bytes()));

            let skimmed = self.skim_body(call, body, is_protobuf).await?;
            Ok(Response::from_parts(head, skimmed))
        };
        let outcome = self.in_time(call, exchange).await;

        log.finish(&outcome);
        outcome.map(Response::into_body)
    }

    async fn skim_body(&self, call: &Call, mut body: Body, is_protobuf: bool) -> Result<Skimmed, Failure> {
        let is_get = call.name_in_answer().is_some();
        if is_get && !is_protobuf {
            let object = self.collect(call, body).await?;
            answer::check(call, &object)?;
            return Ok(Skimmed { bytes: object.len() as u64, ..Skimmed::default() });
        }

        let mut skimmer: Box<dyn Skimmer> =
            if is_protobuf { Box::new(protobuf::Envelope::default()) } else { Box::new(json::Shell::default()) };
        let unreadable = |problem| Failure::unreadable(call, problem);

        let mut bytes = 0;
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| Failure::transport(call, self.address(), error))?;
            let Some(piece) = frame.data_ref() else { continue };
            bytes += piece.len() as u64;
            skimmer.take(piece).map_err(unreadable)?;
        }

        let Outline { kind, next_page } = skimmer.finish().map_err(unreadable)?;
        if kind == "Status" || (!is_get && !kind.ends_with("List")) {
            return Err(unreadable("the answer is of another kind than was asked for"));
        }
        Ok(Skimmed { bytes, next_page, is_protobuf })
    }
}
