//! actix-web with nothing behind it, as the limit for any server that is built on it.
//!
//! Usage: `bare-bench ADDRESS FILE`. It answers every request with the file's bytes.

use actix_web::{App, HttpResponse, HttpServer, web};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [address, file] = &arguments[..] else {
        return Err("usage: bare-bench ADDRESS FILE".into());
    };
    let body: &'static [u8] = std::fs::read(file)?.leak();
    let answer = move || async move { HttpResponse::Ok().content_type("image/png").body(body) };
    let server = HttpServer::new(move || App::new().default_service(web::to(answer)));
    let server = server.tcp_nodelay(true).bind(address)?;
    Ok(actix_web::rt::System::new().block_on(async { server.run().await })?)
}
