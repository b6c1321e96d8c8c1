"""Runs the frozen blocks once for each distinct prefix, by packing a tree of prefixes into rows."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from math import ceil
from os.path import commonprefix

import torch
from torch import Tensor

from lpakit.gradients.anatomy import Anatomy
from lpakit.gradients.onednn import QuickLinears
from lpakit.gradients.scoring import LONG, Done, padded, run

Tokens = tuple[int, ...]


def shared_length(first: Tokens, second: Tokens) -> int:
    return len(commonprefix([first, second]))


def count_prefixes(sequences: Sequence[Tokens]) -> int:
    """
    >>> count_prefixes([(1, 2, 3), (1, 2, 4), (5,)])
    5
    """
    return sum(len(this) - shared_length(last, this) for last, this in pairwise([(), *sorted(sequences)]))


def can_share(anatomy: Anatomy, longest: int) -> bool:
    """A tree needs a mask of our own, which replaces any sliding window, and which flash attention ignores."""
    config = anatomy.model.config.get_text_config()
    window = getattr(config, "sliding_window", None) or LONG
    maskable = config._attn_implementation in ("sdpa", "eager")
    trusted = anatomy.tested and not anatomy.plain
    return trusted and anatomy.frozen > 0 and maskable and longest <= min(window, LONG)


def pack(
    sequences: Sequence[Tokens], width: int
) -> tuple[list[list[int]], dict[Tokens, tuple[int, list[int]]]]:
    """Rows of about `width` tokens, and for each sequence its row and the columns of its tokens.

    >>> pack([(1, 2, 3), (1, 2, 4)], width=8)
    ([[1, 2, 3, 4]], {(1, 2, 3): (0, [0, 1, 2]), (1, 2, 4): (0, [0, 1, 3])})
    """
    total = count_prefixes(sequences)
    even_width = total / ceil(total / width)
    rows: list[list[int]] = [[]]
    paths: dict[Tokens, tuple[int, list[int]]] = {}
    last: Tokens = ()
    for sequence in sorted(set(sequences)):
        if len(rows[-1]) >= even_width:
            rows.append([])
            last = ()
        row, kept = rows[-1], shared_length(last, sequence)
        columns = paths[last][1][:kept] if kept else []
        paths[sequence] = len(rows) - 1, [*columns, *range(len(row), len(row) + len(sequence) - kept)]
        row.extend(sequence[kept:])
        last = sequence
    return rows, paths


def frozen_states(anatomy: Anatomy, sequences: Sequence[Tokens]) -> dict[Tokens, Tensor]:
    """For each sequence, what the frozen blocks make of it: [token, width]."""
    # Attention costs the square of a row's width, so rows are short next to the model's own width.
    rows, paths = pack(sequences, max(96, anatomy.model.config.get_text_config().hidden_size // 8))
    ids = padded(rows)
    positions = torch.zeros_like(ids)
    visible = torch.eye(ids.shape[1], dtype=torch.bool).repeat(len(ids), 1, 1)
    for row, columns in paths.values():
        path = torch.tensor(columns)
        positions[row, path] = torch.arange(len(path))
        visible[row, path[:, None], path] = True
    mask = torch.where(visible.tril(), 0.0, torch.finfo(torch.float32).min)[:, None]
    states: dict[Tokens, Tensor] = {}

    def stop(_: object, args: tuple) -> None:
        states.update({sequence: args[0][row, columns] for sequence, (row, columns) in paths.items()})
        raise Done

    with anatomy.blocks[anatomy.frozen].register_forward_pre_hook(stop), suppress(Done), QuickLinears():
        run(anatomy, ids, position_ids=positions, attention_mask=mask)
    return states
