"""Takes columns through Arrow into Parquet, so that Spark reads the same ones back."""

import pyarrow
from pyspark.sql import Column, DataFrame, types

from ..errors import InvalidArgumentError

# Spark takes a Parquet file's types from here, including those that Parquet has no name for.
_SPARK_SCHEMA = "org.apache.spark.sql.parquet.row.metadata"


def output_schema(rows: DataFrame) -> pyarrow.Schema:
    is_case_sensitive = rows.sparkSession.conf.get("spark.sql.caseSensitive") == "true"
    _check_readable(rows.schema, is_case_sensitive)
    schema = for_arrow(rows).limit(0).toArrow().schema
    fields = [field.with_name(name) for field, name in zip(schema, rows.columns, strict=True)]
    return pyarrow.schema(fields, metadata={_SPARK_SCHEMA: rows.schema.json()})


def _check_readable(kind: types.DataType, is_case_sensitive: bool) -> None:
    """Refuses what Spark would not read back, since by then the rows' keys would be recorded."""
    inner: list[types.DataType] = []
    match kind:
        case types.StructType():
            names = {name if is_case_sensitive else name.lower() for name in kind.names}
            if len(names) < len(kind.names):
                raise InvalidArgumentError(f"two of the columns {kind.names} have the same name")
            inner = [field.dataType for field in kind]
        case types.ArrayType():
            inner = [kind.elementType]
        case types.MapType():
            inner = [kind.keyType, kind.valueType]
        case types.TimeType() | types.GeometryType() | types.GeographyType():
            raise InvalidArgumentError(
                f"a column has the type {kind.simpleString()}, which Spark and PyArrow write in "
                "different ways; convert it to a string or to binary"
            )
    for each in inner:
        _check_readable(each, is_case_sensitive)


def for_arrow(rows: DataFrame) -> DataFrame:
    # `mapInArrow` takes a dot in a name for a field of a struct.
    rows = rows.toDF(*(f"column{position}" for position in range(len(rows.columns))))
    return rows.select([_intervals_as_months(rows[field.name], field) for field in rows.schema])


def _intervals_as_months(column: Column, field: types.StructField) -> Column:
    """PyArrow lacks intervals of years and months, which Spark stores as a number of months."""
    as_numbers = _with_intervals_as(field.dataType, types.IntegerType())
    if as_numbers == field.dataType:
        return column
    # An interval of whole years would give the number of years.
    as_months = _with_intervals_as(field.dataType, types.YearMonthIntervalType())
    return column.cast(as_months).cast(as_numbers).alias(field.name)


def _with_intervals_as(kind: types.DataType, other: types.DataType) -> types.DataType:
    def inner(kind: types.DataType) -> types.DataType:
        return _with_intervals_as(kind, other)

    match kind:
        case types.YearMonthIntervalType():
            return other
        case types.ArrayType():
            return types.ArrayType(inner(kind.elementType), kind.containsNull)
        case types.MapType():
            return types.MapType(inner(kind.keyType), inner(kind.valueType), kind.valueContainsNull)
        case types.StructType():
            return types.StructType(
                [types.StructField(f.name, inner(f.dataType), f.nullable, f.metadata) for f in kind]
            )
    return kind
