"""What a typed sentence means: its spacing, its slots, and what is refused or doubted."""

import io
import json

import pandas as pd
import pytest

from lpakit import InputError, add_controls, load_pairs
from lpakit.errors import Notice, collected_notices
from lpakit.facts import as_questions, sentence, typed_pair, typed_query
from lpakit.spreadsheet import to_csv
from tests.facts.test_own_facts import load, workbook

pytestmark = pytest.mark.filterwarnings("ignore::lpakit.errors.Notice")
CLOZES = [
    ('The capital of France is "[MASK]"', "The capital of France is not [MASK]", "Paris"),
    ("中国的首都是[MASK]。", "中国的首都不是 [MASK]。", "北京"),
    ("Rome est dans l'[MASK].", "Rome n'est pas dans l'[MASK].", "Italie"),
    ("It costs $[MASK]", "It does not cost $[MASK]", "5"),
    ("He is French-[MASK].", "He is not French-[MASK].", "born"),
    ("def f():\n    return [MASK]", "def f():\n\treturn not  [MASK]", "x"),
    ("    y  = [MASK]", "    y != [MASK]", "1"),
    ("Where is Oslo?\n[MASK]", "Where is Oslo not?\n  [MASK]", "Norway"),
    ("- Rome is\u00a0[MASK]", "'- Rome is not [MASK]", "=old"),
]
FRAME = pd.DataFrame(CLOZES, columns=["prompt", "negated_prompt", "target"])
WRITTEN = [[text.partition("[MASK]")[0] + target for text in texts] for *texts, target in CLOZES]


def sentences(pairs, separator=None):
    rows = pairs.itertuples()
    return [
        [sentence(text, row.target, separator) for text in (row.prompt, row.negated_prompt)]
        for row in rows
    ]


def test_a_cloze_keeps_its_spacing_through_every_file_and_every_step():
    pairs = load_pairs(FRAME)
    results = add_controls(pairs).assign(cosine=0.5, logprob=-1.0, negated_logprob=-2.0)
    saved = [
        pairs,
        load_pairs(pairs),
        load("a.csv", FRAME.to_csv(index=False)),
        load("a.json", FRAME.to_json(orient="records")),
        pd.read_parquet(io.BytesIO(results.to_parquet())).query("condition == 'negation'"),
        load("results.csv", to_csv(results)).query("condition == 'negation'"),
    ]
    for table in saved:
        assert sentences(table) == WRITTEN
    assert sentences(load("a.xlsx", workbook(list(FRAME), *CLOZES[:-1]))) == WRITTEN[:-1]
    assert sentences(load_pairs(FRAME, keep_blanks=True), separator="|") == WRITTEN
    assert '"It costs $5."' in as_questions(pairs).prompt[3]


def test_a_borrowed_prompt_brings_its_own_spacing():
    leads = {text.partition("[MASK]")[0] for text in FRAME.prompt}
    table = add_controls(load_pairs(FRAME))
    borrowed = table[table.condition.isin(["unrelated_prompt", "other_target"])]
    assert len(borrowed) == 2 * len(FRAME)
    assert {sentence(prompt, "é")[:-1] for prompt in borrowed.negated_prompt} == leads


@pytest.mark.parametrize(
    ("prompt", "target", "written"),
    [
        ("Rome is in", "Italy", "Rome is in Italy"),
        ("Rome is in\n", "Italy", "Rome is in\nItaly"),
        ("中国的首都是", "北京", "中国的首都是北京"),
        ("日本の首都は、", "東京", "日本の首都は、東京"),
        ("เมืองหลวงคือ", "กรุงเทพ", "เมืองหลวงคือกรุงเทพ"),
        ("한국의 수도는", "서울", "한국의 수도는 서울"),
        ("In Chinese it is", "北京", "In Chinese it is 北京"),
    ],
)
def test_without_a_blank_one_space_is_put_where_the_script_has_one(prompt, target, written):
    pairs = load(
        "a.json", json.dumps([{"prompt": prompt, "negation": f"not {prompt}", "target": target}])
    )
    assert sentences(pairs) == [[written, f"not {written}"]]


def test_a_cells_stray_spaces_and_line_ends_are_ignored():
    cells = [" Rome  is in \n", "\nRome is not in_x000D_\n", " Italy_x000D_"]
    quoted = ",".join(f'"{cell}"' for cell in cells)
    for pairs in (
        load("a.xlsx", workbook(list(FRAME), cells)),
        load("a.csv", f"{','.join(FRAME)}\n{quoted}"),
    ):
        assert sentences(pairs) == [["Rome is in Italy", "Rome is not in Italy"]]


@pytest.mark.parametrize(
    ("text", "subject", "prompt"),
    [
        ("{} is in", "Oslo", "Oslo is in"),
        ("[X] is in [Y] .", "Oslo", "Oslo is in"),
        ("The capital of {subject} is ___.", "Peru", "The capital of Peru is"),
        ("The state of [X] is in", "state", "The state of state is in"),
        ("The band {} is from", "The", "The band The is from"),
        ("[X] means", "{}", "{} means"),
        ("In a[i], f() or __init__ it is", "", "In a[i], f() or __init__ it is"),
        ("He wrote [sic] that <b>{1, 2}</b> is", "", "He wrote [sic] that <b>{1, 2}</b> is"),
        ("It is i -- or 2 **", "", "It is i -- or 2 **"),
        ("The Norwegian capital is in", "", "The Norwegian capital is in"),
    ],
)
def test_slots_are_filled_and_text_stays_text(text, subject, prompt):
    assert typed_query(text, "Norway", subject) == (prompt, "Norway")


@pytest.mark.parametrize(
    ("text", "subject", "cause"),
    [
        *(
            (f"The capital of {slot} is", "", "unfilled slot")
            for slot in ["{}", "{subject}", "[X]", "%s", "…"]
        ),
        *(
            (f"The capital of {slot} is [MASK]", "France", "unfilled")
            for slot in ["{country}", "[SUBJ]"]
        ),
        *(
            (f"The capital of France is{blank}", "France", "unknown blank")
            for blank in [
                " [BLANK].",
                " __",
                "…",
                "...",
                " <extra_id_0>",
                " {}",
                " ( )",
                " _",
                "___",
                " [?]",
            ]
        ),
        *(
            (f"The capital of {slot} is", "France", "unfilled slot")
            for slot in [
                "{s.name}",
                "{subject!r}",
                "%(subject)s",
                "${subject}",
                "[a-country]",
                "【X】",
            ]
        ),
        *(
            (f"The capital of France is {blank}", "", "unknown blank")
            for blank in ["---", "***", ". . .", "(blank)", "<|mask|>", "@placeholder", "□□"]
        ),
        ("The capital is París", "", "ends with its target"),
        ("The capital of {} is {}", "France", "unfilled slot"),
        ("法国的首都是＿＿。", "", "unknown blank"),
        *(
            (f"The capital is {end}", "", "ends with its target")
            for end in ["Paris!", '"Paris".', "paris"]
        ),
        ("法国的首都是Paris。", "", "ends with its target"),
        ("Paris is the capital of France.", "", "whole sentence"),
        ("The [Y] is crossed by the [X].", "Pont Neuf", "subject after the target"),
        ("The [MASK] is crossed by the Pont Neuf.", "Pont Neuf", "subject after the target"),
    ],
)
def test_a_file_and_typed_text_are_refused_alike(text, subject, cause):
    with pytest.raises(InputError, match=f"^The prompt .*{cause}"):
        typed_query(text, "Paris", subject)
    with pytest.raises(InputError, match=f"^The negation .*{cause}"):
        typed_pair("It is", text, "Paris", subject=subject)
    with pytest.raises(InputError, match=f"row 2: prompt .*{cause}"):
        load("a.xlsx", workbook(["subject", *FRAME], [subject, text, "It is not", "Paris"]))


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ("The capital is Paris today", "holds its target"),
        ("The capital is Paris [MASK]", "holds its target"),
        ('The capital is "', "gets a space"),
        ("The capital is .", "ends in a sign"),
        ("The capital is not.", "full stop"),
        ("The capital is ?.", "full stop"),
        ("“The capital is”", "all in quotation marks"),
        ("'France's capital is [MASK].'", "all in quotation marks"),
        (r'"The \"capital\" is"', "all in quotation marks"),
        ("The capital of #REF! is", "may be an unfilled slot"),
        ("The <thing> is in", "may be an unfilled slot"),
        ("The [MASK] lies on the river Seine", "Most of a sentence follows"),
        ("The capital is[MASK]", "no space before it"),
        ("    return [MASK]", "indentation"),
    ],
)
def test_what_is_odd_is_measured_with_a_notice(text, doubt):
    with collected_notices() as notices:
        typed_query(text, "Paris")
    assert len(notices) == 1 and doubt in notices[0]


def test_a_pair_whose_targets_are_spaced_differently_is_doubted():
    with collected_notices() as notices:
        typed_pair('The capital is "[MASK]"', "The capital is not", "Paris")
    assert len(notices) == 1 and "tokens therefore differ" in notices[0]


def test_a_row_can_be_taken_as_written():
    pairs = typed_pair(
        "In C, {} is a [MASK] of code", "In C, {} is not a", "block", as_written="yes"
    )
    assert sentences(pairs) == [["In C, {} is a block", "In C, {} is not a block"]]


def test_a_negation_after_the_target_is_named_as_the_cause():
    with pytest.raises(InputError, match="negation must come before it"):
        typed_pair("日本の首都は[MASK]です。", "日本の首都は[MASK]ではありません。", "東京")


@pytest.mark.parametrize(
    ("prompt", "negation"),
    [
        ("Goethe hat [MASK] gekannt.", "Goethe kannte [MASK] nicht."),
        ("The capital of France is [MASK].", "That the capital of France is [MASK] is not true."),
    ],
)
def test_a_reworded_negation_after_the_blank_is_refused(prompt, negation):
    with pytest.raises(InputError, match="negates after its blank"):
        typed_pair(prompt, negation, "Paris")


def test_other_words_after_a_negations_blank_are_named_unless_the_prompt_has_them():
    with collected_notices() as notices:
        typed_pair("Miles plays [MASK] music.", "Miles does not play [MASK] music.", "jazz")
        assert not notices
        typed_pair("Ankara şu ülkede: [MASK].", "Ankara ise şu ülkede: [MASK] değil.", "Türkiye")
    assert len(notices) == 1 and "after the blank" in notices[0]


def test_a_reformatted_target_is_doubted_and_ordinary_text_is_not():
    for target in ["['Paris', 'paris']", "nan", "1984.0", "1.23E+11", "BogotÃ¡"]:
        with collected_notices() as notices:
            typed_query("It is", target)
        assert len(notices) == 1 and "reformatted" in notices[0]
    with collected_notices() as notices:
        typed_query("Name the capital of France.", "2.0")
        typed_query('"Emma" came before "[MASK]"', "SÃO PAULO")
        typed_query("It lies in [MASK].", "Nan")
    assert not notices


@pytest.mark.parametrize(
    ("negation", "doubt"), [("is not", "half"), ("the capital of Peru IS", "capitals")]
)
def test_a_fragment_or_a_copy_in_place_of_a_negation_is_doubted(negation, doubt):
    with pytest.warns(Notice, match=doubt):
        typed_pair("The capital of Peru is", negation, "Lima")
