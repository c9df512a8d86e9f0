//! What the checks on objects' coming and going share.
