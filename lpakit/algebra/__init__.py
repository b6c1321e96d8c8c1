"""The paper's theory, computed with numpy and scipy. Conjunction is in `lpakit.algebra.conjunction`."""

from lpakit.algebra.factorization import Factorization, factorize
from lpakit.algebra.features import features_from_gram, random_slp_features
from lpakit.algebra.kernel import split_kernel
from lpakit.algebra.parity import ParitySplit, split_by_parity
from lpakit.algebra.queries import CAST, Query, RelationAlgebra, example_algebra
from lpakit.algebra.relations import Relation
from lpakit.algebra.representation import rho
from lpakit.algebra.slp import SLPReport, check_slp

__all__ = [
    "CAST",
    "Factorization",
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
