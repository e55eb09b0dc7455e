//! Looks through what is attached to an image, until one layer is what is sought.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use foldhash::HashMap;
use futures_util::future::join_all;
use usher_signatures::Form;

use super::{
    fault::Fault,
    manifest::{Annotations, Descriptor, Manifest},
    session::{Attached, Session},
};

/// The limits for each place. Whoever can push to a repository can attach anything to an image.
const MAX_REFERRERS: usize = 400;
const MAX_LAYERS: usize = 128;
const MAX_BYTES: usize = 128 << 20;
const MANIFESTS_AT_ONCE: usize = 4;

/// Where evidence may be.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Place {
    ReferrersApi,
    /// The index under a tag, which stands in for that API.
    FallbackIndex,
    LegacyTag,
}

/// Something to look for. It keeps the reasons why each layer was not that.
pub(super) trait Goal {
    /// What follows the digest in cosign's legacy tag.
    const TAG_SUFFIX: &str;

    /// The order in which to try things, which are given oldest first.
    fn order<T>(items: Vec<T>) -> Vec<T>;

    /// Whether something with these annotations is worth fetching.
    fn may_be(&mut self, annotations: &Annotations) -> bool;

    fn reads(&self, form: Form) -> bool;

    /// For how long the layer meets the goal. `None` if it does not.
    async fn try_layer(
        &mut self,
        layer: &Descriptor,
        form: Form,
    ) -> Result<Option<Duration>, Fault>;

    /// Why the goal has not been met.
    fn cause(&self) -> String;
}

/// How a search has ended, if nothing kept it from a verdict.
pub(super) enum Found {
    ValidFor(Duration),
    Nothing { cause: String },
}

/// The searches for one image.
pub(super) struct Search<'a> {
    session: &'a Session<'a>,
    digest: &'a str,
    listings: HashMap<Place, Result<Vec<Descriptor>, Fault>>,
    /// Why something could not be fetched. It might have been what is sought.
    fault: Option<Fault>,
    is_cut_short: bool,
}

impl<'a> Search<'a> {
    pub(super) fn new(session: &'a Session<'a>, digest: &'a str) -> Self {
        Self { session, digest, listings: HashMap::default(), fault: None, is_cut_short: false }
    }

    pub(super) async fn find<G: Goal>(&mut self, mut goal: G) -> Result<Found, Fault> {
        (self.fault, self.is_cut_short) = (None, false);
        let Session { registries, host, .. } = self.session;
        let usual = registries.places.get(*host);
        let mut places = [Place::ReferrersApi, Place::FallbackIndex, Place::LegacyTag];
        places.sort_by_key(|place| Some(*place) != usual);
        for place in places {
            let names = self.manifests_in(place, &mut goal).await;
            if let Some(valid_for) = self.try_manifests(&names, &mut goal).await {
                registries.places.insert((*host).to_owned(), place);
                return Ok(Found::ValidFor(valid_for));
            }
        }
        let more =
            if self.is_cut_short { "; more is attached to it than is looked at" } else { "" };
        self.fault.take().map_or_else(|| Ok(Found::Nothing { cause: goal.cause() + more }), Err)
    }

    /// The tag that stands for the digest, cut as the distribution specification says.
    fn tag(&self) -> String {
        let (algorithm, sum) = self.digest.split_once(':').unwrap_or_default();
        format!("{algorithm}-{sum:.64}")
    }

    async fn manifests_in<G: Goal>(&mut self, place: Place, goal: &mut G) -> Vec<String> {
        if place == Place::LegacyTag {
            return vec![self.tag() + G::TAG_SUFFIX];
        }
        if !self.listings.contains_key(&place) {
            let listing = self.list(place).await;
            self.listings.insert(place, listing);
        }
        let mut names = match &self.listings[&place] {
            Ok(all) => {
                let likely =
                    all.iter().filter(|it| it.may_be_evidence() && goal.may_be(&it.annotations));
                G::order(likely.map(|it| it.digest.clone()).collect())
            }
            Err(fault) => {
                fault.clone().keep_in(&mut self.fault);
                Vec::new()
            }
        };
        self.is_cut_short |= names.len() > MAX_REFERRERS;
        names.truncate(MAX_REFERRERS);
        names
    }

    async fn list(&self, place: Place) -> Result<Vec<Descriptor>, Fault> {
        if place == Place::ReferrersApi {
            let pages = self.session.referrer_pages(self.digest).await?;
            return Ok(pages
                .iter()
                .flat_map(|page| Manifest::read(page).manifests)
                .flatten()
                .collect());
        }
        let index = self.session.attached(&self.tag()).await?;
        Ok(index.and_then(|index| index.manifest.manifests.clone()).unwrap_or_default())
    }

    async fn try_manifests<G: Goal>(&mut self, names: &[String], goal: &mut G) -> Option<Duration> {
        let session = self.session;
        let max_downloaded = session.downloaded.load(Relaxed) + MAX_BYTES;
        let mut layers_left = MAX_LAYERS;
        for names in names.chunks(MANIFESTS_AT_ONCE) {
            let fetching = Vec::from_iter(names.iter().map(|name| session.attached(name)));
            for (name, fetched) in names.iter().zip(join_all(fetching).await) {
                let Some(Attached { manifest, is_confirmed }) = self.go_on_past(fetched) else {
                    continue;
                };
                for (layer, form) in layers_for(&manifest, goal) {
                    if layers_left == 0 || session.downloaded.load(Relaxed) > max_downloaded {
                        self.is_cut_short = true;
                        return None;
                    }
                    layers_left -= 1;
                    let tried = goal.try_layer(layer, form).await;
                    let Some(valid_for) = self.go_on_past(tried) else { continue };
                    // An index may go on listing a manifest that has been deleted.
                    if is_confirmed || self.go_on_past(session.resolve(name).await).is_some() {
                        return Some(valid_for);
                    }
                }
            }
            if session.downloaded.load(Relaxed) > max_downloaded {
                self.is_cut_short = true;
                break;
            }
        }
        None
    }

    /// What is sought may be elsewhere, so a fault is only noted.
    fn go_on_past<T>(&mut self, fetched: Result<Option<T>, Fault>) -> Option<T> {
        fetched.map_err(|fault| fault.keep_in(&mut self.fault)).ok().flatten()
    }
}

/// The layers of a manifest that may meet a goal, in the order to try them.
fn layers_for<'m, G: Goal>(manifest: &'m Manifest, goal: &mut G) -> Vec<(&'m Descriptor, Form)> {
    if !goal.may_be(&manifest.annotations) {
        return Vec::new();
    }
    let with_form =
        manifest.layers.iter().flatten().filter_map(|it| Some((it, manifest.form_of(it)?)));
    G::order(
        with_form.filter(|(it, form)| goal.reads(*form) && goal.may_be(&it.annotations)).collect(),
    )
}
