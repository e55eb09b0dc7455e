use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params
            .distinguished_name
            .push(DnType::CommonName, format!("test-ca-{}", fastrand::u32(..)));
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate for loopback and `names`, and its key.
    pub fn issue(&self, names: &[&str]) -> (String, String) {
        let names: Vec<String> =
            ["127.0.0.1", "localhost"].iter().chain(names).map(|name| name.to_string()).collect();
        let key = KeyPair::generate().unwrap();
        (
            CertificateParams::new(names).unwrap().signed_by(&key, &self.0).unwrap().pem(),
            key.serialize_pem(),
        )
    }
}
