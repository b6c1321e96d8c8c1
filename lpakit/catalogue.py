"""The models that lpakit offers by name, and what the paper reports."""

from dataclasses import dataclass

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True)
class Entry:
    """A model's sizes in GB, and the mean cosine that the paper reports for it."""

    download: float
    memory: float  # in float32
    streamed: float  # the memory with every frozen block streamed from disk
    paper_mean: float | None = None

    def __str__(self) -> str:
        return (
            f"{self.download} GB to download, {self.memory} GB of memory ({self.streamed} streamed)"
        )


MODELS = {
    SMALL: Entry(0.3, 1.4, 1.0),
    "HuggingFaceTB/SmolLM2-360M-Instruct": Entry(0.7, 2.5, 1.3),
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": Entry(3.4, 8.7, 2.5),
    "allenai/OLMo-2-0425-1B-Instruct": Entry(3.0, 7.8, 3.7),
    "openai-community/gpt2": Entry(0.5, 1.5, 1.1),
    "distilbert/distilgpt2": Entry(0.3, 1.3, 1.1),
    "EleutherAI/pythia-160m": Entry(0.4, 1.6, 1.3),
    "Qwen/Qwen3-4B-Instruct-2507": Entry(8.0, 18.3, 4.2, 0.85),
    "Qwen/Qwen3-30B-A3B-Instruct-2507": Entry(61.1, 127.3, 10.1, 0.86),
    "allenai/Olmo-3-7B-Instruct": Entry(14.6, 32.6, 7.5, 0.62),
}
# For a quick plan: the blocks, the parameters in one and outside them all, the hidden width, the
# bytes of a stored parameter, and whether streaming needs scratch space.
COUNTS = {
    SMALL: (30, 3_540_096, 28_312_128, 576, 2, False),
    "HuggingFaceTB/SmolLM2-360M-Instruct": (32, 9_832_320, 47_186_880, 960, 2, False),
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": (24, 67_112_960, 100_665_344, 2048, 2, False),
    "allenai/OLMo-2-0425-1B-Instruct": (16, 67_117_056, 411_043_840, 2048, 2, False),
    "openai-community/gpt2": (12, 7_087_872, 39_385_344, 768, 4, False),
    "distilbert/distilgpt2": (6, 7_087_872, 39_385_344, 768, 4, False),
    "EleutherAI/pythia-160m": (12, 7_087_872, 77_268_480, 768, 2, False),
    "Qwen/Qwen3-4B-Instruct-2507": (36, 100_930_816, 388_958_720, 2560, 2, False),
    "Qwen/Qwen3-30B-A3B-Instruct-2507": (48, 623_120_640, 622_331_904, 2048, 2, True),
    "allenai/Olmo-3-7B-Instruct": (32, 202_391_552, 821_481_472, 4096, 2, False),
}
PAPER_MEANS = {name: entry.paper_mean for name, entry in MODELS.items() if entry.paper_mean}


def short_name(model: str) -> str:
    """A model's name without its owner or its folder.

    >>> short_name("Qwen/Qwen3-4B-Instruct-2507")
    'Qwen3-4B-Instruct-2507'
    """
    return model.replace("\\", "/").rstrip("/").rpartition("/")[2]
