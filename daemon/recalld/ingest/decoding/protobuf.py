"""Protobuf records."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from recalld.errors import Refusal, require_extra
from recalld.ingest.records import WRITTEN, Decoder

_IMPORT = re.compile(r"""\bimport\s+(?:public\s+|weak\s+)?["']([^"']+)["']""")
_ANNOTATED = {
    "File": "file",
    "Message": "message",
    "Field": "field",
    "Enum": "enum",
    "EnumValue": "enum_value",
}
_DECIMAL = (
    'syntax = "proto3"; package confluent.type;'
    " message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"
)
_CONFLUENT = {
    "confluent/type/decimal.proto": _DECIMAL,
    "confluent/types/decimal.proto": _DECIMAL,
    "confluent/meta.proto": 'syntax = "proto3"; package confluent;'
    ' import "google/protobuf/descriptor.proto";'
    " message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }"
    + "".join(
        f" extend google.protobuf.{kind}Options {{ Meta {name}_meta = 1088; }}"
        for kind, name in _ANNOTATED.items()
    ),
}


class ProtoFiles:
    """The `.proto` files of one schema, and those that it imports."""

    def __init__(self) -> None:
        self.pool: Any = descriptor_pool.DescriptorPool()
        self._files: dict[str, FileDescriptorProto] = {}

    def add(self, name: str, schema: str) -> FileDescriptorProto:
        """Adds a file. Add those that it imports first, but for the built-in ones."""
        if name in self._files:
            return self._files[name]
        is_text = ";" in schema or "{" in schema
        file = (
            self._compiled(schema)
            if is_text
            else FileDescriptorProto.FromString(base64.b64decode(schema))
        )
        file.name = name
        return self._keep(file)

    def _keep(self, file: FileDescriptorProto) -> FileDescriptorProto:
        for name in file.dependency:
            self._need(name)
        self.pool.Add(file)
        return self._files.setdefault(file.name, file)

    def _need(self, name: str) -> None:
        if name in _CONFLUENT:
            self.add(name, _CONFLUENT[name])
        elif name not in self._files:
            known = FileDescriptorProto(name=name)
            if name.startswith(("google/protobuf/", "google/type/")):
                with suppress(ImportError):
                    module = import_module(name.removesuffix(".proto").replace("/", ".") + "_pb2")
                    module.DESCRIPTOR.CopyToProto(known)
            self._keep(known)

    def _compiled(self, text: str) -> FileDescriptorProto:
        require_extra("protobuf", "grpc_tools", "Reading `.proto` text")
        from grpc_tools import protoc

        for name in _IMPORT.findall(text):
            self._need(name)
        with TemporaryDirectory() as folder:
            source, known, compiled = (
                Path(folder, name) for name in ("recalld.proto", "known", "made")
            )
            source.write_text(text, encoding="utf-8")
            known.write_bytes(FileDescriptorSet(file=self._files.values()).SerializeToString())
            flags = (
                f"-I{folder}",
                f"--descriptor_set_in={known}",
                f"--descriptor_set_out={compiled}",
            )
            if protoc.main(["protoc", *flags, source.name]):
                raise ValueError("the schema does not compile")
            return FileDescriptorSet.FromString(compiled.read_bytes()).file[0]


_as_dict = partial(json_format.MessageToDict, preserving_proto_field_name=True)


def protobuf_decoder(schemas: dict[str, str]) -> Decoder:
    """A decoder for the last of some schemas, which has no name. It may import the others.

    Each is text, or a descriptor in Base64.
    """
    files = ProtoFiles()
    *_, file = (files.add(name or "record.proto", text) for name, text in schemas.items())

    def decode(body: bytes, named: str | None, most_rows: int) -> object:
        names = [file.package]
        messages = file.message_type
        if named is None:
            # The record begins with the path to its message among the file's nested messages.
            rest = iter(body)
            numbers = _zigzags(rest)
            for index in list(islice(numbers, next(numbers))) or [0]:
                names.append(messages[index].name)
                messages = messages[index].nested_type
            body = bytes(rest)
        else:
            names.append(re.split(r"[.$]", named)[-1] or messages[0].name)
        descriptor = files.pool.FindMessageTypeByName(".".join(filter(None, names)))
        message = message_factory.GetMessageClass(descriptor).FromString(body)
        if len(body) > most_rows and _size(message) > 10 * most_rows:
            raise Refusal(
                "too_large", f"it holds over ten times `limits.rows` ({most_rows:,}) of entries."
            )
        try:
            written = _as_dict(message)
        except (json_format.Error, TypeError, ValueError):
            _clear_what_has_no_json(message)
            written = _as_dict(message)
        # Protobuf does not write a 0 or false, which may be a class like any other.
        return _as_dict(message, always_print_fields_with_no_presence=True) | {WRITTEN: written}

    return decode


def _inner(message: Any) -> Iterator[tuple[Any, Any]]:
    """Each field that holds messages, and those."""
    for field, value in message.ListFields():
        if kind := field.message_type:
            if not kind.GetOptions().map_entry:
                yield field, [value] if hasattr(value, "ListFields") else value
            elif kind.fields_by_name["value"].message_type:
                yield field, value.values()


def _size(message: Any) -> int:
    """About how many values a message decodes to.

    Only messages count, each by its fields: an empty one takes two bytes, and is a whole dict.
    """
    size = 0
    for field, inner in _inner(message):
        size += len(inner) * (1 + len(field.message_type.fields))
        size += sum(map(_size, inner)) if len(inner) < 10_000 else 0
    return size


def _clear_what_has_no_json(message: Any) -> None:
    """Such as an `Any` of an unknown type, or a date past the year 9999."""
    for field, inner in list(_inner(message)):
        for each in list(inner):
            if not each.DESCRIPTOR.full_name.startswith("google.protobuf."):
                _clear_what_has_no_json(each)
                continue
            try:
                _as_dict(each)
            except (json_format.Error, TypeError, ValueError):
                message.ClearField(field.name)
                break


def _zigzags(body: Iterator[int]) -> Iterator[int]:
    number = shift = 0
    for byte in body:
        number = number | (byte & 0x7F) << shift
        shift = shift + 7
        if shift > 35:
            raise ValueError("not a message index")
        if byte < 0x80:
            yield number >> 1
            number = shift = 0
