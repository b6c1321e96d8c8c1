"""Draw the README's picture from the stored contest: python -m tools.readme_picture"""

from lpakit import SMALL, plot, short_name, studies

METHODS = {
    "product": "product adapter",
    "sum": "same, as a sum",
    "LoRA": "LoRA",
    "ROME": "ROME (13 edits)",
}
PANELS = {
    "negating word": "An unseen negation falls",
    "other subject": "Another subject stays",
    "other relation": "Another relation stays",
}


def main() -> None:
    """A narrow picture with large letters, so that a phone can show it."""
    table = studies.stored("contest_summary", SMALL)
    right = table.pivot(index="method", columns="query", values="mean").loc[list(METHODS)]
    both = right[["negating word", "other subject"]].min(axis=1) > 80
    assert list(both.index[both]) == ["product"], "the title is untrue"
    right = right.rename(METHODS)
    colours = dict.fromkeys(right.index, plot.GREY) | {METHODS["product"]: plot.BLUE}
    panels = [
        plot.bars(right[query], title=title, digits=0, limits=(0, 115), colours=colours)
        for query, title in PANELS.items()
    ]
    note = f"% of queries, on {short_name(SMALL)}.<br>LoRA and ROME were shown denials."
    panels[-1].update_xaxes(title_text=note, title_font_size=12)
    title = "Teach a fact: only the product both lowers<br>its negation and spares other subjects"
    picture = plot.column(*panels, height=175)
    picture.update_layout(title_text=f"<b>{title}</b>", margin_t=85, height=560, font_size=15)
    picture.write_image("docs/screenshot.png", width=460, scale=2)


if __name__ == "__main__":
    main()
