//! A client's connection, wrapped so that an unparsable request gets an error message.
//!
//! actix-http answers such a request itself, with an empty 400, and has no hook for it. The usual
//! cause is `filter=pop>1000`, which curl sends as it is typed.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use actix_web::rt::net::TcpStream;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// No route gives a 400 without a body, so these bytes come from actix-http's parser.
const EMPTY_REFUSAL: &[u8] =
    b"HTTP/1.1 400 Bad Request\r\ncontent-length: 0\r\nconnection: close\r\n";
const CAUSE: &str = "the request is not valid HTTP. If its address has a bare >, <, \", space or \
    non-ASCII character, percent-encode it: %3E, %3C, %22, %20. curl does that with \
    -G --data-urlencode 'filter=pop>1000'";

pub(crate) struct Connection {
    stream: TcpStream,
    /// Bytes of the explanation that have been written.
    explained: usize,
}

impl Connection {
    pub(crate) fn new(stream: TcpStream) -> Self {
        Self { stream, explained: 0 }
    }

    #[cold]
    fn poll_explain(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let body = serde_json::json!({
            "type": "about:blank", "title": "Bad Request", "status": 400, "detail": CAUSE,
        })
        .to_string();
        let response = format!(
            "HTTP/1.1 400 Bad Request\r\ncontent-type: application/problem+json\r\n\
             content-length: {}\r\nconnection: close\r\n\r\n{body}",
            body.len()
        );
        while self.explained < response.len() {
            let rest = &response.as_bytes()[self.explained..];
            match ready!(Pin::new(&mut self.stream).poll_write(context, rest))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.explained += written,
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        // All that follows is a date header.
        if bytes.strip_prefix(EMPTY_REFUSAL).is_some_and(|rest| rest.len() < 48) {
            return self.poll_explain(context).map_ok(|()| bytes.len());
        }
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
