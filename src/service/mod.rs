//! TCLIService: turns each call into its reply, whichever transport brought it.

mod info;
mod operations;
mod sessions;

use std::sync::Arc;

use bytes::Bytes;
use skep_idl::tcli::*;
use skep_idl::{DRAIN_METHOD, Message, Method, decode, encode};
use thrift::ApplicationErrorKind;
use thrift::protocol::TMessageType;

pub use self::sessions::settings;
use crate::error::{Error, Result};
use crate::gateway::Gateway;
use crate::operation::Request;
use crate::session::Caller;

impl Gateway {
    /// Fails only for a message that cannot be decoded. Every other failure is a status in the reply.
    pub async fn answer(self: &Arc<Self>, caller: &Caller, message: Bytes) -> skep_idl::Result<Message> {
        let call = Message::parse(message)?;
        if call.kind != TMessageType::Call {
            return Err(skep_idl::Error::Malformed("it is not a call".into()));
        }
        if call.name == DRAIN_METHOD {
            let status = self.drain_for(caller).await.map_or_else(TStatus::from, |()| TStatus::success());
            return Ok(call.reply(only(status), None));
        }
        // impyla and PyHive probe for methods on every statement, and carry on only after this exception.
        let Some(method) = Method::from_name(&call.name) else {
            return Ok(
                call.exception(ApplicationErrorKind::UnknownMethod, format!("Invalid method name: '{}'", call.name))
            );
        };
        let request = &call.payload;
        let browse = |session| self.browse(caller, session, Request::metadata(method, request.clone()));
        let reply = match method {
            Method::OpenSession => self.open(caller, decode(request)?).await,
            Method::CloseSession => self.close(caller, decode(request)?).await,
            Method::SetClientInfo => self.set_client_info(caller, decode(request)?).await,
            Method::GetInfo => self.get_info(caller, decode(request)?).await,

            Method::ExecuteStatement => self.execute(caller, decode(request)?, request).await,
            Method::GetTypeInfo => browse(decode::<TGetTypeInfoReq>(request)?.session_handle).await,
            Method::GetCatalogs => browse(decode::<TGetCatalogsReq>(request)?.session_handle).await,
            Method::GetSchemas => browse(decode::<TGetSchemasReq>(request)?.session_handle).await,
            Method::GetTables => browse(decode::<TGetTablesReq>(request)?.session_handle).await,
            Method::GetTableTypes => browse(decode::<TGetTableTypesReq>(request)?.session_handle).await,
            Method::GetColumns => browse(decode::<TGetColumnsReq>(request)?.session_handle).await,
            Method::GetFunctions => browse(decode::<TGetFunctionsReq>(request)?.session_handle).await,
            Method::GetPrimaryKeys => browse(decode::<TGetPrimaryKeysReq>(request)?.session_handle).await,
            Method::GetCrossReference => browse(decode::<TGetCrossReferenceReq>(request)?.session_handle).await,

            Method::GetOperationStatus => self.get_status(caller, decode(request)?).await,
            Method::GetResultSetMetadata => self.get_schema(caller, decode(request)?).await,
            Method::FetchResults => self.fetch(caller, decode(request)?).await,
            Method::CancelOperation => self.cancel(caller, decode(request)?).await,
            Method::CloseOperation => Ok(self.finish_with(caller, decode(request)?)),
            Method::GetQueryId => Ok(self.get_query_id(caller, decode(request)?)),

            Method::GetDelegationToken
            | Method::CancelDelegationToken
            | Method::RenewDelegationToken
            | Method::UploadData
            | Method::DownloadData => Err(Error::Unsupported(call.name.clone())),
        };
        Ok(call.reply(reply.unwrap_or_else(|error| refusal(method, error.into())), None))
    }
}

/// A reply's required fields stay required on an error, or Java fails while decoding and hides the message.
fn refusal(method: Method, status: TStatus) -> Bytes {
    match method {
        Method::OpenSession => {
            encode(&TOpenSessionResp::new(status, TProtocolVersion::HIVE_CLI_SERVICE_PROTOCOL_V6, None, None))
        }
        Method::GetInfo => encode(&TGetInfoResp::new(status, TGetInfoValue::LenValue(0))),
        _ => only(status),
    }
}

/// Any reply that holds nothing but its status.
fn only(status: TStatus) -> Bytes {
    encode(&TCloseSessionResp::new(status))
}

fn done() -> Result<Bytes> {
    Ok(only(TStatus::success()))
}
