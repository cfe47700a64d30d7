//! The publisher's key, in minisign's format.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use minisign::{KeyAlgorithm, KeyPair, SecretKey, SecretKeyBox};

use super::PublicationError;
use crate::base::context::Config;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::types::{Invalid, PublicKey, Sha256};

/// This variable holds the secret key itself, for a machine that is made anew for each night.
const VARIABLE: &str = "ROCBAKE_PUBLISH_KEY";

pub struct SigningKey {
    secret: SecretKey,
    pub public: PublicKey,
    /// The file that it has been put in, if it was made just now.
    pub made_at: Option<PathBuf>,
}

impl SigningKey {
    pub fn path(host: &Host) -> PathBuf {
        Config::folder(host).join("publish.key")
    }

    pub fn read_or_make(host: &Host) -> Result<Self> {
        if let Some(text) = host.var(VARIABLE) {
            return Self::parse(text, VARIABLE.into());
        }
        let path = Self::path(host);
        let is_new = !path.exists() && make(&path)?;
        let mut key = Self::parse(&fs_err::read_to_string(&path)?, path.display().to_string())?;
        key.made_at = is_new.then_some(path);
        Ok(key)
    }

    fn parse(text: &str, origin: String) -> Result<Self> {
        let read = || {
            let secret = SecretKeyBox::from_string(text.trim())?.into_unencrypted_secret_key()?;
            let public = minisign::PublicKey::from_secret_key(&secret)?;
            minisign::Result::Ok((secret, public))
        };
        let (secret, public) = read().map_err(|_| PublicationError::BadSecretKey(origin))?;
        Ok(Self {
            secret,
            public: public.to_base64().parse()?,
            made_at: None,
        })
    }

    /// The text of the signature's file.
    pub fn sign(&self, index: &[u8]) -> io::Result<String> {
        let hash = Sha256::of(index).to_string();
        let signature = minisign::sign(None, &self.secret, index, Some(&hash), Some("rocbake"));
        Ok(signature.map_err(io::Error::other)?.into_string())
    }
}

/// Makes a key. Returns false if another rocbake made one at the same moment.
fn make(path: &Path) -> io::Result<bool> {
    let pair = KeyPair::generate_unencrypted_keypair(KeyAlgorithm::Ed25519);
    let text = pair
        .and_then(|pair| pair.sk.to_box(None))
        .map_err(io::Error::other)?;
    let folder = path.parent().unwrap_or(path);
    fs_err::create_dir_all(folder)?;
    // A temporary file is created readable only by its owner, as a secret key must be.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.into_string().as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file.persist_noclobber(path).is_ok())
}

pub(super) fn decode(key: &PublicKey) -> Result<minisign::PublicKey, Invalid> {
    minisign::PublicKey::from_base64(key)
        .map_err(|_| Invalid::new(key, "the key that `rocbake publish` prints"))
}

pub fn checked_public_key(typed: &str) -> Result<PublicKey, Invalid> {
    let key = typed.parse()?;
    decode(&key)?;
    Ok(key)
}
