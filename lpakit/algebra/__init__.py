"""The paper's theory, computed with numpy and scipy. Conjunction is in `lpakit.algebra.conjunction`."""

from lpakit.algebra.factorization import Block, Factorization, factorize
from lpakit.algebra.features import features_from_gram, random_slp_features
from lpakit.algebra.parity import ParitySplit, split_by_parity
from lpakit.algebra.relations import CAST, Query, Relation, RelationAlgebra, example_algebra
from lpakit.algebra.slp import Condition, KernelSplit, SLPReport, check_slp, rho, split_kernel

__all__ = [
    "CAST",
    "Block",
    "Condition",
    "Factorization",
    "KernelSplit",
    "ParitySplit",
    "Query",
    "Relation",
    "RelationAlgebra",
    "SLPReport",
    "check_slp",
    "example_algebra",
    "factorize",
    "features_from_gram",
    "random_slp_features",
    "rho",
    "split_by_parity",
    "split_kernel",
]
