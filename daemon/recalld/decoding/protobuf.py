"""Protobuf records."""

import base64
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from itertools import islice
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory


def protobuf_decoder(files: dict[str, str]) -> Callable[[bytes], object]:
    """`files` are descriptors in Base64, by name. The record's is last, and has no name."""
    pool = descriptor_pool.DescriptorPool()
    for name, text in files.items():
        file = descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(text))
        file.name = name or "record.proto"
        _add(pool, file)

    def decode(body: bytes) -> object:
        # The record begins with the path to its message among the file's nested messages.
        rest = iter(body)
        numbers = _zigzags(rest)
        names, messages = [file.package], file.message_type
        for index in list(islice(numbers, next(numbers))) or [0]:
            names.append(messages[index].name)
            messages = messages[index].nested_type
        descriptor = pool.FindMessageTypeByName(".".join(filter(None, names)))
        return json_format.MessageToDict(
            message_factory.GetMessageClass(descriptor).FromString(bytes(rest)),
            # Protobuf does not write a 0 or false, which here is a class like any other.
            always_print_fields_with_no_presence=True,
            preserving_proto_field_name=True,
        )

    return decode


def _add(pool: Any, file: descriptor_pb2.FileDescriptorProto) -> None:
    """Add a file, after the well-known ones that a registry leaves out of its references."""
    for name in file.dependency:
        try:
            pool.FindFileByName(name)
        except KeyError:
            known = descriptor_pb2.FileDescriptorProto(name=name)
            if name.startswith(("google/protobuf/", "google/type/")):
                with suppress(ImportError):
                    module = import_module(name.removesuffix(".proto").replace("/", ".") + "_pb2")
                    module.DESCRIPTOR.CopyToProto(known)
            _add(pool, known)
    pool.Add(file)


def _zigzags(body: Iterator[int]) -> Iterator[int]:
    number = shift = 0
    for byte in body:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if shift > 35:
            raise ValueError("not a message index")
        if byte < 0x80:
            yield number >> 1
            number = shift = 0
