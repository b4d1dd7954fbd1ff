//! The listening socket, and the limit on open connections.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use socket2::{Domain, Socket, Type};

const BACKLOG: i32 = 4096;
/// File descriptors reserved for files; at most half of the limit is reserved.
const KEPT_FOR_FILES: u64 = 4096;

/// Binds the socket. A connection is closed if its client reads none of a response for `timeout`.
pub(crate) fn listen(address: SocketAddr, timeout: Duration) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    // Accepted connections inherit this option. Some sandboxes lack it, which is no reason not to serve.
    socket.set_tcp_user_timeout(Some(timeout)).ok();
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

/// Raises the limit on open files as far as it goes, and returns the connections that then fit.
pub(crate) fn room_for_connections() -> usize {
    let mut limit = libc::rlimit { rlim_cur: 1024, rlim_max: 1024 };
    // SAFETY: plain system calls on a structure of their own type.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit);
        let raised = libc::rlimit { rlim_cur: limit.rlim_max, ..limit };
        if libc::setrlimit(libc::RLIMIT_NOFILE, &raw const raised) == 0 {
            limit = raised;
        }
    }
    (limit.rlim_cur - KEPT_FOR_FILES.min(limit.rlim_cur / 2)).min(1 << 20) as usize
}
