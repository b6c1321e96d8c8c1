"""Tables as LaTeX that fits one column, needs no package, and never runs a user's text."""

import re
import unicodedata
from collections.abc import Iterable

import pandas as pd

LONGEST = 300  # characters, beyond which a text is cut
WORD = 24  # characters, beyond which a word may break anywhere
FIGURES = r"(?:over |under )?[−\d.,%\[\] ]{0,24}"  # a column of these is never wrapped
SPELLED = {
    **{letter: f"\\{letter}" for letter in "#$%&{}"},
    **{letter: f"{letter}{{}}" for letter in "-`',"},  # or two of them would join
    **{letter: f"\\texttt{{\\char{ord(letter)}}}" for letter in '\\^_~"<>|'},
    "−": "$-$",
    "→": r"$\rightarrow$",
    "\n": r"\texttt{\char92 n}",
    "\t": r"\texttt{\char92 t}",
}
PRINTABLE = re.compile("[ -~ßæÆœŒøØłŁı¡¿–—‘’“”…]")
ACCENTED = re.compile("[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]")


def escape(text: str) -> str:
    r"""Text as LaTeX. A letter that pdfLaTeX lacks is printed as its code, but XeLaTeX gets it.

    >>> print(escape("5% of Málaga & 京"))
    5\% of Málaga \& \ifdefined\Umathchar{京}\else[U+4EAC]\fi\allowbreak{}
    """
    if len(text) > LONGEST:
        text = f"…{text[-LONGEST:]}"
    pieces = re.split(rf"(?<=\S{{{WORD}}})(?=\S)", text)
    return r"\allowbreak{}".join("".join(map(_spelled, piece)) for piece in pieces)


def _spelled(letter: str) -> str:
    accented = letter < "\u0180" and ACCENTED.fullmatch(unicodedata.normalize("NFD", letter))
    if letter in SPELLED or PRINTABLE.match(letter) or accented:
        return SPELLED.get(letter, letter)
    code = f"[U+{ord(letter):04X}]"
    if not letter.isprintable():
        return code
    return rf"\ifdefined\Umathchar{{{letter}}}\else{code}\fi\allowbreak{{}}"


def tabular(rows: pd.DataFrame) -> str:
    """A table as wide as the line, with a row for each record. Texts share what numbers leave."""
    cells = _with_intervals(rows)
    texts = [name for name in cells if not cells[name].str.fullmatch(FIGURES).all()]
    # A text that every row shares is said once, beneath the table, unless no other names the rows.
    shared = [name for name in texts if cells[name].nunique() == 1]
    if shared == texts:
        shared = shared[1:]
    note = "; ".join(f"{name}: {cells[name].iloc[0]}" for name in shared)
    # Several models get a heading each, since their names would leave no room for other texts.
    headed = ["model"] if set(texts).difference(shared) > {"model"} else []
    body = cells.drop(columns=shared + headed)

    needs = {name: _need([name, *body[name]]) for name in body if name in texts}
    kinds = [
        rf"p{{\dimexpr\rest*{needs[name]}/{sum(needs.values())}\relax}}" if name in needs else "r"
        for name in body
    ]
    # LaTeX measures the columns of numbers itself, each by its title and its longest entry.
    widest = "".join(
        rf"\shortstack{{{escape(name)}\\{{}}{escape(max(body[name], key=len))}}}"
        for name in body
        if name not in needs
    )

    def line(words: Iterable[str]) -> str:
        return " & ".join(rf"\raggedright {escape(word)}" for word in words) + r" \tabularnewline"

    lines = []
    for model, own in body.groupby(cells.model if headed else lambda _: "", sort=False):
        if model:
            lines.append(rf"\multicolumn{{{len(kinds)}}}{{@{{}}l}}{{\itshape {escape(model)}}}\\")
        lines += map(line, own.to_numpy())
    return "\n".join(
        [
            r"{\fontsize{8}{10}\selectfont\tabcolsep=3pt\hyphenpenalty=10000\raggedright",
            rf"\setbox0\hbox{{{widest}}}%",
            rf"\edef\rest{{\the\dimexpr\linewidth-\wd0-{6 * len(kinds) - 5.9}pt\relax}}%",
            rf"\begin{{tabular}}{{@{{}}{''.join(kinds)}@{{}}}}\hline\noalign{{\vskip2pt}}",
            line(body) + r"\hline\noalign{\vskip2pt}",
            *lines,
            rf"\hline\end{{tabular}}\par\nobreak\smallskip {escape(note)}\par}}",
            "",
        ]
    )


def _need(texts: list[str]) -> int:
    """A column's claim on the width: its longest word, and a sixth of its longest text."""
    longest_word = max(len(word) for text in texts for word in text.split(" "))
    return min(longest_word, WORD) + min(max(map(len, texts)), 60) // 6


def _with_intervals(rows: pd.DataFrame) -> pd.DataFrame:
    """The cells as text. The ends of an interval join the column before them: 0.90 [0.89, 0.91].

    Numbers have two decimals, or three if an interval is too narrow for two.
    """
    digits = 3 if "to" in rows and (rows["to"] - rows["95% from"]).between(1e-4, 0.01).any() else 2

    def shown(value: object) -> str:
        return f"{value:z.{digits}f}".replace("-", "−") if isinstance(value, float) else str(value)

    cells = rows.map(shown, na_action="ignore").astype(object).fillna("")
    if "to" not in rows:
        return cells
    mean = rows.columns[rows.columns.get_loc("95% from") - 1]
    interval = " [" + cells.pop("95% from") + ", " + cells.pop("to") + "]"
    cells[mean] += interval.replace(" [, ]", "")
    return cells.rename(columns={mean: f"{mean} [95% CI]"})


def document(files: list[str]) -> str:
    """A document of two columns that shows the tables in these files."""
    tables = [
        rf"\noindent {escape(name)}\par\nobreak\medskip\noindent\input{{{name}}}\par\bigskip"
        for name in files
    ]
    start = r"\documentclass[twocolumn]{article}\begin{document}\small\raggedright"
    return "\n".join([start, *tables, "\\end{document}\n"])
