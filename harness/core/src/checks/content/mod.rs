//! What the checks on objects' content share.
