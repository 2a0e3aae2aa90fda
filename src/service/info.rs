//! GetInfo. Connection pools call it to test a connection, so it takes no worker.

use bytes::Bytes;
use skep_idl::encode;
use skep_idl::tcli::{TGetInfoReq, TGetInfoResp, TGetInfoType, TGetInfoValue, TStatus};

use crate::error::{Error, Result};
use crate::gateway::Gateway;
use crate::session::Caller;

const MAX_NAME_LENGTH: i64 = 128;

/// The words of Skep's SQL that ODBC does not reserve. beeline completes them.
const KEYWORDS: &str = "ANTI,ARRAY,BIGINT,BINARY,BOOLEAN,COMMENT,CUBE,DATABASE,DATABASES,DBPROPERTIES,DIV,ENGINES,\
    EXPLAIN,EXTENDED,FORMATTED,FUNCTIONS,IF,KILL,LIMIT,LOCATION,MAP,MSCK,OVER,PARQUET,PARTITION,PARTITIONED,PARTITIONS,\
    PROCESSLIST,REPAIR,REPLACE,RESET,ROLLUP,SCHEMAS,SEMI,SESSIONS,SHOW,STORED,STRING,STRUCT,\
    TABLES,TBLPROPERTIES,TINYINT,USE,VIEWS,WINDOW";

impl Gateway {
    pub(super) async fn get_info(&self, caller: &Caller, request: TGetInfoReq) -> Result<Bytes> {
        self.session(caller, request.session_handle.as_ref(), &[]).await?;
        let value = match request.info_type {
            TGetInfoType::CLI_SERVER_NAME => TGetInfoValue::StringValue("Skep".into()),
            TGetInfoType::CLI_DBMS_NAME => TGetInfoValue::StringValue(self.config.product_name.clone()),
            TGetInfoType::CLI_DBMS_VER => TGetInfoValue::StringValue(self.config.product_version()),
            TGetInfoType::CLI_ODBC_KEYWORDS => TGetInfoValue::StringValue(KEYWORDS.into()),
            TGetInfoType::CLI_MAX_COLUMN_NAME_LEN
            | TGetInfoType::CLI_MAX_SCHEMA_NAME_LEN
            | TGetInfoType::CLI_MAX_TABLE_NAME_LEN => TGetInfoValue::LenValue(MAX_NAME_LENGTH),
            TGetInfoType(other) => return Err(Error::Unsupported(format!("The GetInfo type {other}"))),
        };
        Ok(encode(&TGetInfoResp::new(TStatus::success(), value)))
    }
}
