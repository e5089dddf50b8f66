"""What a container says of how a track is to be shown."""

import re
import struct
from dataclasses import dataclass

from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from reelmill.tasks.decode import ffmpeg_log
from reelmill.tasks.decode.contract import UnusableError

Crop = tuple[int, int, int, int]  # pixels off the left, right, top and bottom, before the picture is turned

NO_CROP = (0, 0, 0, 0)
# PyAV has no accessor for a track's side data, so it is read from FFmpeg's description.
CROP = re.compile(r"^ +Frame cropping: (\d+)/(\d+)/(\d+)/(\d+)$", re.MULTILINE | re.IGNORECASE)
DOLBY_RECORD = re.compile(r"^ +DOVI configuration record: .*? profile: (\d+),.* compatibility id: (\d+)", re.MULTILINE)
# These always have a base layer that any player can show, though early files leave its id at 0.
COMPATIBLE_DOLBY_PROFILES = {0, 2, 4, 6, 7, 9}


@dataclass(frozen=True)
class Display:
    pixel_aspect: float = 1
    crop: Crop = NO_CROP
    dolby_record: tuple[int, int] | None = None  # Dolby Vision's profile, and the id of what its base layer suits

    @classmethod
    def of(cls, container: InputContainer, stream: VideoStream) -> "Display":
        sections = re.split(r"^ +Stream #0:(\d+)", ffmpeg_log.description(container), flags=re.MULTILINE)
        text = dict(zip(sections[1::2], sections[2::2], strict=True)).get(str(stream.index), "")
        left, right, top, bottom = map(int, found.groups()) if (found := CROP.search(text)) else NO_CROP
        record = (int(found[1]), int(found[2])) if (found := DOLBY_RECORD.search(text)) else None
        return cls(float(stream.sample_aspect_ratio or 1), (left, right, top, bottom), record)

    def dolby_only_profile(self, frame: VideoFrame) -> int | None:
        """The profile, if this is Dolby Vision with no compatible base layer."""
        if self.dolby_record:
            profile, compatibility = self.dolby_record
            is_compatible = profile in COMPATIBLE_DOLBY_PROFILES or (compatibility and profile != 5)
            return None if is_compatible else profile
        # Remuxing can lose the record. The frame's own metadata (AVDOVIMetadata, AVDOVIRpuDataHeader) then tells.
        if (metadata := frame.side_data.get("DOVI_METADATA")) is None:
            return None
        data = bytes(metadata)
        (header_offset,) = struct.unpack_from("N", data)
        rpu_profile, is_full_range = struct.unpack_from("4xB5xB", data, header_offset)
        return 5 if rpu_profile == 0 and is_full_range else None

    def refuse_dolby_only(self, frame: VideoFrame) -> None:
        if (profile := self.dolby_only_profile(frame)) is not None:
            raise UnusableError(
                "unsupported",
                f"it is Dolby Vision profile {profile} with no compatible base layer, "
                "which would come out green and pink; convert it to HDR10 or SDR",
            )
