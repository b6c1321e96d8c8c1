"""The probe on SmolLM2-135M-Instruct and GPT-2."""

import numpy as np
import pandas as pd
import pytest

from lpakit import GradientProbe, load_pairs
from lpakit.catalogue import SMALL
from lpakit.studies import stored_negations
from tests.shared_data import shared
from tests.tiny import PAIRS, oracle, queries_of


@pytest.fixture(scope="module")
def smol():
    return GradientProbe(SMALL)


@pytest.mark.parametrize(
    ("head", "column"), [("separate", "cosine"), ("shared", "cosine_shared_head")]
)
@pytest.mark.parametrize(("method", "step"), [("fast", 1), ("autograd", 8)])
def test_agrees_with_the_reference_values(smol, head, column, method, step):
    expected = pd.read_csv(shared("expected/smollm2_trex.csv"), keep_default_na=False)[::step]
    results = smol.with_options(tied_head=head, method=method).measure(expected[list(PAIRS)])
    np.testing.assert_allclose(results.cosine, expected[column], atol=1e-4)
    scores, norms = ["logprob", "negated_logprob"], ["norm", "negated_norm"]
    np.testing.assert_allclose(results[scores], expected[scores], atol=2e-4)
    if head == "separate":
        np.testing.assert_allclose(results[norms], expected[norms], rtol=2e-4)


@pytest.mark.parametrize("name", [SMALL, "openai-community/gpt2"])
def test_agrees_with_float64_and_with_the_stored_results(name, smol):
    probe = smol if name == SMALL else GradientProbe(name)
    queries = queries_of(PAIRS[1:2])
    for head in ("separate", "shared"):
        _, gram = oracle(probe.model, probe.tokenizer, queries, shared=head == "shared")
        np.testing.assert_allclose(
            probe.with_options(tied_head=head).gram(queries), gram, rtol=2e-4
        )
    sample = load_pairs()[::40]
    np.testing.assert_allclose(
        probe.measure(sample).cosine, stored_negations(name).cosine[::40], atol=1e-4
    )


def test_the_chat_template_adds_its_tokens_once(smol):
    read, scored = smol.with_options(prompt_format="chat").tokens(
        "The capital of France is", "Paris"
    )
    message = [{"role": "user", "content": "The capital of France is"}]
    assert "".join(read) == smol.tokenizer.apply_chat_template(
        message, tokenize=False, add_generation_prompt=True
    )
    assert scored == ["Paris"]
    assert smol.tokens("It lies in ", " South Africa")[1] == [" South", " Africa"]
