"""This module escapes text for Markdown and LaTeX, so that a user's names are never read as markup."""

import re

GREEK_LETTERS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
GREEK_NAMES = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau
upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"""
LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "]": "{]}",
        **{letter: f"$\\{name}$" for letter, name in zip(GREEK_LETTERS, GREEK_NAMES.split(), strict=True)},
        "≥": r"$\geq$",
        "≤": r"$\leq$",
        "≈": r"$\approx$",
        "→": r"$\to$",
        "−": "$-$",
        "∞": r"$\infty$",
        "±": r"$\pm$",
        "×": r"$\times$",
        "†": r"\dag{}",
    }
)
MINUS_BEFORE_NUMBER = re.compile(r"(?<![\w$])-(?=\d)")
HYPHEN_BEFORE_HYPHEN = re.compile(r"-(?=-)")
MARKDOWN_MARKUP = re.compile(
    r"""
    [\\`*<>\[\]|~&\#$]
    | (?<![^\W_])_   # An underscore at the start of a word.
    | _(?![^\W_])    # An underscore at the end of a word. One inside a word is plain text already.
    """,
    re.VERBOSE,
)


def escape_markdown(text: object) -> str:
    """Return the text on one line, with a backslash before each character that Markdown would interpret."""
    return MARKDOWN_MARKUP.sub(r"\\\g<0>", _on_one_line(text))


def escape_latex(text: object) -> str:
    """Return the text on one line as LaTeX source, with a proper minus sign in negative numbers."""
    escaped = _on_one_line(text).translate(LATEX_ESCAPES)
    escaped = HYPHEN_BEFORE_HYPHEN.sub("-{}", escaped)  # LaTeX would join the two of --tier into a dash.
    return MINUS_BEFORE_NUMBER.sub("$-$", escaped)


def _on_one_line(text: object) -> str:
    return " ".join(str(text).split())
