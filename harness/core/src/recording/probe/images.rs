//! What registries have said of images.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// One image, with its registry's answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImageLookup {
    /// The image's name as a container has it.
    pub image: String,
    pub answer: ImageAnswer,
}

/// What is known of an image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ImageAnswer {
    Found(FoundImage),
    /// The registry says that it has no such image.
    Missing,
    /// The registry has no such image, but it is that of a chart which is not released yet, so it may still be pushed.
    NotPushed,
    /// The registry was not asked, or gave no definite answer.
    Unknown {
        reason: String,
    },
}

/// What was read of an image that exists. Each part costs a pull, so it is `None` where nothing depends on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FoundImage {
    /// The platforms, such as `linux/arm64`.
    pub platforms: Option<BTreeSet<String>>,
    /// The `User` of the image's configuration, which is empty for root.
    pub user: Option<String>,
}

impl FoundImage {
    /// The image's user, if a kubelet refuses it under `runAsNonRoot`: it is root, or a name that the kubelet cannot
    /// look up.
    pub fn refused_user(&self) -> Option<&str> {
        let user = self.user.as_deref()?.split(':').next()?;
        (!user.parse::<u64>().is_ok_and(|number| number != 0)).then_some(user)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_number_other_than_zero_shows_that_an_image_is_not_root() {
        for (user, refused) in [
            (Some(""), Some("")),
            (Some("0:100"), Some("0")),
            (Some("nobody"), Some("nobody")),
            (Some("65532:0"), None),
            (None, None),
        ] {
            assert_eq!(FoundImage { platforms: None, user: user.map(Into::into) }.refused_user(), refused);
        }
    }
}
