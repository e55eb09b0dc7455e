//! Image names, normalised as the container runtime does.

use std::fmt;

use super::named_format::dns1123_subdomain;

/// An image's name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    /// The repository with its registry: `docker.io/library/nginx`.
    pub repository: String,
    pub version: Version,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Version {
    Tag(String),
    /// A tag beside it means nothing to the runtime.
    Digest(String),
}

const MAX_NAME_BYTES: usize = 255;

impl Reference {
    pub fn parse(image: &str) -> Option<Self> {
        let (name, digest) =
            image.split_once('@').map_or((image, None), |(name, digest)| (name, Some(digest)));
        let (name, tag) =
            name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((name, "latest"));
        let is_host = |first: &str| {
            first.contains(['.', ':']) || first == "localhost" || first.contains(char::is_uppercase)
        };
        let (host, path) =
            name.split_once('/').filter(|(first, _)| is_host(first)).unwrap_or(("docker.io", name));
        let valid = name.len() <= MAX_NAME_BYTES
            && is_tag(tag)
            && digest.is_none_or(is_digest)
            && path.split('/').all(is_segment);
        let host = canonical_host(host).filter(|_| valid)?;
        let library = if host == "docker.io" && !path.contains('/') { "library/" } else { "" };
        let version = digest.map_or_else(
            || Version::Tag(tag.to_owned()),
            |digest| Version::Digest(digest.to_owned()),
        );
        Some(Self { repository: format!("{host}/{library}{path}"), version })
    }

    /// The repository under Docker Hub's usual name, if it is written with the rarer one. That is
    /// left in `repository`, so that a pattern which names it keeps its meaning.
    pub fn usual_repository(&self) -> Option<String> {
        let path = self.repository.strip_prefix("registry.hub.docker.com/")?;
        let library = if path.contains('/') { "" } else { "library/" };
        Some(format!("docker.io/{library}{path}"))
    }

    pub fn at(&self, digest: String) -> Self {
        Self { repository: self.repository.clone(), version: Version::Digest(digest) }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.version {
            Version::Tag(tag) => write!(f, "{}:{tag}", self.repository),
            Version::Digest(digest) => write!(f, "{}@{digest}", self.repository),
        }
    }
}

/// One spelling for each registry, so that another spelling cannot get past a pattern.
pub fn canonical_host(host: &str) -> Option<String> {
    let (name, port) =
        host.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).unwrap_or((host, "443"));
    let name = name.trim_end_matches('.').to_ascii_lowercase();
    let port = port.parse::<u16>().ok()?;
    let is_ipv6 = name
        .strip_prefix('[')
        .and_then(|name| name.strip_suffix(']'))
        .is_some_and(|ip| ip.parse::<std::net::Ipv6Addr>().is_ok());
    (is_ipv6 || dns1123_subdomain(&name).is_empty()).then(|| match (name.as_str(), port) {
        ("index.docker.io" | "registry-1.docker.io", 443) => "docker.io".to_owned(),
        (_, 443) => name,
        _ => format!("{name}:{port}"),
    })
}

fn is_segment(segment: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    segment.starts_with(plain)
        && segment.ends_with(plain)
        && segment.chars().all(|c| plain(c) || "._-".contains(c))
}

pub fn is_tag(tag: &str) -> bool {
    let word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    tag.len() <= 128 && tag.starts_with(word) && tag.chars().all(|c| word(c) || ".-".contains(c))
}

pub fn is_digest(digest: &str) -> bool {
    let hex = |text: &str| text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
    digest.split_once(':').is_some_and(|(algorithm, sum)| {
        [("sha256", 64), ("sha384", 96), ("sha512", 128)].contains(&(algorithm, sum.len()))
            && hex(sum)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_normalised_as_the_runtime_does() {
        let digest = format!("sha256:{}", "a".repeat(64));
        for (image, full) in [
            ("nginx", "docker.io/library/nginx:latest"),
            ("index.docker.io/nginx:1", "docker.io/library/nginx:1"),
            ("shop/web", "docker.io/shop/web:latest"),
            ("localhost/web", "localhost/web:latest"),
            ("[::1]:5000/web", "[::1]:5000/web:latest"),
            ("Registry.Example.com.:443/a/b:v1", "registry.example.com/a/b:v1"),
            (&format!("host:5000/web:ignored@{digest}"), &format!("host:5000/web@{digest}")),
        ] {
            assert_eq!(Reference::parse(image).unwrap().to_string(), full);
        }
        for image in [
            "",
            "Nginx",
            "a b",
            "host.com/../x",
            "host.com/a?b",
            "web:",
            "web@sha256:short",
            "user@host.com/web",
            "host:port/web",
        ] {
            assert_eq!(Reference::parse(image), None, "{image}");
        }
    }
}
