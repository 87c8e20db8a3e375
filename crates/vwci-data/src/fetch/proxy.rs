//! Choosing a proxy as curl does. ureq's own choice puts `ALL_PROXY` before `HTTPS_PROXY`.

use std::net::IpAddr;

use ureq::Proxy;
use ureq::http::Uri;

/// `variable` looks up the environment.
pub(super) fn for_url(url: &str, variable: impl Fn(&str) -> Option<String>) -> Option<Proxy> {
    let uri: Uri = url.parse().ok()?;
    let host = uri.host()?.trim_matches(['[', ']']);
    // A proxy would reach its own loopback, not ours.
    if host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
        return None;
    }
    let value = |prefix: &str| {
        let name = format!("{prefix}_proxy");
        let values = [variable(&name), variable(&name.to_uppercase())];
        values.into_iter().flatten().find(|value| !value.is_empty())
    };
    let mut addresses = [uri.scheme_str()?, "all"].into_iter().filter_map(value);
    let chosen = addresses.find_map(|address| Proxy::new(&address).ok())?;
    let mut proxy = Proxy::builder(chosen.protocol())
        .host(chosen.host())
        .port(chosen.port());
    if let Some(name) = chosen.username() {
        proxy = proxy.username(name);
    }
    if let Some(password) = chosen.password() {
        proxy = proxy.password(password);
    }
    for exception in value("no").unwrap_or_default().split(',') {
        proxy = proxy.no_proxy(exception.trim());
    }
    proxy.build().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_schemes_own_proxy_comes_before_that_for_all() {
        let chosen = |url: &str, variables: &[(&str, &str)]| {
            let variable =
                |name: &str| Some(variables.iter().find(|pair| pair.0 == name)?.1.into());
            let proxy =
                for_url(url, variable).filter(|proxy| !proxy.is_no_proxy(&url.parse().unwrap()));
            proxy.map(|proxy| proxy.port())
        };
        let socks = ("ALL_PROXY", "socks5://127.0.0.1:1");
        let https = ("HTTPS_PROXY", "http://me:secret@127.0.0.1:2");
        assert_eq!(chosen("https://hub.invalid/a", &[socks, https]), Some(2));
        assert_eq!(chosen("http://hub.invalid/a", &[socks, https]), Some(1));
        assert_eq!(
            chosen("https://hub.invalid/a", &[socks, ("https_proxy", "")]),
            Some(1)
        );
        assert_eq!(
            chosen(
                "https://hub.invalid/a",
                &[https, ("no_proxy", "a, hub.invalid")]
            ),
            None
        );
        assert_eq!(chosen("https://127.0.0.1:9/a", &[socks, https]), None);
    }
}
