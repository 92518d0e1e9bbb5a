//! RFC 8785 canonical JSON. All hashing and signing passes through here, and so through the
//! guards that keep two different documents from sharing a digest.

use std::fmt;

use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::network::Digest;

/// Beyond this a double no longer holds every integer.
pub(super) const SAFE_INTEGER: u64 = (1 << 53) - 1;

/// JSON with no duplicate key and no number that canonical form would round.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Json(Value);

impl Json {
    pub fn parse(bytes: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(bytes)
    }

    /// The value must hold no NaN or infinity, which serde would turn into `null`. The types in
    /// statements cannot.
    pub fn of(value: &impl Serialize) -> serde_json::Result<Self> {
        Self::deserialize(serde_json::to_value(value)?)
    }

    pub fn value(&self) -> &Value {
        &self.0
    }

    pub fn member(&self, key: &str) -> Self {
        Self(self.0[key].clone())
    }

    pub fn read<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        T::deserialize(&self.0)
    }

    pub fn bytes(&self) -> Vec<u8> {
        unguarded(&self.0)
    }

    pub fn digest(&self) -> Digest {
        Digest::of(self.bytes())
    }
}

/// For a value of our own, with no key twice and no large number. It builds no tree.
pub fn unguarded(value: &impl Serialize) -> Vec<u8> {
    serde_jcs::to_vec(value).expect("it has string keys and finite numbers")
}

impl From<&str> for Json {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

// `Value`'s own visitor keeps the last of two equal keys, and gives some keys a private meaning.
impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Guard).map(Self)
    }
}

struct Guard;

impl<'de> Visitor<'de> for Guard {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Value, E> {
        self.visit_f64(value as f64)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Value, E> {
        self.visit_f64(value as f64)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        if !(0.0..=SAFE_INTEGER as f64).contains(&value.abs()) {
            return Err(E::custom("a number is beyond ±(2^53 − 1)"));
        }
        // 1.0 and 1 have the same canonical form, so they must read as the same value.
        Ok(if value.fract() == 0.0 { (value as i64).into() } else { value.into() })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut array = Vec::new();
        while let Some(Json(item)) = items.next_element()? {
            array.push(item);
        }
        Ok(array.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some((key, Json(value))) = entries.next_entry::<String, Json>()? {
            if object.contains_key(&key) {
                return Err(de::Error::custom(format_args!("the key `{key}` appears twice")));
            }
            object.insert(key, value);
        }
        Ok(object.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn canonical(text: &str) -> Option<String> {
        Json::parse(text.as_bytes()).ok().map(|json| String::from_utf8(json.bytes()).unwrap())
    }

    #[test]
    fn keys_are_sorted_and_numbers_have_one_form() {
        assert_eq!(
            canonical(r#"{"a b": 1.0, "a": -0.0, "B": 85e-2}"#).unwrap(),
            r#"{"B":0.85,"a":0,"a b":1}"#
        );
    }

    #[test]
    fn what_could_share_a_digest_is_refused() {
        assert_eq!(canonical("9007199254740991").unwrap(), "9007199254740991");
        for text in [r#"[{"a":1,"a":2}]"#, "9007199254740992", "-9007199254740993", "1e300"] {
            assert_eq!(canonical(text), None, "{text}");
        }
    }

    #[test]
    fn serdes_private_keys_are_ordinary_keys() {
        let text = r#"{"$serde_json::private::RawValue":"1"}"#;
        assert_eq!(canonical(text).unwrap(), text);
    }
}
