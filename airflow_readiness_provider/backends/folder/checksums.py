"""A checksum that tells a file from an accidental change of it, at about the speed at which the file can be read."""

import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np

# Stored tags depend on these three.
_ROW_WORDS = 512
_BLOCK_BYTES = 256 * 1024
_PIECE_BYTES = 128 * _BLOCK_BYTES
_PIECES_AT_ONCE = 4


def checksums(files: Sequence[tuple[Path, int]]) -> list[str]:
    """The checksum of each file, given with its size."""
    starts = [range(0, size, _PIECE_BYTES) for _, size in files]
    pieces = [(path, start) for (path, _), own in zip(files, starts, strict=True) for start in own]
    if sum(size for _, size in files) < _BLOCK_BYTES * len(files):
        found = iter([_of_piece(piece) for piece in pieces])
    else:
        with ThreadPoolExecutor(_PIECES_AT_ONCE, "readiness-seal") as threads:
            found = iter(list(threads.map(_of_piece, pieces)))
    return [f"{zlib.crc32(b''.join(islice(found, len(own)))):08x}" for own in starts]


def _of_piece(piece: tuple[Path, int]) -> bytes:
    """A CRC-32. That of a whole block, as a grid of 64-bit words, takes only the sums of its rows and its columns.

    Those change with any three words, and with any two that trade places.
    """
    path, start = piece
    block, value = np.empty(_BLOCK_BYTES, np.uint8), 0
    grid = block.view("<u8").reshape(-1, _ROW_WORDS)
    with path.open("rb") as file:
        file.seek(start)
        for _ in range(_PIECE_BYTES // _BLOCK_BYTES):
            size = file.readinto(block.data)
            if size < _BLOCK_BYTES:
                value = zlib.crc32(block[:size].data, value)
                break
            for axis in (0, 1):
                value = zlib.crc32(grid.sum(axis).astype("<u8").data, value)
    return value.to_bytes(4, "little")
