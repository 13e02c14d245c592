"""A row's key and its shard, as Spark expressions. Both are part of a state's format."""

from string import ascii_lowercase, ascii_uppercase

from pyspark.sql import Column
from pyspark.sql import functions as sql
from pyspark.sql.types import BinaryType, IntegralType, StringType, StructField, StructType

from ..errors import InvalidArgumentError, WrongTypeError
from ._records import Parameters


def key_positions(schema: StructType, key: list[str]) -> list[int]:
    if not key:
        raise InvalidArgumentError("key must name at least one column")
    for name in key:
        if name not in schema.names:
            raise InvalidArgumentError(f"the key {name!r} is not among the columns {schema.names}")
        kind = schema[name].dataType
        if not isinstance(kind, StringType | BinaryType | IntegralType):
            raise WrongTypeError(
                f"the key {name!r} is of type {kind.simpleString()}, but must be a string, "
                "binary or an integer; choose a text for it"
            )
    return [schema.names.index(name) for name in key]


def key_bytes(parts: list[StructField]) -> Column:
    """One part is itself, and several are netstrings, as for the command. A null gives null."""
    if len(parts) == 1:
        return _bytes(parts[0])
    pieces = []
    for part in map(_bytes, parts):
        length = sql.octet_length(part).cast("string").cast("binary")
        pieces += [length, sql.lit(b":"), part, sql.lit(b",")]
    return sql.concat(*pieces)


def shard_of(key: Column, parameters: Parameters) -> Column:
    if parameters.ignore_case:
        # `lower` would fold other letters too. Latin-1 takes any bytes to text and back.
        text = sql.translate(sql.decode(key, "ISO-8859-1"), ascii_uppercase, ascii_lowercase)
        key = sql.encode(text, "ISO-8859-1")
    return (sql.crc32(key) % parameters.shards).cast("int")


def _bytes(part: StructField) -> Column:
    column = sql.col(part.name)
    if isinstance(part.dataType, IntegralType):
        column = column.cast("string")
    return column.cast("binary")
