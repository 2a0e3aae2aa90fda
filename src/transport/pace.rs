//! Stays awake for a client whose calls come in quick succession.
//!
//! Waking a sleeping core takes longer than answering most calls. A JDBC statement is half a dozen of them, and
//! hive-jdbc 2.3 makes one for each row. So while a client keeps calling at once, its socket is polled for the next call.

use std::io::{self, Read};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use socket2::SockRef;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::tcp::OwnedReadHalf;
use tokio::sync::Semaphore;

/// Bytes that come within this time are quick. Polling lasts no longer.
const QUICK: Duration = Duration::from_micros(100);
/// So many quick calls pay for one poll that finds nothing.
const PRICE: u8 = 4;
const MAX_CREDIT: u8 = 4 * PRICE;
/// A thread that polls may be the only one awake, and then no other socket is watched. So it sleeps after this many.
const POLLS_IN_A_ROW: u8 = 48;

/// One connection polls at a time, and none on a single core, which its client may need.
pub fn turn() -> Arc<Semaphore> {
    Arc::new(Semaphore::new(std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1).into()))
}

/// The reading half of a client's socket.
pub struct Paced {
    socket: OwnedReadHalf,
    turn: Arc<Semaphore>,
    pace: Pace,
    waiting_since: Option<Instant>,
}

/// How quickly a client has called of late.
#[derive(Default)]
struct Pace {
    credit: u8,
    polls: u8,
}

impl Pace {
    /// Whether to poll for the next call.
    fn polls_next(&mut self) -> bool {
        let polls = self.credit >= PRICE && self.polls < POLLS_IN_A_ROW;
        self.polls = if polls { self.polls + 1 } else { 0 };
        polls
    }

    fn note(&mut self, wait: Duration) {
        self.credit = if wait < QUICK { MAX_CREDIT.min(self.credit + 1) } else { self.credit.saturating_sub(PRICE) };
    }
}

impl Paced {
    pub fn new(socket: OwnedReadHalf, turn: Arc<Semaphore>) -> Self {
        Self { socket, turn, pace: Pace::default(), waiting_since: None }
    }

    /// It goes around the runtime, which would learn of the bytes only by sleeping.
    fn read_before(&self, deadline: Instant, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Ok(_turn) = self.turn.try_acquire() else { return Poll::Pending };
        let socket = SockRef::from(self.socket.as_ref());
        while Instant::now() < deadline {
            match (&*socket).read(buffer.initialize_unfilled()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                read => return Poll::Ready(read.map(|length| buffer.advance(length))),
            }
        }
        Poll::Pending
    }
}

impl AsyncRead for Paced {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut read = Pin::new(&mut self.socket).poll_read(context, buffer);
        if read.is_pending() && self.waiting_since.is_none() {
            let now = *self.waiting_since.insert(Instant::now());
            if self.pace.polls_next() {
                read = self.read_before(now + QUICK, buffer);
            }
        }
        let read = ready!(read);
        if let Some(since) = self.waiting_since.take() {
            self.pace.note(since.elapsed());
        }
        Poll::Ready(read)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::{TcpListener, TcpStream};

    use super::*;

    /// A client whose calls are `q`uick or `s`low. Each wait is marked `P` if it is polled.
    fn polled(calls: &str) -> String {
        let mut pace = Pace::default();
        let wait = |call| {
            let mark = if pace.polls_next() { 'P' } else { '.' };
            pace.note(if call == 'q' { QUICK / 2 } else { QUICK });
            mark
        };
        calls.chars().map(wait).collect()
    }

    #[test]
    fn only_quick_calls_pay_for_polling() {
        assert_eq!(polled("ssssssss"), "........");
        assert_eq!(polled("qqqsqqqs"), "........");
        assert_eq!(polled("qqqqqsqqqq"), "....PP...P");
    }

    #[test]
    fn polling_has_breaks_and_ends_soon_after_the_quick_calls() {
        let marks = polled(&format!("{}ssssss", "q".repeat(56)));
        assert_eq!(marks, format!("....{}.PPPPPPP..", "P".repeat(48)));
    }

    #[tokio::test]
    async fn polling_needs_the_turn_and_leaves_the_runtime_what_it_has_not_read() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let (input, _output) = listener.accept().await.unwrap().0.into_split();
        let mut paced = Paced::new(input, Arc::new(Semaphore::new(0)));
        let (mut start, mut rest) = ([0; 3], String::new());
        let (mut buffer, deadline) = (ReadBuf::new(&mut start), Instant::now() + Duration::from_secs(60));
        assert!(futures::poll!(std::pin::pin!(paced.read_u8())).is_pending());

        client.write_all(b"one two").await.unwrap();
        assert!(paced.read_before(deadline, &mut buffer).is_pending());
        paced.turn.add_permits(1);
        assert!(paced.read_before(deadline, &mut buffer).is_ready());
        assert_eq!(buffer.filled(), b"one");
        assert_eq!(paced.read_u8().await.unwrap(), b' ');
        drop(client);
        paced.read_to_string(&mut rest).await.unwrap();
        assert_eq!(rest, "two");
    }
}
