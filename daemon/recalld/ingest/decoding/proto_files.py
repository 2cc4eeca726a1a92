"""Protobuf schemas, as a registry serves them, to descriptors."""

import base64
import re
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from recalld.errors import require_extra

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
    def __init__(self) -> None:
        self.pool: Any = descriptor_pool.DescriptorPool()
        self._files: dict[str, FileDescriptorProto] = {}

    def add(self, name: str, schema: str) -> FileDescriptorProto:
        """Those that it refers to come first, but for the built-in ones that a registry leaves
        out."""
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
            source, known, made = (
                Path(folder, name) for name in ("recalld.proto", "known", "made")
            )
            source.write_text(text, encoding="utf-8")
            known.write_bytes(FileDescriptorSet(file=self._files.values()).SerializeToString())
            flags = f"-I{folder}", f"--descriptor_set_in={known}", f"--descriptor_set_out={made}"
            if protoc.main(["protoc", *flags, source.name]):
                raise ValueError("the schema does not compile")
            return FileDescriptorSet.FromString(made.read_bytes()).file[0]
