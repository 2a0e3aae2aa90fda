//! An operation that the gateway answers itself, at once.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use skep_idl::encode;
use skep_idl::link::Report;
use skep_idl::tcli::*;

use super::{Placement, Site};
use crate::command::Inspection;
use crate::error::Result;
use crate::inspect::Listing;
use crate::operation::Operation;

struct InGateway {
    listing: Option<Listing>,
    protocol: TProtocolVersion,
    next_row: Mutex<usize>,
}

pub async fn place(operation: &Operation, inspection: &Inspection) -> Result<(Placement, Report)> {
    let listing = operation.gateway.inspect(&operation.session.terms.owner.user, inspection).await?;
    let site = InGateway { listing, protocol: operation.session.terms.protocol, next_row: Mutex::new(0) };
    let report = site.report();
    Ok((Placement { site: Arc::new(site), lease: None }, report))
}

impl InGateway {
    fn report(&self) -> Report {
        let schema = self.listing.as_ref().map(|listing| {
            let columns = listing.columns.iter().zip(1..).map(|((name, data_type), position)| {
                let entry = TTypeEntry::PrimitiveEntry(TPrimitiveTypeEntry::new(*data_type, None));
                TColumnDesc::new(name.to_string(), TTypeDesc::new(vec![entry]), position, None)
            });
            TTableSchema::new(columns.collect())
        });
        let result_rows = self.listing.as_ref().map(|listing| listing.rows.len() as i64);
        Report { schema, result_rows, ..Report::bare(TOperationState::FINISHED_STATE, self.listing.is_some()) }
    }
}

#[async_trait]
impl Site for InGateway {
    async fn poll(&self) -> Result<Report> {
        Ok(self.report())
    }

    async fn cancel(&self) -> Result<Report> {
        Ok(self.report())
    }

    async fn fetch(&self, request: TFetchResultsReq) -> Result<(Bytes, Report)> {
        let (columns, rows) = self.listing.as_ref().map_or((&[][..], &[][..]), |all| (&all.columns, &all.rows));
        let mut next_row = self.next_row.lock();
        let first = if request.orientation == TFetchOrientation::FETCH_FIRST { 0 } else { *next_row };
        *next_row = usize::try_from(request.max_rows)
            .ok()
            .filter(|count| *count > 0)
            .map_or(rows.len(), |count| rows.len().min(first + count));
        let types: Vec<_> = columns.iter().map(|(_, data_type)| *data_type).collect();
        let page = TRowSet::from_cells(&types, &rows[first..*next_row], first, self.protocol);
        let has_more = *next_row < rows.len();
        Ok((
            encode(&TFetchResultsResp::new(TStatus::success(), has_more, page)),
            Report { all_fetched: !has_more, ..self.report() },
        ))
    }

    async fn close(&self) {}
}
