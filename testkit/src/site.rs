//! DeepSeek's own servers, as a proxy on loopback that answers for them and forwards nothing.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::model::http::begin;
use crate::{Machine, OTHER_KEY, Request};

const HOST: &str = "api.deepseek.com";
const BALANCE: &str = "/user/balance";
const WALLETS: &str = "/api/v0/users/get_user_summary";

/// Serves until dropped. A key's balance starts at ¥110.00, of which ¥10.00 is granted, and an account's at ¥42.50.
pub struct Site {
    address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    tls: Arc<ServerConfig>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    requests: Vec<Request>,
    answer: Option<(u16, String)>,
    silent: bool,
    stopped: bool,
}

impl Site {
    /// Puts the machine's dsh on DeepSeek's own URL, and makes this its proxy and a certificate that it trusts.
    pub fn start(machine: &Machine) -> Site {
        let identity = rcgen::generate_simple_self_signed([HOST.to_owned()]).expect("a certificate can be made");
        let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
        let tls = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let tls = tls.with_safe_default_protocol_versions().expect("the defaults agree").with_no_client_auth();
        let tls = tls.with_single_cert(vec![identity.cert.der().clone()], key).expect("the key fits the certificate");
        let listener = TcpListener::bind("127.0.0.1:0").expect("loopback is up");
        let shared = Arc::new(Shared { tls: Arc::new(tls), state: Mutex::default() });
        let site = Site { address: listener.local_addr().expect("it is bound"), shared: Arc::clone(&shared) };
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !shared.state().stopped) {
                let shared = Arc::clone(&shared);
                // A failure here is the client hanging up, as it does on a reply that is too long.
                thread::spawn(move || shared.serve(stream).ok());
            }
        });
        machine.set_env("HTTPS_PROXY", site.url());
        machine.set_env("SSL_CERT_FILE", machine.write(machine.path("site.pem"), identity.cert.pem()));
        machine.unset_env("DEEPSEEK_BASE_URL");
        site
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Signs the machine's dsh in to an account here, with [`OTHER_KEY`] as its token.
    pub fn sign_in(&self, machine: &Machine) {
        let grant = json!({"kind": "grant", "payload": {"version": 1, "token": OTHER_KEY, "issuer": self.url()}});
        let credentials = json!({"version": 1, "records": {"deepseek-account-platform/default": grant}});
        machine.write(machine.dsh_home.join(".credentials.yaml"), credentials.to_string());
        let row =
            json!({"id": "deepseek-account", "config": {"platformOrigin": self.url(), "allowLoopbackHttp": true}});
        machine.write(machine.dsh_home.join("cordis.patch.yml"), json!([row]).to_string());
    }

    /// The reply to every request from now on. A redirect leads back here.
    pub fn answer(&self, status: u16, body: impl ToString) {
        self.shared.state().answer = Some((status, body.to_string()));
    }

    /// From now on requests are taken and never answered.
    pub fn fall_silent(&self) {
        self.shared.state().silent = true;
    }

    /// The API keys received since the last call, one for each request.
    pub fn take_keys(&self) -> Vec<String> {
        let requests = std::mem::take(&mut self.shared.state().requests);
        requests.iter().filter_map(Request::key).map(String::from).collect()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.shared.state().stopped = true;
        // The listener looks at the flag when a connection arrives.
        TcpStream::connect(self.address).ok();
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder of the lock panics")
    }

    fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        let request = Request::read(&stream)?;
        if request.method != "CONNECT" {
            return self.reply(request, stream);
        }
        if request.path != format!("{HOST}:443") {
            return begin(&stream, 403, &[]);
        }
        stream.write_all(b"HTTP/1.1 200 Connected\r\n\r\n")?;
        let connection = ServerConnection::new(Arc::clone(&self.tls)).map_err(io::Error::other)?;
        let mut tunnel = StreamOwned::new(connection, stream);
        self.reply(Request::read(&mut tunnel)?, tunnel)
    }

    fn reply(&self, request: Request, mut stream: impl io::Read + Write) -> io::Result<()> {
        let mut state = self.state();
        let usual = || usual_body(&request.path).map_or((404, String::new()), |body| (200, body.to_string()));
        let ((status, body), silent) = (state.answer.clone().unwrap_or_else(usual), state.silent);
        state.requests.push(request);
        drop(state);
        if silent {
            return io::copy(&mut stream, &mut io::sink()).map(drop);
        }
        begin(&mut stream, status, &[("content-length", &body.len().to_string()), ("location", "/moved")])?;
        stream.write_all(body.as_bytes())?;
        stream.flush()
    }
}

fn usual_body(path: &str) -> Option<Value> {
    let cny = |balance| json!([{"currency": "CNY", "balance": balance}]);
    match path {
        BALANCE => Some(json!({"is_available": true, "balance_infos": [
            {"currency": "USD", "total_balance": "0.00", "granted_balance": "0.00", "topped_up_balance": "0.00"},
            {"currency": "CNY", "total_balance": "110.00", "granted_balance": "10.00", "topped_up_balance": "100.00"},
        ]})),
        WALLETS => Some(json!({"code": 0, "data": {"biz_code": 0, "biz_data": {
            "normal_wallets": cny("42.5000000000000000"), "bonus_wallets": cny("0E-16"),
        }}})),
        _ => None,
    }
}
