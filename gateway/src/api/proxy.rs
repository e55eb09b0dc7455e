//! Which proxy leads to the API server, by kubectl's rules.

use std::net::IpAddr;

use anyhow::{Context, Result};
use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

/// The proxy for reaching the API server, as kubectl chooses it. `configured` is the kubeconfig's
/// `proxy-url`, which holds whatever the environment says.
pub(crate) fn choose(
    server: &Uri,
    configured: Option<&str>,
    compile_options: impl Fn(&str) -> Option<String>,
) -> Result<Option<Intercept>> {
    let variable = |name: &str| {
        let spellings = [name.to_owned(), name.to_lowercase()];
        spellings.iter().filter_map(|name| compile_options(name)).find(|value| !value.is_empty())
    };
    let (source, url) = match configured.filter(|url| !url.is_empty()) {
        Some(url) => ("proxy-url", Some(url.to_owned())),
        None if is_direct(server, &variable("NO_PROXY").unwrap_or_default()) => return Ok(None),
        None if server.scheme_str() == Some("http") => ("HTTP_PROXY", variable("HTTP_PROXY")),
        None => ("HTTPS_PROXY", variable("HTTPS_PROXY")),
    };
    let parse = |url: String| {
        let proxy = Matcher::builder().all(url).build().intercept(server);
        proxy
            .filter(|proxy| !proxy.uri().scheme_str().unwrap_or_default().starts_with("socks4"))
            .with_context(|| format!("{source} is not an http://, https:// or socks5:// URL"))
    };
    url.map(parse).transpose()
}

fn is_direct(server: &Uri, no_proxy: &str) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let default_port = if server.scheme_str() == Some("http") { 80 } else { 443 };
    let port = format!(":{}", server.port_u16().unwrap_or(default_port));
    // Go also takes a port, brackets and `*.`, which the matcher does not know.
    let entries: Vec<&str> = no_proxy.split(',').map(str::trim).collect();
    let plain = entries.iter().map(|entry| {
        entry.strip_suffix(&port).unwrap_or(entry).trim_start_matches('*').trim_matches(['[', ']'])
    });
    let matcher = Matcher::builder().all("proxy").no(plain.collect::<Vec<_>>().join(",")).build();
    host == "localhost"
        || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
        || entries.contains(&"*")
        || matcher.intercept(server).is_none()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_environment_is_read_as_go_reads_it() {
        for (server, no_proxy, is_proxied) in [
            ("https://api.example.com", "", true),
            ("https://127.0.0.1:6443", "", false),
            ("https://localhost:6443", "", false),
            ("https://api.example.com", "other.com, example.com", false),
            ("https://api.example.com", "*.example.com", false),
            ("https://api.example.com", "ample.com", true),
            ("https://api.example.com:6443", "api.example.com:6443", false),
            ("https://api.example.com:6443", "api.example.com:443", true),
            ("https://10.1.2.3:6443", "10.0.0.0/8", false),
            ("https://10.1.2.3:6443", "*", false),
            ("https://[fd00::1]:6443", "[fd00::1]:6443", false),
            ("http://api.example.com", "", false),
        ] {
            let compile_options = |name: &str| match name {
                "https_proxy" => Some("proxy.example.com:3128".to_owned()),
                "NO_PROXY" => Some(no_proxy.to_owned()),
                _ => None,
            };
            let server = server.parse().unwrap();
            let chosen = |configured| super::choose(&server, configured, compile_options).unwrap();
            assert_eq!(chosen(None).is_some(), is_proxied, "{server} {no_proxy}");
            assert_eq!(chosen(Some("socks5://jump:1080")).unwrap().uri(), "socks5://jump:1080/");
        }
    }
}
