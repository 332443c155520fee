from pathlib import Path

TEMPLATES = Path(__file__).parents[1] / "templates"
LONGEST_LINE = 200


def test_no_line_of_a_template_is_too_long_to_review():
    lines = {
        f"{path.relative_to(TEMPLATES)}:{number}": line
        for path in TEMPLATES.rglob("*.html")
        for number, line in enumerate(path.read_text().splitlines(), 1)
    }

    assert len(lines) > 1000
    assert [place for place, line in lines.items() if len(line) > LONGEST_LINE] == []
