"""What a run or a comparison is turned into: HTML, LaTeX and exported figures."""

from lpakit.lazy import declared

__all__, __getattr__, __dir__ = declared(
    __name__,
    sections=["sections"],
    verdict=["save_comparison", "verdict_of"],
    writing=["write_report"],
)
