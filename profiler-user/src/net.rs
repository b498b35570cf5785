//! The HTTP client, for `--push` and debuginfod. Without those, profd connects to nothing.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context as _, Result, ensure};
use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::typestate::AgentScope;

const SYSTEM_AUTHORITIES: [&str; 2] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"];

/// A static glibc would load the system's modules for host names, which belong to another glibc.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
pub fn use_built_in_resolver() {
    unsafe extern "C" {
        fn __nss_configure_lookup(
            database: *const libc::c_char,
            services: *const libc::c_char,
        ) -> libc::c_int;
    }
    // SAFETY: both are strings, and no lookup is under way before the flags are parsed.
    unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
}

/// It trusts `authorities`, else those of the system, else Mozilla's.
pub fn client(authorities: Option<&Path>, timeout: Duration) -> Result<ConfigBuilder<AgentScope>> {
    let of_system = || {
        env::var_os("SSL_CERT_FILE")
            .map(PathBuf::from)
            .into_iter()
            .chain(SYSTEM_AUTHORITIES.map(PathBuf::from))
            .find(|path| path.is_file())
    };
    let roots = authorities
        .map(Path::to_owned)
        .or_else(of_system)
        .map_or(Ok(RootCerts::WebPki), |path| read_authorities(&path))?;
    #[expect(deprecated, reason = "the default provider adds minutes to every build")]
    let ciphers = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(ciphers);
    Ok(Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("profd/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(timeout.min(Duration::from_secs(10))))
        .timeout_global(Some(timeout))
        .http_status_as_error(false))
}

fn read_authorities(path: &Path) -> Result<RootCerts> {
    let text = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let certificate =
        |item| if let Ok(PemItem::Certificate(found)) = item { Some(found) } else { None };
    let certificates: Vec<_> = parse_pem(&text).filter_map(certificate).collect();
    ensure!(
        !certificates.is_empty(),
        "{} holds no certificate: give a file in PEM format",
        path.display()
    );
    Ok(RootCerts::new_with_certs(&certificates))
}
