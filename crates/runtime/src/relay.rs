//! Shows a repository to Ivy on loopback. A JVM knows neither `HTTPS_PROXY` nor the system's certificates, and could
//! be told a proxy's password only on its command line.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use reqwest::Method;
use reqwest::header::CONTENT_LENGTH;

use crate::repository::Repository;

/// Far more than the headers of any request that Ivy makes.
const MAX_REQUEST: u64 = 64 << 10;

/// Stops when dropped.
pub struct Relay {
    address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    repository: Repository,
    /// Starts every path, since the repository may be a private one that other users must not reach through this.
    secret: String,
    stopped: AtomicBool,
    first_failure: OnceLock<String>,
}

impl Relay {
    pub fn start(repository: Repository) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = listener.local_addr()?;
        let secret = uuid::Uuid::new_v4().simple().to_string();
        let shared = Arc::new(Shared { repository, secret, stopped: false.into(), first_failure: OnceLock::new() });
        let serving = Arc::clone(&shared);
        std::thread::spawn(move || {
            for stream in listener.incoming().take_while(|_| !serving.stopped.load(Ordering::SeqCst)).flatten() {
                let serving = Arc::clone(&serving);
                std::thread::spawn(move || serving.forward(&stream));
            }
        });
        Ok(Self { address, shared })
    }

    pub fn url(&self) -> String {
        format!("http://{}/{}/", self.address, self.shared.secret)
    }

    /// Why the repository did not answer, if it did not. Ivy would call that "not found".
    pub fn failure(&self) -> Option<String> {
        self.shared.first_failure.get().cloned()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::SeqCst);
        // Wakes the accepting thread.
        let _ = TcpStream::connect(self.address);
    }
}

impl Shared {
    fn forward(&self, mut stream: &TcpStream) -> io::Result<()> {
        let lines = BufReader::new(stream.take(MAX_REQUEST)).lines();
        let head: Vec<_> = lines.map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let mut words = head.first().map(String::as_str).unwrap_or_default().split(' ');
        let method = if words.next() == Some("HEAD") { Method::HEAD } else { Method::GET };
        let Some(path) = words.next().and_then(|target| target.strip_prefix(&format!("/{}/", self.secret))) else {
            return stream.write_all(b"HTTP/1.0 403 Forbidden\r\n\r\n");
        };
        match self.repository.request(method, path) {
            Ok(mut response) => {
                let status = response.status();
                if !status.is_success() && status.as_u16() != 404 {
                    self.first_failure.get_or_init(|| format!("the repository answered {status}"));
                }
                let length = response.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok());
                let length = length.map(|length| format!("Content-Length: {length}\r\n")).unwrap_or_default();
                write!(stream, "HTTP/1.0 {status}\r\n{length}\r\n")?;
                io::copy(&mut response, &mut stream).map(drop)
            }
            Err(reason) => {
                self.first_failure.get_or_init(|| reason);
                stream.write_all(b"HTTP/1.0 502 Bad Gateway\r\n\r\n")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::repository::tests::serving;

    #[test]
    fn only_the_secret_path_is_forwarded_and_an_outage_is_remembered() {
        let relay = Relay::start(serving("a/b.pom", "<project/>")).unwrap();
        let get = |root: &str| Repository::at(root, "the test").unwrap().request(Method::GET, "a/b.pom").unwrap();
        assert_eq!(get(&format!("http://{}/guess", relay.address)).status(), 403);
        assert_eq!(get(&relay.url()).text().unwrap(), "<project/>");
        assert_eq!(relay.failure(), None);
        // The repository answers only once.
        assert_eq!(get(&relay.url()).status(), 502);
        assert!(relay.failure().is_some());
    }
}
