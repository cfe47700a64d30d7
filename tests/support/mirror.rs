use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

/// What goes wrong with the next GET of a tarball.
pub enum Fault {
    Status(u16),
    DropAfter(usize),
    /// Until the client hangs up.
    StallAfter(usize),
    /// Drops the connection after a few bytes, and from then on serves this.
    BecomesAnother(Vec<u8>),
}

#[derive(Default)]
pub struct Site {
    files: BTreeMap<String, (Arc<Vec<u8>>, usize)>,
    edition: usize,
    pub faults: VecDeque<Fault>,
    /// It still advertises them.
    pub ignores_ranges: bool,
    pub hides_length: bool,
    pub forbids_missing: bool,
    /// Each request's first line and headers.
    pub requests: Vec<String>,
    pub tarball_bytes_sent: usize,
}

/// An HTTP server on loopback. A folder without an `index.html` gets a page in AMD's form.
#[derive(Clone)]
pub struct Mirror {
    pub url: String,
    site: Arc<Mutex<Site>>,
}

impl Mirror {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mirror = Self {
            url: format!("http://{}/", listener.local_addr().unwrap()),
            site: Arc::default(),
        };
        let site = Arc::downgrade(&mirror.site);
        std::thread::spawn(move || {
            for (stream, site) in listener
                .incoming()
                .map_while(|stream| Some((stream.ok()?, site.upgrade()?)))
            {
                std::thread::spawn(move || answer(stream, &site));
            }
        });
        mirror
    }

    pub fn site(&self) -> MutexGuard<'_, Site> {
        self.site.lock().unwrap()
    }

    pub fn put(&self, path: &str, content: impl Into<Vec<u8>>) {
        self.share(path, Arc::new(content.into()));
    }

    pub fn share(&self, path: &str, content: Arc<Vec<u8>>) {
        self.site().put(path, content);
    }

    pub fn remove(&self, path: &str) {
        self.site().files.remove(path).unwrap();
    }

    /// How many requests came while `work` ran.
    pub fn requests_during(&self, work: impl FnOnce()) -> usize {
        let before = self.site().requests.len();
        work();
        self.site().requests.len() - before
    }
}

impl Site {
    fn put(&mut self, path: &str, content: Arc<Vec<u8>>) {
        self.edition += 1;
        self.files.insert(path.to_owned(), (content, self.edition));
    }

    fn find(&self, path: &str) -> Option<(Arc<Vec<u8>>, usize)> {
        let bare = path.split('?').next()?;
        let file = [path, bare, &format!("{bare}index.html")]
            .iter()
            .find_map(|path| self.files.get(*path))
            .cloned();
        file.or_else(|| {
            let names = self
                .files
                .keys()
                .filter_map(|name| name.strip_prefix(bare))
                .filter(|name| !name.contains('/'));
            let files: Vec<_> = names
                .map(|name| serde_json::json!({ "name": name, "mtime": 1.0 }))
                .collect();
            let page = format!(
                "<html><script>const files = {};</script></html>",
                serde_json::json!(files)
            );
            (bare.is_empty() || bare.ends_with('/')).then(|| (Arc::new(page.into()), 0))
        })
    }
}

fn answer(mut stream: TcpStream, site: &Mutex<Site>) -> io::Result<()> {
    let lines: Vec<_> = BufReader::new(&stream)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let [method, target, _] = lines
        .first()
        .map_or("", String::as_str)
        .split(' ')
        .collect::<Vec<_>>()[..]
    else {
        return Ok(());
    };
    // A proxy is asked for the whole URL.
    let path = target
        .strip_prefix("http://")
        .unwrap_or(target)
        .split_once('/')
        .map_or("", |(_, path)| path)
        .replace("%2B", "+");
    let is_tarball = method == "GET" && path.contains("therock-dist-linux-gfx");

    let mut guard = site.lock().unwrap();
    guard.requests.push(lines.join("\n"));
    let fault = if is_tarball {
        guard.faults.pop_front()
    } else {
        None
    };
    let refuse = |stream: &mut TcpStream, code| {
        write!(
            stream,
            "HTTP/1.1 {code} No\r\nRetry-After: 0\r\nConnection: close\r\n\r\n"
        )
    };
    let (content, edition) = match (guard.find(&path), &fault) {
        (_, Some(Fault::Status(code))) => return refuse(&mut stream, *code),
        (None, _) => return refuse(&mut stream, if guard.forbids_missing { 403 } else { 404 }),
        (Some(file), _) => file,
    };
    let range = lines
        .iter()
        .find_map(|line| line.strip_prefix("range: bytes=")?.split_once('-'))
        .filter(|_| !guard.ignores_ranges);
    let (start, end) = range.map_or((0, content.len()), |(from, to)| {
        (
            from.parse().unwrap(),
            to.parse().map_or(content.len(), |to: usize| to + 1),
        )
    });
    let mut head = format!(
        "HTTP/1.1 {} OK\r\nConnection: close\r\nETag: \"{edition}\"\r\n",
        if range.is_some() { 206 } else { 200 }
    );
    if !guard.hides_length {
        head += &format!(
            "Accept-Ranges: bytes\r\nContent-Length: {}\r\n",
            end - start
        );
    }
    if range.is_some() {
        head += &format!(
            "Content-Range: bytes {start}-{}/{}\r\n",
            end - 1,
            content.len()
        );
    }
    let sent = match &fault {
        Some(Fault::DropAfter(bytes) | Fault::StallAfter(bytes)) => *bytes,
        Some(Fault::BecomesAnother(other)) => {
            guard.put(&path, Arc::new(other.clone()));
            1000
        }
        _ if method == "HEAD" => 0,
        _ => usize::MAX,
    };
    let body = &content[start..end][..sent.min(end - start)];
    guard.tarball_bytes_sent += if is_tarball { body.len() } else { 0 };
    drop(guard);

    stream.write_all(format!("{head}\r\n").as_bytes())?;
    stream.write_all(body)?;
    if matches!(fault, Some(Fault::StallAfter(_))) {
        stream.read_to_end(&mut Vec::new())?;
    }
    Ok(())
}
