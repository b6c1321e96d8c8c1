import numpy as np
import torch

BREAKS = [("states[start - 1 : -1]", "states[start:]", 4)]
INVITED = [("return in_parts(probe, add_controls(pairs)", "return in_parts(probe, pairs[:3]", 0)]
SWEEP = {
    "facts_of_each_relation": [2],
    "prompt": ["Its capital is"],
}


def product__sums_before_multiplying(g, a, g2, a2):
    return (g @ g2.T).sum() * (a @ a2.T).sum()


def product__pairs_tokens_by_position(g, a, g2, a2):
    return sum((u @ u2) * (v @ v2) for u, v, u2, v2 in zip(g, a, g2, a2, strict=False))


def product__takes_the_last_token_only(g, a, g2, a2):
    return (g[-1] @ g2[-1]) * (a[-1] @ a2[-1])


def product__multiplies_as_matrices(g, a, g2, a2):
    return ((g @ g2.T) @ (a2 @ a.T)).sum()


def _plain_cosine(a, b):
    return float((a * b).sum() / (a.norm() * b.norm()))


def _joined(pieces):
    return torch.cat([piece.flatten() for piece in pieces])


def cosine__averages_the_pieces_cosines(u, v):
    return np.mean([_plain_cosine(a.double(), b.double()) for a, b in zip(u, v, strict=True)])


def cosine__adds_the_pieces_lengths(u, v):
    first, second = (sum(piece.double().norm() for piece in pieces) for pieces in (u, v))
    return float(_joined(u).double() @ _joined(v).double() / (first * second))


def cosine__takes_no_root(u, v):
    a, b = _joined(u).double(), _joined(v).double()
    return float(a @ b / ((a @ a) * (b @ b)))


def cosine__stays_in_float32(u, v):
    return _plain_cosine(_joined(u), _joined(v))


def cosine__keeps_only_the_last_piece(u, v):
    return _plain_cosine(u[-1].double(), v[-1].double())
