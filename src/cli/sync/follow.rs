//! Talks to whichever gateway answers. A sync is in the metastore, so any of them knows it, before or after a restart.

use std::io::Write;
use std::time::{Duration, Instant};

use reqwest::{Client, Method, StatusCode};
use skep_metastore::jobs::JobId;
use skep_metastore::syncs::{Request, new_label};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::Failure;
use super::display::Display;
use crate::cli::access::{variable, with_advice};
use crate::discovery;
use crate::rest::{Refusal, SYNCS, Status};
use crate::target::Target;

const WAIT_SECONDS: u64 = 30;
/// Beyond the wait that was asked for, and the minute for which the metastore may be locked.
const REPLY_TIMEOUT: Duration = Duration::from_secs(WAIT_SECONDS + 70);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(2);

pub async fn run(target: Target, user: String, patience: Duration, request: Request) -> Result<(), Failure> {
    let cannot_start = |error: &dyn std::error::Error| Failure::Refused(error.to_string());
    let mut signals = Signals::new().map_err(|error| cannot_start(&error))?;
    let http = Client::builder().no_proxy().connect_timeout(CONNECT_TIMEOUT).timeout(REPLY_TIMEOUT);
    let http = if let Some(tls) = target.tls.as_deref() { http.use_preconfigured_tls(tls.clone()) } else { http };
    let http = http.build().map_err(|error| cannot_start(&error))?;
    let token = variable("SKEP_TOKEN").filter(|_| target.password.is_none());
    if token.as_ref().is_some_and(|token| !token.trim().bytes().all(|byte| byte.is_ascii_graphic())) {
        return Err(Failure::Refused("the variable SKEP_TOKEN must hold a token and nothing else".into()));
    }
    let mut gateways = Gateways { http, target, user, token, patience, address: None, may_have_arrived: false };

    let (mut status, mut is_interrupted) = gateways.submit(request, &mut signals).await?;
    let (id, mut display) = (status.id, Display::new(&status));
    while status.ended.is_none() {
        display.show(&status);
        let path = format!("/{id}?wait={WAIT_SECONDS}&version={}", status.version);
        let change =
            if is_interrupted { None } else { signals.unless_one_comes(gateways.ask(Method::GET, &path, None)).await };
        status = match change {
            Some(answer) => answer.map_err(|fault| unknown(id, fault))?,
            None => {
                is_interrupted = true;
                display.say(&format!("Cancelling sync {id}"));
                let answer = signals.unless_one_comes(gateways.cancel(id)).await;
                answer.unwrap_or(Err(Fault::Silent("interrupted again".into()))).map_err(|fault| unknown(id, fault))?
            }
        };
    }
    drop(display);
    report(&status, is_interrupted)
}

fn report(
    Status { id, source, target, rows, warnings, error, .. }: &Status,
    is_interrupted: bool,
) -> Result<(), Failure> {
    if let Some(error) = error {
        let text = format!("sync {id} was cancelled ({}): {}", error.cause, error.message);
        return Err(if is_interrupted { Failure::Interrupted(text) } else { Failure::Ended(text) });
    }
    warnings.iter().for_each(|warning| eprintln!("{warning}"));
    if rows.rejected > 0 || rows.values_made_null > 0 {
        eprintln!(
            "Warning: {} rows were rejected, and {} values became NULL. For the reasons: SELECT tracking_log FROM \
             information_schema.load_tracking_logs WHERE job_id = {id}",
            rows.rejected, rows.values_made_null
        );
    }
    // The sync has finished, whether or not anyone reads this.
    let _ = writeln!(std::io::stdout(), "Sync {id} finished: {} rows from {source} into {target}", rows.loaded);
    Ok(())
}

fn unknown(id: JobId, fault: Fault) -> Failure {
    Failure::Unknown(format!("cannot tell how sync {id} ends: {fault}. GET {SYNCS}/{id} will"))
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("{}", .0.error)]
    Refused(Refusal),
    #[error("{0}")]
    Silent(String),
}

struct Gateways {
    http: Client,
    target: Target,
    user: String,
    token: Option<String>,
    patience: Duration,
    /// The one that answered last.
    address: Option<String>,
    /// Whether a request has gone out with no answer yet, or none for good.
    may_have_arrived: bool,
}

impl Gateways {
    /// It always has a label, by which a second try finds the job of a first whose answer was lost. Says too
    /// whether a signal has come meanwhile.
    async fn submit(&mut self, mut request: Request, signals: &mut Signals) -> Result<(Status, bool), Failure> {
        let label = request.label.get_or_insert_with(new_label).clone();
        let body = serde_json::to_string(&request).map_err(|error| Failure::Refused(error.to_string()))?;
        let mut answer = signals.unless_one_comes(self.ask(Method::POST, "", Some(body.clone()))).await;
        let is_interrupted = answer.is_none();
        if is_interrupted && self.may_have_arrived {
            // Only to learn what to cancel.
            answer = signals.unless_one_comes(self.ask(Method::POST, "", Some(body))).await;
        }
        let status = match (answer, self.may_have_arrived) {
            (Some(Ok(status)), _) => Ok(status),
            (Some(Err(Fault::Refused(Refusal { id: Some(id), .. }))), true) => {
                self.ask(Method::GET, &format!("/{id}"), None).await.map_err(|fault| unknown(id, fault))
            }
            (Some(Err(fault @ Fault::Refused(_))), false) => Err(Failure::Refused(fault.to_string())),
            (Some(Err(fault)), false) => Err(Failure::Unknown(fault.to_string())),
            (None, false) => Err(Failure::Interrupted("interrupted before the sync was submitted".into())),
            (answer, true) => Err(Failure::Unknown(format!(
                "{}. The sync may have been submitted, with the label {label}",
                answer.and_then(Result::err).map_or("interrupted".into(), |fault| fault.to_string())
            ))),
        };
        Ok((status?, is_interrupted))
    }

    /// It may have finished first.
    async fn cancel(&mut self, id: JobId) -> Result<Status, Fault> {
        let path = format!("/{id}");
        match self.ask(Method::DELETE, &path, None).await {
            Err(Fault::Refused(Refusal { status: StatusCode::CONFLICT, .. })) => {
                self.ask(Method::GET, &path, None).await
            }
            answer => answer,
        }
    }

    async fn ask(&mut self, method: Method, path: &str, body: Option<String>) -> Result<Status, Fault> {
        let (mut failing_since, mut delay) = (None, FIRST_DELAY);
        loop {
            let fault = match self.ask_once(method.clone(), path, body.clone()).await {
                Err(Fault::Refused(refusal)) if !refusal.is_passing() => return Err(Fault::Refused(refusal)),
                Err(fault) => fault,
                status => return status,
            };
            self.address = None;
            if failing_since.is_none() && !self.patience.is_zero() {
                eprintln!("Trying again for up to {}: {fault}", humantime::format_duration(self.patience));
            }
            if failing_since.get_or_insert_with(Instant::now).elapsed() >= self.patience {
                return Err(fault);
            }
            tokio::time::sleep(delay).await;
            delay = LONGEST_DELAY.min(2 * delay);
        }
    }

    async fn ask_once(&mut self, method: Method, path: &str, body: Option<String>) -> Result<Status, Fault> {
        let address = self.choose().await?;
        let scheme = if self.target.tls.is_some() { "https" } else { "http" };
        let request = self.http.request(method, format!("{scheme}://{address}{SYNCS}{path}"));
        let request = self.target.proxy_users().fold(request, |request, user| request.query(&[("doAs", user)]));
        let request = match &self.token {
            Some(token) => request.bearer_auth(token.trim()),
            None => request.basic_auth(&self.user, self.target.password.as_ref().map(|password| &password.0)),
        };
        let request = request.body(body.unwrap_or_default());
        let exchange = async {
            let response = request.send().await?;
            Ok::<_, reqwest::Error>((response.status(), response.bytes().await?))
        };
        let before = std::mem::replace(&mut self.may_have_arrived, true);
        let answer = exchange.await;
        self.may_have_arrived = before || answer.as_ref().is_err_and(|error| !error.is_connect());
        let (status, body) = answer.map_err(|error| fault_of(&error, &address))?;
        if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            // A gateway that requires TLS says so in plain text.
            let plain = || format!("{:.500}", String::from_utf8_lossy(&body).trim());
            let text = serde_json::from_slice(&body).map_or_else(|_| plain(), |refusal: Refusal| refusal.error);
            let needs_password = status == StatusCode::UNAUTHORIZED && self.token.is_none();
            let error = if needs_password { with_advice(text, &self.target) } else { text };
            return Err(Fault::Refused(Refusal::new(status, error)));
        }
        let unreadable = |_| Fault::Silent(format!("{address} answered {status}, and not as Skep does"));
        if status.is_success() {
            return serde_json::from_slice(&body).map_err(unreadable);
        }
        Err(Fault::Refused(Refusal { status, ..serde_json::from_slice(&body).map_err(unreadable)? }))
    }

    async fn choose(&mut self) -> Result<String, Fault> {
        let Target { hosts, namespace: Some(namespace), .. } = &self.target else {
            return Ok(self.target.hosts.clone());
        };
        if self.address.is_none() {
            let unreadable = |cause| Fault::Silent(format!("cannot read /{namespace} from ZooKeeper: {cause}"));
            self.address = discovery::servers(hosts, namespace).await.map_err(unreadable)?.pop();
        }
        self.address.clone().ok_or_else(|| Fault::Silent(format!("no gateway is registered under /{namespace}")))
    }
}

fn fault_of(error: &reqwest::Error, address: &str) -> Fault {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| {
        // An I/O error's own `source` skips the error that it wraps.
        let wrapped = error.downcast_ref().and_then(std::io::Error::get_ref);
        wrapped.map(|inner| inner as _).or(error.source())
    });
    let cause = causes.last().unwrap_or(error);
    if let Some(rustls::Error::InvalidCertificate(_)) = cause.downcast_ref() {
        // To try again would not help.
        let error = format!("cannot trust {address}: {cause}");
        return Fault::Refused(Refusal::new(StatusCode::FORBIDDEN, error));
    }
    Fault::Silent(format!("no answer from {address}: {cause}"))
}

/// Ctrl-C, and what a scheduler sends to stop a task.
struct Signals([Signal; 2]);

impl Signals {
    fn new() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn unless_one_comes<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            outcome = work => Some(outcome),
            _ = interrupt.recv() => None,
            _ = terminate.recv() => None,
        }
    }
}
