"""Column types that every reader of Parquet takes. Spark, for one, refuses float16 and nanoseconds."""

import pyarrow as pa
import pyarrow.compute as pc


def portable(rows: pa.Table) -> pa.Table:
    columns = [pc.cast(column, portable_type(column.type), safe=False) for column in rows.columns]
    return pa.table(columns, rows.column_names)


def portable_type(kind: pa.DataType) -> pa.DataType:
    """At any depth, since a step may give its table any schema."""
    match kind:
        case pa.BaseExtensionType():
            return portable_type(kind.storage_type)
        case pa.DictionaryType():
            return portable_type(kind.value_type)
        case pa.FixedSizeListType():
            return pa.list_(portable_type(kind.value_type), kind.list_size)
        case pa.MapType():
            return pa.map_(portable_type(kind.key_type), portable_type(kind.item_type))
        case pa.ListType() | pa.LargeListType():
            return pa.list_(portable_type(kind.value_type))
        case pa.StructType():
            return pa.struct([(field.name, portable_type(field.type)) for field in kind])
        case pa.TimestampType():
            return pa.timestamp("us", kind.tz)
        case pa.DurationType():
            return pa.duration("us")
    if pa.types.is_time(kind) or pa.types.is_null(kind):  # Spark has neither
        return pa.string()
    return pa.float32() if pa.types.is_float16(kind) else kind
