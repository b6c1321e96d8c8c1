"""What a feature map does with AND: kernel stability (Assumption 1) and its operator (Lemma 2).

Features have one row for each formula of a `Language`. Every error is the largest entry of a
residual.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import orth, pinv

from lpakit.algebra.features import SHORTEN
from lpakit.algebra.formulas import Language
from lpakit.algebra.numerics import real_matrix, require_size
from lpakit.errors import InputError

TOLERANCE = 1e-9
MAX_SYSTEM = 5_000_000  # entries of a matrix that is inverted, which takes longer than filling it


def encodings(language: Language) -> dict[str, np.ndarray]:
    """Five ways to turn truth tables into features, each (formulas, width).

    `softmax_worlds` is the gradient of P(formula) where a softmax gives all worlds the same
    probability.
    """
    truth = language.truth.astype(float)
    return {
        "zero_one": truth,
        "plus_minus": 2 * truth - 1,
        "plus_minus_with_constant": np.column_stack([2 * truth - 1, np.ones(len(truth))]),
        "softmax_worlds": (truth - truth.mean(axis=1, keepdims=True)) / truth.shape[1],
        "tautology_indicator": truth.prod(axis=1, keepdims=True),
    }


def violations(language: Language, features: ArrayLike) -> dict[str, float]:
    """How far features are from each hypothesis of Theorem 3, relative to their largest entry.

    >>> from lpakit.algebra.formulas import truth_classes
    >>> language = truth_classes(2)
    >>> violations(language, encodings(language)["zero_one"])
    {'negation': 1.0, 'kernel_stability': 0.0, 'symmetry': 0.0, 'idempotence': 0.0}
    """
    rows, table = _rows(language, features), language.conjunction
    span = orth(rows[: len(table)], rcond=TOLERANCE)
    conjoined = rows[table.T]  # (q, p, width): φ(p∧q)
    residuals = {
        "negation": rows + rows[language.negation],
        # The part of φ(p∧q) that is no linear function of φ(p), which is Φ T_q on the kernel of Φ.
        "kernel_stability": conjoined - span @ (span.T @ conjoined),
        "symmetry": rows[table] - conjoined,
        "idempotence": rows[table.diagonal()] - rows[: len(table)],
    }
    return {name: _error(residual, rows) for name, residual in residuals.items()}


@dataclass(frozen=True, eq=False)
class BilinearOperator:
    """A bilinear map F̃ that can be called on two vectors, and misses φ(p∧q) by at most `error`.

    F̃(u, v) = Σ (u·dual[:, i]) (v·dual[:, j]) products[i, j].
    """

    dual: np.ndarray
    products: np.ndarray
    error: float

    def __call__(self, u: ArrayLike, v: ArrayLike) -> np.ndarray:
        if np.shape(u) != (len(self.dual),) or np.shape(v) != (len(self.dual),):
            raise InputError(
                f"Give two vectors of length {len(self.dual)}, not {np.shape(u)}, {np.shape(v)}."
            )
        return np.einsum("i,j,ijc->c", self.dual.T @ u, self.dual.T @ v, self.products)


def bilinear_operator(language: Language, features: ArrayLike) -> BilinearOperator:
    """The bilinear map that comes closest to F̃(φ(p), φ(q)) = φ(p∧q), as in Lemma 2.

    >>> from lpakit.algebra.formulas import truth_classes
    >>> language = truth_classes(1)
    >>> operator = bilinear_operator(language, encodings(language)["zero_one"])
    >>> operator.error, operator([2, 3], [5, 7]).round(6)
    (0.0, array([10., 21.]))
    """
    rows = _rows(language, features)
    conjuncts, conjoined = rows[: len(language.conjunction)], rows[language.conjunction]
    span = orth(conjuncts, rcond=TOLERANCE)
    products = np.einsum("pi,qj,pqc->ijc", span, span, conjoined, optimize=True)
    fitted = np.einsum("pi,qj,ijc->pqc", span, span, products, optimize=True)
    dual = pinv(conjuncts, rtol=TOLERANCE) @ span
    return BilinearOperator(dual, products, _error(fitted - conjoined, rows))


def least_idempotent_operator(vectors: ArrayLike) -> np.ndarray:
    """The bilinear map of least Frobenius norm with F̃(u, u) = u for each row u.

    It has the shape (width, width, width), and is symmetric. It grows without bound as two rows
    approach u and -u, and there it ceases to exist.

    >>> float((least_idempotent_operator([[1, 0], [0, 1]]) ** 2).sum().round(6))
    2.0
    """
    rows = real_matrix(vectors, "features")
    count, width = rows.shape
    require_size(width**3, "The bilinear map", "Give shorter vectors.")
    require_size(count * width**2, "Its equations", "Give fewer or shorter vectors.", MAX_SYSTEM)
    scale = np.abs(rows).max() or 1
    rows = rows / scale
    squares = np.einsum("na,nb->nab", rows, rows).reshape(len(rows), -1)
    tensor = pinv(squares, rtol=TOLERANCE) @ rows
    if _error(squares @ tensor - rows, rows):
        raise InputError(
            "No bilinear map is idempotent on all these vectors. "
            "Leave out any that is a multiple of another, or give fewer."
        )
    return tensor.reshape(width, width, width) / scale


def _error(residual: np.ndarray, rows: np.ndarray) -> float:
    """The largest entry of the residual over that of the features. Rounding counts as zero."""
    size, scale = np.abs(residual).max(), np.abs(rows).max()
    return float(size / scale) if size > TOLERANCE * scale else 0.0


def _rows(language: Language, features: ArrayLike) -> np.ndarray:
    rows = real_matrix(features, "features of the formulas", len(language.formulas))
    size = language.conjunction.size * rows.shape[1]
    require_size(size, "The features of all conjunctions", SHORTEN)
    return rows
