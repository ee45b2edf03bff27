"""Maps an image's channels to the three-channel inputs of a model, and the outputs back."""

from typing import NamedTuple

import numpy as np

from rigatino.geometry import FloatArray
from rigatino.imaging.image import ChannelLayout
from rigatino.pipeline.canvas import Window

_COLOR_CHANNELS = {"gray": [(0, 0, 0)], "rgb": [(0, 1, 2)], "cmyk": [(0, 1, 2), (3, 3, 3)]}
# The three channels that patches are compared on.
MATCHING_CHANNELS = {"gray": [0, 0, 0], "rgb": [0, 1, 2], "cmyk": [0, 1, 3]}


class ChannelGroup(NamedTuple):
    """One model input: three channels of the image, or one channel repeated."""

    channels: tuple[int, int, int]
    is_color: bool  # false for the extra channel
    image: FloatArray  # (3, h, w)
    mask: FloatArray  # (1, h, w); 1 is masked

    @property
    def is_single_channel(self) -> bool:
        return self.channels[0] == self.channels[1]


def split_channel_groups(window: Window, layout: ChannelLayout) -> list[ChannelGroup]:
    """Returns the color groups, followed by the extra channel unless its known values are constant."""

    def create_group(channels: tuple[int, int, int], is_color: bool, mask: np.ndarray) -> ChannelGroup:
        image = np.stack([window.values[..., channel] for channel in channels])
        return ChannelGroup(channels, is_color, image, mask[None].astype(np.float32))

    color_mask, extra_groups = window.mask, []
    if layout.has_extra_channel:
        extra = window.values[..., -1]
        # The color of a transparent pixel is arbitrary, and must not serve as context.
        invisible = window.mask | (extra == 0)
        if not invisible.all():
            color_mask = invisible
        known_values = extra[~window.mask]
        if known_values.size and np.ptp(known_values) > 0:
            extra_groups.append(create_group((layout.color_count,) * 3, False, window.mask))
    return [create_group(channels, True, color_mask) for channels in _COLOR_CHANNELS[layout.color_space]] + extra_groups


def merge_channel_groups(window: Window, groups: list[ChannelGroup], outputs: list[FloatArray]) -> list[FloatArray]:
    """Returns the image's (h, w) channels from each group's (3, h, w) output. One without a group is constant."""
    channels: list[FloatArray] = []
    for group, output in zip(groups, outputs, strict=True):
        channels += [output.mean(0)] if group.is_single_channel else list(output)
    if len(channels) < window.values.shape[2]:
        channels.append(np.full_like(channels[0], window.values[..., -1].max()))
    return channels
