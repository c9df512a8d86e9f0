//! The macro that declares a view, and the types that its fields can have.

use std::{marker::PhantomData, slice};

use serde_json::Value;

use crate::object::{items, text};

/// Declares a view. Each line gives a method, its type and the keys that lead to the field. `NameView from as_name`
/// also gives [`Object`](crate::object::Object) the method `as_name`, which does not check the object's kind.
macro_rules! view {
    (
        $(#[$doc:meta])*
        $name:ident $(from $cast:ident)? {
            $($(#[$field_doc:meta])* $field:ident: $type:ty = $($key:literal)/+;)*
        }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct $name<'a>(pub &'a serde_json::Value);

        impl<'a> $name<'a> {
            $(
                $(#[$field_doc])*
                pub fn $field(self) -> $type {
                    $crate::object::views::ViewField::read(&self.0$([$key])+)
                }
            )*
        }

        impl<'a> $crate::object::views::ViewField<'a> for $name<'a> {
            const PATHS: &'static [&'static [&'static str]] = &[$(&[$($key),+]),*];

            fn read(value: &'a serde_json::Value) -> Self {
                Self(value)
            }

            fn fits(value: &serde_json::Value) -> bool {
                value.is_object()
            }
        }

        $(
            impl $crate::object::Object {
                #[doc = concat!("The object as a [`", stringify!($name), "`], whatever its kind.")]
                pub fn $cast(&self) -> $name<'_> {
                    $name(self)
                }
            }
        )?
    };
}
pub(crate) use view;

/// A type that a view's field can have.
pub trait ViewField<'a>: Sized {
    /// For a view, the keys that lead to each of its fields.
    const PATHS: &'static [&'static [&'static str]] = &[];

    /// The value, or this type's empty value if the JSON has another type.
    fn read(value: &'a Value) -> Self;

    /// Whether the JSON has this type.
    fn fits(value: &Value) -> bool;
}

impl<'a> ViewField<'a> for &'a str {
    fn read(value: &'a Value) -> Self {
        text(value)
    }

    fn fits(value: &Value) -> bool {
        value.is_string()
    }
}

impl ViewField<'_> for bool {
    fn read(value: &Value) -> Self {
        *value == true
    }

    fn fits(value: &Value) -> bool {
        value.is_boolean()
    }
}

impl ViewField<'_> for u64 {
    fn read(value: &Value) -> Self {
        value.as_u64().unwrap_or_default()
    }

    fn fits(value: &Value) -> bool {
        value.is_u64()
    }
}

/// Plain JSON is for what has no fixed keys or no fixed type, such as labels or a port that is a name or a number.
impl<'a> ViewField<'a> for &'a Value {
    fn read(value: &'a Value) -> Self {
        value
    }

    fn fits(value: &Value) -> bool {
        !value.is_null()
    }
}

impl<'a, T: ViewField<'a>> ViewField<'a> for Option<T> {
    fn read(value: &'a Value) -> Self {
        T::fits(value).then(|| T::read(value))
    }

    fn fits(value: &Value) -> bool {
        T::fits(value)
    }
}

/// The items of a JSON list, each read as a `T`.
#[derive(Clone)]
pub struct ViewList<'a, T>(slice::Iter<'a, Value>, PhantomData<T>);

impl<T> ViewList<'_, T> {
    pub fn is_empty(&self) -> bool {
        self.0.len() == 0
    }
}

impl ViewList<'_, &str> {
    pub fn contains(mut self, word: &str) -> bool {
        self.0.any(|item| item == word)
    }
}

impl<'a, T: ViewField<'a>> ViewField<'a> for ViewList<'a, T> {
    fn read(value: &'a Value) -> Self {
        Self(items(value).iter(), PhantomData)
    }

    fn fits(value: &Value) -> bool {
        value.is_array()
    }
}

impl<'a, T: ViewField<'a>> Iterator for ViewList<'a, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.next().map(T::read)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::object::views::PodView;

    #[test]
    fn a_field_of_the_wrong_type_reads_as_empty_and_hides_no_other() {
        let broken = json!({"name": 7, "ports": "80", "securityContext": []});
        let sound = json!({"name": "web", "ports": [{"containerPort": 80}], "securityContext": {"runAsUser": 0}});
        let pod = json!({"spec": {"hostNetwork": "true", "containers": [broken, null, sound]}});
        let pod = PodView(&pod);
        assert!(!pod.has_host_network() && pod.volumes().is_empty());
        assert_eq!(Vec::from_iter(pod.containers().map(|container| container.name())), ["", "", "web"]);
        assert_eq!(Vec::from_iter(pod.containers().map(|container| container.user())), [None, None, Some(0)]);
        assert_eq!(Vec::from_iter(pod.ports().map(|port| port.number())), [Some(80)]);
    }
}
