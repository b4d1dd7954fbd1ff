//! Runs statements on pooled connections, within time limits, and cancels those that nobody awaits.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use deadpool_postgres::{Manager, Object, Pool, PoolError};
use futures_util::TryStreamExt;
use futures_util::future::{Either, select, try_join};
use parking_lot::Mutex;
use tilery_config::{Limits, Settings};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_postgres::config::{ChannelBinding, SslMode};
use tokio_postgres::error::Severity;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Row, RowStream};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::Result;
use crate::sql::Statement;
use crate::survey::PastSurvey;
use crate::tls::TlsMode;
use crate::{Address, PostgisError};

/// Rows are handed over once there are this many, or they take this many bytes.
const BATCH_ROWS: usize = 1 << 14;
const BATCH_BYTES: usize = 8 << 20;
/// The batches that may be received before the caller has taken them.
const BATCHES_AHEAD: usize = 2;
/// Checks for changes have connections of their own, so that slow tiles do not delay them.
const CHECK_CONNECTIONS: usize = 2;
/// Each waiting read holds a thread, which other layers need too.
const MAX_WAITING: usize = 128;
/// How often a caller that waits is asked whether it still wants the rows.
const CANCEL_INTERVAL: Duration = Duration::from_millis(20);

/// The settings that databases obey.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    connect: Duration,
    pub(crate) limits: Limits,
}

impl Timing {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            connect: Duration::from_secs(settings.remote_timeout.into()),
            limits: settings.limits,
        }
    }

    pub(crate) fn statement(&self) -> Duration {
        Duration::from_secs(self.limits.database_timeout as u64)
    }
}

/// What a statement is for, which decides its connection and its time limit.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// Opening a table, within this time once it has a connection.
    Open(Duration),
    Check,
    /// The rows of a tile or a point.
    Window,
    /// A whole table or an export, which may take any time while rows keep coming.
    Long,
}

/// The connections to one database as one user.
pub struct Database {
    pub(crate) address: Address,
    pub(crate) timing: Timing,
    /// The last survey of each table, by a hash of its definition.
    pub(crate) surveys: Mutex<HashMap<blake3::Hash, PastSurvey>>,
    reads: Pool,
    checks: Pool,
    /// Long reads may take only half of the connections.
    long_reads: Semaphore,
    in_flight: AtomicUsize,
    tls: MakeRustlsConnect,
}

/// A batch of rows, or `None` after the last.
type Message = Result<Option<(Vec<Row>, Option<OwnedSemaphorePermit>)>>;

/// A connection that is closed when it is dropped, since it may be in the middle of a statement.
struct InUse(Option<Object>);

impl Drop for InUse {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

impl Database {
    pub(crate) fn new(address: Address, timing: &Timing) -> Result<Self> {
        let (mut config, tls) = (tokio_postgres::Config::new(), address.tls.connector()?);
        config.host(&address.host).port(address.port).application_name("tilery");
        config.keepalives_idle(timing.statement()).tcp_user_timeout(timing.statement());
        config.ssl_mode(match address.tls.mode() {
            _ if address.host.starts_with('/') => SslMode::Disable,
            TlsMode::Disable => SslMode::Disable,
            TlsMode::Prefer => SslMode::Prefer,
            _ => SslMode::Require,
        });
        if address.tls.needs_binding {
            config.channel_binding(ChannelBinding::Require);
        }
        address.database.as_ref().map(|database| config.dbname(database));
        address.user.as_ref().map(|user| config.user(user));
        address.password.as_ref().map(|password| config.password(password.reveal()));
        address.options.as_ref().map(|options| config.options(options.reveal()));
        let pool = |size| {
            let pool = Pool::builder(Manager::new(config.clone(), tls.clone())).max_size(size);
            let pool = pool
                .create_timeout(Some(timing.connect))
                .runtime(deadpool_postgres::Runtime::Tokio1);
            pool.build().map_err(|error| PostgisError::Failed(error.to_string()))
        };
        let size = timing.limits.max_database_connections;
        Ok(Self {
            reads: pool(size)?,
            checks: pool(CHECK_CONNECTIONS)?,
            long_reads: Semaphore::new(size.div_ceil(2)),
            in_flight: AtomicUsize::new(0),
            surveys: Mutex::default(),
            address,
            timing: *timing,
            tls,
        })
    }

    /// All the rows of a statement. Blocks.
    pub(crate) fn rows(
        self: &Arc<Self>,
        statement: Statement,
        purpose: Purpose,
    ) -> Result<Vec<Row>> {
        let mut all = Vec::new();
        self.stream::<PostgisError>(statement, purpose, &|| false, &mut |rows| {
            all.extend(rows);
            Ok(())
        })?;
        Ok(all)
    }

    /// The purpose of a statement that opening a table cannot do without.
    pub(crate) fn opening(&self) -> Purpose {
        Purpose::Open(self.timing.statement())
    }

    /// Gives a statement's rows to `visit` in batches. Blocks. Returning early cancels the statement.
    pub(crate) fn stream<E: From<PostgisError>>(
        self: &Arc<Self>,
        statement: Statement,
        purpose: Purpose,
        is_cancelled: &dyn Fn() -> bool,
        visit: &mut dyn FnMut(Vec<Row>) -> Result<(), E>,
    ) -> Result<(), E> {
        let ((sender, messages), (_wanted, unwanted)) = (mpsc::channel(), oneshot::channel());
        let database = Arc::clone(self);
        tilery_remote::spawn(async move {
            let others = database.in_flight.fetch_add(1, Ordering::Relaxed);
            let is_read = matches!(purpose, Purpose::Window | Purpose::Long);
            if is_read && others >= MAX_WAITING + database.timing.limits.max_database_connections {
                sender.send(Err(database.busy())).ok();
            } else {
                database.run(statement, purpose, &sender, unwanted).await;
            }
            database.in_flight.fetch_sub(1, Ordering::Relaxed);
        });
        while !is_cancelled() {
            match messages.recv_timeout(CANCEL_INTERVAL) {
                Ok(message) => match message? {
                    Some((rows, _permit)) => visit(rows)?,
                    None => return Ok(()),
                },
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => break,
            }
        }
        Err(PostgisError::Cancelled.into())
    }

    async fn run(
        &self,
        statement: Statement,
        purpose: Purpose,
        sender: &mpsc::Sender<Message>,
        unwanted: oneshot::Receiver<()>,
    ) {
        let (mut connection, patience) = (InUse(None), self.timing.statement());
        let work = async {
            let _turn = match purpose {
                Purpose::Long => Some(
                    timeout(patience, self.long_reads.acquire()).await.map_err(|_| self.busy())?,
                ),
                _ => None,
            };
            let limit = match purpose {
                Purpose::Long => None,
                Purpose::Open(limit) => Some(limit),
                Purpose::Check | Purpose::Window => Some(patience),
            };
            let mut is_retry = false;
            let (rows, deadline) = loop {
                let client = connection.0.insert(self.connection(purpose).await?);
                let deadline = Instant::now() + limit.unwrap_or(patience);
                match timeout_at(deadline, start(client, &statement, limit))
                    .await
                    .map_err(|_| self.too_slow())?
                {
                    Ok(rows) => break (rows, deadline),
                    // A failover or a firewall may have ended the idle connections without a word.
                    Err(error) if !is_retry && is_disconnection(&error) => {
                        drop(connection.0.take().map(Object::take));
                        drop(self.pool(purpose).retain(|_, _| false));
                        is_retry = true;
                    }
                    Err(error) => return Err(PostgisError::of_client(&self.address, &error)),
                }
            };
            if limit.is_none() {
                return self.receive(rows, sender).await;
            }
            timeout_at(deadline, self.receive(rows, sender)).await.map_err(|_| self.too_slow())?
        };
        let outcome = match select(Box::pin(work), unwanted).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right(_) => Err(PostgisError::Cancelled),
        };
        let is_running =
            matches!(outcome, Err(PostgisError::Cancelled | PostgisError::TimedOut(_)));
        sender.send(outcome.map(|()| None)).ok();
        let Some(client) = &connection.0 else { return };
        if is_running {
            // The request may arrive late, so the connection runs no other statement.
            timeout(self.timing.connect, client.cancel_token().cancel_query(self.tls.clone()))
                .await
                .ok();
        } else if let Ok(Ok(())) =
            timeout(self.timing.connect, client.batch_execute("ROLLBACK")).await
        {
            drop(connection.0.take());
        }
    }

    fn pool(&self, purpose: Purpose) -> &Pool {
        if purpose == Purpose::Check { &self.checks } else { &self.reads }
    }

    async fn connection(&self, purpose: Purpose) -> Result<Object> {
        let waited =
            timeout(self.timing.statement() + self.timing.connect, self.pool(purpose).get()).await;
        waited.map_err(|_| self.busy())?.map_err(|error| match error {
            PoolError::Backend(error) => PostgisError::of_client(&self.address, &error),
            _ => PostgisError::Failed(format!(
                "the database {} is unavailable: no connection within {} s (--remote-timeout)",
                self.address,
                self.timing.connect.as_secs()
            )),
        })
    }

    /// Passes on a statement's rows, for as long as some keep coming.
    async fn receive(&self, rows: RowStream, sender: &mpsc::Sender<Message>) -> Result<()> {
        let failed = |error| PostgisError::of_client(&self.address, &error);
        let patience = self.timing.statement();
        let (mut rows, room) = (pin!(rows), Arc::new(Semaphore::new(BATCHES_AHEAD)));
        loop {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            let fill = async {
                while batch.len() < BATCH_ROWS && bytes < BATCH_BYTES {
                    let Some(row) = rows.try_next().await? else { return Ok(true) };
                    bytes += row.raw_size_bytes();
                    batch.push(row);
                }
                Ok(false)
            };
            let is_last = match timeout(patience, fill).await {
                Ok(is_last) => is_last.map_err(failed)?,
                Err(_) if batch.is_empty() => return Err(self.too_slow()),
                Err(_) => false,
            };
            if !batch.is_empty() {
                sender.send(Ok(Some((batch, Arc::clone(&room).acquire_owned().await.ok())))).ok();
            }
            if is_last {
                return Ok(());
            }
        }
    }

    fn busy(&self) -> PostgisError {
        let limit = self.timing.limits.max_database_connections();
        PostgisError::Busy(format!(
            "too many queries wait for the connections to {}, of which there are {limit}; try again shortly",
            self.address
        ))
    }

    fn too_slow(&self) -> PostgisError {
        PostgisError::TimedOut(format!(
            "the database {} did not answer in time, and the query was cancelled; the limit in seconds is {}",
            self.address,
            self.timing.limits.database_timeout()
        ))
    }
}

/// Starts a statement. Settings are local to its transaction, so that a pooler passes none on.
async fn start(
    client: &Object,
    Statement { text, parameters }: &Statement,
    limit: Option<Duration>,
) -> Result<RowStream, tokio_postgres::Error> {
    // The database's own limit is for a server that has died and cannot cancel.
    let limit =
        limit.map(|limit| format!("SET LOCAL statement_timeout = {}", limit.as_millis() + 1000));
    let begin = format!(
        "BEGIN READ ONLY; SET LOCAL timezone = 'UTC'; SET LOCAL extra_float_digits = 1; {}",
        limit.unwrap_or_default()
    );
    let parameters: Vec<(&(dyn ToSql + Sync), _)> =
        parameters.iter().map(|(value, sql_type)| (&**value as _, sql_type.clone())).collect();
    // Both are sent before either is answered.
    let ((), rows) =
        try_join(client.batch_execute(&begin), client.query_typed_raw(text, parameters)).await?;
    Ok(rows)
}

fn is_disconnection(error: &tokio_postgres::Error) -> bool {
    error.as_db_error().is_none_or(|refusal| refusal.parsed_severity() == Some(Severity::Fatal))
}

impl std::fmt::Debug for Database {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.address.fmt(formatter)
    }
}
