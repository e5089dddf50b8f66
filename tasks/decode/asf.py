"""The file properties of ASF (WMV), which FFmpeg reads but does not pass on."""

import struct
import uuid
from dataclasses import dataclass
from typing import IO

FILE_PROPERTIES = uuid.UUID("8cabdca1-a947-11cf-8ee4-00c00c205365").bytes_le
LAYOUT = struct.Struct("<32xQQ24xII")
DATA_HEADER_BYTES = 50
MOST_HEADER_BYTES = 1024**2
SECONDS_FROM_1601_TO_1970 = 11_644_473_600


@dataclass(frozen=True)
class Properties:
    created_s: int  # since the epoch
    data_end: int  # the offset at which the last packet ends


def read_properties(file: IO[bytes]) -> Properties | None:
    """None for a recorded broadcast, which leaves them unset. `file` is left where it stood."""
    position = file.tell()
    file.seek(16)
    header_size = int.from_bytes(file.read(8), "little")
    fields = file.read(min(header_size, MOST_HEADER_BYTES)).partition(FILE_PROPERTIES)[2]
    file.seek(position)
    if len(fields) < LAYOUT.size:
        return None
    created, packets, flags, packet_size = LAYOUT.unpack_from(fields)
    data_end = header_size + DATA_HEADER_BYTES + packets * packet_size
    return None if flags & 1 else Properties(created // 10**7 - SECONDS_FROM_1601_TO_1970, data_end)
