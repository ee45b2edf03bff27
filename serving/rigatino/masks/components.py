"""Connected components of a mask."""

from collections.abc import Iterator

import cv2
import numpy as np

from rigatino.geometry import Box, Mask, downsample_mask

# Above either limit, components are labeled on a coarser grid, which merges nearby ones.
MAX_COMPONENTS = 1000
MAX_LABEL_CELLS = 16_000_000


class ConnectedComponents:
    """The 8-connected components of a nonempty mask. `boxes` and `pixel_counts` have one entry for each."""

    def __init__(self, mask: Mask) -> None:
        self._mask, self._box = mask, Box.from_mask(mask)
        cells, self._cell_size = np.ascontiguousarray(mask[self._box.slices]), 1
        while cells.size > MAX_LABEL_CELLS or not self._label_cells(cells):
            cells, self._cell_size = downsample_mask(cells, 2), 2 * self._cell_size
        self.boxes: list[Box] = []
        self.pixel_counts: list[int] = []
        for index, (left, top, width, height, _) in enumerate(self._statistics[1:].tolist()):
            box = Box(top, left, top + height, left + width).scale(self._cell_size)
            box = box.translate(self._box.top, self._box.left)
            if self._cell_size == 1:
                pixel_count = int(self._statistics[index + 1, cv2.CC_STAT_AREA])
            else:
                cropped = self._crop_mask(index, box.pad(0, (self._box.bottom, self._box.right)))
                box, pixel_count = Box.from_mask(cropped).translate(box.top, box.left), int(np.count_nonzero(cropped))
            self.boxes.append(box)
            self.pixel_counts.append(pixel_count)

    def get_labels(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the component index of each given masked pixel."""
        return (
            self._labels[(rows - self._box.top) // self._cell_size, (columns - self._box.left) // self._cell_size] - 1
        )

    def crop_mask(self, index: int) -> Mask:
        """Return the mask of one component inside `boxes[index]`."""
        return self._crop_mask(index, self.boxes[index])

    def get_mask(self, index: int) -> Mask:
        """Return the (H, W) mask of one component."""
        mask = np.zeros(self._mask.shape, bool)
        mask[self.boxes[index].slices] = self.crop_mask(index)
        return mask

    def iterate_pixels(self) -> Iterator[tuple[tuple[np.ndarray, np.ndarray], np.ndarray]]:
        """Yield the (rows, columns) of the masked pixels and their component indices, one strip at a time."""
        for strip in self._box.split_rows():
            rows, columns = np.divmod(np.flatnonzero(self._mask[strip.slices]), strip.width)
            indices = rows + strip.top, columns + strip.left
            yield indices, self.get_labels(*indices)

    def _label_cells(self, cells: Mask) -> bool:
        """Return whether the number of components is within MAX_COMPONENTS."""
        # The statistics of millions of components would take gigabytes, so a large grid is counted first.
        if cells.size > 2**20 and cv2.connectedComponents(cells.view(np.uint8))[0] - 1 > MAX_COMPONENTS:
            return False
        label_count, self._labels, self._statistics, _ = cv2.connectedComponentsWithStats(cells.view(np.uint8))
        return label_count - 1 <= MAX_COMPONENTS

    def _crop_mask(self, index: int, box: Box) -> Mask:
        relative = box.translate(-self._box.top, -self._box.left)
        is_member = self._labels[relative.downsample(self._cell_size).slices] == index + 1
        if self._cell_size == 1:
            return is_member
        top, left = relative.top % self._cell_size, relative.left % self._cell_size
        is_member = is_member.repeat(self._cell_size, 1)[:, left : left + box.width]
        return is_member.repeat(self._cell_size, 0)[top : top + box.height] & self._mask[box.slices]
