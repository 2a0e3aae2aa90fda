// The answers of the API, as far as the pages read them. /api/v1/openapi.json defines them. No browser loads this file.

/**
 * @typedef {object} Query
 * @property {string} id
 * @property {string} session
 * @property {string} user
 * @property {string} database
 * @property {number | null} engine_id
 * @property {string | null} resource_group
 * @property {string} state
 * @property {number | null} queue_place
 * @property {string} statement
 * @property {string} created
 * @property {string | null} ended
 * @property {number} duration_ms
 * @property {number | null} cpu_ms
 * @property {number | null} progress
 * @property {number | null} rows_read
 * @property {number | null} bytes_read
 * @property {number | null} rows
 * @property {number | null} modified_rows
 * @property {number | null} memory_bytes
 * @property {number | null} peak_memory_bytes
 * @property {number | null} spilled_bytes
 * @property {{message: string, sql_state: string | null} | null} error
 */

/** @typedef {{queries: Query[], next: string | null}} QueryPage */
/** @typedef {Query & {log: string[], plan: Operator | null}} QueryDetail */
/** @typedef {{name: string, detail: string, rows: number | null, time_ms: number | null, children: Operator[]}} Operator */

/**
 * @typedef {object} Overview
 * @property {{address: string, started: string, draining: boolean}} gateway
 * @property {number} sessions
 * @property {number} engines
 * @property {number} memory_limit_bytes
 * @property {number} interval_ms
 * @property {Sample[]} samples
 */

/**
 * @typedef {object} Sample
 * @property {string} time
 * @property {number} finished
 * @property {number} failed
 * @property {number | null} latency_p50_ms
 * @property {number | null} latency_p95_ms
 * @property {number} running
 * @property {number} queued
 * @property {number} query_memory_bytes
 * @property {number | null} resident_bytes
 */

/**
 * @typedef {object} ResourceGroup
 * @property {number} id
 * @property {string} name
 * @property {number} running
 * @property {number} queued
 * @property {number} suspended
 * @property {number} parked
 * @property {number} cpu_percent
 * @property {number} memory_bytes
 * @property {number} memory_limit_bytes
 */

/**
 * @typedef {object} Gateways
 * @property {boolean} zookeeper
 * @property {{address: string, is_this: boolean, version: string | null, registered: string}[]} gateways
 */

/**
 * @typedef {object} Session
 * @property {string} id
 * @property {string} user
 * @property {string} database
 * @property {string | null} engine
 * @property {number} operations
 * @property {number} age_seconds
 * @property {number} idle_seconds
 */

/**
 * @typedef {object} Engine
 * @property {number} id
 * @property {string} engine
 * @property {string | null} owner
 * @property {string | null} queue
 * @property {number | null} memory_bytes
 * @property {string} state
 * @property {number | null} pid
 * @property {number} statements
 * @property {number} age_seconds
 * @property {number} idle_seconds
 */

/**
 * @typedef {object} Job
 * @property {number} id
 * @property {"load" | "sync" | "refresh"} kind
 * @property {string} label
 * @property {string} user
 * @property {string} database
 * @property {string | null} target
 * @property {string} state
 * @property {number | null} progress
 * @property {number} attempts
 * @property {{loaded: number, rejected: number, values_made_null: number} | null} rows
 * @property {string[]} warnings
 * @property {string} created
 * @property {string | null} started
 * @property {string | null} ended
 * @property {{type: string, message: string} | null} error
 */

/** @typedef {Job & {rejected_rows: {place: string, reason: string, text: string | null}[]}} JobDetail */

export {};
