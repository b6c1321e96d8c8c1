"""Where the target begins, for tokenizers that make it hard."""

import pandas as pd
import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import LlamaConfig, PreTrainedTokenizerFast

from lpakit import GradientProbe, InputError
from lpakit.gradients.spans import Encoder
from lpakit.options import Options
from tests.tiny import PAIRS, tiny_model, tiny_tokenizer


def sentencepiece_like(pieces, split=True):
    vocabulary = ["<unk>", "<s>", "</s>", *pieces]
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in vocabulary], 0))
    if split:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    else:
        tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>")


def encoder(tokenizer, **options):
    return Encoder(tokenizer, LlamaConfig(vocab_size=10**6), Options(**options))


def pieces(tokenizer, *query, **options):
    [span] = encoder(tokenizer, **options).queries([query])
    tokens = tokenizer.convert_ids_to_tokens(span.ids)
    return tokens[: span.start], tokens[span.start :]


def test_the_target_is_tokenized_in_place_with_one_start_token_and_no_end_token():
    tokenizer = sentencepiece_like(["▁in", "▁South", "South", "▁", "1", "9"])
    assert pieces(tokenizer, "in", "South") == (["<s>", "▁in"], ["▁South"])
    assert pieces(tokenizer, "in ", " South ") == (["<s>", "▁in"], ["▁South"])
    assert pieces(tokenizer, "in", "19") == (["<s>", "▁in"], ["▁", "1", "9"])
    assert pieces(tokenizer, "<s>in", "South")[0].count("<s>") == 1


def test_a_chat_template_brings_its_own_start_token_and_thinking_is_off():
    tokenizer = sentencepiece_like(["▁in", "▁South", "▁think"])
    tokenizer.chat_template = (
        "<s>{{ messages[0].content }}{% if enable_thinking is not false %} think{% endif %}"
    )
    assert pieces(tokenizer, "in", "South", prompt_format="chat") == (["<s>", "▁in"], ["▁South"])


def test_a_straddling_token_is_refused():
    with pytest.raises(InputError, match="'New York' straddles"):
        pieces(sentencepiece_like(["in▁", "New▁York"], split=False), "in New", "York")


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("prompt", " ", "Row 2: The prompt is empty"),
        ("target", None, "Row 2: The target is empty"),
        ("negated_prompt", "", "Row 2, negated_prompt: The prompt is empty"),
        ("target", 1984, "Row 2: The target 1984 is not text"),
        ("prompt", "far " * 200, "Row 2: .* context is 128"),
    ],
)
def test_a_bad_row_is_named(column, value, message):
    pairs = PAIRS.astype(object)
    pairs.loc[2, column] = value
    with pytest.raises(InputError, match=message):
        GradientProbe(tiny_model(), tiny_tokenizer()).measure(pairs)


def test_other_bad_input():
    model, tokenizer = tiny_model(), tiny_tokenizer()
    probe = GradientProbe(model, tokenizer)
    for call, message in [
        (lambda: probe.measure(pd.DataFrame({"prompt": ["a"]})), "negated_prompt"),
        (lambda: probe.gram(("a prompt", "a target")), "Query 0: .* not a query"),
        (lambda: probe.scores([("It is", "Ancient Greek", "the")]), "one token each"),
        (lambda: GradientProbe(model), "needs its tokenizer"),
        (lambda: GradientProbe(model, tokenizer, tied="shared"), "tied is no option"),
        (lambda: GradientProbe(model, tokenizer, tied_head="both"), "separate or shared"),
        (lambda: GradientProbe(model, tokenizer, layers=4), "0 to 3"),
        (lambda: GradientProbe(model, tokenizer, prompt_format="chat"), "no chat template"),
        (lambda: GradientProbe(tiny_model(vocab_size=20), tokenizer).measure(PAIRS), "own tokenizer"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
