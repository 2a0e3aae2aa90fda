// What a gateway and its own workers add to TCLIService. Clients never see it. Run idl/generate after a change.
//
// The additions travel in field 9001 of a message's outermost struct, beside the request or reply, which therefore
// passes through the gateway byte for byte: a Context goes in with each call that starts an operation, and a Report
// comes back with each reply. Both ends are the same binary, so this file carries no compatibility promise.

include "TCLIService.thrift"

struct JobSettings {
  1: required i32 maxWaiting
  2: required i32 maxRunning
  3: required i32 maxPerResource
  4: required i32 maxPerDatabase
  5: required i64 keepMillis
  6: required i32 keepCount
}

// What the settings say of rights.
struct Policy {
  1: required bool isEnforced
  2: required list<string> admins
  3: required map<string, list<string>> groups
}

struct SpillSettings {
  // Empty for the process's scratch folder.
  1: required list<string> folders
  // For one process.
  2: required i64 maxSize
  3: required bool encrypts
}

struct ClusterSettings {
  // HOST:PORT. Absent where there is no cluster.
  1: optional string scheduler
  // With skep.execution=auto, a statement that reads at least this many bytes runs on the cluster.
  2: required i64 minInputSize
}

struct QueueSettings {
  // Where the gateway serves its queue. Absent for a job worker with no gateway, which keeps a queue of its own.
  1: optional string socketPath
  2: required i64 memoryLimit
  3: optional i32 concurrencyLimit
  4: required i64 timeoutMillis
  5: required i64 unreadTimeoutMillis
}

// The first frame on a worker's standard input. The worker answers with one line: "ready", or why it cannot start.
struct Setup {
  1: required string socketPath
  2: required string dataDir
  3: required list<string> allowedRoots
  4: optional i64 memoryLimit
  5: required i32 maxRunningStatements
  6: required i64 maxSpoolSize
  7: required string productVersion
  8: required bool createDemo
  9: required string logLevel
  // Absent for SQLite.
  10: optional string metastoreUrl
  // It can only lower the limit.
  11: optional i64 requestedMemory
  12: required map<string, string> s3
  13: required map<string, string> hdfs
  // The address of each attached Hive Metastore, by its catalog's name.
  14: required map<string, string> catalogs
  // Absent for the data folder.
  15: optional string warehouseLocation
  16: optional i64 cacheSize
  17: required i64 leaseMillis
  18: required i64 graceMillis
  19: required bool compacts
  20: required JobSettings jobs
  21: required Policy policy
  // Files that SQL may not touch although they lie under an allowed root: settings, keys and the audit log.
  22: required list<string> privateFiles
  23: required SpillSettings spill
  24: required ClusterSettings cluster
  25: required QueueSettings queue
  26: required string logFormat
  // What the caches hold may go once it has not been used for this long.
  27: required i64 cacheMillis
}

// All that a session remembers. It lives in the gateway, so any worker can run the session's next statement.
struct SessionState {
  1: required string database
  // Variables are settings whose key starts with "hivevar:".
  2: required map<string, string> settings
  // The definition of each temporary view and table, in a form that only workers read.
  3: required map<string, string> temporaries
}

// Without a value, the entry is removed.
struct Entry { 1: required string key, 2: optional string value }

union SessionChange {
  1: string database
  2: Entry setting
  3: Entry temporary
}

// Kyuubi's format for a result's pages.
struct ArrowFormat {
  1: required bool timestampAsString
}

struct Context {
  1: required binary operationId
  2: required string user
  3: required TCLIService.TProtocolVersion protocol
  4: required SessionState session
  // The number of rows that the client is expected to ask for at a time.
  5: required i32 fetchSize
  6: optional i64 timeoutMillis
  // For the session's temporary tables, relative to the data folder. The gateway removes it when the session ends.
  7: required string temporaryFolder
  // The login that acts for the user.
  8: optional string proxy
  // The client's IP address.
  9: optional string address
  // Absent for Thrift's own rows and columns.
  10: optional ArrowFormat arrow
}

struct Progress {
  1: required i64 rowsRead
  2: required i64 bytesRead
  3: required i64 rowsExpected
}

// What a statement has used since it was let in.
struct Usage {
  1: required string resourceGroup
  2: required i64 cpuMicros
  3: required i64 peakMemory
  4: required i64 spilledBytes
}

// One operator. A plan lists each before its inputs, which are one level deeper.
struct PlanStep {
  1: required i32 depth
  2: required string name
  3: required string detail
  4: optional i64 rows
  5: optional i64 micros
}

// A small result, as two encoded TFetchResultsResp: all of its rows, and the empty page after them.
struct WholeResult {
  1: required i64 rowCount
  2: required binary page
  3: required binary endPage
}

struct Report {
  1: required TCLIService.TOperationState state
  2: required bool hasResultSet
  // True if the statement changes stored data. Such a statement waits for a status call before it starts, so the
  // gateway always knows whether running it again is safe.
  3: required bool writes
  // False while the operation still works. FINISHED comes earlier than that for a result that streams.
  4: required bool ended
  // The lines since the last report.
  5: required list<string> log
  // In every report once the operation has finished.
  6: required list<SessionChange> changes
  // With the state FINISHED, this is a failure after the first page.
  7: optional TCLIService.TStatus failure
  8: optional Progress progress
  9: optional TCLIService.TTableSchema schema
  10: optional WholeResult wholeResult
  11: optional i64 modifiedRows
  // True once the client has been given the empty page after the last row.
  12: required bool allFetched
  // The rows of the result so far.
  13: optional i64 resultRows
  14: optional Usage usage
  // Now and then while the statement runs, and once when it has ended.
  15: optional list<PlanStep> plan
}
