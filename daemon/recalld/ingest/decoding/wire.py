"""Finds which schema a record was written with: in its first bytes, or in a header."""

from typing import Literal
from uuid import UUID

from recalld.errors import Refusal
from recalld.ingest.records import Frame, Headers

_NOT_READ = {
    b"\x03\x00": "AWS Glue's wire format",
    b"\x03\x05": "AWS Glue's wire format",
    b"\xc3\x01": "Avro's single-object encoding",
    b"Obj\x01": "an Avro container",
    b"\0\0\0\0\0": "Apicurio's wire format with an 8-byte id",
}


def framed(value: bytes, headers: Headers, side: Literal["key", "value"] = "value") -> Frame | None:
    """None for a record that names no schema. Raises Refusal."""
    named = {name: text for name, text in headers if text}
    if prefix := named.get(f"__{side}_schema_id"):
        return _prefixed(prefix + value)
    for kind in ("globalId", "contentId"):
        if (number := named.get(f"apicurio.{side}.{kind}")) and named.get(
            f"apicurio.{side}.encoding"
        ) != b"JSON":
            message = named.get(f"apicurio.{side}.msgType", b"").decode(errors="replace")
            return Frame(kind, str(int.from_bytes(number[:8])), value, message)
    other = next((name for start, name in _NOT_READ.items() if value.startswith(start)), None)
    if named.get("content-type", b"").startswith(b"avro/binary+"):
        other = "Azure's wire format"
    if other:
        raise Refusal(
            "unknown_schema",
            f"the record is in {other}, which recalld does not read. Send JSON, or Confluent's "
            "wire format, or the schema's id in a header.",
        )
    return _prefixed(value) if value[:1] in (b"\0", b"\1") else None


def _prefixed(value: bytes) -> Frame:
    end = 17 if value[0] else 5
    if len(value) < end or value[0] > 1:
        raise Refusal("malformed", "the record is too short to name a schema.")
    if value[0]:
        return Frame("guid", str(UUID(bytes=value[1:end])), value[end:])
    return Frame("id", str(int.from_bytes(value[1:end])), value[end:])
