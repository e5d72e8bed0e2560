//! Lets the answers that are ready together leave in one write.
//!
//! The HTTP/2 library flushes after each body. Each would be a TLS record, a system call and a wake-up of the client.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// With this much held back, a write first passes it on.
const MOST_HELD_BYTES: usize = 64 << 10;

/// A stream that puts each flush off until its task's next turn.
///
/// That turn starts with a read, in which the flush takes place. Only HTTP/2 can be relied on to read in each turn.
pub(super) struct Corked<S> {
    stream: S,
    held: Vec<u8>,
    /// How much of `held` the stream has taken.
    passed_on: usize,
    is_flush_due: bool,
}

impl<S: AsyncWrite + Unpin> Corked<S> {
    pub fn new(stream: S) -> Self {
        Self { stream, held: Vec::new(), passed_on: 0, is_flush_due: false }
    }

    fn poll_pass_on(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.passed_on < self.held.len() {
            match ready!(Pin::new(&mut self.stream).poll_write(context, &self.held[self.passed_on..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.passed_on += written,
            }
        }

        self.held.clear();
        self.passed_on = 0;
        Poll::Ready(Ok(()))
    }

    fn poll_due_flush(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.is_flush_due {
            ready!(self.poll_pass_on(context))?;
            ready!(Pin::new(&mut self.stream).poll_flush(context))?;
            self.is_flush_due = false;
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for Corked<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        // A client that does not read must still be heard, so a flush that has to wait holds up no read.
        let _waiting_or_done = self.poll_due_flush(context)?;
        Pin::new(&mut self.stream).poll_read(context, into)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Corked<S> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if self.held.len() >= MOST_HELD_BYTES {
            ready!(self.poll_pass_on(context))?;
        }

        let before = self.held.len();
        for part in parts {
            self.held.extend_from_slice(part);
        }
        Poll::Ready(Ok(self.held.len() - before))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.held.is_empty() && !self.is_flush_due {
            self.is_flush_due = true;
            context.waker().wake_by_ref();
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_pass_on(context))?;
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    #[tokio::test]
    async fn flushed_writes_leave_together_at_the_next_read() {
        let (near, mut far) = duplex(100);
        let mut corked = Corked::new(near);
        for part in ["a", "b"] {
            corked.write_all(part.as_bytes()).await.unwrap();
            corked.flush().await.unwrap();
        }

        let mut received = [0; 10];
        assert!(far.read(&mut received).now_or_never().is_none());
        assert!(corked.read_u8().now_or_never().is_none());
        assert_eq!(far.read(&mut received).await.unwrap(), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_reader_gets_every_byte_in_order_while_the_writer_only_reads() {
        let (near, mut far) = duplex(1000);
        let sent: Vec<u8> = (0..300_000_u32).map(|number| (number % 251) as u8).collect();

        let to_send = sent.clone();
        tokio::spawn(async move {
            let mut corked = Corked::new(near);
            for part in to_send.chunks(7000) {
                corked.write_all(part).await?;
                corked.flush().await?;
            }
            corked.read_u8().await
        });

        let mut received = vec![0; sent.len()];
        let reading = tokio::time::timeout(std::time::Duration::from_secs(1), far.read_exact(&mut received));
        reading.await.unwrap().unwrap();
        assert!(received == sent);
    }
}
